//! The findings from the API server's own calls.

use super::{case::Case, firewall};
use crate::{
    model::{Code, Command, Finding, Fix, Severity},
    verdict::DecidedBy,
};

/// If an error is known already, what the API server saw is added to that as evidence.
pub fn add_findings(case: &Case, findings: &mut Vec<Finding>) {
    if matches!(case.verdict.decided_by, DecidedBy::FailedRequest(_)) {
        // The probes were inconclusive because of this very failure.
        findings.retain(|finding| !finding.is_unknown());
    }
    for finding in [failed_request(case), counted_failures(case)].into_iter().flatten() {
        match findings.iter_mut().find(|known| known.is_error()) {
            Some(known) => known.evidence.push(finding.message),
            None => findings.push(finding),
        }
    }
}

fn failed_request(case: &Case) -> Option<Finding> {
    let call = case.evidence.failed_request?;
    let message = format!(
        "The API server failed a request of ours on this webhook: \"{}\".",
        call.quoted_cause(None)
    );
    let code = match case.verdict.decided_by {
        DecidedBy::FailedRequest(code) => code,
        DecidedBy::WiringAndProbes | DecidedBy::Counters | DecidedBy::NeverCalled => call.code,
    };
    let fix = match case.replicas.first() {
        Some(replica) if code == Code::ControlPlaneUnreachable => {
            firewall::fix(case.snapshot, replica.target)
        }
        _ => code.advice().into(),
    };
    Some(Finding::new(code, message, fix).with_severity(Severity::Error))
}

fn counted_failures(case: &Case) -> Option<Finding> {
    let (real, webhook) = (case.evidence.real_calls.as_ref()?, case.webhook.as_admission()?);
    let failures = Some(real.failures(webhook)).filter(|failures| *failures > 0.0)?;
    let blocks_despite_ignore = real.block_despite_ignore(webhook);
    let effect = match blocks_despite_ignore || webhook.fails_closed() {
        true => "refused those writes",
        false => "let those writes pass unchecked",
    };
    let mut message = format!(
        "Within the last minute, {failures} of the API server's calls failed, and it {effect}."
    );
    if real.ambiguous {
        message.push_str(" Another configuration has a webhook of this name, and the counters do not say which it was.");
    }
    let pod = case.replicas.iter().find_map(|replica| replica.target.pod.as_ref());
    let log = pod.map(|pod| {
        Command::kubectl_on(&["logs"], &pod.as_pod()).args(&["--all-containers", "--since=5m"])
    });
    let code = Code::RealCallsFailing;
    Some(Finding {
        severity: if case.verdict.status.is_broken() { Severity::Error } else { Severity::Warning },
        blocks_despite_ignore,
        ..Finding::new(code, message, Fix::say(code.advice()).then_run(log))
    })
}
