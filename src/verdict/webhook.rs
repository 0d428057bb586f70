//! The status of one webhook, from all the evidence.

use super::{evidence::Evidence, links, probe::ProbeVerdict, replica::object_is_acceptable};
use crate::{
    model::{Code, Link, LinkState, Status},
    rejection::FailedCall,
};

pub struct Verdict {
    pub status: Status,
    pub decided_by: DecidedBy,
    /// One for each of the plan's targets. `None` until its first probe has ended.
    pub replicas: Vec<Option<ProbeVerdict>>,
    pub links: Vec<(Link, LinkState)>,
}

/// The evidence that gave a webhook its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecidedBy {
    WiringAndProbes,
    /// The probes show no fault, but the API server's own call failed with this code.
    FailedRequest(Code),
    /// The probes show no fault, but the API server counts repeated failures.
    Counters,
    /// It is broken, but its CRD has one version, so the API server never calls it.
    NeverCalled,
}

pub fn verdict(evidence: &Evidence<'_>) -> Verdict {
    let replicas = replicas(evidence);
    let (status, decided_by) = decide(evidence, &replicas);
    let broken_by_real_calls = match decided_by {
        DecidedBy::FailedRequest(code) => code.link(),
        DecidedBy::Counters if status.is_broken() => Code::RealCallsFailing.link(),
        DecidedBy::Counters | DecidedBy::WiringAndProbes | DecidedBy::NeverCalled => None,
    };
    let links = links::states(evidence, &replicas, broken_by_real_calls);
    Verdict { status, decided_by, replicas, links }
}

fn replicas(evidence: &Evidence<'_>) -> Vec<Option<ProbeVerdict>> {
    let each = evidence.replicas.iter().zip(&evidence.plan.targets);
    let alone: Vec<_> = each.map(|(replica, target)| replica.verdict(&target.call)).collect();
    match alone.iter().flatten().any(ProbeVerdict::is_answered) {
        true => alone.into_iter().map(|verdict| verdict.map(object_is_acceptable)).collect(),
        false => alone,
    }
}

fn decide(evidence: &Evidence<'_>, replicas: &[Option<ProbeVerdict>]) -> (Status, DecidedBy) {
    let webhook = &evidence.plan.webhook;
    let probed = of_wiring_and_probes(evidence, replicas);
    if probed.is_broken() {
        // Project generators leave such webhooks in CRDs, pointing at a Service that does not exist.
        return match webhook.converts().is_some_and(|crd| crd.versions.len() == 1) {
            true => (Status::Unknown, DecidedBy::NeverCalled),
            false => (probed, DecidedBy::WiringAndProbes),
        };
    }
    if let Some(call) = evidence.failed_request {
        return of_failed_request(call, replicas);
    }
    match (&evidence.real_calls, webhook.as_admission()) {
        (Some(real), Some(webhook)) if real.fail_repeatedly(webhook) => {
            (if real.ambiguous { Status::Unknown } else { Status::Degraded }, DecidedBy::Counters)
        }
        _ => (probed, DecidedBy::WiringAndProbes),
    }
}

fn of_wiring_and_probes(evidence: &Evidence<'_>, replicas: &[Option<ProbeVerdict>]) -> Status {
    let having =
        |status| replicas.iter().flatten().filter(|replica| replica.status() == status).count();
    match (having(Status::Failing), &evidence.plan.wiring_finding) {
        (_, Some(finding)) if finding.is_error() => Status::Failing,
        (0, None) if having(Status::Healthy) == replicas.len() => Status::Healthy,
        (0, _) => Status::Unknown,
        (failing, _) if failing == replicas.len() => Status::Failing,
        _ => Status::Degraded,
    }
}

fn of_failed_request(call: &FailedCall, replicas: &[Option<ProbeVerdict>]) -> (Status, DecidedBy) {
    let answers_us = replicas.iter().flatten().any(|replica| replica.status() == Status::Healthy);
    let not_reached = [Code::CallTimeout, Code::ConnectTimeout, Code::ConnectionRefused];
    let code = if call.reported_by_sidecar {
        Code::HttpError
    } else if answers_us && not_reached.contains(&call.code) {
        Code::ControlPlaneUnreachable
    } else {
        call.code
    };
    // Our request was a CONNECT. A handler that answers our review may fail only on those.
    let status =
        if answers_us && code.breaks(Link::Answer) { Status::Degraded } else { Status::Failing };
    (status, DecidedBy::FailedRequest(code))
}
