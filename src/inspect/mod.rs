//! One pass of the pipeline: snapshot, plans, probes, report.

mod restarts;

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::future::join_all;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use kube::Client;
pub use restarts::RestartGuard;
use tokio::time::Instant;

use crate::{
    assess::{self, Case, Refusals},
    model::{Report, Snapshot, Via, Webhook},
    probe::{Outcome, Prober, Settings},
    resolve::{Plan, Policy, Resolver},
    risks,
    source::cluster::{self, ClusterError},
};

const ROUND_TRIP_DEADLINE: Duration = Duration::from_secs(3);

/// A cluster, and how to probe its webhooks.
#[derive(Clone)]
pub struct Inspector {
    /// It never retries.
    pub client: Client,
    pub server: String,
    pub settings: Settings,
    pub policy: Policy,
}

impl Inspector {
    pub async fn snapshot(&self) -> Result<Snapshot, ClusterError> {
        let _spinner = Progress::with_message("Reading the cluster…".into());
        cluster::read(&self.client).await.map_err(|error| match error {
            // The kubeconfig's current context is often not the one that its owner has in mind.
            ClusterError::Unreachable(cause) => {
                ClusterError::Unreachable(format!("{}: {cause}", self.server))
            }
            other => other,
        })
    }

    pub async fn report(
        &self,
        snapshot: &Snapshot,
        wanted: impl Fn(&Webhook) -> bool,
        strict: bool,
    ) -> Report {
        self.guarded_report(snapshot, wanted, strict, &mut RestartGuard::default()).await
    }

    /// For repeated passes, which share a `guard`.
    pub async fn guarded_report(
        &self,
        snapshot: &Snapshot,
        wanted: impl Fn(&Webhook) -> bool,
        strict: bool,
        guard: &mut RestartGuard,
    ) -> Report {
        let plans =
            Resolver::new(self.policy.clone()).plans(snapshot, wanted, &guard.fragile(snapshot));
        let outcomes = probe_all(&self.prober().await, &plans).await;
        for (target, outcome) in
            plans.iter().flat_map(|plan| &plan.targets).zip(outcomes.iter().flatten())
        {
            guard.record(target, outcome);
        }
        let mut report = conclude(snapshot, &plans, &outcomes, Some(self.settings.via), strict);
        report.notes.extend(self.policy.notes(snapshot));
        report
    }

    pub async fn prober(&self) -> Prober {
        // The quicker of two, since the first may have to connect.
        let mut round_trip = ROUND_TRIP_DEADLINE;
        for _ in 0..2 {
            let asked = Instant::now();
            let _ = cluster::heartbeat(&self.client, ROUND_TRIP_DEADLINE).await;
            round_trip = round_trip.min(asked.elapsed());
        }
        Prober::new(self.settings.clone(), Some((self.client.clone(), round_trip)))
    }
}

/// For manifests, where there is nothing to probe.
pub fn offline(snapshot: &Snapshot, wanted: impl Fn(&Webhook) -> bool, strict: bool) -> Report {
    let plans = Resolver::default().plans(snapshot, wanted, &HashSet::new());
    conclude(snapshot, &plans, &vec![Vec::new(); plans.len()], None, strict)
}

/// For a snapshot with no API server behind it.
pub async fn standalone(snapshot: &Snapshot, settings: Settings) -> Report {
    let plans = Resolver::default().plans(snapshot, |_| true, &HashSet::new());
    let outcomes = probe_all(&Prober::new(settings, None), &plans).await;
    conclude(snapshot, &plans, &outcomes, Some(Via::Direct), false)
}

async fn probe_all(prober: &Prober, plans: &[Plan]) -> Vec<Vec<Outcome>> {
    let backends = plans.iter().map(|plan| plan.targets.len()).sum();
    let progress = &Progress::new(backends, "Probing backends: {pos} of {len}");
    let each_webhook = plans.iter().map(|plan| {
        join_all(plan.targets.iter().map(async |target| {
            let outcome = prober.probe(target, false).await;
            progress.step();
            outcome
        }))
    });
    join_all(each_webhook).await
}

fn conclude(
    snapshot: &Snapshot,
    plans: &[Plan],
    outcomes: &[Vec<Outcome>],
    via: Option<Via>,
    strict: bool,
) -> Report {
    let risks = risks::evaluate(snapshot);
    let targets = plans.iter().flat_map(|plan| &plan.targets).map(|target| &**target);
    let refusals = Refusals::among(targets.zip(outcomes.iter().flatten()), snapshot);
    let webhooks = plans.iter().zip(outcomes).map(|(plan, outcomes)| {
        Arc::new(assess::webhook(Case {
            plan,
            snapshot,
            outcomes: outcomes.iter().map(Some).collect(),
            risks: risks.get(&plan.webhook.id).cloned().unwrap_or_default(),
            refusals: &refusals,
            real_calls: None,
            now: Timestamp::now(),
        }))
    });
    assess::report(snapshot, webhooks.collect(), via, strict, |report| {
        report.notes.extend(assess::notes(outcomes.iter().flatten()));
    })
}

/// A line on standard error, shown only on a terminal, and gone when dropped.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn with_message(message: String) -> Self {
        let progress = Self::new(0, "{wide_msg}");
        progress.0.set_message(message);
        progress
    }

    pub fn new(steps: usize, template: &str) -> Self {
        let bar = ProgressBar::new(steps as u64);
        if let Ok(style) = ProgressStyle::with_template(&format!("{{spinner}} {template}")) {
            bar.set_style(style);
        }
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        Self(bar)
    }

    pub fn step(&self) {
        self.0.inc(1);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
