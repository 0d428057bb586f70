//! Turns plans and outcomes into statuses and findings. Pure: the time is an argument.

mod culprits;
mod faults;
mod firewall;
mod fixes;
mod reach;
mod real_calls;
mod summary;
mod warnings;
mod way_out;

use jiff::Timestamp;
pub use real_calls::{RealCalls, Refusals};
pub use summary::{notes, report};

use crate::{
    admission::reply::Answer,
    model::{
        BackendReport, Code, Destination, Finding, History, Link, LinkState, Origin, PathTest, Pod,
        Severity, Snapshot, Status, WebhookReport,
    },
    probe::{Outcome, Path, Verdict},
    resolve::{Plan, Target},
};

/// Everything that is known of one webhook.
pub struct Case<'a> {
    pub plan: &'a Plan,
    pub snapshot: &'a Snapshot,
    /// One for each target; `None` while its first probe is under way.
    pub outcomes: Vec<Option<&'a Outcome>>,
    pub risks: Vec<Finding>,
    pub refusals: &'a Refusals,
    pub real_calls: Option<RealCalls>,
    pub now: Timestamp,
}

/// One backend, with the verdict that stands once its siblings are taken into account.
struct Replica<'a> {
    target: &'a Target,
    outcome: Option<&'a Outcome>,
    status: Status,
    pod: Option<&'a Pod>,
}

pub fn webhook(case: Case<'_>) -> WebhookReport {
    let webhook = &case.plan.webhook;
    let replicas = replicas(&case);
    let mut findings: Vec<_> = case.plan.obstacle.iter().cloned().collect();
    findings.extend(faults::findings(&case, &replicas));
    let mut status = probed_status(case.plan, &replicas);
    faults::join_routing_modes(&mut findings, &replicas);
    real_calls::weigh(&case, &mut status, &mut findings);
    excuse_idle_converter(&case, &mut status, &mut findings);
    findings.extend(warnings::findings(&case, &replicas));
    findings.extend(case.risks.iter().cloned());
    findings.sort_by_key(|finding| finding.severity);
    if let Some(first) = findings
        .first_mut()
        .filter(|_| status.is_broken() && case.snapshot.origin == Origin::Cluster)
    {
        first.way_out = way_out::of(webhook, first).map(Box::new);
    }
    let issuers =
        replicas.iter().filter_map(|r| r.outcome?.observed.verified.as_ref()?.issuers.last());
    let in_bundle =
        || replicas.first()?.target.call.trust.anchors().into_iter().map(|ca| ca.not_after).max();
    WebhookReport {
        id: webhook.id.clone(),
        failure_policy: webhook.failure_policy,
        timeout_seconds: webhook.timeout_seconds,
        status,
        destination: webhook.destination.to_string(),
        intercepts: reach::described(webhook),
        api_server_path: path_test(&replicas),
        backends: replicas.iter().map(backend).collect(),
        ca_expires_at: issuers.map(|ca| ca.not_after).min().or_else(in_bundle),
        chain: chain(&case, &replicas, &findings),
        findings,
        webhook: webhook.clone(),
        history: History::default(),
    }
}

fn replicas<'a>(case: &Case<'a>) -> Vec<Replica<'a>> {
    let accepted = case
        .outcomes
        .iter()
        .flatten()
        .any(|outcome| matches!(outcome.verdict, Verdict::Works(Some(_))));
    let pods =
        case.snapshot.backing(&case.plan.webhook).map_or(&[][..], |backing| backing.known_pods());
    let replicas = case.plan.targets.iter().zip(&case.outcomes).map(|(target, &outcome)| Replica {
        target,
        outcome,
        status: match outcome.map(|outcome| &outcome.verdict) {
            // A sibling took the same object, so the object is not to blame.
            Some(Verdict::Disliked(_)) if accepted => Status::Failing,
            Some(verdict) => verdict.status(),
            None => Status::Unknown,
        },
        pod: pods.iter().find(|pod| Some(&pod.id) == target.pod.as_ref()).map(|pod| &**pod),
    });
    replicas.collect()
}

