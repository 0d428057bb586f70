//! The API server's own counts of its calls to webhooks.
//!
//! `read` takes the API server's metrics and gives a `Sample`. The difference of two samples is what
//! happened between them, and `Sample::counts_for` gives the `CallCounts` of one webhook.
//!
//! The webhook counters overstate failures, because they also count callers that gave up early and
//! dry runs such as our own test writes. So the counters of requests are read along with them.

mod call_counts;
mod latency;
mod sample;

pub use call_counts::{CallCounts, NameSharing};
#[cfg(test)]
pub use latency::Latency;
pub use sample::{Sample, read};
