//! Runs the pipeline continuously, for `serve`, and publishes each new report.
//!
//! ```text
//! cluster::follow ──snapshots──▶ ┐
//! schedule, one per backend ───▶ ├ MonitorState ──▶ Reports
//! test_rounds ─────────────────▶ │
//! call_counters ───────────────▶ ┘
//! ```
//!
//! The HTTP handlers only read the latest report. So a scrape or a request to the gate never starts
//! a probe, and never waits for a webhook that hangs.

mod call_counters;
mod no_report;
mod run;
mod schedule;
mod seen_calls;
mod since;
mod state;
mod test_rounds;
mod webhook_state;

pub use no_report::NoReport;
pub use run::{Reports, spawn, spawn_without_api_server};
pub use schedule::Intervals;