fn probed_status(plan: &Plan, replicas: &[Replica]) -> Status {
    let having = |status| replicas.iter().filter(|replica| replica.status == status).count();
    match (having(Status::Failing), &plan.obstacle) {
        (_, Some(obstacle)) if obstacle.severity == Severity::Error => Status::Failing,
        (0, None) if having(Status::Unknown) == 0 => Status::Healthy,
        (0, _) => Status::Unknown,
        (failing, _) if failing == replicas.len() => Status::Failing,
        _ => Status::Degraded,
    }
}

/// Scaffolds leave such webhooks behind, pointing at nothing, and the API server never calls them.
fn excuse_idle_converter(case: &Case, status: &mut Status, findings: &mut [Finding]) {
    if status.is_broken()
        && case.plan.webhook.converts.as_ref().is_some_and(|crd| crd.versions.len() == 1)
    {
        *status = Status::Unknown;
        for finding in findings.iter_mut().filter(|finding| finding.severity == Severity::Error) {
            finding.severity = Severity::Warning;
            finding.evidence.push(
                "The CRD has one version, so nothing calls this webhook until it gets a second."
                    .into(),
            );
        }
    }
}

fn backend(replica: &Replica) -> BackendReport {
    let observed = replica.outcome.map(|outcome| &outcome.observed);
    let served = observed
        .and_then(|o| o.verified.as_ref().map(|verified| &verified.leaf).or(o.rejected.as_deref()));
    BackendReport {
        address: replica.target.address.to_string(),
        pod: replica.target.pod.as_ref().map(|pod| pod.name.clone()),
        node: replica.target.node.clone(),
        status: replica.status,
        result: match replica.outcome.map(|outcome| &outcome.verdict) {
            None => BackendReport::PENDING,
            Some(Verdict::Works(None)) => "handshake only",
            Some(Verdict::Works(Some(Answer::Allowed))) => "allowed",
            Some(Verdict::Works(Some(Answer::Denied { .. }))) => "denied",
            Some(Verdict::Works(Some(Answer::Converted))) => "converted",
            Some(Verdict::Disliked(_)) if replica.status == Status::Unknown => {
                Code::ProbeInconclusive.as_str()
            }
            Some(Verdict::Fails(fault) | Verdict::Disliked(fault) | Verdict::Unknown(fault)) => {
                fault.code.as_str()
            }
        },
        review_sent: observed.is_some_and(|observed| observed.review_sent),
        seconds: observed.map(|observed| observed.phases).unwrap_or_default(),
        certificate_expires_at: served.map(|leaf| leaf.not_after),
    }
}

fn path_test(replicas: &[Replica]) -> PathTest {
    let paths = || replicas.iter().map(|replica| replica.outcome.map(|outcome| &outcome.path));
    if paths().any(|path| path == Some(&Path::Broken)) {
        PathTest::Broken
    } else if !replicas.is_empty() && paths().all(|path| path == Some(&Path::Works)) {
        PathTest::Works
    } else {
        PathTest::Untested
    }
}

fn chain(case: &Case, replicas: &[Replica], findings: &[Finding]) -> Vec<(Link, LinkState)> {
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error);
    let broken = errors.map(|finding| finding.code.link()).min();
    let all = |holds: fn(&Outcome) -> bool| {
        replicas.iter().all(|replica| replica.outcome.is_some_and(holds))
    };
    let last_proven = match &case.plan.obstacle {
        Some(obstacle) if obstacle.code == Code::NotCalled => Link::Port,
        _ if replicas.is_empty() => Link::Configuration,
        _ if all(|outcome| matches!(outcome.verdict, Verdict::Works(Some(_)))) => Link::Answer,
        _ if all(|outcome| outcome.observed.verified.is_some()) => Link::Tls,
        _ => Link::Endpoints,
    };
    let by_url = matches!(case.plan.webhook.destination, Destination::Url(_));
    let links = Link::ALL
        .into_iter()
        .filter(|link| !by_url || !(Link::Service..=Link::Endpoints).contains(link));
    let state = |link: Link| match broken {
        Some(broken) if link == broken => LinkState::Broken,
        Some(broken) if link < broken => LinkState::Works,
        None if link <= last_proven => LinkState::Works,
        _ => LinkState::Untested,
    };
    links.map(|link| (link, state(link))).collect()
}

#[cfg(test)]
mod tests;
