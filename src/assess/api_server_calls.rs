//! The findings from the API server's own calls, and what those calls change in the other findings.

use super::{case::Case, fixes};
use crate::{
    model::{Code, ConfirmedBy, Fault, Finding, Link, Severity, Status},
    test_write::TryResult,
    verdict::{FailingCalls, PathResult, Proof, TestWriteVerdict},
};

/// Updates the findings from the wiring and the probes with what the API server's own calls show.
pub fn amend(case: &Case, findings: &mut Vec<Finding>) {
    if let Some(working) = &case.verdict.working {
        findings
            .iter_mut()
            .for_each(|finding| lower_severity_because_calls_work(case, finding, working.proof));
    }
    if let Some(failing) = &case.verdict.failing {
        add_failure(case, failing, findings);
    }
    if let Some(writes) = case.evidence.test_writes.filter(|_| !case.verdict.status.is_broken()) {
        let tested = TestWriteVerdict { writes, replicas: &case.probes() };
        let is_reported = case
            .verdict
            .failing
            .as_ref()
            .is_some_and(|f| f.seen_by == Some(ConfirmedBy::TestWrite));
        findings.extend(made_up_object_warning(case, &tested).filter(|_| !is_reported));
        findings.extend(denies_everything(case, &tested));
    }
}

fn lower_severity_because_calls_work(case: &Case, finding: &mut Finding, proof: Proof) {
    if finding.severity == Severity::Info && !finding.is_unknown() {
        return;
    }
    let new_connections_fail = finding.code.breaks(Link::Network)
        && case.verdict.replicas.iter().flatten().any(|replica| replica.path == PathResult::Broken);
    let (severity, reason) = if proof == Proof::Weak
        && case.evidence.plan.webhook.aggregates().is_some()
    {
        (
            Severity::Warning,
            "The API server has marked it as available, but that may not show that its certificate is valid.",
        )
    } else if proof == Proof::Weak {
        (
            Severity::Warning,
            "The API server has reached it before, so this may affect only the probe.",
        )
    } else if new_connections_fail {
        (
            Severity::Warning,
            "The API server's own calls work, but perhaps only on connections that are already open.",
        )
    } else if finding.code == Code::EndpointsNotReady {
        (Severity::Warning, "The API server's own calls still work.")
    } else {
        (Severity::Info, "The API server's own calls work, so this does not affect them.")
    };
    finding.severity = finding.severity.max(severity);
    finding.blocks_despite_ignore = false;
    finding.evidence.push(reason.into());
}

/// If the cause is known already, what the API server saw is added to that as evidence.
fn add_failure(case: &Case, failing: &FailingCalls, findings: &mut Vec<Finding>) {
    if failing.status.is_broken() {
        // The status is no longer in doubt.
        findings.retain(|finding| !finding.is_unknown());
    }
    if let Some(warning) = findings.first_mut().filter(|_| case.verdict.confirms_wiring_warning) {
        warning.severity = Severity::Error;
    }
    let mut finding = finding_for_failed_call(case, &failing.fault, failing.error_message.as_ref());
    if failing.status > Status::Degraded {
        (finding.severity, finding.blocks_despite_ignore) = (Severity::Warning, false);
    }
    match findings.iter_mut().find(|known| known.is_error()) {
        Some(known) => {
            known.blocks_despite_ignore |= finding.blocks_despite_ignore;
            known.evidence.push(finding.message);
            known.evidence.extend(finding.evidence);
        }
        None => findings.push(finding),
    }
}

fn finding_for_failed_call(case: &Case, fault: &Fault, error_message: Option<&String>) -> Finding {
    let finding = Finding {
        blocks_despite_ignore: fault.blocks_despite_ignore,
        behind_sidecar: fault.behind_sidecar,
        severity: Severity::Error,
        ..Finding::new(fault.code, &fault.detail, fixes::for_webhook(case, fault))
    };
    finding.with_evidence(error_message.map(|words| format!("The error was: \"{words}\".")))
}

fn made_up_object_warning(case: &Case, tested: &TestWriteVerdict) -> Option<Finding> {
    let (fault, error_message) = tested.failure_on_made_up_object()?;
    let detail =
        format!("{} No stored object could be tried, so real ones may work.", fault.detail);
    let fault = Fault { detail, blocks_despite_ignore: false, ..fault };
    Some(
        finding_for_failed_call(case, &fault, error_message.as_ref())
            .with_severity(Severity::Warning),
    )
}

fn denies_everything(case: &Case, tested: &TestWriteVerdict) -> Option<Finding> {
    let tried = tested.denial_with_same_message()?;
    let TryResult::Denied { reason, .. } = &tried.result else { return None };
    let detail = format!(
        "It denies a made-up object and a test write ({}) with the same words.",
        tried.request
    );
    let fault = Fault::new(Code::DeniesEverything, detail);
    Some(finding_for_failed_call(case, &fault, Some(reason)).with_severity(Severity::Warning))
}
