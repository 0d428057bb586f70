//! From a plan and its dry runs to the findings of each object. Nothing here does I/O.

use std::collections::HashSet;

use super::{
    attempts::{Attempts, DryRuns, UnreachableWebhook, WriteAttempts},
    chain::ChainEntry,
    forecast::{Forecast, ObjectForecast, WebhookCall, leaves_untried},
    helm, order, own_webhooks,
    plan::ReleasePlan,
    planned_write::{Lookup, PlannedWrite},
    pods,
};
use crate::{
    client::{AttemptResult, Wait},
    gate::Strictness,
    model::{Code, Finding, Severity, Status, UnknownReason, text},
    rejection::{MissingObject, Rejection, RejectionKind, Stage},
};

/// `attempts` has one entry for each of the plan's writes.
pub fn forecast(
    plan: &ReleasePlan,
    attempts: &[WriteAttempts],
    strictness: Strictness,
) -> Forecast {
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
    let of_order = own_webhooks::order_findings(plan).into_iter().zip(order::findings(plan));
    let objects =
        each().zip(of_order).map(|(((write, chain), attempts), (of_webhooks, of_phases))| {
            let mut findings = of_lookup(plan, write);
            findings.extend(owned_by_another(plan, write));
            findings.extend(own_webhooks::wiring_findings(plan, write));
            findings.extend(of_webhooks.into_iter().chain(of_phases));
            findings.extend(of_attempts(plan, write, chain, attempts));
            findings.iter_mut().for_each(|finding| finding.set_context(&plan.cluster.context));
            ObjectForecast::new(&write.object, chain.iter().map(call).collect(), findings)
        });
    let mut notes = [&plan.cluster.gaps[..], &plan.health.notes].concat();
    notes.sort();
    notes.dedup();
    Forecast::new(objects.collect(), notes, strictness)
}

