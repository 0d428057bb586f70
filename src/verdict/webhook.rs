//! The status of one webhook, from all the evidence.
//!
//! The API server's own call shows whether the network route and the handler work. Probes check
//! each replica and each certificate, because one call reaches only one replica and may reuse an
//! open connection.

use super::{
    api_server_calls::{self, FailingCalls, Proof, WorkingCalls},
    conclusion::Verdict,
    evidence::Evidence,
    links,
    probe::{PathResult, ProbeVerdict},
    replica::treat_rejected_object_as_failure,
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
    let probed = status_from_wiring_and_probes(evidence, &replicas);
    let working = working_calls(evidence, &probes)
        .filter(|_| can_successful_call_override_probes(evidence, &replicas));
    let only_probes_work = probed == Status::Healthy && working.is_none();
    let failing = failing_calls(evidence, &probes).or_else(|| {
        evidence.counted.all_failed_since_start(&evidence.plan.webhook).filter(|_| only_probes_work)
    });

    let status_without_failed_calls = match &working {
        Some(WorkingCalls { proof: Proof::Weak, .. }) => probed.max(Status::Unknown),
        Some(_) => Status::Healthy,
        None => probed,
    };
    let status = match &failing {
        // One test write reaches one replica, and the probes have seen that another works.
        Some(FailingCalls { seen_by, .. })
            if probed == Status::Degraded
                && matches!(seen_by, None | Some(ConfirmedBy::TestWrite)) =>
        {
            probed
        }
        Some(failing) => failing.status.min(status_without_failed_calls),
        None => status_without_failed_calls,
    };
    // The API server refuses some configurations whether or not it would ever call them.
    let is_refused =
        evidence.plan.wiring_finding.as_ref().is_some_and(|finding| finding.blocks_despite_ignore);
    let never_called =
        evidence.plan.webhook.why_never_called().filter(|_| status.is_broken() && !is_refused);
    let confirmed_failure = failing.as_ref().filter(|failing| failing.status.is_broken());
    let mut verdict = Verdict {
        status: if never_called.is_some() { Status::Unknown } else { status },
        replicas: match confirmed_failure {
            Some(failing) => replicas
                .into_iter()
                .map(|r| r.map(|r| confirm_suspected_fault(r, &failing.fault)))
                .collect(),
            None => replicas,
        },
        confirms_wiring_warning: confirmed_failure
            .is_some_and(|f| explained_by_wiring(f, evidence)),
        // Once the API server's calls are known to fail, weak evidence of success must not lower
        // the severity of what the probes found.
        working: working
            .filter(|working| working.proof > Proof::Weak || confirmed_failure.is_none()),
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
    let is_broken = status_from_wiring_and_probes(evidence, &replicas).is_broken();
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
        // A test write is a review too, and may reach any replica.
        is_final: evidence.plan.webhook.aggregates().is_some()
            || evidence.plan.targets.iter().any(|target| target.reviews_paused)
            || (is_broken && !can_successful_call_override_probes(evidence, &replicas)),
        expects_hang: probes().any(hangs),
        fails_on_made_up_object: probes().any(fails_on_object),
        denies_made_up_object: probes().any(|probe| probe.denial().is_some()),
    }
}

fn replicas(evidence: &Evidence<'_>) -> Vec<Option<ProbeVerdict>> {
    let each = evidence.replicas.iter().zip(&evidence.plan.targets);
    let individual_verdicts: Vec<_> =
        each.map(|(replica, target)| replica.verdict(&target.call)).collect();
    let some_replica_answers = individual_verdicts.iter().flatten().any(ProbeVerdict::is_answered);
    let in_context = |mut verdict: ProbeVerdict| {
        if evidence.tunnel_works {
            verdict = verdict.reclassify_tunnel_error();
        }
        if some_replica_answers { treat_rejected_object_as_failure(verdict) } else { verdict }
    };
    individual_verdicts.into_iter().map(|verdict| verdict.map(in_context)).collect()
}

