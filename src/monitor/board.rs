//! The monitor's state: takes snapshots, outcomes and counters, and gives reports.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::{runtime::Handle, sync::mpsc, time::Instant};

use super::{
    backend::{Backend, Probed, Shared},
    entry::Entry,
    traffic::{Sampled, Traffic},
};
use crate::{
    assess::{self, Case, Refusals},
    inspect::RestartGuard,
    model::{Finding, Report, Snapshot, Via, WebhookId, text},
    probe::{Outcome, Prober, Verdict},
    resolve::{Resolver, Target},
    risks::{self, Churn},
    source::cluster::{ClusterError, Update},
};

/// The API server has to be away for this many intervals before the report is stale.
const INTERVALS_TO_STALE: u32 = 3;
/// Warnings come and go with the clock alone, so every verdict is made again this often.
const REFRESH: Duration = Duration::from_secs(5);

pub struct Board {
    resolver: Resolver,
    via: Via,
    shared: Arc<Shared>,
    snapshot: Option<Snapshot>,
    entries: Vec<Entry>,
    /// The index of each backend's entry.
    owners: HashMap<u64, usize>,
    next_backend: u64,
    risks: HashMap<WebhookId, Vec<Finding>>,
    churn: Churn,
    guard: RestartGuard,
    refusals: Refusals,
    traffic: Traffic,
    outage: Option<(Instant, ClusterError)>,
    refreshed: Instant,
    ready: bool,
}

impl Board {
    pub fn new(
        resolver: Resolver,
        via: Via,
        prober: Prober,
        interval: Duration,
        results: mpsc::Sender<Probed>,
    ) -> Self {
        Self {
            resolver,
            via,
            shared: Arc::new(Shared { prober, interval, results }),
            snapshot: None,
            entries: Vec::new(),
            owners: HashMap::new(),
            next_backend: 0,
            risks: HashMap::new(),
            churn: Churn::default(),
            guard: RestartGuard::default(),
            refusals: Refusals::default(),
            traffic: Traffic::default(),
            outage: None,
            refreshed: Instant::now(),
            ready: false,
        }
    }

