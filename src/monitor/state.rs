//! The monitor's state. It takes snapshots, probes and counters, and gives reports.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::{runtime::Handle, sync::mpsc, time::Instant};

use super::{
    call_counters::{RecentCalls, Sampled},
    no_report::NoReport,
    schedule::{Intervals, ProbeUpdate, Probed, ScheduledBackend, SharedProber},
    seen_calls::SeenCalls,
    since,
    test_rounds::{RoundRequest, RoundResult},
    webhook_state::WebhookState,
};
use crate::{
    assess::{self, OtherBlockers},
    check::RestartGuard,
    client::ClientError,
    counters::NameSharing,
    gate::Filter,
    model::{Finding, Report, Snapshot, Via, WebhookId, text},
    probe::Prober,
    resolve::{Resolver, Target},
    risks::{self, Churn},
    source::{cluster::ClusterUpdate, refused::RefusedWorkloads},
    test_write::TestWriteMode,
    verdict::{self, CountedCalls, Evidence, FailedRequests, ReplicaEvidence},
};

/// The API server has to be unreachable for this many intervals before the report is stale.
const INTERVALS_TO_STALE: u32 = 3;
/// Some warnings depend on the time alone, so every report is made again this often.
const REPORT_REFRESH_INTERVAL: Duration = Duration::from_secs(5);

