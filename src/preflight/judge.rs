//! Puts together the findings of each object, and those of the release. Nothing here does I/O.

use std::collections::HashSet;

use super::{
    after_dry_run::dry_run_findings,
    before_dry_run,
    caused::WriteRole,
    forecast::{Forecast, ObjectForecast, WebhookCall, means_untested},
    helm::{Action, CommandFacts, Method},
    mutations::Harm,
    obstacles, order, own_webhooks,
    plan::ReleasePlan,
    planned_write::Intent,
    record, together,
    tried_object::{AttemptedWrite, TriedObject},
    waiting::ReadRights,
};
use crate::{
    gate::Strictness,
    model::{Code, Finding, Severity, Status, UnknownReason, WebhookId, text},
    rejection::{MissingObject, Rejection},
    replay::{WebhookFinding, without_quotation},
};

pub struct JudgedObject {
    forecast: ObjectForecast,
    /// The webhooks that no probe found broken, and that its dry runs could not reach.
    unreachable: Vec<WebhookId>,
}

pub fn release(
    plan: &ReleasePlan,
    judged: Vec<JudgedObject>,
    mut notes: Vec<String>,
    strictness: Strictness,
) -> Forecast {
    let unreachable: HashSet<_> =
        judged.iter().flat_map(|object| object.unreachable.clone()).collect();
    let mut objects: Vec<_> = judged.into_iter().map(|object| object.forecast).collect();
    for call in objects.iter_mut().flat_map(|object| &mut object.calls) {
        if !call.status.is_broken() && unreachable.contains(&call.id()) {
            call.status = Status::Failing;
        }
    }
    notes.extend(
        plan.cluster
            .webhook_list_errors
            .iter()
            .map(ToString::to_string)
            .chain(plan.health.notes.clone()),
    );
    notes.sort();
    notes.dedup();
    Forecast::new(objects, release_findings(plan), notes, strictness)
}

fn release_findings(plan: &ReleasePlan) -> Vec<Finding> {
    let command = plan.command.as_ref();
    let unreadable = (!plan.removed_kinds.is_empty()).then(|| {
        let kinds = text::list(&plan.removed_kinds, 5);
        let message = format!("The last revision holds {kinds}, which the cluster does not serve. So Helm cannot upgrade from it.");
        Finding::with_advice(Code::ReleaseUnreadable, message)
    });
    let clashing_flags = command.and_then(clashing_flags);
    let too_large = command.and_then(|facts| record::too_large(facts.record_bytes?));
    [unreadable, clashing_flags, too_large].into_iter().flatten().collect()
}

/// Helm's own dry run does not notice these.
fn clashing_flags(facts: &CommandFacts) -> Option<Finding> {
    let (message, fix) = match facts.method {
        Method::ServerSide if facts.replaces_objects && facts.action == Action::Upgrade => (
            "Helm cannot replace objects in a release that it applies server-side.",
            "Leave out --force-replace, or add --server-side=false.",
        ),
        Method::ClientSide if facts.forces_conflicts => (
            "Helm refuses --force-conflicts for a release that it writes client-side, as it does one that Helm 3 has installed.",
            "Leave out --force-conflicts, or add --server-side=true.",
        ),
        Method::ServerSide | Method::ClientSide => return None,
    };
    Some(Finding::new(Code::HelmRefuses, message, fix))
}

/// `harms` has one entry for each write of the `TriedObject`.
pub fn object(tried_object: &TriedObject, harms: &[Harm]) -> JudgedObject {
    let TriedObject { plan, position, own: AttemptedWrite { write, .. }, .. } = tried_object;
    let mut findings = before_dry_run::lookup_findings(plan, write);
    findings.extend(before_dry_run::of_stored_object(plan, write));
    if write.intent != Intent::Delete {
        findings.extend(own_webhooks::configuration_findings(plan, write));
        findings.extend(own_webhooks::order_findings(plan, write, *position));
        findings.extend(order::findings(plan, write, *position));
        findings.extend(together::node_port_taken(plan, write));
    }
    for (attempted, harm) in tried_object.all().zip(harms) {
        let found =
            obstacles::unless_lifted(plan, write, attempted, dry_run_findings(plan, attempted));
        let reworded = found.into_iter().filter_map(|finding| match attempted.role {
            WriteRole::Own if write.intent == Intent::Delete => Some(for_deletion(plan, finding)),
            WriteRole::Own => Some(finding),
            _ => for_cause(finding, attempted, &findings),
        });
        let with_harm = with_harm(reworded.collect(), harm, attempted.role);
        findings.extend(with_harm);
    }
    findings.extend(tried_object.read_rights.iter().filter_map(ReadRights::finding));
    for finding in &mut findings {
        finding.set_context(&plan.cluster.context);
        plan.passwords.redact_finding(finding);
    }
    let entries = tried_object.all().flat_map(|attempted| &attempted.chain);
    let calls = entries.map(|entry| WebhookCall::new(entry, plan.health.status(entry)));
    let unreachable = tried_object
        .all()
        .filter_map(|attempted| attempted.attempts.unreachable_webhook(&attempted.chain));
    JudgedObject {
        forecast: ObjectForecast::new(write, calls, findings),
        unreachable: unreachable.map(|own| own.id).collect(),
    }
}