fn of_lookup(plan: &ReleasePlan, write: &PlannedWrite) -> Vec<Finding> {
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
        // The finding on a broken converter comes with those on the other webhooks of the chain.
        Lookup::New | Lookup::Stored(_) | Lookup::ConverterBroken => return Vec::new(),
        Lookup::Rejected(rejection) => return rejection.findings(Some(&write.subject())),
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
            "Nothing.",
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
fn owned_by_another(plan: &ReleasePlan, write: &PlannedWrite) -> Option<Finding> {
    let release = &plan.history.as_ref()?.release;
    let is_foreign = helm::release_of(write.stored()?).as_ref() != Some(release);
    (is_foreign && !write.object.is_hook() && !write.object.is_crd()).then(|| {
        let message = format!(
            "It exists and is not part of release {}/{}, so Helm will refuse to import it.",
            release.namespace, release.name
        );
        let fix =
            "Rename the object, or pass --take-ownership to Helm if the release should own it.";
        Finding::new(Code::FieldConflict, message, fix)
    })
}

fn of_attempts(
    plan: &ReleasePlan,
    write: &PlannedWrite,
    chain: &[ChainEntry],
    attempts: &WriteAttempts,
) -> Vec<Finding> {
    let (pod_chain, own_chain): (Vec<_>, Vec<_>) = chain.iter().partition(|entry| entry.for_pods);
    let mut findings = Judge { plan, write, chain: &own_chain }.findings(&attempts.of_object);
    if let Some((pod, attempts)) = pods::of(&write.object).zip(attempts.of_pod.as_ref()) {
        let of_pod = Judge { plan, write: &pod, chain: &pod_chain }.findings(attempts);
        findings.extend(of_pod.into_iter().map(|finding| for_workload(finding, attempts)));
    }
    findings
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
        // If the dry run failed on a webhook that is known to be broken, the probe has the better words.
        let confirmed = match attempts {
            Attempts::Made(dry_runs) => dry_runs.failed_call(self.chain).map(|(entry, _)| entry),
            Attempts::NotTried | Attempts::SkippedFor(_) => None,
        };
        let confirmed = confirmed.filter(|entry| !health.errors(entry).is_empty());
        let of_probes = self.chain.iter().flat_map(|&entry| match confirmed {
            Some(confirmed) if confirmed.webhook.id == entry.webhook.id => health.errors(entry),
            _ => health.findings(entry),
        });
        let mut findings: Vec<_> = of_probes.collect();
        match attempts {
            Attempts::NotTried => {}
            Attempts::SkippedFor(UnreachableWebhook { id, code }) => {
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
                findings.extend(self.of_how_it_is_applied(dry_runs));
                findings
                    .extend(self.of_result(dry_runs).into_iter().filter(|_| confirmed.is_none()));
            }
        }
        findings.into_iter().map(|finding| self.under_new_schema(finding)).collect()
    }

    fn of_result(&self, dry_runs: &DryRuns) -> Vec<Finding> {
        let rejection = match (&dry_runs.result, dry_runs.wait) {
            (AttemptResult::Rejected(rejection), _) => rejection,
            (AttemptResult::NotSent(reason), Wait::Full) => return vec![reason.finding()],
            (
                AttemptResult::Admitted(_) | AttemptResult::NotAwaited | AttemptResult::NotSent(_),
                _,
            ) => return Vec::new(),
        };
        // After a brief wait, the write is known to be blocked. Only what is wrong with the object is news.
        match (self.plan.contents.brings(&self.write.object, rejection), dry_runs.wait) {
            (Some(_), Wait::Brief) => Vec::new(),
            (None, Wait::Brief) if !is_about_the_object(rejection) => Vec::new(),
            (Some(MissingObject { kind, name }), Wait::Full) => vec![Finding::unknown(
                &UnknownReason::NeedsObjectOfRelease,
                format!("It cannot be tried before {kind} {name}, which comes with it, exists."),
            )],
            (None, _) => {
                let findings = rejection.findings(Some(&self.write.subject()));
                findings
                    .into_iter()
                    .map(|finding| self.as_far_as_certain(finding, dry_runs))
                    .collect()
            }
        }
    }

    fn as_far_as_certain(&self, finding: Finding, dry_runs: &DryRuns) -> Finding {
        let hangs_and_fails_open = |entry: &&ChainEntry| {
            !entry.webhook.fails_closed() && self.plan.health.status(entry).is_broken()
        };
        if dry_runs.only_server_side && finding.code != Code::ImmutableField {
            Finding::unknown(&UnknownReason::ApplyMethodMatters, finding.message)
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

    /// What depends on whether the object is applied client-side or server-side.
    fn of_how_it_is_applied(&self, dry_runs: &DryRuns) -> Vec<Finding> {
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

    fn under_new_schema(&self, finding: Finding) -> Finding {
        if finding.code != Code::InvalidObject || !self.plan.changes_schema_of(&self.write.object) {
            return finding;
        }
        let message =
            format!("The installed CRD refuses it, and the input has another. {}", finding.message);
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

/// What a finding about the pod means for its workload. A controller creates the pods, later and under
/// its own account, so some refusals of our dry run prove nothing.
fn for_workload(finding: Finding, attempts: &Attempts) -> Finding {
    let (rejection, used_default_account) = match attempts {
        Attempts::Made(dry_runs) => (dry_runs.result.rejection(), dry_runs.used_default_account),
        Attempts::NotTried | Attempts::SkippedFor(_) => (None, false),
    };
    let denial = rejection.filter(|_| finding.code == Code::Denied);
    // A controller gives every namespace its default ServiceAccount, but not at once.
    let default_account = MissingObject { kind: "ServiceAccount", name: "default" };
    let is_about_our_account = denial.is_some_and(|denial| {
        denial.missing_object() == Some(default_account)
            || (used_default_account && denial.denies_default_account())
    });
    let (effect, finding) = if finding.code == Code::Forbidden {
        ("could not be tried", Finding::unknown(&UnknownReason::MayNotCreatePods, finding.message))
    } else if is_about_our_account {
        (
            "could not be tried",
            Finding::unknown(&UnknownReason::DefaultAccountRefused, finding.message),
        )
    } else if denial.is_some_and(Rejection::is_over_quota) {
        ("may have to wait", finding.with_severity(Severity::Warning))
    } else if finding.is_error() {
        ("would be refused", finding)
    } else if leaves_untried(&finding) {
        ("could not be tried", finding)
    } else {
        ("match a broken webhook", finding)
    };
    Finding { message: format!("Its pods {effect}. {}", finding.message), ..finding }
}
