//! The accept loop of every listener: limits, eviction of slow clients, and the drain.
//!
//! ```text
//! let stop = server::termination()?;
//! let listener = Listener::bind("--listen", address)?.with_tls(key_pair.server_config()?);
//! listener.serve(router, stop).await;
//! ```

mod activity;
mod connection;
mod listener;
mod open_connections;
mod signal;

pub use activity::RequestBody;
pub use listener::Listener;
pub use signal::termination;

#[cfg(test)]
mod tests;
