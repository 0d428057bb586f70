//! Reads snapshots from a cluster: once with `read`, or continuously with `follow`.
//!
//! The webhooks name Services, and the Services select pods. So `assemble` reads in stages, and each
//! stage gives the `Query` values of the next. That keeps the load on the API server in proportion
//! to the number of webhooks, however large the cluster is. Each query is run by a `Watch`.

mod assemble;
mod follow;
mod platform;
mod policies;
mod query;
mod reader;
mod store;
mod watch;
mod watch_task;
mod workloads;

pub use follow::{ClusterUpdate, follow};
pub use reader::{FIRST_CONTACT_DEADLINE, read, require_rights};
pub use workloads::{follow_refused, read_refused};
