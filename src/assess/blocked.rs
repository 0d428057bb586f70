//! Reports a workload whose pods are refused, and links it to the broken webhook or policy if the
//! report has one.

use jiff::Timestamp;

use crate::{
    matching::{self, Request},
    model::{
        ApiResource, BlockedWorkload, Code, Command, Finding, Fix, Kind, Operation, Report,
        Snapshot, Status, WebhookReport,
    },
    rejection::{Rejection, RejectionKind},
    source::refused::RefusedWorkload,
};

/// Controllers double their pause after each failure, up to 1,000 s.
pub const CONTROLLER_RETRIES: &str = "A controller tries again by itself, after at most 17 minutes. Any change to the workload, \
     such as a new annotation, makes it try at once.";

/// `None` if admission cannot be the cause after all.
pub fn entry(
    refused: &RefusedWorkload,
    report: &Report,
    snapshot: &Snapshot,
    now: Timestamp,
) -> Option<BlockedWorkload> {
    let (rejection, namespace) = (&refused.rejection, &refused.creator.namespace);
    if !rejection.is_from_admission() && !may_be_patched(namespace, snapshot) {
        return None;
    }
    let stated = rejection.findings(None).into_iter().next()?;
    let suspects: Vec<_> = report
        .webhooks
        .iter()
        .filter(|entry| may_have_caused(entry, rejection, namespace, snapshot))
        .collect();
    let of_webhook = suspects
        .iter()
        .find_map(|entry| Some((entry, entry.faults().find(|f| f.code != Code::DrainTakesDown)?)));
    let of_policy = report.policies.iter().find(|entry| {
        let is_named = rejection.policy().is_some_and(|name| name.covers(&entry.bound.binding));
        is_named && entry.refuses_writes() && rejection.policy_failure().is_some()
    });
    let is_explained = of_webhook.is_some() || of_policy.is_some();

    let explain = Command::admitwatch(&["explain"])
        .arg(refused.top_owner.workload.for_kubectl())
        .in_namespace(namespace);
    let has_recovered =
        !suspects.is_empty() && suspects.iter().all(|entry| entry.status == Status::Healthy);
    let is_gone = snapshot.webhook_list_errors.is_empty()
        && rejection
            .webhook()
            .is_some_and(|name| snapshot.webhooks.iter().all(|webhook| webhook.id.name != name));
    let (code, message, advice) = match of_webhook {
        Some((entry, fault)) => {
            let message = format!("The call to webhook {} fails. {}", entry.id.name, fault.message);
            (fault.code, message, format!("Fix webhook {}. {CONTROLLER_RETRIES}", entry.id.name))
        }
        None => {
            let advice = if has_recovered {
                format!(
                    "The webhook works now, unless it fails on these pods alone. {CONTROLLER_RETRIES}"
                )
            } else if is_gone {
                format!("That webhook no longer exists. {CONTROLLER_RETRIES}")
            } else if !rejection.is_from_admission() {
                "The template has passed validation, so a webhook's patch may be the cause.".into()
            } else {
                rejection.advice_on_denial().unwrap_or(stated.code.advice()).into()
            };
            (stated.code, stated.message, advice)
        }
    };
    let fix = Fix::say(advice).then_say("For the details:").then_run(explain);
    let mut finding = Finding::new(code, message, fix).with_evidence([refused.evidence(now)]);
    finding.set_context(&snapshot.context);
    Some(BlockedWorkload {
        kind: refused.top_owner.workload.kind.clone(),
        namespace: namespace.clone(),
        name: refused.top_owner.workload.name.clone(),
        webhook: of_webhook
            .map(|(entry, _)| entry.id.name.as_str())
            .or(rejection.webhook())
            .map(Into::into),
        policy: rejection.policy().map(|name| name.policy.clone()),
        finding,
        since: refused.since,
        is_explained,
    })
}

fn pod_creation(namespace: &str) -> Request {
    Request {
        namespace: Some(namespace.into()),
        ..Request::new(ApiResource::pods(), Operation::Create)
    }
}

fn may_be_patched(namespace: &str, snapshot: &Snapshot) -> bool {
    let mut mutating =
        snapshot.admission_webhooks().filter(|webhook| webhook.id.kind == Kind::Mutating);
    mutating.any(|webhook| matching::decide(webhook, &pod_creation(namespace), snapshot).may_call())
}

/// A denial is no fault of the webhook, whatever else is wrong with it.
fn may_have_caused(
    entry: &WebhookReport,
    rejection: &Rejection,
    namespace: &str,
    snapshot: &Snapshot,
) -> bool {
    match &rejection.kind {
        RejectionKind::Denied { .. } => false,
        // This error names no webhook.
        RejectionKind::RequestTimeout => {
            let meets_pods =
                |webhook| matching::decide(webhook, &pod_creation(namespace), snapshot).may_call();
            entry.faults().any(|fault| fault.code.can_hang())
                && entry.webhook.as_admission().is_some_and(meets_pods)
        }
        _ => {
            let called = rejection.failed_call().and_then(|call| call.service.as_ref());
            rejection.webhook() == Some(&entry.id.name)
                && called.is_none_or(|id| entry.webhook.service() == Some(id))
        }
    }
}
