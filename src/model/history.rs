//! What `serve` remembers of one webhook, in bounded memory.

use std::{collections::VecDeque, time::Duration};

use jiff::Timestamp;

use super::status::Status;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// The recent changes of status, oldest first. The last one is the current status.
    pub changes: VecDeque<(Timestamp, Status)>,
    /// The Unix time and the duration of recent probes, both in seconds, oldest first.
    pub latencies: VecDeque<(i64, f32)>,
    /// How many probes fell into each of `BUCKETS`, not cumulative. The extra entry at the end
    /// counts the probes that were slower than every bucket.
    pub buckets: [u64; Self::BUCKETS.len() + 1],
    pub total_seconds: f64,
}

impl History {
    pub const BUCKETS: [f64; 10] = [0.01, 0.05, 0.25, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 30.0];
    const CHANGES_KEPT: usize = 10;
    const LATENCIES_KEPT: usize = 60;

    pub fn record_probe(&mut self, at: Timestamp, took: Duration) {
        let seconds = took.as_secs_f64();
        if let Some(count) = self.buckets.get_mut(Self::BUCKETS.partition_point(|&le| le < seconds))
        {
            *count += 1;
        }
        self.total_seconds += seconds;
        if self.latencies.len() == Self::LATENCIES_KEPT {
            self.latencies.pop_front();
        }
        self.latencies.push_back((at.as_second(), took.as_secs_f32()));
    }

    pub fn status(&self) -> Option<Status> {
        self.changes.back().map(|&(_, status)| status)
    }

    pub fn record_change(&mut self, at: Timestamp, status: Status) {
        if self.changes.len() == Self::CHANGES_KEPT {
            self.changes.pop_front();
        }
        self.changes.push_back((at, status));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_every_probe_and_keeps_only_the_latest() {
        let mut history = History::default();
        for seconds in 1..=100 {
            history.record_probe(Timestamp::UNIX_EPOCH, Duration::from_secs(seconds));
        }
        assert_eq!(history.buckets, [0, 0, 0, 1, 1, 1, 2, 5, 10, 10, 70]);
        assert_eq!(history.latencies.len(), 60);
        assert_eq!(history.latencies.front(), Some(&(0, 41.0)));
    }
}
