//! What the monitor remembers of the API server's own calls to one webhook.
//!
//! A successful call overrides only the probe results from the time of that call. So all of this is
//! forgotten when the probe results change.

use std::time::Duration;

use tokio::time::Instant;

use super::call_counters::Window;
use crate::{
    counters::Sample,
    model::{Code, Status, Webhook},
    test_write::TestWrites,
    verdict::LastWorked,
};

/// The distinct results of the wiring and the probes. New pods with the same results as the old
/// ones do not change this list, so a rollout does not discard the evidence that calls succeed.
pub type ProbeResults = Vec<(Status, Option<Code>)>;

#[derive(Default)]
pub struct SeenCalls {
    /// The current results, and when they last changed. `None` until the first probes have ended.
    probe_results: Option<(Instant, ProbeResults)>,
    have_probes_changed: bool,
    last_worked: Option<(Instant, LastWorked)>,
    pub test_writes: Option<TestWrites>,
    /// `None` if test writes should be sent as soon as possible.
    pub tested_at: Option<Instant>,
    /// The last round could not send its test writes, so `test_writes` may be from an earlier one.
    pub was_interrupted: bool,
    is_confirming_failure: bool,
}

impl SeenCalls {
    pub fn record_probe_results(&mut self, results: ProbeResults) {
        match &self.probe_results {
            None => self.probe_results = Some((Instant::now(), results)),
            Some((_, known)) if *known == results => {}
            Some(_) => {
                *self =
                    Self { probe_results: Some((Instant::now(), results)), ..Self::after_change() }
            }
        }
    }

    pub fn after_change() -> Self {
        Self { have_probes_changed: true, ..Self::default() }
    }

    fn probes_are_unchanged_since(&self, time: Instant) -> bool {
        !self.have_probes_changed
            || self.probe_results.as_ref().is_some_and(|(since, _)| *since <= time)
    }

    /// `sample` is the first that the monitor has read, and counts from the start of the API server.
    pub fn record_first_sample(&mut self, webhook: &Webhook, sample: &Sample) {
        let worked = sample.counts_for(webhook).as_ref().and_then(LastWorked::since_start);
        self.last_worked =
            worked.filter(|_| !self.have_probes_changed).map(|w| (Instant::now(), w));
    }

    pub fn record_metrics_window(&mut self, webhook: &Webhook, window: &Window) {
        let Some(counts) = window.counted.counts_for(webhook) else { return };
        match LastWorked::in_recent(&counts) {
            Some(worked) if self.probes_are_unchanged_since(window.from) => {
                self.last_worked = Some((Instant::now(), worked));
            }
            None if counts
                .without_test_writes_or_caller_timeouts(webhook.failure_policy())
                .failed
                > 0.0 =>
            {
                self.last_worked = None
            }
            _ => {}
        }
    }

    /// A new failure counts only if the next round has it too, as for a probe.
    pub fn record_test_writes(&mut self, writes: Option<TestWrites>, started: Instant) {
        self.was_interrupted = writes.as_ref().is_some_and(TestWrites::could_not_be_sent);
        if self.was_interrupted {
            // A busy API server says nothing about the webhook, so the last result still stands.
            self.test_writes = self.test_writes.take().or(writes);
            self.tested_at = Some(started);
            return;
        }
        let fails =
            |writes: &Option<TestWrites>| writes.as_ref().is_some_and(TestWrites::show_a_failure);
        self.is_confirming_failure =
            fails(&writes) && !fails(&self.test_writes) && !self.is_confirming_failure;
        if self.probes_are_unchanged_since(started) && !self.is_confirming_failure {
            (self.test_writes, self.tested_at) = (writes, Some(started));
        } else {
            self.tested_at = None;
        }
    }

    /// Whether the current probe results have yet to be compared with a test write. Returns `false`
    /// once they are older than `max_wait`.
    pub fn awaits_test_writes(&self, max_wait: Duration) -> bool {
        self.tested_at.is_none()
            && self.probe_results.as_ref().is_some_and(|(since, _)| since.elapsed() <= max_wait)
    }

    pub fn last_worked(&self) -> Option<LastWorked> {
        self.last_worked.map(|(at, worked)| match worked {
            LastWorked::Seen { proof, .. } => LastWorked::Seen { ago: at.elapsed(), proof },
            LastWorked::SinceStart => worked,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        fixture,
        test_write::{TestObject, TryResult},
    };

    #[test]
    fn a_busy_api_server_does_not_erase_a_failure() {
        let crash = TryResult::Crashed { reason: "panic".into() };
        let failure = Some(fixture::test_writes(TestObject::Stored, &[crash]));
        let interrupted = Some(TestWrites { was_interrupted: true, ..TestWrites::default() });
        let mut calls = SeenCalls::default();
        for writes in [failure.clone(), failure.clone(), interrupted] {
            calls.record_test_writes(writes, Instant::now());
        }
        assert_eq!(calls.test_writes, failure);
    }
}
