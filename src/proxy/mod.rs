//! The sidecar: a reverse proxy that runs in a webhook's pod, in front of its server.
//!
//! When a webhook hangs, every write waits for its timeout and the user sees only "context deadline
//! exceeded". The proxy answers just before that deadline and names the cause. After several
//! of one caller's calls have hung, that caller's circuit breaker fails the next ones at once.
//!
//! Under `failurePolicy: Ignore`, every error from the proxy admits a write that the webhook might have
//! denied. So the proxy forwards a call whenever it can, rather than refuse it.
//!
//! In: the API server's calls over TLS, an `Upstream`, and `ProxySettings`.
//! Out: the webhook's answer unchanged, or else a fallback answer: a `Status` with the cause, or an
//! admission under `--on-failure allow`. `routes` serves metrics and health checks on another port.
//!
//! ```text
//! API server ──▶ relay ──▶ breaker ──▶ forward ──▶ pool ──▶ upstream ──▶ webhook
//!                  │          │ open      │ error or timeout
//!                  │          └───────────┴──▶ fallback ──▶ API server
//!                  └──▶ call ──▶ paths, stats ──▶ metrics ──▶ Prometheus
//! ```
//!
//! ```text
//! let tls = UpstreamTls::trusting(ca, name);
//! let upstream = Upstream::new("https://127.0.0.1:9443".parse()?, tls);
//! let listener = Listener::bind("--listen", address)?.with_tls(key_pair.server_config()?);
//! tokio::spawn(Proxy::new(upstream, ProxySettings::default()).serve(listener, stop));
//! ```

mod body;
mod breaker;
mod call;
mod caller_id;
mod callers;
mod deadline;
mod failure;
mod fallback;
mod forward;
mod lock;
mod metrics;
mod outcome;
mod paths;
mod pool;
mod readiness;
mod relay;
mod relayed_paths;
mod review;
mod routes;
mod settings;
mod signals;
mod slots;
mod stats;
mod upstream;
mod url;
mod waiting;

pub use callers::CallerVerifier;
pub use relay::Proxy;
pub use relayed_paths::RelayedPath;
pub use routes::routes;
pub use settings::{MIB, OnFailure, ProxySettings};
pub use upstream::{Upstream, UpstreamCa, UpstreamTls};
pub use url::UpstreamUrl;
