//! Builds the findings from the wiring and the probes. Replicas that fail in the same way share one
//! finding.

use super::{
    case::{Case, Replica},
    fixes, hints,
};
use crate::{
    model::{
        Code, Command, Fault, Finding, Fix, Problem, Severity, Status, Unknown, UnknownReason, text,
    },
    probe::CallResult,
};

pub fn findings(case: &Case) -> Vec<Finding> {
    let mut replicas_with_problems: Vec<_> =
        case.replicas.iter().filter_map(|r| Some((r, problem_of(r, case)?))).collect();
    replicas_with_problems.sort_by_key(group_key);
    let groups = replicas_with_problems.chunk_by(|a, b| group_key(a) == group_key(b));

    let mut findings = Vec::from_iter(case.evidence.plan.wiring_finding.clone());
    findings.extend(groups.filter_map(|group| finding_for_group(case, group)));
    if case.replicas.iter().any(|replica| replica.verdict.is_none()) {
        findings.push(Finding::unknown(
            &UnknownReason::FirstProbePending,
            "The first probe is under way.",
        ));
    }
    findings.extend(handshake_only(case).filter(|_| case.webhook.aggregates().is_none()));
    if case.verdict.confirmed_by().is_none() {
        findings.extend(case.replicas.iter().find_map(denial_with_server_error));
    }
    merge_external_name_findings(&mut findings, case);
    findings
}

fn problem_of(replica: &Replica, case: &Case) -> Option<Problem> {
    match &replica.verdict?.result {
        CallResult::HandshakeOnly | CallResult::Answered(_) => None,
        CallResult::Failed(Problem::Unknown(Unknown {
            reason: UnknownReason::ConnectionCut,
            ..
        })) if replica.mesh().is_some() => {
            let detail = "The API server's connection through pods/proxy is cut without an answer.";
            Some(Problem::fault(Code::ConnectionClosed, detail))
        }
        CallResult::Failed(problem) => Some(problem.clone()),
        CallResult::MayAffectOnlyProbe(fault) if fault.code == Code::HttpError => {
            let detail = format!(
                "{} The API server may have credentials that admitwatch lacks.",
                fault.detail
            );
            Some(Fault { detail, ..fault.clone() }.into())
        }
        CallResult::MayAffectOnlyProbe(fault) => Some(fault.clone().into()),
        CallResult::ObjectRejected(fault) if fault.code == Code::HandlerError => {
            let detail =
                format!("{} It may fail only on the probe's made-up object.", fault.detail);
            Some(Fault { detail, blocks_despite_ignore: false, ..fault.clone() }.into())
        }
        CallResult::ObjectRejected(Fault { detail, .. }) => Some(Problem::unknown(
            UnknownReason::ObjectRejected { webhook: case.webhook.id.name.clone() },
            format!(
                "{detail} The server is up, so it may fail only on the probe's made-up object."
            ),
        )),
    }
}

fn group_key(
    (replica, problem): &(&Replica, Problem),
) -> (Status, Option<UnknownReason>, Option<Code>) {
    match problem {
        Problem::Fault(fault) => (replica.status(), None, Some(fault.code)),
        Problem::Unknown(unknown) => (replica.status(), Some(unknown.reason.clone()), None),
    }
}

fn finding_for_group(case: &Case, group: &[(&Replica, Problem)]) -> Option<Finding> {
    let (first, problem) = group.first()?;
    let message = format!("{}: {}", name_replicas(case, group), problem.detail());
    let finding = match problem {
        Problem::Unknown(Unknown { reason, .. }) => Finding::unknown(reason, message),
        Problem::Fault(fault) => Finding {
            blocks_despite_ignore: fault.blocks_despite_ignore,
            behind_sidecar: fault.behind_sidecar,
            // A fault that has not made the replica failing is only a suspicion.
            severity: if first.status() == Status::Failing {
                Severity::Error
            } else {
                Severity::Warning
            },
            ..Finding::new(fault.code, message, fixes::for_replica(case, first, fault))
        },
    };
    let others_work = case.replicas.iter().any(|replica| replica.status() == Status::Healthy);
    let intermittent = (first.status() == Status::Failing && others_work).then(|| {
        "Other replicas work. The API server keeps its connections, so writes may fail only now and then.".into()
    });
    let hints = hints::for_replica(case, first, finding.code);
    Some(finding.with_evidence(hints).with_evidence(intermittent))
}

fn name_replicas(case: &Case, group: &[(&Replica, Problem)]) -> String {
    let named = group.iter().map(|(replica, _)| match &replica.target.pod {
        Some(pod) => format!("{} at {}", pod.name, replica.target.address),
        None => replica.target.address.to_string(),
    });
    let (names, total) = (text::list(named, 3), case.replicas.len());
    match (case.webhook.service(), group.len()) {
        (None, _) => names,
        (Some(service), _) if total == 1 => format!("The only replica of {service} ({names})"),
        (Some(service), all) if all == total => {
            format!("Each of the {total} replicas of {service} ({names})")
        }
        (Some(service), some) => format!("{some} of the {total} replicas of {service} ({names})"),
    }
}

fn handshake_only(case: &Case) -> Option<Finding> {
    let got_no_review =
        |replica: &&Replica| replica.verdict.is_some_and(|v| v.result == CallResult::HandshakeOnly);
    let target = case.replicas.iter().find(got_no_review)?.target;
    if let Err(reason) = &target.call.review {
        return Some(Finding::with_advice(
            Code::HandshakeOnly,
            format!("No review was sent, because {reason}."),
        ));
    }
    let pod = target.pod.as_ref()?;
    let message = format!(
        "Pod {pod} restarted right after a probe's review, so it gets only handshakes: for ten minutes \
         the first time, then until it is replaced."
    );
    let fix = Fix::say("See whether the review crashed it:")
        .then_run(Command::kubectl_on(&["logs"], &pod.as_pod()).args(&["--previous", "--tail=50"]))
        .then(UnknownReason::ObjectRejected { webhook: case.webhook.id.name.clone() }.fix());
    Some(Finding::new(Code::HandshakeOnly, message, fix))
}

/// The call works, but many servers report a panic or a failed dependency as a denial with a 5xx code.
fn denial_with_server_error(replica: &Replica) -> Option<Finding> {
    let (code, message) = replica.verdict?.denial().filter(|(code, _)| *code >= 500)?;
    let message = format!(
        "The call works, and the probe's object is denied with code {code}: \"{message}\"."
    );
    let fix = "If real objects are denied with the same words, read the webhook's log.";
    Some(Finding::new(Code::Denied, message, fix).with_severity(Severity::Info))
}

/// An ExternalName Service works in one of the API server's two routing modes, which is a warning. If
/// its host cannot be reached either, it fails in both, and the two findings become one error.
fn merge_external_name_findings(findings: &mut Vec<Finding>, case: &Case) {
    let is_unreachable = |replica: &Replica| {
        let failure = replica.verdict.and_then(|verdict| verdict.failure());
        replica.target.call.external
            && failure.is_some_and(|fault| fault.code.is_failure_to_connect())
    };
    if let [caveat, fault] = findings.as_mut_slice()
        && caveat.code == Code::ServiceTypeUnsupported
        && case.replicas.iter().all(is_unreachable)
    {
        caveat.severity = Severity::Error;
        caveat.evidence.push(format!("It fails in the other mode too. {}", fault.message));
        findings.truncate(1);
    }
}
