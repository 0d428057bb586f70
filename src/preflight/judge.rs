//! Turns a plan and its dry runs into the findings of each object. Nothing here does I/O.

use std::collections::HashSet;

use super::{
    attempts::{Attempts, DryRuns, UnreachableWebhook, WriteAttempts},
    chain::ChainEntry,
    forecast::{Forecast, ObjectForecast, WebhookCall, means_untested},
    helm,
    mutations::{Harm, Mutations, WriteMutations},
    order, own_webhooks,
    plan::ReleasePlan,
    planned_write::{Lookup, PlannedWrite},
    rehearsal::Rehearsal,
};
use crate::{
    client::{AttemptResult, Wait},
    gate::Strictness,
    model::{Code, Finding, Severity, Status, UnknownReason, text},
    rejection::{self, MissingObject, Rejection, RejectionKind, Stage},
    replay::{WebhookFinding, without_quotation},
};

pub fn forecast(rehearsal: &Rehearsal, mutations: &Mutations, strictness: Strictness) -> Forecast {
    let Rehearsal { plan, attempts } = rehearsal;
    let each = || plan.writes.iter().zip(&plan.chains).zip(attempts);
    let unreachable: HashSet<_> = each()
        .flat_map(|((_, chain), tried)| tried.unreachable_webhooks(chain))
        .map(|w| w.id)
        .collect();
    let call = |entry: &ChainEntry| {
        let probed = plan.health.status(entry);
        let is_unreachable = !probed.is_broken() && unreachable.contains(&entry.webhook.id);
        WebhookCall::new(entry, if is_unreachable { Status::Failing } else { probed })
    };
    let order_findings_per_write =
        own_webhooks::order_findings(plan).into_iter().zip(order::findings(plan));
    let objects = each().zip(&mutations.of_writes).zip(order_findings_per_write).map(
        |(
            (((write, chain), attempts), mutations),
            (webhook_order_findings, phase_order_findings),
        )| {
            let mut findings = lookup_findings(plan, write);
            findings.extend(ownership_conflict(plan, write));
            findings.extend(own_webhooks::configuration_findings(plan, write));
            findings.extend(webhook_order_findings.into_iter().chain(phase_order_findings));
            findings.extend(attempt_findings(plan, write, chain, attempts, mutations));
            findings.iter_mut().for_each(|finding| finding.set_context(&plan.cluster.context));
            ObjectForecast::new(&write.object, chain.iter().map(call).collect(), findings)
        },
    );
    let webhook_list_errors = plan.cluster.webhook_list_errors.iter().map(ToString::to_string);
    let mut notes: Vec<_> = webhook_list_errors.chain(plan.health.notes.clone()).collect();
    notes.extend(mutations.notes.clone());
    notes.sort();
    notes.dedup();
    Forecast::new(objects.collect(), notes, strictness)
}

