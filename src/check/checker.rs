//! Runs the stages once, for a cluster, for manifests or for the demo.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::Instant;
use tracing::Instrument;

use super::{
    api_server_calls::{ApiServerCalls, GatherOptions, read_counters},
    restarts::RestartGuard,
};
use crate::{
    assess,
    client::{Client, ClientError},
    gate::Filter,
    model::{Report, Snapshot, Status, UnknownReason, Via, Webhook, text},
    probe::{ProbeSettings, Prober},
    progress::Progress,
    resolve::{Plan, ProbePolicy, Resolver, Target},
    risks,
    source::cluster,
    test_write::TestWriteMode,
    verdict::{Evidence, FailedRequests, ReplicaEvidence},
};

const ROUND_TRIP_DEADLINE: Duration = Duration::from_secs(3);

/// A cluster, and how to probe its webhooks.
#[derive(Clone)]
pub struct Checker {
    pub client: Client,
    pub settings: ProbeSettings,
    pub policy: ProbePolicy,
    pub test_write: TestWriteMode,
}

impl Checker {
    pub async fn snapshot(&self) -> Result<Snapshot, ClientError> {
        let _spinner = Progress::with_message("Reading the cluster…".into());
        // The error names the server, because the current context is often not the one that was meant.
        let unreachable =
            |cause| ClientError::Unreachable(format!("{}: {cause}", self.client.server));
        cluster::read(&self.client).await.map_err(|error| match error {
            ClientError::Unreachable(cause) => unreachable(cause),
            ClientError::NoAnswer(waited) => {
                unreachable(format!("nothing came within {}", text::duration(waited)))
            }
            other => other,
        })
    }

    pub async fn check(&self, snapshot: &Snapshot, wanted: impl Fn(&Webhook) -> bool) -> Report {
        self.check_again(snapshot, wanted, &Filter::default(), &mut RestartGuard::default()).await
    }

    /// Runs one of several repeated checks. They share `restart_guard`, so that a pod's restart
    /// between two checks is noticed. `filter` decides the report's gate.
    pub async fn check_again(
        &self,
        snapshot: &Snapshot,
        wanted: impl Fn(&Webhook) -> bool,
        filter: &Filter,
        restart_guard: &mut RestartGuard,
    ) -> Report {
        let plans = Resolver::new(self.policy.clone()).plans(
            snapshot,
            wanted,
            &restart_guard.paused_pods(snapshot),
        );
        let (prober, one_connection) = (self.prober().await, self.client.on_one_connection());
        let (replicas, since_start) =
            tokio::join!(probe_all(&prober, &plans), read_counters(&one_connection, &plans));
        for (target, evidence) in with_targets(&plans, &replicas) {
            evidence.latest().into_iter().for_each(|probe| restart_guard.record(target, probe));
        }
        let calls = ApiServerCalls::gather(
            GatherOptions {
                client: &one_connection,
                snapshot,
                policy: &self.policy,
                mode: self.test_write,
            },
            evidence_of_probes(&plans, &replicas),
            since_start,
        );
        let calls = calls.await;
        let mut report =
            report(snapshot, &plans, &replicas, &calls, Some(self.settings.via), filter);
        report.notes.extend(calls.metrics_error_note());
        report.notes.extend(self.policy.notes(snapshot));
        report
    }

    pub async fn prober(&self) -> Prober {
        // The quicker of two tries counts, because the first may have to connect.
        let mut round_trip = ROUND_TRIP_DEADLINE;
        for _ in 0..2 {
            let asked = Instant::now();
            let _ = self.client.server_version(ROUND_TRIP_DEADLINE).await;
            round_trip = round_trip.min(asked.elapsed());
        }
        Prober::new(self.settings.clone(), Some((self.client.clone(), round_trip)))
    }
}

/// Checks manifests without a cluster, so nothing is probed.
pub fn check_manifests(
    snapshot: &Snapshot,
    wanted: impl Fn(&Webhook) -> bool,
    filter: &Filter,
) -> Report {
    let plans = Resolver::default().plans(snapshot, wanted, &HashSet::new());
    report(
        snapshot,
        &plans,
        &vec![Vec::new(); plans.len()],
        &ApiServerCalls::default(),
        None,
        filter,
    )
}

