//! The monitor's state. It turns each event into the transitions that follow from it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    mem,
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    call_counters::{RecentCalls, Sampled},
    events::{MonitorEvent, Task, Transition},
    no_report::NoReport,
    schedule::{Intervals, ProbeUpdate, Probed},
    seen_calls::SeenCalls,
    since,
    test_rounds::{RoundRequest, RoundResult},
    webhook_state::{ScheduledBackend, WebhookState},
};
use crate::{
    assess::{self, OtherBlockers},
    check::RestartGuard,
    client::ClientError,
    counters::NameSharing,
    gate::Filter,
    model::{ApiServerPath, Report, Snapshot, Via, text},
    resolve::{Resolver, Target},
    risks::{self, Churn, Risks},
    source::{cluster::ClusterUpdate, refused::RefusedWorkloads},
    test_write::TestWriteMode,
    verdict::{self, CountedCalls, Evidence, FailedRequests, ReplicaEvidence},
};

/// The shortest pause between rounds of test writes, however often the cluster changes. Each round
/// reads the API server's metrics twice, which is expensive.
const BETWEEN_TEST_ROUNDS: Duration = Duration::from_secs(1);
/// No probe takes longer, even if its backend and the API server both hang.
const LONGEST_PROBE: Duration = Duration::from_secs(90);
/// With more backends than this, they take turns at the path test.
const PATH_TESTS_PER_INTERVAL: u64 = 200;
/// Some warnings depend on the time alone, so every report is made again this often.
const REPORT_REFRESH_INTERVAL: Duration = Duration::from_secs(5);

pub struct MonitorState {
    resolver: Resolver,
    via: Via,
    intervals: Intervals,
    /// The API server's address. Errors show it, because a wrong kubeconfig context is a common cause.
    server: String,
    /// What follows from the event that is being applied.
    transitions: Vec<Transition>,
    /// The tasks that have died, and have not been heard from since.
    dead_tasks: BTreeSet<Task>,
    snapshot: Option<Arc<Snapshot>>,
    webhook_states: Vec<WebhookState>,
    /// The values are indexes into `webhook_states`.
    webhook_index_by_backend_id: HashMap<u64, usize>,
    next_backend: u64,
    /// When a probe last ended, or the first backend appeared.
    probed_at: Instant,
    risks: Risks,
    churn: Churn,
    restart_guard: RestartGuard,
    failed_requests: FailedRequests,
    refused_workloads: RefusedWorkloads,
    recent_calls: RecentCalls,
    has_read_counters: bool,
    test_write: TestWriteMode,
    test_rounds_ended: u64,
    /// `None` while a round of test writes is running.
    next_test_round: Option<Instant>,
    outage: Option<(Instant, ClientError)>,
    /// True until the cluster has been read once without an error. Until then, a broken webhook may
    /// have been missed.
    is_incomplete: bool,
    refreshed: Instant,
    ready: bool,
}

impl MonitorState {
    pub fn new(
        resolver: Resolver,
        via: Via,
        intervals: Intervals,
        test_write: TestWriteMode,
        server: String,
    ) -> Self {
        Self {
            resolver,
            via,
            intervals,
            server,
            transitions: Vec::new(),
            dead_tasks: BTreeSet::new(),
            snapshot: None,
            webhook_states: Vec::new(),
            webhook_index_by_backend_id: HashMap::new(),
            next_backend: 0,
            probed_at: Instant::now(),
            risks: Risks::default(),
            churn: Churn::default(),
            restart_guard: RestartGuard::default(),
            failed_requests: FailedRequests::default(),
            refused_workloads: RefusedWorkloads::default(),
            recent_calls: RecentCalls::default(),
            has_read_counters: false,
            test_write,
            test_rounds_ended: 0,
            next_test_round: Some(Instant::now()),
            outage: None,
            is_incomplete: true,
            refreshed: Instant::now(),
            ready: false,
        }
    }

