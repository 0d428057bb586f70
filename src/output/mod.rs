//! Results in the forms that people and Prometheus read. JSON needs no code here.
//!
//! Turns a `Report`, a `Forecast` or any other command's result into text. Findings quote
//! clusters and webhooks, so this is where control characters are made harmless.

mod blockers;
pub mod cause_lines;
mod causes;
pub mod ci;
pub mod contexts;
pub mod explanation;
pub mod forecast;
mod layout;
pub mod metrics;
pub mod missed;
pub mod report;
pub mod trace;
mod warnings;
mod webhooks;

pub use layout::{Detail, Layout};