/// Checks a made-up snapshot whose backends really run, as in the demo.
pub async fn without_api_server(snapshot: &Snapshot, settings: ProbeSettings) -> Report {
    let plans = Resolver::default().plans(snapshot, |_| true, &HashSet::new());
    let replicas = probe_all(&Prober::new(settings, None), &plans).await;
    report(
        snapshot,
        &plans,
        &replicas,
        &ApiServerCalls::default(),
        Some(Via::Direct),
        &Filter::default(),
    )
}

/// For each plan, the evidence on each of its targets.
async fn probe_all(prober: &Prober, plans: &[Plan]) -> Vec<Vec<ReplicaEvidence>> {
    let backends = plans.iter().map(|plan| plan.targets.len()).sum();
    let progress = &Progress::new(backends, "Probing backends: {pos} of {len}");
    let each_webhook = plans.iter().map(|plan| {
        let probes = join_all(plan.targets.iter().map(async |target| {
            let observation = prober.probe(target, target.review()).await;
            progress.step();
            ReplicaEvidence::from_one_probe(observation, &target.call)
        }));
        probes.instrument(tracing::debug_span!("webhook", webhook = plan.webhook.id.name))
    });
    join_all(each_webhook).await
}

fn evidence_of_probes<'a>(
    plans: &'a [Plan],
    replicas: &'a [Vec<ReplicaEvidence>],
) -> Vec<Evidence<'a>> {
    let each = plans.iter().zip(replicas);
    each.map(|(plan, replicas)| Evidence::from_probes(plan, replicas.iter().collect())).collect()
}

fn with_targets<'a>(
    plans: &'a [Plan],
    replicas: &'a [Vec<ReplicaEvidence>],
) -> impl Iterator<Item = (&'a Target, &'a ReplicaEvidence)> {
    plans
        .iter()
        .flat_map(|plan| &plan.targets)
        .map(|target| &**target)
        .zip(replicas.iter().flatten())
}

fn report(
    snapshot: &Snapshot,
    plans: &[Plan],
    replicas: &[Vec<ReplicaEvidence>],
    calls: &ApiServerCalls,
    via: Option<Via>,
    filter: &Filter,
) -> Report {
    let (risks, now) = (risks::evaluate(snapshot), Timestamp::now());
    let failed_requests = FailedRequests::from_probes(with_targets(plans, replicas), snapshot);
    let evidence = calls.add_to(evidence_of_probes(plans, replicas), snapshot);
    let tunnel_works = evidence.iter().any(Evidence::shows_that_tunnel_works);
    let webhooks = evidence.into_iter().map(|evidence| {
        let id = &evidence.plan.webhook.id;
        let evidence =
            Evidence { failed_request: failed_requests.for_webhook(id), tunnel_works, ..evidence };
        let report =
            assess::webhook(&evidence, snapshot, risks.get(id).cloned().unwrap_or_default(), now);
        let code = report.findings.first().map(|finding| finding.code.as_str());
        tracing::debug!(webhook = id.name, status = report.status.as_str(), code, "verdict");
        Arc::new(report)
    });
    assess::report(snapshot, webhooks.collect(), via, filter, now, |report| {
        report.could_not_check = why_check_is_incomplete(snapshot, report);
    })
}

/// Returns the error that kept admitwatch from reading the cluster or from checking a fail-closed
/// webhook. Missing RBAC permissions do not count, because the user chose them.
fn why_check_is_incomplete(snapshot: &Snapshot, report: &Report) -> Option<String> {
    let unchecked = report.webhooks.iter().filter(|entry| {
        entry.status == Status::Unknown
            && entry.fails_closed()
            && entry.webhook.why_never_called().is_none()
    });
    let unchecked_webhook_reason = unchecked
        .flat_map(|entry| entry.findings.iter().map(move |finding| (entry, finding)))
        .find(|(_, finding)| finding.unknown_because == Some(UnknownReason::ApiServerUnavailable))
        .map(|(entry, finding)| {
            format!("{} could not be checked. {}", entry.id.name, finding.message)
        });
    let untested_webhook_reason = || {
        let mut untested = report
            .webhooks
            .iter()
            .filter(|entry| entry.test_write_was_interrupted && entry.fails_closed());
        untested.find_map(|entry| {
            let reason = entry.why_no_test_write.as_ref()?;
            Some(format!("{} could not be sent a test write, because {reason}", entry.id.name))
        })
    };
    unchecked_webhook_reason.or_else(untested_webhook_reason).or(snapshot
        .webhook_list_errors
        .iter()
        .find(|error| !error.is_forbidden)
        .map(ToString::to_string))
}