pub struct MonitorState {
    resolver: Resolver,
    via: Via,
    shared: Arc<SharedProber>,
    snapshot: Option<Snapshot>,
    webhook_states: Vec<WebhookState>,
    /// The values are indexes into `webhook_states`.
    webhook_index_by_backend_id: HashMap<u64, usize>,
    next_backend: u64,
    risks: HashMap<WebhookId, Vec<Finding>>,
    churn: Churn,
    restart_guard: RestartGuard,
    failed_requests: FailedRequests,
    pub refused_workloads: RefusedWorkloads,
    recent_calls: RecentCalls,
    has_read_counters: bool,
    test_write: TestWriteMode,
    test_rounds_ended: u64,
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
        prober: Prober,
        intervals: Intervals,
        test_write: TestWriteMode,
        results: mpsc::Sender<Probed>,
    ) -> Self {
        Self {
            resolver,
            via,
            shared: Arc::new(SharedProber { prober, intervals, results }),
            snapshot: None,
            webhook_states: Vec::new(),
            webhook_index_by_backend_id: HashMap::new(),
            next_backend: 0,
            risks: HashMap::new(),
            churn: Churn::default(),
            restart_guard: RestartGuard::default(),
            failed_requests: FailedRequests::default(),
            refused_workloads: RefusedWorkloads::default(),
            recent_calls: RecentCalls::default(),
            has_read_counters: false,
            test_write,
            test_rounds_ended: 0,
            outage: None,
            is_incomplete: true,
            refreshed: Instant::now(),
            ready: false,
        }
    }

    pub fn update(&mut self, update: ClusterUpdate) {
        let outage = match update {
            ClusterUpdate::Lost(since, error) => Some((since, error)),
            ClusterUpdate::Snapshot { snapshot, revisions, outage } => {
                let now = Timestamp::now();
                revisions.iter().for_each(|webhooks| self.churn.record_write(webhooks, now));
                self.churn.observe(&snapshot.webhooks, now);
                // A snapshot from during an outage is not used. It would turn a broken webhook unknown,
                // and so open the gate.
                self.is_incomplete &= outage.is_some();
                if outage.is_none() || self.snapshot.is_none() {
                    self.apply_snapshot(*snapshot);
                }
                outage
            }
        };
        self.outage = match (self.outage.take(), outage) {
            (Some((since, _)), Some((_, error))) => Some((since, error)),
            (None, Some((since, error))) => {
                tracing::warn!(cause = error.to_string(), "cannot follow the cluster");
                Some((since, error))
            }
            (before, None) => before.and_then(|_| {
                tracing::info!("following the cluster again");
                None
            }),
        };
    }

    /// Switches to a new snapshot. Unchanged backends keep their probe schedules and their
    /// evidence.
    fn apply_snapshot(&mut self, snapshot: Snapshot) {
        self.risks = risks::evaluate(&snapshot);
        let plans =
            self.resolver.plans(&snapshot, |_| true, &self.restart_guard.paused_pods(&snapshot));
        let mut known: HashMap<_, _> = self
            .webhook_states
            .drain(..)
            .map(|entry| (entry.plan.webhook.id.clone(), entry))
            .collect();
        self.webhook_index_by_backend_id.clear();
        for plan in plans {
            let mut entry =
                known.remove(&plan.webhook.id).unwrap_or_else(|| WebhookState::new(plan.clone()));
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
            let mut before = std::mem::take(&mut entry.backends);
            for target in &plan.targets {
                let kept = before
                    .iter()
                    .position(|backend| backend.target == *target)
                    .map(|at| before.swap_remove(at));
                kept.iter().filter(|_| changed).for_each(ScheduledBackend::probe_soon);
                let backend = kept.unwrap_or_else(|| {
                    self.next_backend += 1;
                    ScheduledBackend::start(
                        self.next_backend,
                        &plan.webhook.id,
                        target.clone(),
                        self.shared.clone(),
                    )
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
        self.snapshot = Some(snapshot);
        self.retry_blocked_probes();
    }

    /// Returns whether the backend's verdict has changed.
    pub fn record_probe(&mut self, Probed { backend, update }: Probed) -> bool {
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
            entry.backends.iter().for_each(ScheduledBackend::mark_probe_object_valid);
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
    fn retry_blocked_probes(&self) {
        let backends = self.webhook_states.iter().flat_map(|entry| &entry.backends);
        backends
            .filter(|backend| backend.has_failed_request())
            .for_each(ScheduledBackend::probe_soon);
    }

    pub fn record_call_metrics(&mut self, sampled: Sampled) {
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

    /// Metrics samples are not processed until this is true, because the first sample has to be
    /// applied to every webhook.
    pub fn has_snapshot(&self) -> bool {
        self.snapshot.is_some()
    }

    /// The webhooks that are due for a test write.
    pub fn next_test_round(&self) -> Option<RoundRequest> {
        let intervals = self.shared.intervals;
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

    pub fn record_test_writes(&mut self, mut round: RoundResult) {
        for entry in &mut self.webhook_states {
            if let Some(writes) = round.test_writes.remove(&entry.plan.webhook.id) {
                entry.calls.record_test_writes(writes, round.started);
                entry.dirty = true;
            }
        }
        self.test_rounds_ended += 1;
    }

    /// `None` until every backend of the first snapshot has been probed.
    pub fn report(&mut self) -> Option<Report> {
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
            tracing::info!(webhooks = self.webhook_states.len(), "the first check has finished");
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
        let now = Timestamp::now();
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
                entry.publish(report, now);
            }
        }
        let webhooks =
            self.webhook_states.iter().filter_map(|entry| entry.report.clone()).collect();
        let mut report =
            assess::report(snapshot, webhooks, Some(self.via), &Filter::default(), now, |report| {
                report.stale = self.stale();
                report.tasks = Handle::current().metrics().num_alive_tasks();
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

    /// For the time in which `report` gives `None`.
    pub fn why_no_report(&self, server: &str) -> NoReport {
        if let Some((since, error)) = &self.outage {
            let (server, lasted, error) = (server.into(), since.elapsed(), error.clone());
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
        if self
            .webhook_states
            .iter()
            .flat_map(|entry| &entry.backends)
            .any(ScheduledBackend::has_died)
        {
            return Some("The report is stale: a probe has crashed. The log says where.".into());
        }
        let (since, error) = self.outage.as_ref()?;
        let unreachable_for = Duration::from_secs(since.elapsed().as_secs());
        (self.is_incomplete || since.elapsed() >= self.shared.intervals.probes * INTERVALS_TO_STALE)
            .then(|| {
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
