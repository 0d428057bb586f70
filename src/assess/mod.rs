//! Puts a verdict into words: findings with their evidence, their fixes and a bypass.
//!
//! `webhook` turns the `Evidence` on one webhook into its `WebhookReport`. `report` combines those
//! reports: it groups their faults into ranked causes, adds cluster-wide notes, and decides whether
//! the gate is open.
//!
//! `OtherBlockers` adds the admission policies and the workloads that get no pods, and
//! `as_if_drained` works out from the reports what they would be after a drain.
//!
//! Statuses come from `verdict`, apart from those that `as_if_drained` predicts. Nothing here does I/O,
//! and the time is an argument, so tests can compare the exact text.

mod affected;
mod api_server_calls;
mod basis;
mod blocked;
mod blockers;
mod bypass;
mod bypass_first;
mod case;
mod causes;
mod drain;
mod faults;
mod firewall;
mod fixes;
mod hints;
mod network;
mod onset;
mod policy;
mod ranking;
mod recovery;
mod scope;
mod summary;
#[cfg(test)]
mod tests;
mod warnings;
mod webhook;

pub use blocked::CONTROLLER_RETRIES;
pub use blockers::OtherBlockers;
pub use drain::as_if_drained;
pub use summary::report;
pub use webhook::webhook;
