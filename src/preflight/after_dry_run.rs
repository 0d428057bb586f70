//! What the dry runs of one write, and the probes of its webhooks, mean.

use super::{
    attempts::{Attempts, DryRuns, UnreachableWebhook},
    chain::ChainEntry,
    plan::ReleasePlan,
    planned_write::PlannedWrite,
    stand_in,
    tried_object::AttemptedWrite,
};
use crate::{
    client::{AttemptResult, Wait},
    model::{Code, Finding, Severity, UnknownReason, text},
    rejection::{MissingObject, Rejection, RejectionKind, Stage},
};

pub fn dry_run_findings(plan: &ReleasePlan, attempted: &AttemptedWrite) -> Vec<Finding> {
    Judge { plan, write: &attempted.write, chain: &attempted.chain }.findings(&attempted.attempts)
}

struct Judge<'a> {
    plan: &'a ReleasePlan,
    write: &'a PlannedWrite,
    chain: &'a [ChainEntry],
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
        let probe_findings = self.chain.iter().flat_map(|entry| match confirmed {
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
        // If the account lacks the `bind` verb, the API server looks up the new role before it validates. A role
        // that does not exist yet then gives a 404, which hides that roleRef is immutable.
        if rejection.http_code == Some(404) && self.changes_role_ref() {
            return vec![Finding::with_advice(Code::ImmutableField, "roleRef cannot be changed.")];
        }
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
                match dry_runs.passed_in_stand_in {
                    true => format!(
                        "It cannot be tried in full until {kind} {name} exists. It passes in namespace {}.",
                        stand_in::NAMESPACE
                    ),
                    false => {
                        format!("It cannot be tried until this release has created {kind} {name}.")
                    }
                },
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

    fn changes_role_ref(&self) -> bool {
        let (object, stored) = (&self.write.object, self.write.to_be_updated());
        object.group() == "rbac.authorization.k8s.io"
            && stored
                .is_some_and(|stored| stored["roleRef"]["name"] != object.value["roleRef"]["name"])
    }

    fn downgrade_if_uncertain(&self, finding: Finding, dry_runs: &DryRuns) -> Finding {
        let hangs_and_fails_open = |entry: &ChainEntry| {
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
            let fix = "Take the field out of the chart, or give it the value that it has now. With --force-conflicts \
                       Helm 4 overwrites it, and also any other field that another manager has set, such as an injected caBundle.";
            let finding = match self.plan.command {
                Some(_) => {
                    Finding::new(Code::FieldConflict, message, fix).with_severity(Severity::Error)
                }
                None => Finding::with_advice(Code::FieldConflict, message),
            };
            findings.push(finding);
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
