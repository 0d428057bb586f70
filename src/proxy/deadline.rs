//! Decides how long a caller waits, and how long the webhook may take before the circuit breaker
//! counts a failure.

use std::{mem, time::Duration};

use tokio::time::Instant;

use crate::model::duration;

/// The largest `timeoutSeconds` that Kubernetes allows.
const MAX_TIMEOUT: Duration = Duration::from_secs(30);
/// The default `timeoutSeconds` of Kubernetes.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// A shorter timeout is never taken to be the webhook's `timeoutSeconds`, because any user can
/// cause one with `kubectl --request-timeout`.
const MIN_TRUSTED_TIMEOUT: Duration = Duration::from_secs(3);
const MARGIN: Duration = Duration::from_millis(250);
/// How long a caller may take to send its body before it counts as a slow sender.
const SENDING_ALLOWANCE: Duration = Duration::from_millis(100);
/// A timeout stays in the estimate for the rest of its period and for the next period.
const PERIOD: Duration = Duration::from_secs(5 * 60);

/// The `timeout` parameter of a call, if it is one that an API server could have sent.
#[derive(Clone, Copy, Debug)]
pub struct Timeout(Option<Duration>);

impl Timeout {
    pub fn of_query(query: Option<&str>) -> Self {
        let given = form_urlencoded::parse(query.unwrap_or_default().as_bytes())
            .find(|(name, _)| name == "timeout")
            .and_then(|(_, value)| duration::parse_positive(&value).ok());
        Self(given.filter(|timeout| *timeout <= MAX_TIMEOUT))
    }

    /// The API server gives a timeout in every call. Scanners and health checks do not.
    pub fn is_given(self) -> bool {
        self.0.is_some()
    }

    pub fn duration(self) -> Duration {
        self.0.unwrap_or(MAX_TIMEOUT)
    }
}

/// The part of a timeout that the webhook gets. The margin lets our fallback answer arrive before
/// the caller gives up.
pub fn minus_margin(timeout: Duration) -> Duration {
    timeout - MARGIN.min(timeout / 5)
}

/// An estimate of a webhook's `timeoutSeconds`, which the proxy cannot read. It is the longest
/// timeout that recent calls to the path have given.
///
/// The API server passes on a user's shorter deadline, such as `kubectl --request-timeout`. Such a
/// call can time out although the webhook is healthy, so the proxy waits for the estimated timeout
/// before it counts a failure.
#[derive(Debug)]
pub struct TimeoutEstimate {
    period_began: Instant,
    longest: Duration,
    longest_before: Duration,
}

impl TimeoutEstimate {
    pub fn new(now: Instant) -> Self {
        Self { period_began: now, longest: Duration::ZERO, longest_before: Duration::ZERO }
    }

    /// Only a call with a timeout starts a new period, so an idle path keeps its estimate.
    pub fn observe(&mut self, timeout: Timeout, now: Instant) {
        let Timeout(Some(given)) = timeout else { return };
        if now >= self.period_began + PERIOD {
            (self.period_began, self.longest_before) = (now, mem::take(&mut self.longest));
        }
        self.longest = self.longest.max(given);
    }

    /// How long to wait for the webhook if this call leaves it less than the estimated timeout.
    /// `None` if the call leaves it the full time, so that a timeout counts as a failure.
    pub fn extended_timeout(&self, timeout: Timeout, spent_sending: Duration) -> Option<Duration> {
        let longest = self.longest.max(self.longest_before);
        let full = if longest < MIN_TRUSTED_TIMEOUT { DEFAULT_TIMEOUT } else { longest };
        let available = (timeout.duration() + SENDING_ALLOWANCE).saturating_sub(spent_sending);
        (available < full).then(|| minus_margin(full))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn ms(milliseconds: u64) -> Duration {
        Duration::from_millis(milliseconds)
    }

    /// The extended timeout, in milliseconds, of a call whose body is sent promptly.
    fn call(estimate: &mut TimeoutEstimate, timeout: &str, now: Instant) -> Option<u128> {
        let timeout = Timeout::of_query(Some(&format!("timeout={timeout}")));
        estimate.observe(timeout, now);
        estimate
            .extended_timeout(timeout, ms(5))
            .map(|extended_timeout| extended_timeout.as_millis())
    }

    #[test]
    fn the_deadline_is_the_callers_timeout_minus_a_margin() {
        for (query, expected) in [
            (Some("timeout=10s"), 9750),
            (Some("a=b&timeout=1s&timeout=9s"), 800),
            (Some("timeout=1m0s"), 29_750),
            (Some("timeout=50ms"), 40),
            (Some("timeout=-1s"), 29_750),
            (Some("timeout=0s"), 29_750),
            (Some("timeout=99999999999999999999h"), 29_750),
            (Some("mytimeout=1s"), 29_750),
            (None, 29_750),
        ] {
            assert_eq!(
                minus_margin(Timeout::of_query(query).duration()),
                ms(expected),
                "{query:?}"
            );
        }
    }

    #[test]
    fn the_webhooks_own_timeout_counts_unless_it_is_tiny() {
        let now = Instant::now();
        for seconds in 1..=30 {
            let (mut estimate, timeout) = (TimeoutEstimate::new(now), format!("{seconds}s"));
            for later in 0..4 {
                let extended_timeout = call(&mut estimate, &timeout, now + PERIOD * later);
                assert_eq!(extended_timeout, (seconds < 3).then_some(9750), "{timeout}");
            }
        }
    }

    #[test]
    fn a_short_timeout_or_slow_sender_leaves_the_webhook_its_full_time() {
        let now = Instant::now();
        let mut estimate = TimeoutEstimate::new(now);
        assert_eq!(call(&mut estimate, "5s", now), None);
        for short in ["20ms", "1s", "2s", "3s", "4s"] {
            assert_eq!(call(&mut estimate, short, now), Some(4750), "{short}");
        }
        assert_eq!(estimate.extended_timeout(Timeout(Some(ms(5000))), ms(500)), Some(ms(4750)));
    }

    #[test]
    fn an_absent_or_invalid_timeout_does_not_change_the_estimate() {
        let now = Instant::now();
        let mut estimate = TimeoutEstimate::new(now);
        estimate.observe(Timeout::of_query(None), now);
        for invalid in ["", "soon", "0s", "-1s", "31s"] {
            assert_eq!(call(&mut estimate, invalid, now), None, "{invalid}");
        }
        assert_eq!(call(&mut estimate, "3s", now), None);
    }

    #[test]
    fn a_long_timeout_is_forgotten_through_shorter_calls_and_not_through_idleness() {
        let start = Instant::now();
        let (mut estimate, next_day) = (TimeoutEstimate::new(start), start + PERIOD * 288);
        call(&mut estimate, "30s", start);
        assert_eq!(call(&mut estimate, "3s", next_day), Some(29_750));
        assert_eq!(call(&mut estimate, "3s", next_day + PERIOD - ms(1)), Some(29_750));
        assert_eq!(call(&mut estimate, "3s", next_day + PERIOD), None);
    }
}
