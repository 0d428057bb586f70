//! How long a caller waits, and how long the webhook must be silent before that counts against it.

use std::time::Duration;

use crate::model::duration;

/// The most that Kubernetes gives a webhook.
const LONGEST: Duration = Duration::from_secs(30);
/// The least that it gives: `?timeout=` is rounded up to whole seconds.
const SHORTEST: Duration = Duration::from_secs(1);
/// Its default `timeoutSeconds`.
const USUAL: Duration = Duration::from_secs(10);
const MARGIN: Duration = Duration::from_millis(250);
/// A silence this long is a sign of a hang, unless the webhook is known to be slow.
const TELLING: Duration = Duration::from_secs(2);
/// What an honest caller may spend on sending its body.
const SENDING_ALLOWANCE: Duration = Duration::from_millis(100);

/// The `timeout` parameter of a query. One that is absent or makes no sense is the longest.
pub fn timeout(query: Option<&str>) -> Duration {
    form_urlencoded::parse(query.unwrap_or_default().as_bytes())
        .find(|(name, _)| name == "timeout")
        .and_then(|(_, value)| duration::parse_positive(&value).ok())
        .map_or(LONGEST, |timeout| timeout.min(LONGEST))
}

/// The part of a timeout that the webhook gets, so that our answer beats the caller's clock.
pub fn less_margin(timeout: Duration) -> Duration {
    timeout - MARGIN.min(timeout / 5)
}

/// What a path has shown of its webhook's `timeoutSeconds` and of its speed.
///
/// The API server passes on a user's shorter deadline, as from `kubectl --request-timeout`. Such a
/// call runs out of time without proving a hang, so the webhook is given longer to answer it.
#[derive(Debug, Default)]
pub struct Patience {
    longest_timeout: Duration,
    slowest_answer: Duration,
}

impl Patience {
    /// `None` if running out of time counts against the webhook; otherwise how long it really gets.
    pub fn extension(&mut self, timeout: Duration, spent_sending: Duration) -> Option<Duration> {
        self.longest_timeout = self.longest_timeout.max(timeout);
        let full = if self.longest_timeout < SHORTEST { USUAL } else { self.longest_timeout };
        let fair = full.min(TELLING.max(self.slowest_answer * 2));
        let granted = (timeout + SENDING_ALLOWANCE).saturating_sub(spent_sending);
        (granted < fair).then(|| less_margin(full))
    }

    pub fn answered(&mut self, took: Duration) {
        self.slowest_answer = self.slowest_answer.max(took);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn ms(milliseconds: u64) -> Duration {
        Duration::from_millis(milliseconds)
    }

    #[test]
    fn the_deadline_is_the_callers_less_a_margin() {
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
            assert_eq!(less_margin(timeout(query)), ms(expected), "{query:?}");
        }
    }

    #[test]
    fn the_webhooks_own_timeout_always_counts() {
        for seconds in 1..=30 {
            let mut patience = Patience::default();
            patience.answered(ms(seconds * 900));
            assert_eq!(patience.extension(ms(seconds * 1000), ms(5)), None);
        }
    }

    #[test]
    fn a_hurried_or_slow_caller_leaves_the_webhook_its_full_time() {
        let mut patience = Patience::default();
        assert_eq!(patience.extension(ms(20), ms(0)), Some(ms(9750)));
        assert_eq!(patience.extension(ms(5000), ms(0)), None);
        assert_eq!(patience.extension(ms(1000), ms(0)), Some(ms(4750)));
        assert_eq!(patience.extension(ms(5000), ms(4500)), Some(ms(4750)));
        assert_eq!(patience.extension(ms(3000), ms(0)), None);
        patience.answered(ms(2900));
        assert_eq!(patience.extension(ms(3000), ms(0)), Some(ms(4750)));
    }
}