    pub fn update(&mut self, update: Update) {
        let outage = match update {
            Update::Lost(since, error) => Some((since, error)),
            Update::Snapshot { snapshot, revisions, outage } => {
                let now = Timestamp::now();
                revisions.iter().for_each(|webhooks| self.churn.revise(webhooks, now));
                self.churn.observe(&snapshot.webhooks, now);
                // Losing sight of a broken webhook must not turn it unknown, and so open the gate.
                if outage.is_none() || self.snapshot.is_none() {
                    self.adopt(*snapshot);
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

    /// Keeps the backends that are still the same, with their schedules and outcomes.
    fn adopt(&mut self, snapshot: Snapshot) {
        self.risks = risks::evaluate(&snapshot);
        let plans = self.resolver.plans(&snapshot, |_| true, &self.guard.fragile(&snapshot));
        let mut known: HashMap<_, _> =
            self.entries.drain(..).map(|entry| (entry.plan.webhook.id.clone(), entry)).collect();
        self.owners.clear();
        for plan in plans {
            let mut entry =
                known.remove(&plan.webhook.id).unwrap_or_else(|| Entry::new(plan.clone()));
            // The counters go by name, and a deleted webhook of this name may have failed.
            if self.ready && entry.report.is_none() {
                entry.sound_since = Some(Instant::now());
            }
            let backing_before =
                self.snapshot.as_ref().and_then(|before| before.backing(&plan.webhook));
            let changed = entry.plan.webhook != plan.webhook
                || backing_before != snapshot.backing(&plan.webhook);
            let mut before = std::mem::take(&mut entry.backends);
            for target in &plan.targets {
                let kept = before
                    .iter()
                    .position(|backend| backend.target == *target)
                    .map(|at| before.swap_remove(at));
                kept.iter().filter(|_| changed).for_each(Backend::probe_soon);
                let backend = kept.unwrap_or_else(|| {
                    self.next_backend += 1;
                    Backend::start(self.next_backend, target.clone(), self.shared.clone())
                });
                self.owners.insert(backend.id, self.entries.len());
                entry.backends.push(backend);
            }
            entry.plan = plan;
            entry.plan.targets =
                entry.backends.iter().map(|backend| backend.target.clone()).collect();
            entry.dirty = true;
            entry.note_progress();
            self.entries.push(entry);
        }
        self.snapshot = Some(snapshot);
        self.retry_refused();
    }

    /// Whether the outcome says something else than the one before.
    pub fn record(&mut self, Probed { backend, outcome, unconfirmed }: Probed) -> bool {
        let Some(entry) = self.owners.get(&backend).and_then(|&index| self.entries.get_mut(index))
        else {
            return false;
        };
        let Some(backend) = entry.backends.iter_mut().find(|candidate| candidate.id == backend)
        else {
            return false;
        };
        self.guard.record(&backend.target, &outcome);
        if unconfirmed {
            return false;
        }
        entry.history.record_probe(Timestamp::now(), outcome.observed.phases.total());
        let gist = |outcome: &Outcome| {
            (outcome.verdict.fault().map(|fault| fault.code), outcome.observed.refusal.is_some())
        };
        let (before, after) = (backend.outcome.as_ref().map(gist), gist(&outcome));
        let accepted = matches!(outcome.verdict, Verdict::Works(Some(_)));
        backend.outcome = Some(outcome);
        entry.backends.iter().filter(|_| accepted).for_each(Backend::object_is_accepted);
        entry.dirty = true;
        entry.note_progress();
        if before.is_some_and(|before| before != after) && !after.1 {
            self.retry_refused();
        }
        before != Some(after)
    }

    /// A refusal counts against another webhook, which should not wait an interval to be cleared.
    fn retry_refused(&self) {
        let backends = self.entries.iter().flat_map(|entry| &entry.backends);
        let refused = backends.filter(|backend| {
            backend.outcome.as_ref().is_some_and(|o| o.observed.refusal.is_some())
        });
        refused.for_each(Backend::probe_soon);
    }

    pub fn count(&mut self, sampled: Sampled) {
        self.traffic.add(sampled);
        self.entries.iter_mut().for_each(|entry| entry.dirty = true);
    }

    /// `None` until every backend of the first snapshot has been probed.
    pub fn report(&mut self) -> Option<Report> {
        if self.guard.pardon()
            && let Some(snapshot) = self.snapshot.clone()
        {
            self.adopt(snapshot);
        }
        let snapshot = self.snapshot.as_ref()?;
        if !self.ready {
            if !self.entries.iter().all(Entry::is_settled) {
                return None;
            }
            self.ready = true;
            tracing::info!(webhooks = self.entries.len(), "the first check has finished");
        }
        let refusals = Refusals::among(probed(&self.entries), snapshot);
        if refusals != self.refusals || self.refreshed.elapsed() > REFRESH {
            self.entries.iter_mut().for_each(|entry| entry.dirty = true);
            (self.refusals, self.refreshed) = (refusals, Instant::now());
        }
        let now = Timestamp::now();
        let mut real_calls = self.traffic.of(&self.entries);
        for (index, entry) in
            self.entries.iter_mut().enumerate().filter(|(_, entry)| entry.needs_verdict())
        {
            let id = &entry.plan.webhook.id;
            let risks = self
                .risks
                .get(id)
                .into_iter()
                .flatten()
                .cloned()
                .chain(self.churn.finding(id, now));
            let report = assess::webhook(Case {
                plan: &entry.plan,
                snapshot,
                outcomes: entry.backends.iter().map(|backend| backend.outcome.as_ref()).collect(),
                risks: risks.collect(),
                refusals: &self.refusals,
                real_calls: real_calls.remove(&index),
                now,
            });
            entry.publish(report, now);
        }
        let webhooks = self.entries.iter().filter_map(|entry| entry.report.clone()).collect();
        Some(assess::report(snapshot, webhooks, Some(self.via), false, |report| {
            report.stale = self.stale();
            report.tasks = Handle::current().metrics().num_alive_tasks();
            report.notes.extend(assess::notes(probed(&self.entries).map(|(_, outcome)| outcome)));
            report.notes.extend(self.traffic.note());
            report.notes.extend(self.resolver.policy.notes(snapshot));
        }))
    }

    fn stale(&self) -> Option<String> {
        if self.entries.iter().flat_map(|entry| &entry.backends).any(Backend::has_died) {
            return Some("The report is stale: a probe has crashed. The log says where.".into());
        }
        let (since, error) = self.outage.as_ref()?;
        let away = Duration::from_secs(since.elapsed().as_secs());
        (since.elapsed() >= self.shared.interval * INTERVALS_TO_STALE).then(|| {
            format!(
                "The report is stale: the cluster could not be read for {} ({error}).",
                text::duration(away)
            )
        })
    }
}

fn probed(entries: &[Entry]) -> impl Iterator<Item = (&Target, &Outcome)> {
    let backends = entries.iter().flat_map(|entry| &entry.backends);
    backends.filter_map(|backend| Some((&*backend.target, backend.outcome.as_ref()?)))
}
