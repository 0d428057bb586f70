//! Checks the cluster's webhooks, to find the cause when the text of an error is not enough.

use std::cmp::Reverse;

use super::cause::{Basis, Cause, Explanation};
use crate::{
    check::Checker,
    model::{Code, Finding, Link, Severity, Snapshot, Status, Webhook, WebhookReport, text},
    rejection::sidecar,
};

/// Whether checking the cluster's webhooks could help to explain the error.
pub fn concerns_webhooks(explanation: &Explanation) -> bool {
    explanation
        .causes
        .iter()
        .any(|cause| identifies_webhook(cause) || !codes_that_explain(cause).is_empty())
}

pub async fn check_cluster(checker: &Checker, snapshot: &Snapshot, explanation: &mut Explanation) {
    let Explanation { causes, notes, .. } = explanation;
    for cause in causes.iter_mut().filter(|cause| cause.service.is_none()) {
        let named = snapshot.webhooks.iter().find(|webhook| names_webhook(cause, webhook));
        cause.service = named.and_then(|webhook| webhook.service().cloned());
    }
    let should_check = |webhook: &Webhook| {
        webhook.aggregates().is_none() && causes.iter().any(|cause| may_be_about(cause, webhook))
    };
    let report = checker.check(snapshot, should_check).await;

    let (mut found, mut unconfirmed) = (Vec::new(), Vec::new());
    for cause in causes.drain(..) {
        let reports = report.webhooks.iter().map(|report| &**report);
        let checked: Vec<_> =
            reports.filter(|report| may_be_about(&cause, &report.webhook)).collect();
        let in_cluster = causes_in_cluster(&cause, &checked);
        if cause.basis == Basis::Text && in_cluster.is_empty() {
            notes.extend(note_when_nothing_found(&cause, &checked, snapshot));
        }
        // If the text names no webhook, a fault found in the cluster may be unrelated to it. So the
        // cause that the text states stays in the list, unless the fault has the same code.
        let explained_by =
            if identifies_webhook(&cause) { codes_that_explain(&cause) } else { Vec::new() };
        let explains =
            |live: &Cause| live.code() == cause.code() || explained_by.contains(&live.code());
        let is_replaced = in_cluster.iter().any(explains)
            || (cause.basis == Basis::Possible && !in_cluster.is_empty());
        unconfirmed.extend((!is_replaced).then_some(cause));
        for live in in_cluster {
            let same = |old: &Cause| old.webhook == live.webhook && old.finding == live.finding;
            if !found.iter().any(same) {
                found.push(live);
            }
        }
    }
    causes.extend(found.into_iter().chain(unconfirmed));
}

/// Whether the text is about a failed call to a webhook that it identifies.
fn is_failed_call_to_known_webhook(cause: &Cause) -> bool {
    identifies_webhook(cause)
        && !matches!(cause.code(), Code::Denied | Code::FieldConflict | Code::DryRunUnsupported)
}

fn identifies_webhook(cause: &Cause) -> bool {
    cause.webhook.is_some() || cause.converts.is_some() || cause.service.is_some()
}

/// The codes of the findings that would explain the cause, in whichever webhook they are found.
fn codes_that_explain(cause: &Cause) -> Vec<Code> {
    let code = cause.code();
    let is_connection_failure =
        code.link().is_some_and(|link| (Link::Service..=Link::Tls).contains(&link));
    if matches!(code, Code::RequestTimeout | Code::CallTimeout) {
        let hangs = Code::ALL.iter().copied().filter(|code| code.can_hang());
        hangs.chain([Code::TimeoutBudgetExceeded, Code::LatencyNearTimeout]).collect()
    } else if code == Code::CertUntrusted {
        // A webhook's own log says "bad certificate" for each of these.
        vec![Code::CertUntrusted, Code::CertExpired, Code::CertNotYetValid, Code::CertNameMismatch]
    } else if code == Code::NoEndpoints {
        vec![Code::NoEndpoints, Code::EndpointsNotReady, Code::TargetPortUnresolved]
    } else if is_connection_failure
        || matches!(
            code,
            Code::PathNotFound
                | Code::HttpError
                | Code::ResponseInvalid
                | Code::HandlerError
                | Code::MatchConditionFailed
        )
    {
        vec![code]
    } else {
        Vec::new()
    }
}