fn status_from_wiring_and_probes(
    evidence: &Evidence<'_>,
    replicas: &[Option<ProbeVerdict>],
) -> Status {
    let probes = || replicas.iter().flatten();
    let count_with_status = |status| probes().filter(|replica| replica.status() == status).count();
    let small_reviews_work =
        probes().any(|r| r.failure().is_some_and(|f| f.clue == Some(Clue::LargePacketsLost)));
    match (count_with_status(Status::Failing), &evidence.plan.wiring_finding) {
        (_, Some(finding)) if finding.is_error() => Status::Failing,
        (0, None) if count_with_status(Status::Healthy) == replicas.len() => Status::Healthy,
        (0, _) => Status::Unknown,
        (failing, _) if failing == replicas.len() && !small_reviews_work => Status::Failing,
        _ => Status::Degraded,
    }
}

/// A successful call reaches only one replica. If the probes got the same result from all replicas,
/// that replica is typical, so the probes' failure does not affect the API server. If the results
/// differ, the call may just have reached a working replica.
fn can_successful_call_override_probes(
    evidence: &Evidence<'_>,
    replicas: &[Option<ProbeVerdict>],
) -> bool {
    let probes = || replicas.iter().flatten();
    let probe_result = |r: &ProbeVerdict| (r.status(), r.failure().map(|fault| fault.code));
    // While a new replica waits for its first probe, a failed probe that the API server's calls have
    // already overridden must not close the gate.
    let has_enough_probes =
        replicas.iter().all(Option::is_some) || probes().any(|r| r.status() == Status::Failing);
    let may_affect_only_probe = |replica: &ProbeVerdict| {
        replica.failure().is_none_or(|fault| match fault.code.link() {
            // A server that has stopped listening can still serve the connections that are open.
            Some(Link::Network) => {
                fault.code != Code::ConnectionRefused || replica.path != PathResult::Broken
            }
            Some(Link::Answer) => {
                fault.code != Code::AdmittedUnchecked && fault.clue != Some(Clue::LargePacketsLost)
            }
            // A certificate is checked only when a connection is opened, so a call on an existing
            // connection does not show that it is valid.
            _ => false,
        })
    };
    !evidence.plan.wiring_finding.as_ref().is_some_and(|finding| finding.is_error())
        && has_enough_probes
        && probes().all(may_affect_only_probe)
        && probes().all(|replica| Some(probe_result(replica)) == probes().next().map(probe_result))
}

fn working_calls(evidence: &Evidence<'_>, replicas: &[ProbeVerdict]) -> Option<WorkingCalls> {
    let by_test =
        evidence.test_writes.and_then(|writes| TestWriteVerdict { writes, replicas }.working());
    let by_counters = evidence.counted.working(replicas);
    let by_availability =
        api_server_calls::working_by_availability(&evidence.plan.webhook, &evidence.replicas);
    let best = by_counters
        .into_iter()
        .chain(by_test)
        .chain(by_availability)
        .max_by_key(|working| working.proof)?;
    let may_be_crashes = best.proof == Proof::Route && replicas.iter().any(|r| r.crash().is_some());
    (!may_be_crashes).then_some(best)
}

fn failing_calls(evidence: &Evidence<'_>, replicas: &[ProbeVerdict]) -> Option<FailingCalls> {
    let webhook = &evidence.plan.webhook;
    // No API server has checked an APIService in a manifest.
    let is_in_cluster = webhook.configuration.location.is_none();
    if webhook.aggregates().is_some() && is_in_cluster {
        return api_server_calls::failing_by_availability(webhook, replicas);
    }
    let by_test =
        evidence.test_writes.and_then(|writes| TestWriteVerdict { writes, replicas }.failing());
    let by_request = || {
        Some(api_server_calls::failing_calls_from_blocked_probe(evidence.failed_request?, replicas))
    };
    let by_counters = evidence.counted.failing(webhook, replicas);
    // The error of one call names the cause. The counters know better how many calls fail.
    let is_suspicion = by_test.as_ref().is_some_and(|failing| !failing.status.is_broken());
    let by_one_call =
        if is_suspicion { by_request().or(by_test) } else { by_test.or_else(by_request) };
    let Some(mut failing) = by_one_call else { return by_counters };
    if let Some(counted) = by_counters.filter(|counted| counted.status.is_broken()) {
        failing.status = counted.status;
    }
    if evidence.tunnel_works && failing.fault.code == Code::TunnelUnavailable {
        failing.fault.code = Code::ControlPlaneUnreachable;
    }
    Some(failing)
}

/// The API server's call has failed too, so what a probe has seen is not due to the probe.
fn confirm_suspected_fault(replica: ProbeVerdict, real: &Fault) -> ProbeVerdict {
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