    pub fn apply(&mut self, event: MonitorEvent, now: Timestamp) -> Vec<Transition> {
        let has_revived = event.sender().is_some_and(|task| self.dead_tasks.remove(&task));
        let is_urgent = match event {
            MonitorEvent::Cluster(update) => {
                self.update(update, now);
                // A new webhook is reported as unknown at once. If its probes ended before its first
                // report, it would be missing until its test write has ended too.
                if self.ready && self.webhook_states.iter().any(|entry| entry.report.is_none()) {
                    self.report(now);
                }
                true
            }
            MonitorEvent::Probed(probed) => self.record_probe(probed),
            MonitorEvent::Sampled(sampled) => {
                self.record_call_metrics(sampled);
                true
            }
            MonitorEvent::RefusedWorkloads(workloads) => {
                self.refused_workloads = workloads;
                false
            }
            MonitorEvent::TestRound(round) => {
                self.record_test_writes(round);
                true
            }
            MonitorEvent::TaskDied(Task::Probe(id))
                if !self.webhook_index_by_backend_id.contains_key(&id) =>
            {
                false
            }
            MonitorEvent::TaskDied(task) => {
                if task == Task::TestRound {
                    self.next_test_round = Some(Instant::now() + BETWEEN_TEST_ROUNDS);
                }
                self.dead_tasks.insert(task)
            }
            MonitorEvent::TimeToPublish { running_tasks } => {
                let report = self
                    .report(now)
                    .map(|report| Arc::new(Report { tasks: running_tasks, ..report }));
                self.transitions
                    .push(Transition::Report(report.ok_or_else(|| self.why_no_report())));
                self.start_test_round();
                false
            }
        };
        self.transitions
            .extend((is_urgent || has_revived).then_some(Transition::VerdictMayHaveChanged));
        mem::take(&mut self.transitions)
    }

    fn update(&mut self, update: ClusterUpdate, now: Timestamp) {
        let outage = match update {
            ClusterUpdate::Lost(since, error) => Some((since, error)),
            ClusterUpdate::Snapshot { snapshot, revisions, outage } => {
                revisions.iter().for_each(|webhooks| self.churn.record_write(webhooks, now));
                self.churn.observe(&snapshot.webhooks, now);
                // A snapshot from during an outage is not used. It would turn a broken webhook unknown,
                // and so open the gate.
                self.is_incomplete &= outage.is_some();
                if outage.is_none() || self.snapshot.is_none() {
                    self.apply_snapshot(snapshot.into());
                }
                outage
            }
        };
        self.outage = match (self.outage.take(), outage) {
            (Some((since, _)), Some((_, error))) => Some((since, error)),
            (None, Some((since, error))) => {
                self.transitions.push(Transition::ContactLost(error.clone()));
                Some((since, error))
            }
            (before, None) => before.and_then(|_| {
                self.transitions.push(Transition::ContactRegained);
                None
            }),
        };
    }

    /// Switches to a new snapshot. Unchanged backends keep their probe schedules and their
    /// evidence.
    fn apply_snapshot(&mut self, snapshot: Arc<Snapshot>) {
        self.risks = risks::evaluate(&snapshot);
        let plans =
            self.resolver.plans(&snapshot, |_| true, &self.restart_guard.paused_pods(&snapshot));
        let known = self
            .webhook_states
            .drain(..)
            .map(|entry| (entry.plan.webhook.id.clone(), Box::new(entry)));
        let mut known: HashMap<_, _> = known.collect();
        let backends_before = mem::take(&mut self.webhook_index_by_backend_id);
        if backends_before.is_empty() {
            self.probed_at = Instant::now();
        }
        let mut added = Vec::new();
        for plan in plans {
            let mut entry = known
                .remove(&plan.webhook.id)
                .map_or_else(|| WebhookState::new(plan.clone()), |entry| *entry);
            // API server metrics are keyed by webhook name. Ignore earlier failures, which may
            // belong to a deleted webhook with the same name.
            if self.ready && entry.report.is_none() {
                entry.healthy_since = Some(Instant::now());
                entry.calls = SeenCalls::after_change();
            }
            let service_before =
                self.snapshot.as_ref().and_then(|before| before.service_of(&plan.webhook));
            let changed = entry.plan.webhook != plan.webhook
                || service_before != snapshot.service_of(&plan.webhook);
            if entry.plan.webhook.destination != plan.webhook.destination {
                entry.calls = SeenCalls::after_change();
            } else if changed {
                entry.calls.tested_at = None;
            }
            let mut before =
                mem::replace(&mut entry.backends, Vec::with_capacity(plan.targets.len()));
            for target in &plan.targets {
                let kept = before
                    .iter()
                    .position(|backend| backend.target == *target)
                    .map(|at| before.swap_remove(at));
                self.transitions.extend(
                    kept.as_ref()
                        .filter(|_| changed)
                        .map(|backend| Transition::BackendChanged(backend.id)),
                );
                let backend = kept.unwrap_or_else(|| {
                    self.next_backend += 1;
                    let (id, webhook) = (self.next_backend, plan.webhook.id.name.clone());
                    added.push(Transition::BackendAdded { id, webhook, target: target.clone() });
                    ScheduledBackend {
                        id,
                        target: target.clone(),
                        evidence: ReplicaEvidence::default(),
                    }
                });
                self.webhook_index_by_backend_id.insert(backend.id, self.webhook_states.len());
                entry.backends.push(backend);
            }
            entry.plan = plan;
            entry.plan.targets =
                entry.backends.iter().map(|backend| backend.target.clone()).collect();
            entry.dirty = true;
            entry.update_waiting_and_recovery_times();
            self.webhook_states.push(entry);
        }
        for id in backends_before
            .into_keys()
            .filter(|id| !self.webhook_index_by_backend_id.contains_key(id))
        {
            self.dead_tasks.remove(&Task::Probe(id));
            self.transitions.push(Transition::BackendRemoved(id));
        }
        self.transitions.push(Transition::ProbesPerPathTest(self.probes_per_path_test()));
        self.transitions.append(&mut added);
        self.snapshot = Some(snapshot);
        self.retry_blocked_probes();
    }