/// Adds what a replay has shown.
fn with_harm(mut findings: Vec<Finding>, harm: &Harm, role: WriteRole) -> Vec<Finding> {
    if harm.may_quote_secret {
        findings = findings.into_iter().map(without_quotation).collect();
    }
    if let Some(refusal) = findings.last_mut() {
        refusal.evidence.extend(harm.blame.note.clone());
    }
    let with_lead = |finding: Finding| match role {
        WriteRole::Own => finding,
        _ => Finding {
            message: format!("This is about {}. {}", role.as_object(), finding.message),
            ..finding
        },
    };
    let of_dry_run = findings.into_iter().map(|finding| WebhookFinding { finding, webhook: None });
    let amended = harm.blame.amend(of_dry_run.collect()).into_iter();
    let amended =
        amended.map(|own| if own.webhook.is_some() { with_lead(own.finding) } else { own.finding });
    amended.chain(harm.warnings.iter().cloned().map(with_lead)).collect()
}

fn as_warning(finding: Finding, why: &str) -> Finding {
    let message = format!("{} {why}", finding.message);
    Finding { message, severity: Severity::Warning, bypass: None, ..finding }
}

fn for_deletion(plan: &ReleasePlan, finding: Finding) -> Finding {
    let finding = Finding {
        message: format!("The chart no longer has it, so Helm deletes it. {}", finding.message),
        ..finding
    };
    let is_helm_4 = plan
        .command
        .as_ref()
        .map_or(plan.helm_method == Some(Method::ServerSide), |facts| facts.is_helm_4);
    match finding.is_error() && !is_helm_4 {
        true => {
            as_warning(finding, "Helm 3 then goes on and leaves the object behind; Helm 4 fails.")
        }
        false => finding,
    }
}

/// Rewords a finding about a caused write, such as a Deployment's pod, so that it can be shown under the object
/// that causes it. `None` if it would add nothing to `earlier`.
///
/// A controller makes its writes later and under its own account, so some rejections of our dry run do
/// not mean that those will be rejected.
fn for_cause(finding: Finding, attempted: &AttemptedWrite, earlier: &[Finding]) -> Option<Finding> {
    let AttemptedWrite { role, attempts, chain, is_due, .. } = attempted;
    let is_said = earlier
        .iter()
        .any(|other| other.code == finding.code && other.message.ends_with(&finding.message));
    let lacks_namespace = attempts
        .rejection()
        .and_then(Rejection::missing_object)
        .is_some_and(|own| own.kind == "Namespace");
    let is_forbidden = finding.code == Code::Forbidden && role.is_by_controller();
    if (*role != WriteRole::Pod && (is_said || (is_forbidden && chain.is_empty())))
        || (lacks_namespace && finding.is_unknown())
    {
        return None;
    }
    let denial = attempts.rejection().filter(|_| finding.code == Code::Denied);
    // A controller gives every namespace its default ServiceAccount, but not at once.
    let default_account = MissingObject { kind: "ServiceAccount", name: "default" };
    let used_default_account = attempts.dry_runs().is_some_and(|made| made.used_default_account);
    let is_about_default_account = denial.is_some_and(|denial| {
        denial.missing_object() == Some(default_account)
            || (used_default_account && denial.denies_default_account())
    });
    let (effect, finding) = if is_forbidden {
        ("could not be tried", Finding::unknown(&UnknownReason::MayNotCreatePods, finding.message))
    } else if is_about_default_account {
        (
            "could not be tried",
            Finding::unknown(&UnknownReason::DefaultAccountRefused, finding.message),
        )
    } else if denial.is_some_and(Rejection::is_over_quota) && role.is_by_controller() {
        ("may have to wait", finding.with_severity(Severity::Warning))
    } else if finding.is_error() && !is_due {
        (
            "would be refused",
            as_warning(
                finding,
                "This release leaves the pods as they are, so only a pod that is created later is affected.",
            ),
        )
    } else if finding.is_error() && *role == WriteRole::FirstRecordUpdate {
        (
            "would be refused",
            as_warning(
                finding,
                "Helm then reports success, but the release stays pending and cannot be upgraded.",
            ),
        )
    } else if finding.is_error() {
        ("would be refused", finding)
    } else if means_untested(&finding) {
        ("could not be tried", finding)
    } else {
        ("would be sent to a broken webhook", finding)
    };
    Some(Finding {
        message: format!("{} {effect}. {}", role.subject(), finding.message),
        ..finding
    })
}
