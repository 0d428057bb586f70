//! The one way to talk to an API server.
//!
//! `connect` takes a kubeconfig, or a pod's service account, and gives a `Client`. Its methods read
//! objects, watch lists, reach pods and review tokens. They fail with a `ClientError`.
//!
//! Having only one client guarantees two things. kube's own errors can quote credentials, so they
//! are redacted here and never leave this folder. And no method sends an object to be stored: the
//! only code that can send a write is `DryRunner`, which first makes sure that it stays a dry run.
//!
//! kube builds requests and reads their answers. The connection to the API server is our own code,
//! because kube handles proxies, certificates and plugins differently from kubectl.
//! docs/reference/access.md has the rules.
//!
//! ```text
//! kubeconfig ──▶ connect ──▶ Client ──▶ kube ──▶ transport ──▶ dialer   (address, proxy_rules)
//!                                                 │   └──────▶ busy
//!                                                 └──▶ renewal ──▶ user ──▶ plugin   (credential)
//! ```

mod address;
mod busy;
mod connect;
mod contexts;
mod credential;
mod dialer;
mod discovery;
mod dry_run;
mod error;
mod first_objects;
mod impersonation;
mod kubeconfig;
mod overrides;
mod pages;
mod path;
mod plugin;
mod pods;
mod proxy_rules;
mod read_rights;
mod renewal;
mod requests;
mod reviews;
#[cfg(test)]
mod tests;
mod transport;
mod user;
mod warnings;
mod watch;

pub use connect::{connect, connect_with};
pub use contexts::Contexts;
pub use dry_run::{
    Attempt, AttemptResult, BRIEF_WAIT, DryRun, DryRunError, DryRunner, NotSent, Wait, Write,
};
pub use error::ClientError;
pub use first_objects::FirstObjects;
pub use overrides::Overrides;
pub use path::{BadName, ObjectPath};
pub use pods::pod_proxy_path;
pub use read_rights::Right;
pub use requests::{Client, LIST_DEADLINE};
pub use watch::{ListOptions, RawObject, WatchedChange};