    fn probes_per_path_test(&self) -> u64 {
        (self.webhook_index_by_backend_id.len() as u64).div_ceil(PATH_TESTS_PER_INTERVAL).max(1)
    }

    fn note_on_shared_path_tests(&self, report: &Report) -> Option<String> {
        let is_tested = self.via == Via::Direct
            && report.webhooks.iter().any(|entry| entry.api_server_path == ApiServerPath::Works);
        let probes = Some(self.probes_per_path_test()).filter(|probes| *probes > 1 && is_tested)?;
        Some(format!(
            "There are so many pods that the API server's path to each is tested only once in {probes} probes. In between, the result for another pod on the same node and port is used."
        ))
    }

    /// Returns whether the backend's verdict has changed.
    fn record_probe(&mut self, Probed { backend, update }: Probed) -> bool {
        self.probed_at = Instant::now();
        let Some(entry) = self
            .webhook_index_by_backend_id
            .get(&backend)
            .and_then(|&index| self.webhook_states.get_mut(index))
        else {
            return false;
        };
        let Some(backend) = entry.backends.iter_mut().find(|candidate| candidate.id == backend)
        else {
            return false;
        };
        let evidence = match update {
            ProbeUpdate::Unconfirmed(probe) => {
                self.restart_guard.record(&backend.target, &probe);
                return false;
            }
            ProbeUpdate::Evidence(evidence) => evidence,
        };
        if let Some(probe) = evidence.latest() {
            self.restart_guard.record(&backend.target, probe);
            entry.history.record_probe(probe.at, probe.details.timings.total());
        }
        let verdict_summary = |backend: &ScheduledBackend| {
            let verdict = backend.verdict()?;
            Some((
                verdict.status(),
                verdict.failure().map(|fault| fault.code),
                backend.has_failed_request(),
            ))
        };
        let before = verdict_summary(backend);
        backend.evidence = evidence;
        let (changed, has_failed_request) =
            (before != verdict_summary(backend), backend.has_failed_request());
        if backend.evidence.has_answered() {
            self.transitions.extend(
                entry.backends.iter().map(|backend| Transition::ProbeObjectProvedValid(backend.id)),
            );
        }
        entry.dirty = true;
        entry.update_waiting_and_recovery_times();
        if changed && before.is_some() && !has_failed_request {
            self.retry_blocked_probes();
        }
        changed
    }

    /// When a webhook blocks a probe's request to `pods/proxy`, that webhook is reported as broken.
    /// Retry those probes after a change, so that its recovery is seen without waiting a whole
    /// interval.
    fn retry_blocked_probes(&mut self) {
        let backends = self.webhook_states.iter().flat_map(|entry| &entry.backends);
        let blocked = backends.filter(|backend| backend.has_failed_request());
        self.transitions.extend(blocked.map(|backend| Transition::BackendChanged(backend.id)));
    }

    fn record_call_metrics(&mut self, sampled: Sampled) {
        let Some(snapshot) = &self.snapshot else { return };
        let sharing = NameSharing::in_cluster(snapshot);
        self.webhook_states.iter_mut().for_each(|entry| entry.dirty = true);
        // The calls that worked may have gone to another webhook of the same name.
        let webhook_states = self
            .webhook_states
            .iter_mut()
            .filter(|e| sharing.others(&e.plan.webhook).next().is_none());
        match &sampled.sample {
            Ok(sample) if !self.has_read_counters => {
                webhook_states
                    .for_each(|entry| entry.calls.record_first_sample(&entry.plan.webhook, sample));
                self.has_read_counters = true;
                self.recent_calls.add(sampled);
            }
            _ => {
                if let Some(window) = self.recent_calls.add(sampled) {
                    webhook_states.for_each(|entry| {
                        entry.calls.record_metrics_window(&entry.plan.webhook, window)
                    });
                }
            }
        }
    }

