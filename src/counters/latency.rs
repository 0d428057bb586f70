//! What the API server's histogram proves about the time that calls take.

use std::time::Duration;

/// The durations of the calls that were not rejected.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Latency {
    pub seconds: f64,
    /// Upper bounds in rising order, each with the number of calls that took no longer. The last one
    /// is infinite.
    pub buckets: Vec<(f64, f64)>,
}

impl Latency {
    pub fn calls(&self) -> f64 {
        self.buckets.last().map_or(0.0, |(_, calls)| *calls)
    }

    pub fn mean(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.seconds / self.calls()).ok()
    }

    /// The lowest bound within which 99% of the calls ended.
    pub fn p99_at_most(&self) -> Option<Duration> {
        let (bound, _) = self.buckets.iter().find(|(_, calls)| *calls >= 0.99 * self.calls())?;
        Duration::try_from_secs_f64(*bound).ok()
    }

    /// For each bucket bound, returns the number of slower calls and a lower bound on their mean
    /// duration.
    ///
    /// One bucket spans 2.5 to 10 s, so the bounds alone cannot show that calls come close to the
    /// default timeout. Subtracting the most that the quick calls can have taken from the total
    /// time leaves the least that the slow calls took.
    pub fn slow_calls(&self) -> impl Iterator<Item = (f64, f64)> {
        let (mut counted, mut most_used_by_quick) = (0.0, 0.0);
        let bounds = [(0.0, 0.0)].into_iter().chain(self.buckets.iter().copied());
        bounds.filter_map(move |(bound, quick)| {
            most_used_by_quick += (quick - counted) * bound;
            counted = quick;
            let slow = self.calls() - quick;
            (slow > 0.0).then(|| (slow, ((self.seconds - most_used_by_quick) / slow).max(bound)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sum_shows_how_slow_the_calls_of_a_wide_bucket_were() {
        let buckets = vec![(0.025, 80.0), (2.5, 80.0), (10.0, 100.0), (f64::INFINITY, 100.0)];
        let latency = Latency { seconds: 80.0 * 0.01 + 20.0 * 9.0, buckets };
        let (slow, at_least) = latency.slow_calls().last().unwrap();
        assert!(slow == 20.0 && (8.9..=9.0).contains(&at_least), "{slow} {at_least}");
        assert_eq!(latency.p99_at_most(), Some(Duration::from_secs(10)));
        assert_eq!(Latency::default().mean(), None);
    }
}
