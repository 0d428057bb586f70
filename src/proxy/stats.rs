//! The metrics of one path. They are plain values, so that they can be copied for a scrape and
//! merged when a path is evicted.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::outcome::CallOutcome;

/// In seconds. The buckets are close together from 1 to 30 s, the range of `timeoutSeconds`.
static DURATION_BUCKETS: [f64; 21] = [
    0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.5, 8.0, 10.0,
    15.0, 20.0, 25.0, 30.0,
];
static RATIO_BUCKETS: [f64; 8] = [0.01, 0.05, 0.1, 0.25, 0.5, 0.8, 0.9, 1.0];

#[derive(Clone, Debug)]
pub struct Histogram {
    pub sum: f64,
    pub count: u64,
    /// Each bucket's upper bound and its own count, which is not cumulative. `f64::MAX` is written
    /// as `+Inf`.
    pub buckets: Vec<(f64, u64)>,
}

impl Histogram {
    fn new(bounds: &[f64]) -> Self {
        let buckets = bounds.iter().chain([&f64::MAX]).map(|bound| (*bound, 0)).collect();
        Self { sum: 0.0, count: 0, buckets }
    }

    fn observe(&mut self, value: f64) {
        self.sum += value;
        self.count += 1;
        if let Some((_, count)) = self.buckets.iter_mut().find(|(bound, _)| value <= *bound) {
            *count += 1;
        }
    }

    fn merge(&mut self, other: &Self) {
        self.sum += other.sum;
        self.count += other.count;
        for ((_, count), (_, more)) in self.buckets.iter_mut().zip(&other.buckets) {
            *count += more;
        }
    }
}

#[derive(Clone, Debug)]
pub struct PathStats {
    pub durations: BTreeMap<CallOutcome, Histogram>,
    /// Only calls that were sent to the webhook count here. Calls that the proxy refuses at once
    /// would make a slow webhook look fast.
    pub timeout_used: Histogram,
    pub last_unchecked: Option<Timestamp>,
}

impl Default for PathStats {
    fn default() -> Self {
        Self {
            durations: BTreeMap::new(),
            timeout_used: Histogram::new(&RATIO_BUCKETS),
            last_unchecked: None,
        }
    }
}

impl PathStats {
    /// `timeout` is `Some` only for a call that was sent to the webhook.
    pub fn record(&mut self, outcome: CallOutcome, took: Duration, timeout: Option<Duration>) {
        self.duration(outcome).observe(took.as_secs_f64());
        if outcome == CallOutcome::AdmittedUnchecked {
            self.last_unchecked = Some(Timestamp::now());
        }
        if let Some(timeout) = timeout {
            self.timeout_used.observe(took.div_duration_f64(timeout).min(1.0));
        }
    }

    pub fn calls(&self, outcome: CallOutcome) -> u64 {
        self.durations.get(&outcome).map_or(0, |histogram| histogram.count)
    }

    pub fn merge(&mut self, other: &Self) {
        for (outcome, histogram) in &other.durations {
            self.duration(*outcome).merge(histogram);
        }
        self.timeout_used.merge(&other.timeout_used);
        self.last_unchecked = self.last_unchecked.max(other.last_unchecked);
    }

    fn duration(&mut self, outcome: CallOutcome) -> &mut Histogram {
        self.durations.entry(outcome).or_insert_with(|| Histogram::new(&DURATION_BUCKETS))
    }
}
