//! What the monitor keeps of one webhook: its backends, its history and its latest report.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{events::Transition, schedule::Intervals, seen_calls::SeenCalls};
use crate::{
    model::{History, Status, WebhookReport},
    resolve::{Plan, Target},
    verdict::{Evidence, ProbeVerdict, ReplicaEvidence},
};

const MAX_WAIT_FOR_FIRST_PROBE: Duration = Duration::from_secs(90);

/// A backend that the scheduler probes under this `id`.
pub struct ScheduledBackend {
    pub id: u64,
    pub target: Arc<Target>,
    pub evidence: ReplicaEvidence,
}

impl ScheduledBackend {
    pub fn verdict(&self) -> Option<ProbeVerdict> {
        self.evidence.verdict(&self.target.call)
    }

    /// Whether the API server refused a request of its latest probe, because a call to some webhook failed.
    pub fn has_failed_request(&self) -> bool {
        self.evidence.latest().is_some_and(|probe| probe.details.failed_request.is_some())
    }
}

pub struct WebhookState {
    pub plan: Plan,
    pub backends: Vec<ScheduledBackend>,
    pub calls: SeenCalls,
    pub history: History,
    pub report: Option<Arc<WebhookReport>>,
    /// Something has happened since `report` was made.
    pub dirty: bool,
    /// Real calls that ended before this moment may have failed because of a fault that is now fixed.
    pub healthy_since: Option<Instant>,
    was_broken: bool,
    /// Since when some backend has been waiting for its first probe.
    waiting_since: Option<Instant>,
}

impl WebhookState {
    pub fn new(plan: Plan) -> Self {
        Self {
            plan,
            backends: Vec::new(),
            calls: SeenCalls::default(),
            history: History::default(),
            report: None,
            dirty: true,
            healthy_since: None,
            was_broken: false,
            waiting_since: None,
        }
    }

    /// Whether to stop waiting for first probes. The wait has a time limit, because backends can be
    /// replaced so quickly that one of them is always new.
    pub fn is_done_waiting_for_probes(&self) -> bool {
        self.waiting_since.is_none_or(|since| since.elapsed() > MAX_WAIT_FOR_FIRST_PROBE)
    }

    fn is_probed(&self) -> bool {
        self.backends.iter().all(|backend| backend.evidence.latest().is_some())
    }

    /// Whether the wiring or a probe shows a fault.
    pub fn is_broken(&self) -> bool {
        let fails = |backend: &ScheduledBackend| {
            backend.verdict().is_some_and(|verdict| verdict.status() == Status::Failing)
        };
        self.plan.wiring_finding.as_ref().is_some_and(|finding| finding.is_error())
            || self.backends.iter().any(fails)
    }

    /// To be called after the backends or their evidence have changed.
    pub fn update_waiting_and_recovery_times(&mut self) {
        self.waiting_since =
            if self.is_probed() { None } else { self.waiting_since.or(Some(Instant::now())) };
        let broken = self.is_broken();
        if self.was_broken && !broken {
            self.healthy_since = Some(Instant::now() + self.plan.webhook.timeout());
        }
        self.was_broken = broken;
        if self.is_probed() {
            let verdicts = self.backends.iter().filter_map(ScheduledBackend::verdict);
            let probe_results =
                verdicts.map(|v| (v.status(), v.failure().or(v.crash()).map(|fault| fault.code)));
            let wiring_results =
                self.plan.wiring_finding.iter().map(|f| (Status::Unknown, Some(f.code)));
            let results: BTreeSet<_> = probe_results.chain(wiring_results).collect();
            self.calls.record_probe_results(results.into_iter().collect());
        }
    }

    pub fn evidence_of_probes(&self) -> Evidence<'_> {
        Evidence::from_probes(
            &self.plan,
            self.backends.iter().map(|backend| &backend.evidence).collect(),
        )
    }

    /// A test write that is due within `early` counts as due, so that it can join a round that is
    /// about to start for other webhooks.
    pub fn is_test_write_due(&self, intervals: Intervals, early: Duration) -> bool {
        let fails = self.calls.test_writes.as_ref().is_some_and(|writes| writes.show_a_failure());
        let period =
            if fails || self.calls.was_interrupted { intervals.probes } else { intervals.reviews };
        self.is_probed() && self.calls.tested_at.is_none_or(|at| at.elapsed() + early >= period)
    }

    /// While new backends wait for their first probe or test write, the last report is kept unless
    /// a fault is found. That way a rollout does not make the status unknown, or open the gate
    /// before a fix has been tested.
    pub fn needs_verdict(&self, waits_for_test_writes: bool) -> bool {
        let is_waiting = if self.is_probed() {
            waits_for_test_writes && self.calls.awaits_test_writes(MAX_WAIT_FOR_FIRST_PROBE)
        } else {
            self.report.is_some() && !self.is_done_waiting_for_probes()
        };
        self.dirty && (!is_waiting || self.is_broken())
    }

    pub fn publish(&mut self, mut report: WebhookReport, now: Timestamp) -> Option<Transition> {
        let before = self.history.status();
        let has_changed = before != Some(report.status) && (before.is_some() || self.is_probed());
        if has_changed {
            self.history.record_change(now, report.status);
        }
        report.history = self.history.clone();
        let report = self.report.insert(Arc::new(report)).clone();
        self.dirty = false;
        has_changed.then_some(Transition::StatusChanged { report, before })
    }
}
