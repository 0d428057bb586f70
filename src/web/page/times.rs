//! Moments and ages, as the page writes them.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::text;

pub fn clock(time: &Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}

/// The cluster's clock may be ahead of ours, so an age is at least a second.
pub fn age(since: Timestamp, now: Timestamp) -> String {
    text::duration(Duration::from_secs(now.duration_since(since).as_secs().max(1).unsigned_abs()))
}