pub fn lookup_findings(plan: &ReleasePlan, write: &PlannedWrite) -> Vec<Finding> {
    let (kind, api_version) = (write.object.kind(), write.object.api_version());
    let not_served = format!("The cluster does not serve {kind} in {api_version}");
    let finding = match &write.lookup {
        Lookup::New if write.object.is_release_secret() => {
            return plan
                .history
                .iter()
                .flat_map(|history| history.findings(&write.subject()))
                .collect();
        }
        // A broken conversion webhook is reported later, with the other webhooks of the chain.
        Lookup::New | Lookup::Stored(_) | Lookup::ConversionWebhookBroken => return Vec::new(),
        Lookup::Rejected(rejection) => return rejection.findings_of_read(&write.subject()),
        Lookup::CrdInRelease => {
            let message = "Its CRD comes in the same input. That works only if the CRD is in a chart's \
                           crds/ folder, and only on an install; otherwise the kind is not known in time.";
            return vec![
                Finding::new(Code::InstallOrder, message, "Apply the CRD first."),
                Finding::unknown(
                    &UnknownReason::NeedsCrdOfRelease,
                    "It cannot be tried before its CRD exists.",
                ),
            ];
        }
        Lookup::NotApplied => Finding::new(
            Code::NotCalled,
            "Helm does not apply this hook in this install or upgrade.",
            "No action is needed.",
        ),
        Lookup::KindNotServed { served_in } if served_in.is_empty() => Finding::new(
            Code::CrdMissing,
            format!("{not_served}, and the input has no CRD for it."),
            "Install the CRD first, or switch off the objects that need it. If it is in the chart's \
             crds/ folder, render with --include-crds.",
        ),
        Lookup::KindNotServed { served_in } => Finding::new(
            Code::CrdMissing,
            format!("{not_served}, only in {}.", text::list(served_in, 4)),
            "Update apiVersion.",
        ),
        Lookup::AggregatedApiDown => Finding::with_advice(
            Code::AggregatedApiUnavailable,
            format!("The aggregated API {api_version} does not answer."),
        ),
        Lookup::BadName(error) => Finding::with_advice(Code::InvalidObject, error.to_string()),
    };
    vec![finding]
}

/// Hooks belong to no release. Nor does a CRD from `crds/`, which Helm skips once it exists.
fn ownership_conflict(plan: &ReleasePlan, write: &PlannedWrite) -> Option<Finding> {
    let release = &plan.history.as_ref()?.release;
    let owner = helm::release_of(write.stored()?);
    (owner.as_ref() != Some(release) && !write.object.is_hook() && !write.object.is_crd()).then(
        || {
            let message = format!(
                "It exists and is not part of release {}/{}, so Helm will refuse to import it.",
                release.namespace, release.name
            );
            let fix = rejection::ownership_fix(owner.is_some());
            Finding::new(Code::FieldConflict, message, fix)
        },
    )
}

fn attempt_findings(
    plan: &ReleasePlan,
    write: &PlannedWrite,
    chain: &[ChainEntry],
    attempts: &WriteAttempts,
    mutations: &WriteMutations,
) -> Vec<Finding> {
    let (pod_chain, own_chain): (Vec<_>, Vec<_>) = chain.iter().partition(|entry| entry.for_pods);
    let of_object = dry_run_findings(plan, write, &own_chain, &attempts.of_object);
    let mut findings = with_harm(of_object, &mutations.of_object, "");
    if let Some(pod) = &attempts.of_pod {
        let of_pod = dry_run_findings(plan, &pod.pod, &pod_chain, &pod.attempts);
        let of_pod = of_pod.into_iter().map(|finding| for_workload(finding, &pod.attempts));
        findings.extend(with_harm(of_pod.collect(), &mutations.of_pod, "This is about its pods. "));
    }
    findings
}

/// Adds what a replay has shown. `lead` starts each message that comes from it.
fn with_harm(mut findings: Vec<Finding>, harm: &Harm, lead: &str) -> Vec<Finding> {
    if harm.may_quote_secret {
        findings = findings.into_iter().map(without_quotation).collect();
    }
    if let Some(refusal) = findings.last_mut() {
        refusal.evidence.extend(harm.blame.note.clone());
    }
    let of_dry_run = findings.into_iter().map(|finding| WebhookFinding { finding, webhook: None });
    let with_lead =
        |finding: Finding| Finding { message: format!("{lead}{}", finding.message), ..finding };
    let amended = harm.blame.amend(of_dry_run.collect()).into_iter();
    let amended =
        amended.map(|own| if own.webhook.is_some() { with_lead(own.finding) } else { own.finding });
    amended.chain(harm.warnings.iter().cloned().map(with_lead)).collect()
}

pub fn dry_run_findings(
    plan: &ReleasePlan,
    write: &PlannedWrite,
    chain: &[&ChainEntry],
    attempts: &Attempts,
) -> Vec<Finding> {
    Judge { plan, write, chain }.findings(attempts)
}

