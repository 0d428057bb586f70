//! Settles with a check of the cluster what the text leaves open.

use std::cmp::Reverse;

use super::{
    cause::{Basis, Cause, Explanation},
    sidecar,
};
use crate::{
    inspect::Inspector,
    model::{Code, Finding, Link, Severity, Snapshot, Status, Webhook, WebhookReport, text},
};

/// The faults that make a write wait, likeliest first.
const SLOW: [Code; 6] = [
    Code::ControlPlaneUnreachable,
    Code::ConnectTimeout,
    Code::ResponseTimeout,
    Code::TlsHandshakeFailed,
    Code::TimeoutBudgetExceeded,
    Code::LatencyNearTimeout,
];

/// Whether a look at the cluster's webhooks can add anything.
pub fn concerns_webhooks(explanation: &Explanation) -> bool {
    explanation.causes.iter().any(|cause| is_named(cause) || !sought(cause).is_empty())
}

pub async fn consult(inspector: &Inspector, snapshot: &Snapshot, explanation: &mut Explanation) {
    let Explanation { causes, notes, .. } = explanation;
    for cause in causes.iter_mut().filter(|cause| cause.service.is_none()) {
        let named = snapshot.webhooks.iter().find(|webhook| names(cause, webhook));
        cause.service = named.and_then(|webhook| webhook.service().cloned());
    }
    let suspected = |webhook: &Webhook| causes.iter().any(|cause| suspects(cause, webhook));
    let report = inspector.report(snapshot, suspected, false).await;

    let (mut found, mut open) = (Vec::new(), Vec::new());
    for cause in causes.drain(..) {
        let reports = report.webhooks.iter().map(|report| &**report);
        let checked: Vec<_> = reports.filter(|report| suspects(&cause, &report.webhook)).collect();
        let shown = shown_by(&cause, &checked);
        if cause.basis == Basis::Text && shown.is_empty() {
            notes.extend(nothing_shown(&cause, &checked));
        }
        // Where the text names no webhook, what the cluster shows is only a suspect.
        let explained_by = if is_named(&cause) { sought(&cause) } else { Vec::new() };
        let accounts =
            |live: &Cause| live.code() == cause.code() || explained_by.contains(&live.code());
        let settled =
            shown.iter().any(accounts) || (cause.basis == Basis::Possible && !shown.is_empty());
        open.extend((!settled).then_some(cause));
        for live in shown {
            let same = |old: &Cause| old.webhook == live.webhook && old.finding == live.finding;
            if !found.iter().any(same) {
                found.push(live);
            }
        }
    }
    causes.extend(found.into_iter().chain(open));
}

/// Whether the text is about a failed call to a webhook that it identifies.
fn is_named_call(cause: &Cause) -> bool {
    is_named(cause)
        && !matches!(cause.code(), Code::Denied | Code::FieldConflict | Code::DryRunUnsupported)
}

fn is_named(cause: &Cause) -> bool {
    cause.webhook.is_some() || cause.converts.is_some() || cause.service.is_some()
}

/// Where the text names no webhook: the findings, in any webhook, that would account for it.
fn sought(cause: &Cause) -> Vec<Code> {
    use Code::*;
    match cause.code() {
        RequestTimeout | CallTimeout => SLOW.to_vec(),
        NoEndpoints => vec![NoEndpoints, EndpointsNotReady, TargetPortUnresolved],
        code @ (PathNotFound | HttpError | ResponseInvalid) => vec![code],
        code if code.link() != Link::Answer && code.link() != Link::Configuration => vec![code],
        _ => Vec::new(),
    }
}

/// A name can recur in several configurations, so the Service must agree too.
fn names(cause: &Cause, webhook: &Webhook) -> bool {
    let same_service = cause.service.as_ref().is_none_or(|id| webhook.service() == Some(id));
    match (&cause.webhook, &cause.converts) {
        (Some(name), _) => webhook.id.name == *name && same_service,
        (_, Some((group, kind))) => {
            webhook.converts.as_ref().is_some_and(|crd| crd.group == *group && crd.kind == *kind)
        }
        _ => cause.service.is_some() && same_service,
    }
}

fn suspects(cause: &Cause, webhook: &Webhook) -> bool {
    match is_named(cause) {
        true => is_named_call(cause) && names(cause, webhook),
        false => !sought(cause).is_empty(),
    }
}

/// The findings of the `checked` webhooks that account for `cause`, likeliest first.
fn shown_by(cause: &Cause, checked: &[&WebhookReport]) -> Vec<Cause> {
    let sought = sought(cause);
    let accounts = |finding: &Finding| match is_named(cause) {
        true if finding.severity == Severity::Error => true,
        _ => sought.contains(&finding.code) && finding.severity != Severity::Info,
    };
    let findings =
        checked.iter().flat_map(|report| report.findings.iter().map(move |f| (report, f)));
    let mut findings: Vec<_> = findings.filter(|(_, finding)| accounts(finding)).collect();
    findings.sort_by_key(|(report, finding)| {
        let fits = finding.code == cause.code() || sought.contains(&finding.code);
        (finding.severity, !fits, Reverse(report.timeout_seconds))
    });
    let live = findings.into_iter().map(|(report, finding)| Cause {
        finding: behind_sidecar(finding),
        webhook: Some(report.id.name.clone()),
        service: report.webhook.service().cloned(),
        basis: Basis::Cluster,
        converts: None,
    });
    live.collect()
}

/// A probe gets an HTTP error from the sidecar, whose words give the fault behind it.
fn behind_sidecar(finding: &Finding) -> Finding {
    let mut texts = [&finding.message].into_iter().chain(&finding.evidence);
    match texts.find_map(|text| sidecar::quoted_in(text)) {
        Some(code) => Finding { code, fix: sidecar::FIX.into(), ..finding.clone() },
        None => finding.clone(),
    }
}

fn nothing_shown(cause: &Cause, checked: &[&WebhookReport]) -> Option<String> {
    let having = |status| checked.iter().filter(move |report| report.status == status);
    let untested = text::list(having(Status::Unknown).map(|report| &report.id.name), 3);
    if !untested.is_empty() {
        return Some(format!("{untested} could not be tested; admitwatch check says why."));
    }
    if !is_named(cause) {
        let all = text::count(checked.len(), "webhook");
        return (!sought(cause).is_empty())
            .then(|| format!("Checked {all}: none accounts for it now."));
    }
    let service = cause.service.as_ref().map(|service| format!("the webhook behind {service}"));
    let name = cause.webhook.clone().or(service).unwrap_or_else(|| "the conversion webhook".into());
    is_named_call(cause).then(|| match checked {
        [] => format!(
            "This cluster does not have {name}: it is gone, or the error is another cluster's."
        ),
        _ => format!(
            "A probe of {name} works now: the fault has passed, or only some objects meet it."
        ),
    })
}
