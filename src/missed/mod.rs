//! Finds the stored objects that a webhook would change or deny, as after an outage in which it failed
//! open.
//!
//! ```text
//! scope ──▶ a page of objects ──likeness──▶ one of each group ──examine──▶ Opinion ──remedy──▶ MissedReport
//! ```
//!
//! Only one page is in memory at a time. For pods of one owner that are alike, the webhooks are called only once.

mod examine;
mod input;
mod lacking;
mod likeness;
mod remedy;
mod result;
mod scope;
mod search;
#[cfg(test)]
pub mod staged;
mod tally;

pub use result::{MissedObject, MissedReport};
pub use scope::SearchScope;
pub use search::find;
