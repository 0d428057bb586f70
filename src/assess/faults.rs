//! One finding for each way in which replicas fail, or could not be judged.

use super::{Case, Replica, culprits, fixes};
use crate::{
    admission::reply::Answer,
    model::{Code, Finding, Severity, Status, text},
    probe::{Fault, Verdict},
};

pub(super) fn findings(case: &Case, replicas: &[Replica]) -> Vec<Finding> {
    let mut faulty: Vec<_> =
        replicas.iter().filter_map(|r| Some((r, r.outcome?.verdict.fault()?))).collect();
    faulty.sort_by_key(|(replica, fault)| (replica.status, fault.code));
    let alike = faulty.chunk_by(|(a, x), (b, y)| (a.status, x.code) == (b.status, y.code));
    let mut findings: Vec<_> = alike.filter_map(|group| finding(case, group, replicas)).collect();
    if replicas.iter().any(|replica| replica.outcome.is_none()) {
        findings.push(Finding::new(
            Code::ProbeInconclusive,
            "The first probe is under way.",
            "Ask again in a moment.",
        ));
    }
    findings.extend(handshake_only(case, replicas));
    findings.extend(replicas.iter().find_map(failed_inside));
    findings
}

fn finding(case: &Case, group: &[(&Replica, &Fault)], all: &[Replica]) -> Option<Finding> {
    let &(first, fault) = group.first()?;
    let mut message = format!("{}: {}", subject(case, group, all.len()), fault.detail);
    let disliked = matches!(first.outcome?.verdict, Verdict::Disliked(_));
    if disliked && first.status == Status::Unknown {
        message.push_str(" The server is up, so it may only dislike the probe's object.");
        return Some(Finding::new(
            Code::ProbeInconclusive,
            message,
            fixes::supply_object(&case.plan.webhook),
        ));
    }
    let hidden = (first.status == Status::Failing && all.iter().any(|replica| replica.status == Status::Healthy))
        .then(|| "Other replicas work. The API server keeps its connections, so writes may fail only now and then.".to_owned());
    let finding = Finding {
        fatal: fault.fatal,
        ..Finding::new(fault.code, message, fixes::of(case, first, fault))
    };
    Some(finding.with_evidence(culprits::of(case, first, fault, all)).with_evidence(hidden))
}

fn subject(case: &Case, group: &[(&Replica, &Fault)], total: usize) -> String {
    let named = group.iter().map(|(replica, _)| match &replica.target.pod {
        Some(pod) => format!("{} at {}", pod.name, replica.target.address),
        None => replica.target.address.to_string(),
    });
    let names = text::list(named, 3);
    match (case.plan.webhook.service(), group.len()) {
        (None, _) => names,
        (Some(service), _) if total == 1 => format!("The only replica of {service} ({names})"),
        (Some(service), all) if all == total => {
            format!("Each of the {total} replicas of {service} ({names})")
        }
        (Some(service), some) => format!("{some} of the {total} replicas of {service} ({names})"),
    }
}

fn handshake_only(case: &Case, replicas: &[Replica]) -> Option<Finding> {
    let replica = replicas
        .iter()
        .find(|r| r.outcome.is_some_and(|outcome| outcome.verdict == Verdict::Works(None)))?;
    let webhook = &case.plan.webhook;
    Some(match (&replica.target.call.review, &replica.target.pod) {
        (Ok(_), Some(pod)) => {
            let message = format!(
                "Pod {pod} restarted right after a probe's review, so it gets only handshakes: for ten minutes the first time, then until it is replaced."
            );
            let fix = format!(
                "See whether the review crashed it:\n  {} logs {} --previous --tail=50\n{}",
                pod.kubectl(),
                text::shell_word(&pod.name),
                fixes::supply_object(webhook)
            );
            Finding::new(Code::HandshakeOnly, message, fix)
        }
        (review, _) => {
            let reason = review.as_ref().err()?;
            Finding::generic(Code::HandshakeOnly, format!("No review was sent, because {reason}."))
        }
    })
}

/// A working call, but handlers report a panic or a dead dependency this way.
fn failed_inside(replica: &Replica) -> Option<Finding> {
    let Verdict::Works(Some(Answer::Denied { code: code @ 500.., message })) =
        &replica.outcome?.verdict
    else {
        return None;
    };
    let message = format!(
        "The call works, and the probe's object is denied with code {code}: \"{message}\"."
    );
    let fix = "If real objects are denied with the same words, read the webhook's log.";
    Some(Finding::new(Code::Denied, message, fix).with_severity(Severity::Info))
}

/// An ExternalName whose host cannot be reached fails in either routing mode, which is one error.
pub(super) fn join_routing_modes(findings: &mut Vec<Finding>, replicas: &[Replica]) {
    let unreachable = |replica: &Replica| {
        replica.target.call.external
            && replica.outcome.and_then(|o| o.verdict.fault()).is_some_and(Fault::is_unreachable)
    };
    if let [caveat, fault] = findings.as_mut_slice()
        && caveat.code == Code::ServiceTypeUnsupported
        && replicas.iter().all(unreachable)
    {
        caveat.severity = Severity::Error;
        caveat.evidence.push(format!("It fails in the other mode too. {}", fault.message));
        findings.truncate(1);
    }
}
