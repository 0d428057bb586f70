//! The evidence of one check. It fills up as probes and test writes end, and can be judged at any
//! moment.

use std::sync::{Arc, OnceLock};

use futures::future::join_all;
use jiff::Timestamp;
use tracing::Instrument;

use super::{
    api_server_calls::ApiServerCalls, other_blockers::BlockerEvidence, restarts::RestartGuard,
};
use crate::{
    assess,
    gate::Filter,
    model::{
        Finding, Report, RootCause, Snapshot, Status, UnknownReason, Via, WebhookId, WebhookReport,
        text,
    },
    probe::{PathTest, Prober},
    progress::Progress,
    resolve::{Plan, Target},
    risks::{self, Risks},
    verdict::{self, Evidence, FailedRequests, ReplicaEvidence},
};

pub struct Pass<'a> {
    pub snapshot: &'a Snapshot,
    pub plans: Vec<Plan>,
    pub calls: ApiServerCalls,
    pub blockers: BlockerEvidence,
    /// The nodes of `--if-drained`.
    pub drained_nodes: &'a [String],
    /// `None` for manifests, where nothing is called.
    via: Option<Via>,
    risks: Risks,
    /// For each plan, the evidence on each of its targets.
    replicas: Vec<Vec<OnceLock<ReplicaEvidence>>>,
    /// Stands in for a replica whose probe has not ended.
    no_evidence: ReplicaEvidence,
}

impl<'a> Pass<'a> {
    pub fn new(snapshot: &'a Snapshot, plans: Vec<Plan>, via: Option<Via>) -> Self {
        let replicas = plans.iter().map(|plan| vec![OnceLock::new(); plan.targets.len()]).collect();
        let (calls, blockers, drained_nodes, no_evidence) = Default::default();
        Self {
            snapshot,
            plans,
            calls,
            blockers,
            drained_nodes,
            via,
            risks: risks::evaluate(snapshot),
            replicas,
            no_evidence,
        }
    }

    pub async fn probe(&self, prober: &Prober) {
        let progress = &Progress::with_message(self.progress_of_probes());
        let each_webhook = self.plans.iter().zip(&self.replicas).map(|(plan, replicas)| {
            let probes = plan.targets.iter().zip(replicas).map(async |(target, replica)| {
                let observation = prober.probe(target, target.review(), PathTest::Own).await;
                replica.get_or_init(|| ReplicaEvidence::from_one_probe(observation, &target.call));
                progress.set_message(|| self.progress_of_probes());
            });
            let span = tracing::debug_span!("webhook", webhook = plan.webhook.id.name);
            join_all(probes).instrument(span)
        });
        join_all(each_webhook).await;
    }

    fn progress_of_probes(&self) -> String {
        let (left, all) = (self.awaiting_probes().count(), self.plans.len());
        let names = text::list(self.awaiting_probes().map(|id| &id.name), 3);
        let awaited = if left > 0 { &names } else { "the API server's counters" };
        text::one_line(&format!("Probed {} of {all} webhooks; waiting for {awaited}", all - left))
    }

    fn awaiting_probes(&self) -> impl Iterator<Item = &WebhookId> {
        let each = self.plans.iter().zip(&self.replicas);
        each.filter(|(_, replicas)| replicas.iter().any(|replica| replica.get().is_none()))
            .map(|(plan, _)| &plan.webhook.id)
    }

    /// The webhooks whose probes or test writes have begun and not ended.
    pub fn awaited(&self) -> Vec<&WebhookId> {
        self.awaiting_probes().chain(self.calls.awaiting_test_writes()).collect()
    }

    /// Changes whenever a probe or a test write ends.
    pub fn steps_left(&self) -> (usize, usize) {
        let probes = self.replicas.iter().flatten().filter(|replica| replica.get().is_none());
        (probes.count(), self.calls.awaiting_test_writes().count())
    }

    pub fn record_reviews_in(&self, restart_guard: &mut RestartGuard) {
        for (target, evidence) in self.each_replica() {
            evidence.latest().into_iter().for_each(|probe| restart_guard.record(target, probe));
        }
    }

