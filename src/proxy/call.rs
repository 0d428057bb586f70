//! Records each call in the metrics and in the circuit breaker. This happens on drop, so that a
//! call is also recorded when its caller disconnects and its future is cancelled.

use std::{sync::Arc, time::Duration};

use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use super::{
    breaker::{BreakerPermit, UpstreamResult},
    deadline::{self, Timeout},
    failure::ProxyError,
    outcome::CallOutcome,
    paths::PathEntry,
};

/// How many attempts on one path may continue after their callers have timed out. A few are enough
/// to detect a hang, and more would use up `--max-calls` slots that other paths need.
const MAX_LATE_ATTEMPTS: usize = 16;

/// A call as its caller sees it. Dropping it records it in the path's metrics.
pub struct ProxiedCall {
    pub path: Arc<PathEntry>,
    pub began: Instant,
    pub timeout: Timeout,
    pub outcome: CallOutcome,
    was_sent: bool,
}

impl ProxiedCall {
    pub fn begin(path: Arc<PathEntry>, timeout: Timeout) -> Self {
        Self {
            path,
            began: Instant::now(),
            timeout,
            outcome: CallOutcome::Cancelled,
            was_sent: false,
        }
    }

    /// How long the caller may be kept waiting.
    pub fn time_limit(&self) -> Duration {
        deadline::minus_margin(self.timeout.duration())
    }

    /// Asks the breaker for permission to call the webhook.
    pub fn attempt(&mut self, slot: OwnedSemaphorePermit) -> Result<UpstreamAttempt, ProxyError> {
        let (now, mut state) = (Instant::now(), self.path.state());
        state.timeout_estimate.observe(self.timeout, now);
        let extended_timeout =
            state.timeout_estimate.extended_timeout(self.timeout, now - self.began);
        let permit = state.breaker.try_acquire(now);
        if let (None, Some(streak)) = (&permit, state.breaker.streak()) {
            return Err(ProxyError::BreakerOpen(streak.clone()));
        }
        self.was_sent = true;
        let path = self.path.clone();
        Ok(UpstreamAttempt {
            path,
            permit,
            began: now,
            extended_timeout,
            is_late: false,
            _slot: slot,
        })
    }

    /// How long the path has gone without an answer, this call included.
    pub fn failing_for(&self) -> Duration {
        let since = self.path.state().breaker.streak().map(|streak| streak.since);
        since.map_or(self.began, |since| since.min(self.began)).elapsed()
    }
}

impl Drop for ProxiedCall {
    fn drop(&mut self) {
        let mut state = self.path.state();
        state.last_call = state.last_call.max(self.began);
        state.had_real_call |= self.timeout.is_given();
        let timeout = self.was_sent.then_some(self.timeout.duration());
        state.stats.record(self.outcome, self.began.elapsed(), timeout);
    }
}

/// A call as the breaker sees it, which can continue after its caller has timed out. If it is
/// dropped before `finish`, it counts as neither an answer nor a failure.
pub struct UpstreamAttempt {
    path: Arc<PathEntry>,
    permit: Option<BreakerPermit>,
    pub began: Instant,
    /// How long to wait for the webhook if the caller's timeout is too short to show a hang.
    pub extended_timeout: Option<Duration>,
    is_late: bool,
    _slot: OwnedSemaphorePermit,
}

impl UpstreamAttempt {
    /// Keeps the attempt alive after its caller has timed out. Returns `None` if the path already
    /// has `MAX_LATE_ATTEMPTS` such attempts.
    pub fn continue_in_background(mut self) -> Option<Self> {
        let mut state = self.path.state();
        if let Some(permit) = &mut self.permit {
            state.breaker.end_trial(permit, Instant::now());
        }
        self.is_late = state.late_attempts < MAX_LATE_ATTEMPTS;
        state.late_attempts += usize::from(self.is_late);
        drop(state);
        self.is_late.then_some(self)
    }

    pub fn finish<T>(mut self, result: &Result<T, ProxyError>) {
        self.record(match result {
            Ok(_) | Err(ProxyError::Answer(_)) => UpstreamResult::Answered,
            Err(ProxyError::Upstream(error)) => UpstreamResult::Failed(error.clone()),
            Err(_) => UpstreamResult::Abandoned,
        });
    }

    fn record(&mut self, result: UpstreamResult) {
        let Some(permit) = self.permit.take() else { return };
        let (now, mut state) = (Instant::now(), self.path.state());
        state.late_attempts -= usize::from(self.is_late);
        let was_open = state.breaker.is_open();
        state.breaker.record(permit, result, now);
        let path = &*self.path.label;
        match (was_open, state.breaker.is_open(), state.breaker.streak()) {
            (false, true, Some(streak)) => {
                tracing::warn!(path, "circuit breaker opened: the webhook {}", streak.last);
            }
            (true, false, _) => {
                tracing::info!(path, "circuit breaker closed: the webhook answered")
            }
            _ => {}
        }
    }
}

impl Drop for UpstreamAttempt {
    fn drop(&mut self) {
        self.record(UpstreamResult::Abandoned);
    }
}