    pub fn has_snapshot(&self) -> bool {
        self.snapshot.is_some()
    }

    fn start_test_round(&mut self) {
        let is_time = self.next_test_round.is_some_and(|at| at <= Instant::now());
        let Some(request) = is_time.then(|| self.due_for_test_writes()).flatten() else { return };
        let tested: HashSet<_> = request
            .webhooks
            .iter()
            .filter(|(_, probes)| !probes.is_final)
            .map(|(webhook, _)| &webhook.id)
            .collect();
        let entries =
            self.webhook_states.iter().filter(|entry| tested.contains(&entry.plan.webhook.id));
        entries
            .flat_map(|entry| &entry.plan.targets)
            .for_each(|target| self.restart_guard.record_test_write(target));
        self.next_test_round = None;
        self.transitions.push(Transition::TestRoundDue(request.into()));
    }

    fn due_for_test_writes(&self) -> Option<RoundRequest> {
        let intervals = self.intervals;
        let due = |early| {
            self.webhook_states
                .iter()
                .filter(move |entry| entry.is_test_write_due(intervals, early))
        };
        let may_start = self.test_write == TestWriteMode::Auto
            && self.outage.is_none()
            && (self.ready
                || self.webhook_states.iter().all(WebhookState::is_done_waiting_for_probes));
        due(Duration::ZERO).next().filter(|_| may_start)?;
        let webhooks = due(intervals.probes / 2).map(|entry| {
            (entry.plan.webhook.clone(), verdict::summary_of_probes(&entry.evidence_of_probes()))
        });
        Some(RoundRequest { snapshot: self.snapshot.clone()?, webhooks: webhooks.collect() })
    }

    fn record_test_writes(&mut self, mut round: RoundResult) {
        for entry in &mut self.webhook_states {
            if let Some(writes) = round.test_writes.remove(&entry.plan.webhook.id) {
                entry.calls.record_test_writes(writes, round.started);
                entry.dirty = true;
            }
        }
        self.test_rounds_ended += 1;
        self.next_test_round = Some(Instant::now() + BETWEEN_TEST_ROUNDS);
    }

    /// `None` until the first check has finished, which includes its probes and its test writes.
    fn report(&mut self, now: Timestamp) -> Option<Report> {
        if self.restart_guard.end_expired_pauses()
            && let Some(snapshot) = self.snapshot.clone()
        {
            self.apply_snapshot(snapshot);
        }
        let snapshot = self.snapshot.as_ref()?;
        let waits_for_test_writes =
            self.ready && self.test_write == TestWriteMode::Auto && self.outage.is_none();
        if !self.ready {
            // A failure of the first round is confirmed by the second.
            let awaits_test_writes = self.test_write == TestWriteMode::Auto
                && self.test_rounds_ended < 2
                && self.outage.is_none()
                && self.webhook_states.iter().any(|entry| entry.calls.tested_at.is_none());
            if awaits_test_writes
                || !self.webhook_states.iter().all(WebhookState::is_done_waiting_for_probes)
            {
                return None;
            }
            self.ready = true;
            self.transitions
                .push(Transition::FirstCheckFinished { webhooks: self.webhook_states.len() });
        }
        let failed_requests =
            FailedRequests::from_probes(all_replicas(&self.webhook_states), snapshot);
        if failed_requests != self.failed_requests
            || self.refreshed.elapsed() > REPORT_REFRESH_INTERVAL
        {
            self.webhook_states.iter_mut().for_each(|entry| entry.dirty = true);
            (self.failed_requests, self.refreshed) = (failed_requests, Instant::now());
            self.recent_calls.forget_old_windows();
        }
        let sharing = NameSharing::in_cluster(snapshot);
        let tunnel_works = self.webhook_states.iter().any(|entry| {
            let test_writes = entry.calls.test_writes.as_ref();
            let counted = self.counted_calls(entry, &sharing);
            Evidence { test_writes, counted, ..entry.evidence_of_probes() }
                .shows_that_tunnel_works()
        });
        for index in 0..self.webhook_states.len() {
            let Some(entry) = self
                .webhook_states
                .get(index)
                .filter(|entry| entry.needs_verdict(waits_for_test_writes))
            else {
                continue;
            };
            let id = &entry.plan.webhook.id;
            let risks = self
                .risks
                .of_webhooks
                .get(id)
                .into_iter()
                .flatten()
                .cloned()
                .chain(self.churn.finding(id, now));
            let evidence = Evidence {
                test_writes: entry.calls.test_writes.as_ref(),
                failed_request: self.failed_requests.for_webhook(id),
                counted: self.counted_calls(entry, &sharing),
                tunnel_works,
                ..entry.evidence_of_probes()
            };
            let report = assess::webhook(&evidence, snapshot, risks.collect(), now);
            if let Some(entry) = self.webhook_states.get_mut(index) {
                self.transitions.extend(entry.publish(report, now));
            }
        }
        let webhooks =
            self.webhook_states.iter().filter_map(|entry| entry.report.clone()).collect();
        let mut report =
            assess::report(snapshot, webhooks, Some(self.via), &Filter::default(), now, |report| {
                report.stale = self.stale();
                report.notes.extend(
                    self.risks
                        .note
                        .clone()
                        .into_iter()
                        .chain(self.note_on_shared_path_tests(report)),
                );
                report.notes.extend(self.recent_calls.metrics_error_note());
                report.notes.extend(self.resolver.policy.notes(snapshot));
                let ignored = &self.resolver.policy.ignored;
                let bindings =
                    snapshot.policies.iter().filter(|bound| !bound.binding.is_among(ignored));
                let bindings = &Vec::from_iter(bindings.cloned());
                OtherBlockers { bindings, test_writes: &[], refused: &self.refused_workloads }
                    .add_to(report, snapshot, now);
            });
        since::fill_in(&mut report.causes);
        Some(report)
    }

