//! The bookkeeping of one call, which holds however it ends: a caller that hangs up drops it.

use std::{sync::Arc, time::Duration};

use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use super::{
    breaker::{Ticket, Verdict},
    deadline,
    failure::Failure,
    outcome::Outcome,
    paths::Path,
};

/// A call as its caller sees it. Dropping it counts it.
pub struct Call {
    pub path: Arc<Path>,
    pub began: Instant,
    pub timeout: Duration,
    pub outcome: Outcome,
    was_sent: bool,
}

impl Call {
    pub fn begin(path: Arc<Path>, timeout: Duration) -> Self {
        Self { path, began: Instant::now(), timeout, outcome: Outcome::Cancelled, was_sent: false }
    }

    /// How long the caller may be kept waiting.
    pub fn allowance(&self) -> Duration {
        deadline::less_margin(self.timeout)
    }

    /// Asks the breaker for leave to call the webhook.
    pub fn attempt(&mut self, slot: OwnedSemaphorePermit) -> Result<Attempt, Failure> {
        let (now, mut state) = (Instant::now(), self.path.state());
        let extension = state.patience.extension(self.timeout, now - self.began);
        let ticket = state.breaker.admit(now);
        if let (None, Some(streak)) = (&ticket, state.breaker.streak()) {
            return Err(Failure::BreakerOpen(streak.clone()));
        }
        self.was_sent = true;
        Ok(Attempt { path: self.path.clone(), ticket, began: now, extension, _slot: slot })
    }

    /// How long the path has gone without an answer, this call included.
    pub fn failing_for(&self) -> Duration {
        let since = self.path.state().breaker.streak().map(|streak| streak.since);
        since.map_or(self.began, |since| since.min(self.began)).elapsed()
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let mut state = self.path.state();
        state.last_call = self.began;
        let timeout = self.was_sent.then_some(self.timeout);
        state.stats.record(self.outcome, self.began.elapsed(), timeout);
    }
}

/// A call as the breaker sees it, which may outlive the caller's wait. Dropping it abandons it.
pub struct Attempt {
    path: Arc<Path>,
    ticket: Option<Ticket>,
    pub began: Instant,
    /// The time that the webhook gets, where the caller's own would be unfair to it.
    pub extension: Option<Duration>,
    _slot: OwnedSemaphorePermit,
}

impl Attempt {
    pub fn finish<T>(mut self, result: &Result<T, Failure>) {
        self.settle(match result {
            Ok(_) | Err(Failure::Answer(_)) => Verdict::Answered,
            Err(Failure::Silent(silence)) => Verdict::Silent(silence.clone()),
            Err(_) => Verdict::Abandoned,
        });
    }

    fn settle(&mut self, verdict: Verdict) {
        let Some(ticket) = self.ticket.take() else { return };
        let (now, mut state) = (Instant::now(), self.path.state());
        if matches!(verdict, Verdict::Answered) {
            state.patience.answered(now - self.began);
        }
        let was_open = state.breaker.is_open();
        state.breaker.settle(ticket, verdict, now);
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

impl Drop for Attempt {
    fn drop(&mut self) {
        self.settle(Verdict::Abandoned);
    }
}
