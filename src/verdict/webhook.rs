//! The status of one webhook, from all the evidence.
//!
//! The API server's own call judges the route and the handler. Probes judge each replica and each
//! certificate, which one call on a connection that is already open cannot do.

use super::{
    api_server_calls::{self, FailingCalls, Proof, WorkingCalls},
    conclusion::Verdict,
    evidence::Evidence,
    links,
    probe::{PathResult, ProbeVerdict},
    replica::object_is_acceptable,
    test_writes::TestWriteVerdict,
};
use crate::{
    model::{Clue, Code, ConfirmedBy, Fault, Link, Status},
    probe::CallResult,
    test_write::ProbeSummary,
};

pub fn verdict(evidence: &Evidence<'_>) -> Verdict {
    let replicas = replicas(evidence);
    let probes: Vec<_> = replicas.iter().flatten().cloned().collect();
    let probed = of_wiring_and_probes(evidence, &replicas);
    let working = working_calls(evidence, &probes).filter(|_| can_be_cleared(evidence, &replicas));
    let failing = failing_calls(evidence, &probes);

    let if_none_fail = match &working {
        Some(WorkingCalls { proof: Proof::Weak, .. }) => probed.max(Status::Unknown),
        Some(_) => Status::Healthy,
        None => probed,
    };
    let status = match &failing {
        // One test write reaches one replica, and the probes have seen that another works.
        Some(FailingCalls { seen_by, .. })
            if probed == Status::Degraded && *seen_by != Some(ConfirmedBy::Counters) =>
        {
            probed
        }
        Some(failing) => failing.status.min(if_none_fail),
        None => if_none_fail,
    };
    let never_called = evidence.plan.webhook.why_never_called().filter(|_| status.is_broken());
    let convicting = failing.as_ref().filter(|failing| failing.status.is_broken());
    let mut verdict = Verdict {
        status: if never_called.is_some() { Status::Unknown } else { status },
        replicas: match convicting {
            Some(failing) => {
                replicas.into_iter().map(|r| r.map(|r| confirmed(r, &failing.fault))).collect()
            }
            None => replicas,
        },
        confirms_wiring_warning: convicting.is_some_and(|f| explained_by_wiring(f, evidence)),
        // After a conviction, a weak proof must not play down what the probes have found.
        working: working.filter(|working| working.proof > Proof::Weak || convicting.is_none()),
        failing,
        never_called,
        links: Vec::new(),
    };
    verdict.links = links::states(evidence, &verdict);
    verdict
}

/// What a test write needs to know of the probes before it.
pub fn summary_of_probes(evidence: &Evidence<'_>) -> ProbeSummary {
    let replicas = replicas(evidence);
    let probes = || replicas.iter().flatten();
    let is_broken = of_wiring_and_probes(evidence, &replicas).is_broken();
    // If only our own connection has timed out, nothing is known yet of the API server's.
    let hangs = |probe: &ProbeVerdict| {
        probe.failure().is_some_and(|fault| {
            fault.code.can_hang()
                && (probe.path == PathResult::Broken || !fault.code.breaks(Link::Network))
        })
    };
    let fails_on_object = |probe: &ProbeVerdict| {
        matches!(probe.result, CallResult::ObjectRejected(_))
            || probe.failure().is_some_and(|fault| fault.code.breaks(Link::Answer))
    };
    ProbeSummary {
        is_final: is_broken && !can_be_cleared(evidence, &replicas),
        expects_hang: probes().any(hangs),
        fails_on_made_up_object: probes().any(fails_on_object),
        denies_made_up_object: probes().any(|probe| probe.denial().is_some()),
    }
}

fn replicas(evidence: &Evidence<'_>) -> Vec<Option<ProbeVerdict>> {
    let each = evidence.replicas.iter().zip(&evidence.plan.targets);
    let alone: Vec<_> = each.map(|(replica, target)| replica.verdict(&target.call)).collect();
    let some_answer = alone.iter().flatten().any(ProbeVerdict::is_answered);
    let in_context = |mut verdict: ProbeVerdict| {
        if evidence.tunnel_works {
            verdict = verdict.given_that_tunnel_works();
        }
        if some_answer { object_is_acceptable(verdict) } else { verdict }
    };
    alone.into_iter().map(|verdict| verdict.map(in_context)).collect()
}

