//! Follows a webhook's "wiring" as the API server does: from its configuration through its Service
//! to its backends, or to the first step that is broken.
//!
//! ```text
//! configuration ──▶ Service ──▶ port ──▶ endpoints ──▶ a Target for each backend
//!   resolver        service    service   endpoints
//! ```
//!
//! The input is a `Snapshot`. The output is a `Plan` for each webhook: which backends to call and
//! what to send, or a finding that says why there is no backend. Nothing here does I/O, so the same
//! code checks a cluster and manifests.

mod call;
mod endpoints;
pub mod network_policy;
mod plan;
mod pod_proxy;
mod policy;
mod resolver;
mod review;
mod service;
#[cfg(test)]
mod tests;
mod wiring;

pub use call::{Address, Call};
pub use plan::{Plan, Target};
pub use pod_proxy::proxy_interceptors;
pub use policy::{PreferredWrites, ProbePolicy};
pub use resolver::Resolver;