/// Judges the attempts at one write: an object's, or its pod's.
struct Judge<'a> {
    plan: &'a ReleasePlan,
    write: &'a PlannedWrite,
    chain: &'a [&'a ChainEntry],
}

impl Judge<'_> {
    fn findings(&self, attempts: &Attempts) -> Vec<Finding> {
        let health = &self.plan.health;
        // If the dry run failed on a webhook that a probe found broken, the probe's findings are
        // reported instead, because they are more precise.
        let confirmed = match attempts {
            Attempts::Made(dry_runs) => dry_runs.failed_call(self.chain).map(|(entry, _)| entry),
            Attempts::NotTried | Attempts::SkippedAsUnreachable(_) => None,
        };
        let confirmed = confirmed.filter(|entry| !health.errors(entry).is_empty());
        let probe_findings = self.chain.iter().flat_map(|&entry| match confirmed {
            Some(confirmed) if confirmed.webhook.id == entry.webhook.id => health.errors(entry),
            _ => health.findings(entry),
        });
        let mut findings: Vec<_> = probe_findings.collect();
        match attempts {
            Attempts::NotTried => {}
            Attempts::SkippedAsUnreachable(UnreachableWebhook { id, code }) => {
                findings.push(Finding::with_advice(
                    *code,
                    format!(
                        "Webhook {} is broken. A dry run could not call it. {}.",
                        id.name,
                        code.title()
                    ),
                ))
            }
            Attempts::Made(dry_runs) => {
                findings.extend(self.apply_method_findings(dry_runs));
                findings.extend(
                    self.result_findings(dry_runs).into_iter().filter(|_| confirmed.is_none()),
                );
            }
        }
        findings.into_iter().map(|finding| self.downgrade_if_crd_changes(finding)).collect()
    }

    fn result_findings(&self, dry_runs: &DryRuns) -> Vec<Finding> {
        let rejection = match (&dry_runs.result, dry_runs.wait) {
            (AttemptResult::Rejected(rejection), _) => rejection,
            (AttemptResult::NotSent(reason), Wait::Full) => return vec![reason.finding()],
            (
                AttemptResult::Admitted(_) | AttemptResult::NotAwaited | AttemptResult::NotSent(_),
                _,
            ) => return Vec::new(),
        };
        // A brief wait means that a broken webhook is already known to block the write. So a
        // rejection is reported only if it is about the object itself.
        match (
            self.plan.contents.missing_object_in_release(&self.write.object, rejection),
            dry_runs.wait,
        ) {
            (Some(_), Wait::Brief) => Vec::new(),
            (None, Wait::Brief) if !is_about_the_object(rejection) => Vec::new(),
            (Some(MissingObject { kind, name }), Wait::Full) => vec![Finding::unknown(
                &UnknownReason::NeedsObjectOfRelease,
                format!("It cannot be tried until this release has created {kind} {name}."),
            )],
            (None, _) => {
                let findings = rejection.findings(Some(&self.write.subject()));
                findings
                    .into_iter()
                    .map(|finding| self.downgrade_if_uncertain(finding, dry_runs))
                    .collect()
            }
        }
    }

    fn downgrade_if_uncertain(&self, finding: Finding, dry_runs: &DryRuns) -> Finding {
        let hangs_and_fails_open = |entry: &&ChainEntry| {
            !entry.webhook.fails_closed() && self.plan.health.status(entry).is_broken()
        };
        if dry_runs.only_server_side && finding.code != Code::ImmutableField {
            Finding::unknown(&UnknownReason::ClientSideApplyUntested, finding.message)
                .with_severity(Severity::Warning)
        } else if finding.code == Code::RequestTimeout
            && self.chain.iter().any(hangs_and_fails_open)
        {
            // Whether that webhook's timeout or the request's ends first is a matter of chance.
            finding.with_severity(Severity::Warning)
        } else {
            finding
        }
    }

    /// The findings that depend on whether the object is applied client-side or server-side.
    fn apply_method_findings(&self, dry_runs: &DryRuns) -> Vec<Finding> {
        let subject = self.write.subject();
        let mut findings = Vec::new();
        if !dry_runs.conflicts.is_empty() {
            let fields =
                dry_runs.conflicts.iter().map(|c| format!("{} (by {})", c.field, c.manager));
            let message = format!(
                "It changes fields that another manager has set: {}. A server-side apply, as Helm 4 \
                 makes, fails on that; Helm 3 and kubectl apply overwrite them.",
                text::list(fields, 5)
            );
            findings.push(Finding::with_advice(Code::FieldConflict, message));
        }
        if !dry_runs.unknown_fields.is_empty() {
            let fields = subject.quote(&text::list(&dry_runs.unknown_fields, 5));
            let message = format!(
                "Its kind has no field {fields}. Helm writes it client-side, and only warns."
            );
            findings.push(
                Finding::with_advice(Code::InvalidObject, message).with_severity(Severity::Warning),
            );
        }
        for finding in dry_runs
            .refused_as_apply
            .iter()
            .flat_map(|rejection| rejection.findings(Some(&subject)))
        {
            let message = format!(
                "Helm 4 creates it by a server-side apply, which fails where Helm 3 would not. {}",
                finding.message
            );
            let severity =
                if self.plan.helm_method.is_some() { Severity::Error } else { Severity::Warning };
            findings.push(Finding { message, severity, ..finding });
        }
        findings
    }

    fn downgrade_if_crd_changes(&self, finding: Finding) -> Finding {
        if finding.code != Code::InvalidObject || !self.plan.changes_schema_of(&self.write.object) {
            return finding;
        }
        let message = format!(
            "The installed CRD refuses it, but this release changes that CRD. {}",
            finding.message
        );
        Finding::unknown(&UnknownReason::CrdChanges, message).with_severity(Severity::Warning)
    }
}

