//! Checks the cluster, to decide what the text of an error leaves open.

use std::cmp::Reverse;

use super::cause::{Basis, Cause, Explanation};
use crate::{
    check::Checker,
    model::{Code, Finding, Link, Severity, Snapshot, Status, Webhook, WebhookReport, text},
    rejection::sidecar,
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
    explanation.causes.iter().any(|cause| is_named(cause) || !codes_that_explain(cause).is_empty())
}

pub async fn consult(checker: &Checker, snapshot: &Snapshot, explanation: &mut Explanation) {
    let Explanation { causes, notes, .. } = explanation;
    for cause in causes.iter_mut().filter(|cause| cause.service.is_none()) {
        let named = snapshot.webhooks.iter().find(|webhook| names(cause, webhook));
        cause.service = named.and_then(|webhook| webhook.service().cloned());
    }
    let suspected = |webhook: &Webhook| causes.iter().any(|cause| suspects(cause, webhook));
    let report = checker.check(snapshot, suspected).await;

    let (mut found, mut still_open) = (Vec::new(), Vec::new());
    for cause in causes.drain(..) {
        let reports = report.webhooks.iter().map(|report| &**report);
        let checked: Vec<_> = reports.filter(|report| suspects(&cause, &report.webhook)).collect();
        let shown = shown_by(&cause, &checked);
        if cause.basis == Basis::Text && shown.is_empty() {
            notes.extend(nothing_shown(&cause, &checked));
        }
        // If the text names no webhook, a fault in the cluster may be another one. The text's own cause
        // then stays in the list.
        let explained_by = if is_named(&cause) { codes_that_explain(&cause) } else { Vec::new() };
        let accounts =
            |live: &Cause| live.code() == cause.code() || explained_by.contains(&live.code());
        let is_replaced =
            shown.iter().any(accounts) || (cause.basis == Basis::Possible && !shown.is_empty());
        still_open.extend((!is_replaced).then_some(cause));
        for live in shown {
            let same = |old: &Cause| old.webhook == live.webhook && old.finding == live.finding;
            if !found.iter().any(same) {
                found.push(live);
            }
        }
    }
    causes.extend(found.into_iter().chain(still_open));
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
fn codes_that_explain(cause: &Cause) -> Vec<Code> {
    let code = cause.code();
    let is_before_the_answer =
        code.link().is_some_and(|link| (Link::Service..=Link::Tls).contains(&link));
    if matches!(code, Code::RequestTimeout | Code::CallTimeout) {
        SLOW.to_vec()
    } else if code == Code::NoEndpoints {
        vec![Code::NoEndpoints, Code::EndpointsNotReady, Code::TargetPortUnresolved]
    } else if is_before_the_answer
        || matches!(code, Code::PathNotFound | Code::HttpError | Code::ResponseInvalid)
    {
        vec![code]
    } else {
        Vec::new()
    }
}

/// A name can recur in several configurations, so the Service must agree too.
fn names(cause: &Cause, webhook: &Webhook) -> bool {
    let same_service = cause.service.as_ref().is_none_or(|id| webhook.service() == Some(id));
    match (&cause.webhook, &cause.converts) {
        (Some(name), _) => webhook.id.name == *name && same_service,
        (_, Some((group, kind))) => {
            webhook.converts().is_some_and(|crd| crd.group == *group && crd.kind == *kind)
        }
        _ => cause.service.is_some() && same_service,
    }
}

fn suspects(cause: &Cause, webhook: &Webhook) -> bool {
    match is_named(cause) {
        true => is_named_call(cause) && names(cause, webhook),
        false => !codes_that_explain(cause).is_empty(),
    }
}

/// The findings of the `checked` webhooks that account for `cause`, likeliest first.
fn shown_by(cause: &Cause, checked: &[&WebhookReport]) -> Vec<Cause> {
    let codes_that_explain = codes_that_explain(cause);
    let accounts = |finding: &Finding| match is_named(cause) {
        true if finding.severity == Severity::Error => true,
        _ => codes_that_explain.contains(&finding.code) && finding.severity != Severity::Info,
    };
    let findings =
        checked.iter().flat_map(|report| report.findings.iter().map(move |f| (report, f)));
    let mut findings: Vec<_> = findings.filter(|(_, finding)| accounts(finding)).collect();
    findings.sort_by_key(|(report, finding)| {
        let fits = finding.code == cause.code() || codes_that_explain.contains(&finding.code);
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

/// `check` reports the sidecar's answer as an HTTP error. The pasted error names the fault behind it.
fn behind_sidecar(finding: &Finding) -> Finding {
    match finding.behind_sidecar {
        Some(code) => Finding { code, fix: sidecar::ADVICE.into(), ..finding.clone() },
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
        return (!codes_that_explain(cause).is_empty())
            .then(|| format!("Checked {all}: none accounts for it now."));
    }
    let service = cause.service.as_ref().map(|service| format!("the webhook behind {service}"));
    let name = cause.webhook.clone().or(service).unwrap_or_else(|| "the conversion webhook".into());
    is_named_call(cause).then(|| match checked {
        [] => format!(
            "This cluster does not have {name}: it is gone, or the error is another cluster's."
        ),
        _ => format!(
            "A probe of {name} works now: the fault has passed, or it happens only with some objects."
        ),
    })
}
