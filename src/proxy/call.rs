//! The bookkeeping of one call, which holds however it ends: a caller that hangs up drops it.

use std::{sync::Arc, time::Duration};

use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use super::{
    breaker::{Ticket, Verdict},
    deadline::{self, Timeout},
    failure::Failure,
    outcome::Outcome,
    paths::Path,
};

/// For each path. A few prove a hang, and more would take the slots of other paths' calls.
const MAX_LATE_ATTEMPTS: usize = 16;

/// A call as its caller sees it. Dropping it counts it.
pub struct Call {
    pub path: Arc<Path>,
    pub began: Instant,
    pub timeout: Timeout,
    pub outcome: Outcome,
    was_sent: bool,
}

impl Call {
    pub fn begin(path: Arc<Path>, timeout: Timeout) -> Self {
        Self { path, began: Instant::now(), timeout, outcome: Outcome::Cancelled, was_sent: false }
    }

    /// How long the caller may be kept waiting.
    pub fn allowance(&self) -> Duration {
        deadline::less_margin(self.timeout.duration())
    }

    /// Asks the breaker for leave to call the webhook.
    pub fn attempt(&mut self, slot: OwnedSemaphorePermit) -> Result<Attempt, Failure> {
        let (now, mut state) = (Instant::now(), self.path.state());
        state.patience.learn(self.timeout, now);
        let extension = state.patience.extension(self.timeout, now - self.began);
        let ticket = state.breaker.admit(now);
        if let (None, Some(streak)) = (&ticket, state.breaker.streak()) {
            return Err(Failure::BreakerOpen(streak.clone()));
        }
        self.was_sent = true;
        let path = self.path.clone();
        Ok(Attempt { path, ticket, began: now, extension, is_late: false, _slot: slot })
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
        state.last_call = state.last_call.max(self.began);
        state.had_real_call |= self.timeout.is_named();
        let timeout = self.was_sent.then_some(self.timeout.duration());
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
    is_late: bool,
    _slot: OwnedSemaphorePermit,
}

impl Attempt {
    /// Goes on without its caller, unless the path has enough attempts that do.
    pub fn outlive_caller(mut self) -> Option<Self> {
        let mut state = self.path.state();
        if let Some(ticket) = &mut self.ticket {
            state.breaker.end_trial(ticket, Instant::now());
        }
        self.is_late = state.late_attempts < MAX_LATE_ATTEMPTS;
        state.late_attempts += usize::from(self.is_late);
        drop(state);
        self.is_late.then_some(self)
    }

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
        state.late_attempts -= usize::from(self.is_late);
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