    fn each_replica(&self) -> impl Iterator<Item = (&Target, &ReplicaEvidence)> {
        let targets = self.plans.iter().flat_map(|plan| &plan.targets).map(|target| &**target);
        let replicas = self.replicas.iter().flatten();
        targets.zip(replicas.map(|replica| replica.get().unwrap_or(&self.no_evidence)))
    }

    pub fn evidence_of_probes(&self) -> Vec<Evidence<'_>> {
        let each = self.plans.iter().zip(&self.replicas).map(|(plan, replicas)| {
            let replicas = replicas.iter().map(|one| one.get().unwrap_or(&self.no_evidence));
            Evidence::from_probes(plan, replicas.collect())
        });
        each.collect()
    }

    fn assess(&self, now: Timestamp, wanted: impl Fn(&Evidence) -> bool) -> Vec<WebhookReport> {
        let failed_requests = FailedRequests::from_probes(self.each_replica(), self.snapshot);
        let evidence = self.calls.add_to(self.evidence_of_probes(), self.snapshot);
        let tunnel_works = evidence.iter().any(Evidence::shows_that_tunnel_works);
        let evidence = evidence.into_iter().map(|evidence| {
            let failed_request = failed_requests.for_webhook(&evidence.plan.webhook.id);
            Evidence { failed_request, tunnel_works, ..evidence }
        });
        let reports = evidence.filter(wanted).map(|evidence| {
            let risks =
                self.risks.of_webhooks.get(&evidence.plan.webhook.id).cloned().unwrap_or_default();
            assess::webhook(&evidence, self.snapshot, risks, now)
        });
        reports.collect()
    }

    /// Later evidence can add to these causes, or clear one.
    pub fn causes_so_far(&self) -> Vec<RootCause> {
        let now = Timestamp::now();
        let broken = self.assess(now, |evidence| verdict::verdict(evidence).status.is_broken());
        let broken = broken.into_iter().map(Arc::new).collect();
        assess::report(self.snapshot, broken, self.via, &Filter::default(), now, |_| ()).causes
    }

    /// `filter` decides the report's gate.
    pub fn report(&self, filter: &Filter) -> Report {
        let now = Timestamp::now();
        let mut webhooks = self.assess(now, |_| true);
        if !self.drained_nodes.is_empty() {
            assess::as_if_drained(&mut webhooks, self.drained_nodes, self.snapshot);
        }
        let webhooks = webhooks.into_iter().map(|report| {
            let code = report.findings.first().map(|finding| finding.code.as_str());
            let (webhook, status) = (&report.id.name, report.status.as_str());
            tracing::debug!(webhook, status, code, "verdict");
            Arc::new(report)
        });
        assess::report(self.snapshot, webhooks.collect(), self.via, filter, now, |report| {
            report.could_not_check = why_check_is_incomplete(self.snapshot, report);
            report.notes.extend(self.risks.note.clone());
            self.blockers.add_to(report, self.snapshot, now);
        })
    }

    /// The report of a pass that was cut short, for `reason`. Its gate is closed.
    pub fn unfinished_report(&self, filter: &Filter, reason: &str) -> Report {
        let (now, awaited) = (Timestamp::now(), self.awaited());
        let webhooks = self.assess(now, |_| true).into_iter().map(|mut report| {
            if awaited.contains(&&report.id) {
                mark_as_unfinished(&mut report);
            }
            Arc::new(report)
        });
        assess::report(self.snapshot, webhooks.collect(), self.via, filter, now, |report| {
            report.could_not_check = Some(reason.into());
            self.blockers.add_to(report, self.snapshot, now);
        })
    }
}

/// Working probes do not make a webhook healthy while its test write is under way, because that may
/// be the very call that hangs.
fn mark_as_unfinished(report: &mut WebhookReport) {
    let step = if report.awaits_probe() { "probes" } else { "test writes" };
    let message = format!("The check was interrupted before its {step} ended.");
    let pending = UnknownReason::FirstProbePending;
    report.findings.retain(|finding| finding.unknown_because.as_ref() != Some(&pending));
    let finding = Finding::unknown(&pending, message);
    report.findings.insert(0, Finding { fix: "Run the check again.".into(), ..finding });
    report.findings.sort_by_key(|finding| finding.severity);
    report.status = report.status.min(Status::Unknown);
    report.confirmed_by.take_if(|_| !report.status.is_broken());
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
