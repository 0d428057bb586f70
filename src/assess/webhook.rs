//! The report on one webhook.

use jiff::Timestamp;

use super::{
    api_server_calls, basis, bypass,
    case::{Case, Replica},
    faults, onset, scope, warnings,
};
use crate::{
    admission::answer::AnswerKind,
    model::{
        ApiServerPath, BackendReport, Code, Finding, History, Link, Origin, Pod, ProbeResult,
        Problem, Severity, Snapshot, Status, UnreadyPod, WebhookReport,
    },
    probe::CallResult,
    verdict::{self, Evidence, PathResult, Proof},
};

/// Evicted pods are kept until someone deletes them, so a Service can select thousands.
const UNREADY_PODS_SHOWN: usize = 20;

/// `risks` are the findings that the configuration alone gives.
pub fn webhook(
    evidence: &Evidence<'_>,
    snapshot: &Snapshot,
    risks: Vec<Finding>,
    now: Timestamp,
) -> WebhookReport {
    let verdict = verdict::verdict(evidence);
    let case = Case::new(evidence, &verdict, snapshot, now);
    let webhook = case.webhook;
    let mut report = WebhookReport {
        id: webhook.id.clone(),
        failure_policy: webhook.failure_policy(),
        timeout_seconds: webhook.timeout_seconds(),
        status: verdict.status,
        confirmed_by: verdict.confirmed_by(),
        rests_on: basis::rests_on(&case),
        real_calls: basis::real_calls(&case),
        destination: webhook.destination.to_string(),
        intercepts: scope::described(webhook),
        api_server_path: api_server_path(&case),
        findings: findings(&case, risks),
        backends: case.replicas.iter().map(|replica| backend(&case, replica)).collect(),
        unready_pods: unready_pods(&case),
        ca_expires_at: ca_expires_at(&case.replicas),
        links: verdict.links.clone(),
        webhook: evidence.plan.webhook.clone(),
        why_no_test_write: basis::why_no_test_write(&case),
        test_write_was_interrupted: evidence
            .test_writes
            .is_some_and(|writes| writes.could_not_be_sent()),
        history: History::default(),
    };
    if snapshot.origin == Origin::Cluster {
        let bypass = bypass::offer(bypass::needed_for(&report).as_slice());
        if let Some(worst) = report.findings.first_mut() {
            worst.bypass = bypass.map(Box::new);
        }
    }
    report.findings.iter_mut().for_each(|finding| finding.set_context(&snapshot.context));
    report
}

fn findings(case: &Case, risks: Vec<Finding>) -> Vec<Finding> {
    let mut findings = faults::findings(case);
    api_server_calls::amend(case, &mut findings);
    if let Some(reason) = case.verdict.never_called {
        for finding in findings.iter_mut().filter(|finding| finding.is_error()) {
            finding.severity = Severity::Warning;
            finding.evidence.push(reason.into());
        }
    }
    for fault in &mut findings {
        fault.onset = onset::of(case, fault.code).map(Box::new);
    }
    findings.extend(warnings::findings(case));
    findings.extend(bypass::reminder(case.webhook, Some(case.verdict.status), case.now));
    findings.extend(risks);
    findings.sort_by_key(|finding| finding.severity);
    findings
}

fn unready_pods(case: &Case) -> Vec<UnreadyPod> {
    // A Service with publishNotReadyAddresses sends calls to a pod that is not ready.
    let gets_calls =
        |pod: &Pod| case.replicas.iter().any(|r| r.target.pod.as_ref() == Some(&pod.id));
    let pods = case.snapshot.pods_of(case.webhook).iter().filter(|pod| !gets_calls(pod));
    let pods = pods.filter_map(|pod| {
        Some(UnreadyPod {
            reason: pod.why_not_ready.clone()?,
            name: pod.id.name.clone(),
            node: pod.node.clone(),
            restarts: pod.restarts,
        })
    });
    pods.take(UNREADY_PODS_SHOWN).collect()
}

/// Returns the earliest expiry among the CAs that signed a verified certificate. If no certificate
/// was verified, returns the latest expiry in the caBundle.
fn ca_expires_at(replicas: &[Replica]) -> Option<Timestamp> {
    let in_use = replicas.iter().filter_map(|replica| replica.verified()?.issuers.last());
    let in_bundle =
        || replicas.first()?.target.call.trust.anchors().into_iter().map(|ca| ca.not_after).max();
    in_use.map(|ca| ca.not_after).min().or_else(in_bundle)
}

fn backend(case: &Case, replica: &Replica) -> BackendReport {
    let served =
        replica.verified().map(|verified| &verified.leaf).or(replica.refused_certificate());
    BackendReport {
        address: replica.target.address.to_string(),
        pod: replica.target.pod.as_ref().map(|pod| pod.name.clone()),
        node: replica.target.node.clone(),
        // The API server's calls succeed, but it is not known whether they reach this replica.
        status: match (replica.status(), &case.verdict.working) {
            (Status::Failing, Some(_)) => Status::Unknown,
            (status, _) => status,
        },
        result: match replica.verdict.map(|verdict| &verdict.result) {
            None => ProbeResult::Pending,
            Some(CallResult::HandshakeOnly) => ProbeResult::HandshakeOnly,
            Some(CallResult::Answered(AnswerKind::Allowed)) => ProbeResult::Allowed,
            Some(CallResult::Answered(AnswerKind::Denied { .. })) => ProbeResult::Denied,
            Some(CallResult::Answered(AnswerKind::Converted)) => ProbeResult::Converted,
            Some(
                CallResult::Failed(Problem::Fault(fault)) | CallResult::MayAffectOnlyProbe(fault),
            ) => ProbeResult::Failed(fault.code),
            Some(CallResult::ObjectRejected(_) | CallResult::Failed(Problem::Unknown(_))) => {
                ProbeResult::Failed(Code::ProbeInconclusive)
            }
        },
        review_sent: replica.details.is_some_and(|details| details.review_sent),
        seconds: replica.timings,
        certificate_expires_at: served.map(|leaf| leaf.not_after),
        why_path_is_untested: why_path_is_untested(replica)
            .filter(|_| case.verdict.confirmed_by().is_none()),
    }
}

/// Gives no reason for a replica that fails at TLS or in its answer, because it is broken whether
/// or not the network route works.
fn why_path_is_untested(replica: &Replica) -> Option<String> {
    let verdict = replica.verdict?;
    let broken_later =
        verdict.failure().is_some_and(|fault| fault.code.link() > Some(Link::Network));
    match &verdict.path {
        PathResult::Untested(reason) if !broken_later => reason.clone(),
        _ => None,
    }
}

fn api_server_path(case: &Case) -> ApiServerPath {
    let Case { replicas, verdict, .. } = case;
    let failing = verdict.failing.as_ref().filter(|failing| failing.status.is_broken());
    let paths = || replicas.iter().map(|replica| replica.verdict.map(|verdict| &verdict.path));
    if failing.is_some_and(|failing| failing.fault.code.breaks(Link::Network)) {
        ApiServerPath::Broken
    } else if verdict.working.as_ref().is_some_and(|working| working.proof > Proof::Weak) {
        ApiServerPath::Works
    } else if paths().any(|path| path == Some(&PathResult::Broken)) {
        ApiServerPath::Broken
    } else if !replicas.is_empty() && paths().all(|path| path == Some(&PathResult::Works)) {
        ApiServerPath::Works
    } else {
        ApiServerPath::Untested
    }
}
