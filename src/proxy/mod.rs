//! The sidecar: relays calls to one webhook server, and answers in its place when it does not.
//!
//! ```text
//! let upstream = Upstream::new("https://127.0.0.1:9443".parse()?, UpstreamTls::trusting(ca, name));
//! let listener = Listener::bind("--listen", address)?.with_tls(key_pair.server_config()?);
//! tokio::spawn(Proxy::new(upstream, Settings::default()).serve(listener, stop));
//! ```

mod body;
mod breaker;
mod call;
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
mod relay;
mod routes;
mod settings;
mod stats;
mod upstream;
mod url;

pub use callers::CallerVerifier;
pub use relay::Proxy;
pub use routes::routes;
pub use settings::{MIB, OnFailure, ProxySettings};
pub use upstream::{Upstream, UpstreamCa, UpstreamTls};
pub use url::UpstreamUrl;
