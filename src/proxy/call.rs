//! Records each call in the metrics and in the circuit breakers. This happens on drop, so that a
//! call is also recorded when its caller disconnects and its future is cancelled.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    breaker::{BreakerPermit, UpstreamResult},
    caller_id::CallerId,
    deadline::{MARGIN, TimeLimits, Timeout},
    failure::ProxyError,
    outcome::CallOutcome,
    paths::PathEntry,
};

/// How many calls on one path may keep waiting for the webhook long after their callers have left. A
/// few are enough to detect a hang. More would add load, since without the proxy they would have been
/// cancelled.
const MAX_LATE_ATTEMPTS: usize = 16;

/// A call as its caller sees it. Dropping it records it in the path's metrics.
pub struct ProxiedCall {
    pub path: Arc<PathEntry>,
    pub began: Instant,
    pub timeout: Timeout,
    pub limits: TimeLimits,
    /// The caller whose circuit breaker applies to the call. `None` if the review names no user.
    pub caller: Option<CallerId>,
    /// `None` until the caller is answered.
    pub outcome: Option<CallOutcome>,
    was_sent: bool,
}

impl ProxiedCall {
    pub fn begin(path: Arc<PathEntry>, timeout: Timeout, stated_timeout: Option<Duration>) -> Self {
        let limits = path.state().longest_timeout.limits_for(timeout, stated_timeout);
        Self {
            path,
            began: Instant::now(),
            timeout,
            limits,
            caller: None,
            outcome: None,
            was_sent: false,
        }
    }

    /// How long the caller waits for an answer that has not begun.
    pub fn time_limit(&self) -> Duration {
        self.limits.early_answer.unwrap_or(self.timeout.with_grace())
    }

    /// Asks the caller's breaker for permission to call the webhook.
    pub fn attempt(&mut self) -> Result<UpstreamAttempt, ProxyError> {
        let now = Instant::now();
        let permit = self
            .path
            .state()
            .breakers
            .try_acquire(self.caller, now)
            .map_err(ProxyError::BreakerOpen)?;
        self.was_sent = true;
        Ok(UpstreamAttempt {
            path: self.path.clone(),
            permit: Some(permit),
            began: now,
            full_time: self.limits.full_time,
            is_late: false,
        })
    }

    /// How long calls have gone without an answer, this one included.
    pub fn failing_for(&self) -> Duration {
        let since = self.path.state().breakers.failing_since(self.caller);
        since.map_or(self.began, |since| since.min(self.began)).elapsed()
    }
}

impl Drop for ProxiedCall {
    fn drop(&mut self) {
        let (took, timeout) = (self.began.elapsed(), self.timeout.duration());
        let has_run_out = self.was_sent && took + MARGIN >= timeout;
        let hung_up = if has_run_out { CallOutcome::Timeout } else { CallOutcome::Cancelled };
        let mut state = self.path.state();
        state.last_call = state.last_call.max(self.began);
        state.had_real_call |= self.timeout.is_given();
        state.stats.record(self.outcome.unwrap_or(hung_up), took, self.was_sent.then_some(timeout));
    }
}

/// A call as the breakers see it, which can go on after its caller has left. If it is dropped
/// before `finish`, it counts as neither an answer nor a failure.
pub struct UpstreamAttempt {
    path: Arc<PathEntry>,
    permit: Option<BreakerPermit>,
    pub began: Instant,
    pub full_time: Duration,
    is_late: bool,
}

impl UpstreamAttempt {
    pub fn caller_has_left(&self) {
        if let Some(permit) = &self.permit {
            self.path.state().breakers.stop_waiting(permit, Instant::now());
        }
    }

    /// Whether to go on waiting for the webhook, although the caller has left.
    pub fn may_go_on(&mut self) -> bool {
        if self.began.elapsed() + 2 * MARGIN >= self.full_time {
            return true;
        }
        let mut state = self.path.state();
        self.is_late = state.late_attempts < MAX_LATE_ATTEMPTS;
        state.late_attempts += usize::from(self.is_late);
        self.is_late
    }

    pub fn finish<T>(mut self, result: &Result<T, ProxyError>) {
        self.record(&match result {
            Ok(_) => UpstreamResult::Answered,
            Err(ProxyError::Upstream(error)) => UpstreamResult::Failed(error.clone()),
            Err(_) => UpstreamResult::Abandoned,
        });
    }

    fn record(&mut self, result: &UpstreamResult) {
        let Some(permit) = self.permit.take() else { return };
        let mut state = self.path.state();
        state.late_attempts -= usize::from(self.is_late);
        let was_out = state.breakers.outage().is_some();
        state.breakers.record(permit, result, Instant::now());
        let path = &*self.path.label;
        match (was_out, state.breakers.outage()) {
            (false, Some(streak)) => {
                tracing::warn!(
                    path,
                    "{} calls in a row got no answer: the webhook {}",
                    streak.calls,
                    streak.last
                );
            }
            (true, None) => tracing::info!(path, "the webhook answers again"),
            _ => {}
        }
    }
}

impl Drop for UpstreamAttempt {
    fn drop(&mut self) {
        self.record(&UpstreamResult::Abandoned);
    }
}
