//! Puts a verdict into words: findings with their evidence, their fixes and a bypass.
//!
//! `webhook` takes the `Evidence` on one webhook and gives its `WebhookReport`. `report` joins those,
//! adds what only the whole cluster shows, and decides the gate.
//!
//! No status is decided here; `verdict` does that. Nothing does I/O, and the time is an argument, so a
//! test can pin every word.

mod api_server_calls;
mod basis;
mod bypass;
mod case;
mod faults;
mod firewall;
mod fixes;
mod hints;
mod network;
mod network_policy;
mod scope;
mod summary;
#[cfg(test)]
mod tests;
mod warnings;
mod webhook;

pub use summary::report;
pub use webhook::webhook;
