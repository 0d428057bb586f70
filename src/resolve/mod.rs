//! Follows a webhook's wiring as the API server does, to its backends or to the first broken link.
//!
//! ```text
//! configuration ──▶ Service ──▶ port ──▶ endpoints ──▶ a Target for each backend
//!   resolver        service    service   endpoints
//! ```
//!
//! In goes a `Snapshot`. Out comes a `Plan` for each webhook: whom to dial and what to send, or the
//! finding that says why there is nobody to dial. Nothing here does I/O, so the same code checks a
//! cluster and manifests.

mod call;
mod endpoints;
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
pub use policy::ProbePolicy;
pub use resolver::Resolver;