fn of_wiring_and_probes(evidence: &Evidence<'_>, replicas: &[Option<ProbeVerdict>]) -> Status {
    let probes = || replicas.iter().flatten();
    let having = |status| probes().filter(|replica| replica.status() == status).count();
    let small_reviews_work =
        probes().any(|r| r.failure().is_some_and(|f| f.clue == Some(Clue::LargePacketsLost)));
    match (having(Status::Failing), &evidence.plan.wiring_finding) {
        (_, Some(finding)) if finding.is_error() => Status::Failing,
        (0, None) if having(Status::Healthy) == replicas.len() => Status::Healthy,
        (0, _) => Status::Unknown,
        (failing, _) if failing == replicas.len() && !small_reviews_work => Status::Failing,
        _ => Status::Degraded,
    }
}

/// A call that works has reached one replica. If all replicas look alike to a probe, that one does too,
/// so what the probe saw does not affect the API server. If they differ, the call may have been lucky.
fn can_be_cleared(evidence: &Evidence<'_>, replicas: &[Option<ProbeVerdict>]) -> bool {
    let looks = |replica: &Option<ProbeVerdict>| {
        replica.as_ref().map(|r| (r.status(), r.failure().map(|fault| fault.code)))
    };
    let may_affect_only_probe = |replica: &ProbeVerdict| {
        replica.failure().is_none_or(|fault| match fault.code.link() {
            // A server that has stopped listening can still serve the connections that are open.
            Some(Link::Network) => {
                fault.code != Code::ConnectionRefused || replica.path != PathResult::Broken
            }
            Some(Link::Answer) => {
                fault.code != Code::AdmittedUnchecked && fault.clue != Some(Clue::LargePacketsLost)
            }
            // A certificate is checked only when a connection is opened.
            _ => false,
        })
    };
    !evidence.plan.wiring_finding.as_ref().is_some_and(|finding| finding.is_error())
        && replicas.iter().all(|replica| replica.as_ref().is_some_and(may_affect_only_probe))
        && replicas.iter().all(|replica| looks(replica) == replicas.first().and_then(looks))
}

fn working_calls(evidence: &Evidence<'_>, replicas: &[ProbeVerdict]) -> Option<WorkingCalls> {
    let by_test =
        evidence.test_writes.and_then(|writes| TestWriteVerdict { writes, replicas }.working());
    let by_counters = evidence.counted.working(replicas);
    let best = by_counters.into_iter().chain(by_test).max_by_key(|working| working.proof)?;
    let may_be_crashes = best.proof == Proof::Route && replicas.iter().any(|r| r.crash().is_some());
    (!may_be_crashes).then_some(best)
}

fn failing_calls(evidence: &Evidence<'_>, replicas: &[ProbeVerdict]) -> Option<FailingCalls> {
    let by_test =
        evidence.test_writes.and_then(|writes| TestWriteVerdict { writes, replicas }.failing());
    let by_request =
        || Some(api_server_calls::of_failed_request(evidence.failed_request?, replicas));
    let by_counters = evidence.counted.failing(&evidence.plan.webhook, replicas);
    // The error of one call names the cause. The counters know better how many calls fail.
    let Some(mut failing) = by_test.or_else(by_request) else { return by_counters };
    if let Some(counted) = by_counters.filter(|counted| counted.status.is_broken()) {
        failing.status = counted.status;
    }
    if evidence.tunnel_works && failing.fault.code == Code::TunnelUnavailable {
        failing.fault.code = Code::ControlPlaneUnreachable;
    }
    Some(failing)
}

/// The API server's call has failed too, so what a probe has seen is not due to the probe.
fn confirmed(replica: ProbeVerdict, real: &Fault) -> ProbeVerdict {
    match replica.result {
        CallResult::ObjectRejected(fault) | CallResult::MayAffectOnlyProbe(fault)
            if real.code == fault.code || real.code == Code::RealCallsFailing =>
        {
            ProbeVerdict { result: CallResult::Failed(fault.into()), ..replica }
        }
        _ => replica,
    }
}

fn explained_by_wiring(failing: &FailingCalls, evidence: &Evidence<'_>) -> bool {
    let code = failing.fault.code;
    let never_arrives =
        code.link().is_some_and(|link| (Link::Service..=Link::Network).contains(&link))
            || code == Code::CallTimeout
            || (code == Code::RealCallsFailing && failing.status == Status::Failing);
    let warning =
        evidence.plan.wiring_finding.as_ref().filter(|f| !f.is_error() && !f.is_unknown());
    never_arrives && warning.is_some()
}
