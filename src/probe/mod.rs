//! The only code that dials webhooks. It observes, and leaves the conclusions to `verdict`.
//!
//! `Prober::probe` takes a `Target` and gives an `Observation`: what came back on each route.
//!
//! | Route | Shows | Does not show |
//! | --- | --- | --- |
//! | `direct` | The certificate and the answer | Whether the API server can reach the backend |
//! | `pod_proxy` | The API server's network path, and the answer | The certificate |
//! | `port_forward` | The certificate | Anything about the network |
//!
//! No route shows everything, so most probes take two. Whichever route carries a review, it is sent
//! and read by `exchange::ask`. Once a probe has shown which route works, `Prober::ask` sends further
//! reviews on that route alone.

mod direct;
mod exchange;
mod limiter;
mod message;
mod observation;
mod pod_proxy;
mod port_forward;
mod prober;
mod session;
mod shared_paths;

pub use exchange::AskError;
pub use observation::{CallResult, Observation, Ping, PortForwardResult, ProbeDetails, Routes};
pub use prober::{PathTest, ProbeSettings, Prober, ReviewRoute, is_loopback};
pub use session::response_timeout_fault;
