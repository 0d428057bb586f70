//! Runs the pipeline continuously, for `serve`, and publishes each new report.
//!
//! ```text
//! cluster::follow ──────────┐
//! schedule, one per backend ┤             MonitorEvent
//! test_rounds ──────────────┼─ Scheduler ──────────────▶ MonitorState
//! call_counters ────────────┘      ▲       Transition         │
//!                                  └───────────────┬──────────┘
//!                                                  └──▶ log, publisher ──▶ Reports
//! ```
//!
//! The scheduler owns every task. The state does no I/O and starts nothing.
//!
//! The HTTP handlers only read the latest report. So a scrape or a request to the gate never starts
//! a probe, and never waits for a webhook that hangs.

mod call_counters;
mod events;
mod log;
mod no_report;
mod publisher;
mod run;
mod schedule;
mod scheduler;
mod seen_calls;
mod since;
mod state;
mod test_rounds;
#[cfg(test)]
mod tests;
mod webhook_state;

pub use no_report::NoReport;
pub use publisher::Reports;
pub use run::{spawn, spawn_without_api_server};
pub use schedule::Intervals;