fn is_about_the_object(rejection: &Rejection) -> bool {
    match rejection.stage() {
        Stage::Access | Stage::Decoding | Stage::BuiltInAdmission | Stage::Validation => true,
        Stage::Webhook => matches!(rejection.kind, RejectionKind::Denied { .. }),
        Stage::Client | Stage::Storage | Stage::Unknown => false,
    }
}

/// Rewords a finding about the pod as one about its workload. A controller creates the real pods
/// later and under its own ServiceAccount, so some rejections of our dry run do not mean that those
/// will be rejected.
fn for_workload(finding: Finding, attempts: &Attempts) -> Finding {
    let (rejection, used_default_account) = match attempts {
        Attempts::Made(dry_runs) => (dry_runs.result.rejection(), dry_runs.used_default_account),
        Attempts::NotTried | Attempts::SkippedAsUnreachable(_) => (None, false),
    };
    let denial = rejection.filter(|_| finding.code == Code::Denied);
    // A controller gives every namespace its default ServiceAccount, but not at once.
    let default_account = MissingObject { kind: "ServiceAccount", name: "default" };
    let is_about_default_account = denial.is_some_and(|denial| {
        denial.missing_object() == Some(default_account)
            || (used_default_account && denial.denies_default_account())
    });
    let (effect, finding) = if finding.code == Code::Forbidden {
        ("could not be tried", Finding::unknown(&UnknownReason::MayNotCreatePods, finding.message))
    } else if is_about_default_account {
        (
            "could not be tried",
            Finding::unknown(&UnknownReason::DefaultAccountRefused, finding.message),
        )
    } else if denial.is_some_and(Rejection::is_over_quota) {
        ("may have to wait", finding.with_severity(Severity::Warning))
    } else if finding.is_error() {
        ("would be refused", finding)
    } else if means_untested(&finding) {
        ("could not be tried", finding)
    } else {
        ("match a broken webhook", finding)
    };
    Finding { message: format!("Its pods {effect}. {}", finding.message), ..finding }
}
