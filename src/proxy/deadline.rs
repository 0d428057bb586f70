//! Decides how long a caller waits, and how long the webhook may take before a call counts as
//! unanswered.
//!
//! A call's `?timeout=` is the webhook's `timeoutSeconds`, unless a user has shortened it with
//! `kubectl --request-timeout`. When a shortened timeout runs out, the API server fails the write
//! even under `failurePolicy: Ignore`. An early answer from the proxy would admit that write.

use std::time::Duration;

use crate::model::duration;

/// The largest `timeoutSeconds` that Kubernetes allows.
const MAX_TIMEOUT: Duration = Duration::from_secs(30);
/// The default `timeoutSeconds` of Kubernetes.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Only `--timeout-seconds` makes a shorter timeout count as the webhook's own.
const MIN_TRUSTED_TIMEOUT: Duration = Duration::from_secs(3);
/// The proxy answers in the webhook's place this long before the API server would give up.
pub const MARGIN: Duration = Duration::from_millis(100);
/// An API server hangs up when its timeout runs out. Any other caller gets an answer this much later.
const GRACE: Duration = Duration::from_secs(1);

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

    /// How long the caller is kept waiting once there is no reason to answer early.
    pub fn with_grace(self) -> Duration {
        self.duration() + GRACE
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeLimits {
    /// When the proxy answers in the webhook's place. `None` if the timeout may have been shortened.
    pub early_answer: Option<Duration>,
    /// When a call that is still unanswered counts against the webhook.
    pub full_time: Duration,
}

/// The longest timeout that a call to one path has given. It does not expire, because a user could then
/// pass off a short one as the webhook's own by being the only caller for a while.
#[derive(Debug, Default)]
pub struct LongestTimeout(Duration);

impl LongestTimeout {
    /// `stated` is the value of `--timeout-seconds`.
    pub fn limits_for(&mut self, timeout: Timeout, stated: Option<Duration>) -> TimeLimits {
        self.0 = self.0.max(timeout.0.unwrap_or_default());
        let full_time = match stated {
            Some(stated) => self.0.max(stated),
            None if self.0 < MIN_TRUSTED_TIMEOUT => DEFAULT_TIMEOUT,
            None => self.0,
        };
        let given = timeout.duration();
        TimeLimits {
            early_answer: (given >= full_time).then(|| given.saturating_sub(MARGIN)),
            full_time: full_time.max(given),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The early answer in milliseconds and the full time in seconds, for the last of the calls.
    fn limits(stated: Option<u64>, timeouts: &[&str]) -> (Option<u128>, u64) {
        let mut longest = LongestTimeout::default();
        let limits = timeouts.iter().map(|timeout| {
            let timeout = Timeout::of_query(Some(&format!("a=b&timeout={timeout}")));
            longest.limits_for(timeout, stated.map(Duration::from_secs))
        });
        let last = limits.collect::<Vec<_>>().pop().unwrap();
        (last.early_answer.map(|early| early.as_millis()), last.full_time.as_secs())
    }

    #[test]
    fn only_the_webhooks_own_timeout_gets_an_early_answer() {
        assert_eq!(limits(None, &["10s"]), (Some(9900), 10));
        assert_eq!(limits(None, &["%310s"]), (Some(9900), 10));
        assert_eq!(limits(None, &["1s", "3s"]), (Some(2900), 3));
        assert_eq!(limits(None, &["2s", "2s"]), (None, 10));
        assert_eq!(limits(None, &["20s", "9s", "9s"]), (None, 20));
    }

    #[test]
    fn a_stated_timeout_holds_from_the_first_call_and_gives_way_to_a_longer_one() {
        assert_eq!(limits(Some(10), &["5s"]), (None, 10));
        assert_eq!(limits(Some(1), &["1s"]), (Some(900), 1));
        assert_eq!(limits(Some(3), &["10s", "3s"]), (None, 10));
    }

    #[test]
    fn a_timeout_that_no_api_server_sends_teaches_nothing() {
        for odd in ["", "0s", "-1s", "31s", "soon", "99999999999999999999h"] {
            assert_eq!(limits(None, &[odd]), (Some(29_900), 30), "{odd}");
            assert_eq!(limits(None, &[odd, "5s"]), (Some(4900), 5), "{odd}");
        }
    }
}