/// Several configurations can have a webhook of the same name, so the Service must match too.
fn names_webhook(cause: &Cause, webhook: &Webhook) -> bool {
    let same_service = cause.service.as_ref().is_none_or(|id| webhook.service() == Some(id));
    match (&cause.webhook, &cause.converts) {
        (Some(name), _) => webhook.id.name == *name && same_service,
        (_, Some((group, kind))) => {
            webhook.converts().is_some_and(|crd| crd.group == *group && crd.kind == *kind)
        }
        _ => cause.service.is_some() && same_service,
    }
}

fn may_be_about(cause: &Cause, webhook: &Webhook) -> bool {
    match identifies_webhook(cause) {
        true => is_failed_call_to_known_webhook(cause) && names_webhook(cause, webhook),
        false => !codes_that_explain(cause).is_empty(),
    }
}

/// The findings of the `checked` webhooks that explain `cause`, likeliest first.
fn causes_in_cluster(cause: &Cause, checked: &[&WebhookReport]) -> Vec<Cause> {
    let codes_that_explain = codes_that_explain(cause);
    let explains = |finding: &Finding| match identifies_webhook(cause) {
        true if finding.severity == Severity::Error => true,
        _ => codes_that_explain.contains(&finding.code) && finding.severity != Severity::Info,
    };
    let findings =
        checked.iter().flat_map(|report| report.findings.iter().map(move |f| (report, f)));
    let mut findings: Vec<_> = findings.filter(|(_, finding)| explains(finding)).collect();
    findings.sort_by_key(|(report, finding)| {
        let fits = finding.code == cause.code() || codes_that_explain.contains(&finding.code);
        (finding.severity, !fits, Reverse(report.timeout_seconds))
    });
    let live = findings
        .into_iter()
        .map(|(report, finding)| Cause::in_cluster(report, behind_sidecar(finding)));
    live.collect()
}

/// `check` reports the sidecar's answer as an HTTP error. The pasted error names the fault behind it.
fn behind_sidecar(finding: &Finding) -> Finding {
    match finding.behind_sidecar {
        Some(code) => Finding { code, fix: sidecar::ADVICE.into(), ..finding.clone() },
        None => finding.clone(),
    }
}

/// Says why the cluster shows no cause. A webhook is ruled out only if the API server's call to it was seen
/// to work.
fn note_when_nothing_found(
    cause: &Cause,
    checked: &[&WebhookReport],
    snapshot: &Snapshot,
) -> Option<String> {
    let names = |holds: fn(&WebhookReport) -> bool| {
        let names = checked.iter().filter(|report| holds(report)).map(|report| &report.id.name);
        Some(text::list(names, 3)).filter(|names| !names.is_empty())
    };
    if let Some(broken) = names(|report| report.status.is_broken()) {
        return Some(format!(
            "{broken} is broken in another way than this error shows; admitwatch check says how."
        ));
    }
    // A product that is being installed registers its webhooks first, and gives them rules once it runs.
    if identifies_webhook(cause)
        && let Some(idle) = names(|report| report.webhook.why_never_called().is_some())
    {
        return Some(format!("Nothing can call {idle} at the moment, so it was not seen to work."));
    }
    if let Some(untested) = names(|report| !was_seen_to_work(report)) {
        return Some(format!(
            "{untested} is not ruled out, because the API server's own call to it could not be tested; \
             admitwatch check -v says why."
        ));
    }
    let in_cluster = snapshot.webhooks.iter().filter(|webhook| may_be_about(cause, webhook));
    if in_cluster.count() > checked.len() {
        return Some("A webhook that --ignore names is not ruled out.".into());
    }
    if !snapshot.webhook_list_errors.is_empty() && cause.webhook.is_none() {
        return snapshot.webhook_list_errors.first().map(ToString::to_string);
    }
    if !identifies_webhook(cause) {
        let all = text::count(checked.len(), "webhook");
        return (!codes_that_explain(cause).is_empty())
            .then(|| format!("Checked {all}: none of them explains the error now."));
    }
    let service = cause.service.as_ref().map(|service| format!("the webhook behind {service}"));
    let name = cause.webhook.clone().or(service).unwrap_or_else(|| "the conversion webhook".into());
    is_failed_call_to_known_webhook(cause).then(|| match checked {
        [] => format!("This cluster does not have {name}: it is gone, or the error is another cluster's."),
        _ => format!(
            "The API server's call to {name} works now: the fault has passed, or it happens only with \
             some objects."
        ),
    })
}

/// A probe alone does not count. It takes another route than the call that failed, with another object.
fn was_seen_to_work(report: &WebhookReport) -> bool {
    report.webhook.why_never_called().is_some()
        || (report.status == Status::Healthy && report.confirmed_by.is_some())
}
