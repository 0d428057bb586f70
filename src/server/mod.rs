//! The HTTP/1.1 server behind every port that admitwatch listens on.
//!
//! In: an address, an optional TLS configuration, a request handler and a shutdown token.
//! Out: a future that serves connections until the token is cancelled, and then finishes the
//! requests in flight.
//!
//! We have our own accept loop because slow or idle clients must not lock out the API server or the
//! kubelet's probes. The loop tracks what each connection is doing. At the connection limit it
//! closes a slow or idle one to make room, but never one that is waiting for its handler.
//!
//! ```text
//! accept ──▶ Opening ──▶ Receiving ──▶ Handling ──▶ Idle
//!                            ▲                        │
//!                            └───── next request ─────┘
//! ```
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
mod socket;

pub use activity::RequestBody;
pub use listener::Listener;
pub use signal::termination;
pub use socket::BufferedSocket;

#[cfg(test)]
mod tests;