    /// Explains why `report` returns `None`.
    fn why_no_report(&self) -> NoReport {
        if let Some((since, error)) = &self.outage {
            let (server, lasted, error) = (self.server.clone(), since.elapsed(), error.clone());
            return NoReport::CannotReadCluster { server, lasted, error };
        }
        let waiting = self.webhook_states.iter().filter(|e| !e.is_done_waiting_for_probes());
        let unprobed = waiting.map(|entry| entry.plan.webhook.id.name.clone()).collect();
        NoReport::FirstCheckIsRunning { unprobed }
    }

    fn counted_calls(&self, entry: &WebhookState, sharing: &NameSharing) -> CountedCalls {
        let webhook = &entry.plan.webhook;
        let webhooks_sharing_metrics: Vec<_> = (sharing.others_with_same_failure_policy(webhook))
            .map(|other| self.webhook_states.iter().find(|entry| entry.plan.webhook.id == other.id))
            .collect();
        let others = || webhooks_sharing_metrics.iter().flatten();
        // Webhooks with the same name share their metrics. If another of them is known to be broken
        // and this one is not, attribute the failures to the other.
        let failures_belong_to_another =
            !entry.is_broken() && others().any(|other| other.is_broken());
        let since =
            others().map(|other| other.healthy_since).fold(entry.healthy_since, Option::max);
        CountedCalls {
            recent: self
                .recent_calls
                .counts_for(webhook, since)
                .filter(|_| !failures_belong_to_another),
            since_start: None,
            last_worked: entry.calls.last_worked(),
            may_belong_to_another_webhook: !webhooks_sharing_metrics.is_empty(),
        }
    }

    fn stale(&self) -> Option<String> {
        if let Some(task) = self.dead_tasks.first() {
            return Some(format!("The report is stale: {task} has crashed. The log says where."));
        }
        if !self.webhook_index_by_backend_id.is_empty()
            && self.probed_at.elapsed()
                > self.intervals.stale_after().max(self.intervals.probes + LONGEST_PROBE)
        {
            return Some("The report is stale: probes have stopped finishing.".into());
        }
        let (since, error) = self.outage.as_ref()?;
        let unreachable_for = Duration::from_secs(since.elapsed().as_secs());
        (self.is_incomplete || since.elapsed() >= self.intervals.stale_after()).then(|| {
            format!(
                "The report is stale: the cluster could not be read for {} ({error}).",
                text::duration(unreachable_for)
            )
        })
    }
}

fn all_replicas(
    webhook_states: &[WebhookState],
) -> impl Iterator<Item = (&Target, &ReplicaEvidence)> {
    let backends = webhook_states.iter().flat_map(|entry| &entry.backends);
    backends.map(|backend| (&*backend.target, &backend.evidence))
}
