//! Describes the evidence for a status, so that the reader knows what was not tested.

use std::time::Duration;

use super::case::Case;
use crate::{
    model::{ConfirmedBy, Origin, Problem, RealCallsReport, Status, text},
    probe::CallResult,
    test_write::TryResult,
    verdict::LastWorked,
};

pub fn rests_on(case: &Case) -> String {
    if case.snapshot.origin == Origin::Files {
        return "The manifests alone.".into();
    }
    let confirmed_by = case.verdict.confirmed_by();
    let own_call = match (confirmed_by, case.evidence.counted.last_worked) {
        (Some(ConfirmedBy::TestWrite), _) => {
            let tries = case.evidence.test_writes.iter().flat_map(|writes| &writes.tries);
            let first = case
                .evidence
                .test_writes
                .and_then(|writes| writes.tries_that_may_have_reached_webhook().next());
            first
                .or(tries.last())
                .map(|tried| format!("the API server's own call ({})", tried.request))
        }
        (Some(ConfirmedBy::Counters), Some(LastWorked::Seen { ago, .. }))
            if case.verdict.status == Status::Healthy && ago.as_secs() >= 60 =>
        {
            Some(format!("a real call that worked {} ago", text::duration(ago)))
        }
        (Some(ConfirmedBy::Counters), _) => {
            Some("the API server's counts of its real calls".into())
        }
        (Some(ConfirmedBy::Availability), _) => Some("the API server's own check of it".into()),
        (None, _) => None,
    };
    let has_result =
        |result: &CallResult| !matches!(result, CallResult::Failed(Problem::Unknown(_)));
    let probed = case.verdict.replicas.iter().flatten().filter(|r| has_result(&r.result)).count();
    let probes = (probed > 0).then(|| format!("a probe of {}", text::count(probed, "replica")));
    let mut sentences = vec![match (own_call, probes) {
        (Some(call), Some(probes)) => format!("It rests on {call}, and on {probes}."),
        (Some(only), None) | (None, Some(only)) => format!("It rests on {only}."),
        (None, None) => "It rests on the configuration and the Service alone.".into(),
    }];
    if case.verdict.status == Status::Healthy
        && (case.replicas.is_empty() || case.replicas.iter().any(|r| r.verified().is_none()))
    {
        sentences.push("Not every replica's certificate was verified.".into());
    }
    let reason = why_no_test_write(case);
    sentences.extend(reason.map(|reason| format!("No test write confirms it, because {reason}.")));
    sentences.join(" ")
}

/// Returns the reason as a clause to put after "because". Returns `None` if the API server's calls
/// have confirmed the status, or no test write was needed.
pub fn why_no_test_write(case: &Case) -> Option<String> {
    let is_settled = case.verdict.confirmed_by().is_some() || case.verdict.status.is_broken();
    let writes = case.evidence.test_writes.filter(|_| !is_settled)?;
    let reason_from_last_try = writes.tries.last().map(|tried| match &tried.result {
        TryResult::Unconfirmed { why } if writes.counted.is_none() => {
            format!("{why}, and the API server's counters did not tell")
        }
        TryResult::Unconfirmed { why } | TryResult::NotReached { why } => why.clone(),
        TryResult::AdmittedBySidecar { .. } => "a sidecar admitted it unchecked".into(),
        result if result.is_failure() => "it failed on a made-up object".into(),
        _ => "it reaches only one replica, and the replicas differ".into(),
    });
    reason_from_last_try.or(writes.obstacle.clone())
}

pub fn real_calls(case: &Case) -> Option<RealCallsReport> {
    let counted = &case.evidence.counted;
    let counts = counted.since_start.as_ref().or(counted.recent.as_ref())?;
    let failed_open = if case.webhook.fails_closed() { 0.0 } else { counts.failed };
    (counts.calls() > 0.0 && !counted.may_belong_to_another_webhook).then(|| RealCallsReport {
        calls: counts.calls() as u64,
        failures: (counts.failed + counts.unusable_answers) as u64,
        failed_open: failed_open as u64,
        over_seconds: counts.over.max(Duration::from_secs(1)).as_secs(),
        mean_seconds: counts.latency.mean(),
        p99_at_most_seconds: counts.latency.p99_at_most(),
    })
}
