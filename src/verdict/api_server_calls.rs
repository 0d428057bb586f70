//! What the API server's own calls to a webhook show, however they were seen.

use super::{
    probe::{PathResult, ProbeVerdict},
    replica::ReplicaEvidence,
};
use crate::{
    model::{Clue, Code, ConfirmedBy, Fault, Link, Status, Webhook},
    rejection::{self, FailedCall},
};

#[derive(Clone, Debug, PartialEq)]
pub struct WorkingCalls {
    pub seen_by: ConfirmedBy,
    pub proof: Proof,
}

/// How strongly a successful call shows that the webhook is healthy. The weakest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proof {
    /// The call was long ago, or the handler failed on a made-up object. That is enough to doubt a
    /// failed probe, but not to call the webhook healthy.
    Weak,
    /// Only the network route is known to work. The metrics show nothing but denials, and a handler
    /// that crashes can look the same.
    Route,
    RouteAndHandler,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FailingCalls {
    /// `None` if it was a probe's request to `pods/proxy` that failed.
    pub seen_by: Option<ConfirmedBy>,
    /// Its code is `RealCallsFailing` if the cause is not known.
    pub fault: Fault,
    /// The error message from the API server or the webhook. It can quote a stored object, so it is
    /// kept out of the fault's detail, which is logged.
    pub error_message: Option<String>,
    /// `Unknown` if the failures may not be this webhook's, or may not be failures.
    pub status: Status,
}

/// Finds the fault behind a failed call. It also uses the probes of the replicas, because they
/// often show the cause more exactly than the API server's error does.
pub(super) fn fault_of_call(call: &FailedCall, detail: String, replicas: &[ProbeVerdict]) -> Fault {
    match call.reported_by_sidecar {
        true => Fault { behind_sidecar: Some(call.code), ..Fault::new(Code::HttpError, detail) },
        false => fault_of_code(call.code, detail, replicas),
    }
}

fn fault_of_code(code: Code, detail: String, replicas: &[ProbeVerdict]) -> Fault {
    let answers_us = replicas.iter().any(|replica| replica.status() == Status::Healthy);
    let pods_are_reached = answers_us && replicas.iter().all(|r| r.path == PathResult::Works);
    let is_dropped = matches!(code, Code::CallTimeout | Code::ConnectTimeout);
    if answers_us && (is_dropped || code == Code::ConnectionRefused) {
        let clue = match (pods_are_reached, is_dropped) {
            (true, _) => Some(Clue::OnlyPodAddressWorks),
            (false, is_dropped) => is_dropped.then_some(Clue::PacketsDropped),
        };
        Fault::new(Code::ControlPlaneUnreachable, detail).with_clue(clue)
    } else {
        Fault::new(code, detail)
    }
}

/// A handler that answers a probe's review may fail only on some requests.
pub(super) fn status_for_fault(fault: &Fault, replicas: &[ProbeVerdict]) -> Status {
    let depends_on_request =
        fault.code.breaks(Link::Answer) || fault.code == Code::MatchConditionFailed;
    let some_work = depends_on_request && replicas.iter().any(ProbeVerdict::is_allowed);
    if some_work { Status::Degraded } else { Status::Failing }
}

pub(super) fn failing_calls_from_blocked_probe(
    call: &FailedCall,
    replicas: &[ProbeVerdict],
) -> FailingCalls {
    let detail = "The API server refused a request of admitwatch's, because its call to this webhook failed.";
    let fault = fault_of_call(call, detail.into(), replicas);
    // The webhook failed on a review of a CONNECT, which probes never send. If it answers the
    // probes, it may fail only on that operation.
    let answers_us = replicas.iter().any(|replica| replica.status() == Status::Healthy);
    let status = if answers_us && fault.code.breaks(Link::Answer) {
        Status::Degraded
    } else {
        Status::Failing
    };
    FailingCalls { seen_by: None, fault, error_message: Some(call.quoted_cause(None)), status }
}

/// Uses the condition `Available` of an APIService. Many versions of Kubernetes set it without
/// verifying the certificate, so it is only weak proof unless the probes have verified the
/// certificates, or the APIService skips verification.
pub(super) fn working_by_availability(
    webhook: &Webhook,
    replicas: &[&ReplicaEvidence],
) -> Option<WorkingCalls> {
    let api = webhook.aggregates()?;
    let is_available = api.availability.as_ref()?.is_available;
    let is_verified = |replica: &&ReplicaEvidence| {
        replica.latest().is_some_and(|probe| probe.details.verified.is_some())
    };
    let are_certificates_good =
        api.skips_tls_verification || (!replicas.is_empty() && replicas.iter().all(is_verified));
    is_available.then_some(WorkingCalls {
        seen_by: ConfirmedBy::Availability,
        proof: if are_certificates_good { Proof::RouteAndHandler } else { Proof::Weak },
    })
}

pub(super) fn failing_by_availability(
    webhook: &Webhook,
    replicas: &[ProbeVerdict],
) -> Option<FailingCalls> {
    let Some(availability) = &webhook.aggregates()?.availability else {
        let fault =
            Fault::new(Code::AggregatedApiUnavailable, "The API server has not checked it yet.");
        return Some(FailingCalls {
            seen_by: None,
            fault,
            error_message: None,
            status: Status::Unknown,
        });
    };
    let detail = "The API server has marked it as not available, and passes no request on to it.";
    let code = rejection::classify_availability(&availability.message);
    // A probe ends with the handshake, so it cannot tell a server that hangs from a firewall.
    let code =
        code.filter(|code| *code != Code::CallTimeout).unwrap_or(Code::AggregatedApiUnavailable);
    (!availability.is_available).then(|| FailingCalls {
        seen_by: Some(ConfirmedBy::Availability),
        fault: fault_of_code(code, detail.into(), replicas),
        error_message: Some(availability.message.clone()),
        status: Status::Failing,
    })
}
