//! The dry runs of one object and of its pods, read in the light of the probes and of the release.

use std::collections::HashSet;

use kube::core::Status;

use super::{
    api::{Api, Patience, Unanswered, Write},
    encounters::{Encounter, Health},
    helm,
    incoming::Incoming,
    ownership::Applier,
    pods, refusal,
    target::{Target, leaves_untried, untried},
    update::{Tried, Update},
};
use crate::model::{Code, Finding, Kind, Severity};

/// What a dry run can still show behind a webhook that is known to block it.
const OF_THE_OBJECT: [Code; 7] = [
    Code::ImmutableField,
    Code::InvalidObject,
    Code::TimeoutOutOfRange,
    Code::NamespaceMissing,
    Code::Forbidden,
    Code::Denied,
    Code::FieldConflict,
];

pub struct Rehearsal<'a> {
    pub api: &'a Api<'a>,
    pub incoming: &'a Incoming,
    pub health: &'a Health,
    /// The groups and kinds whose CRD gets another schema.
    pub changed_schemas: HashSet<(String, String)>,
    pub is_helm: bool,
}

impl Rehearsal<'_> {
    pub async fn run(&self, target: &mut Target, met: &[Encounter]) -> Result<(), Unanswered> {
        let (by_pods, by_object): (Vec<_>, Vec<_>) = met.iter().partition(|met| met.for_pods);
        for finding in self.try_out(target, &by_object).await? {
            target.report(finding);
        }
        let Some(mut pod) = pods::of(target).filter(|_| !helm::is_left_out(target)) else {
            return Ok(());
        };
        let futile = [Code::InvalidObject, Code::NamespaceMissing, Code::ProbeInconclusive];
        pod.stopped = target.stopped || futile.into_iter().any(|code| target.has(code));
        for finding in self.try_pod(pod, &by_pods).await? {
            target.report(finding);
        }
        Ok(())
    }

    async fn try_pod(
        &self,
        mut pod: Target,
        met: &[&Encounter],
    ) -> Result<Vec<Finding>, Unanswered> {
        let account = pod.object.pointer("/spec/serviceAccountName").and_then(|name| name.as_str());
        let substitutes = account.is_some_and(|name| self.incoming.has("ServiceAccount", name));
        let mut findings = self.try_out(&pod, met).await?;
        if substitutes && findings.iter().any(|finding| finding.message.contains("ServiceAccount"))
        {
            pods::use_default_account(&mut pod);
            findings = self.try_out(&pod, met).await?;
        }
        Ok(findings.into_iter().map(|finding| about_pods(finding, substitutes)).collect())
    }

    async fn try_out(
        &self,
        target: &Target,
        met: &[&Encounter],
    ) -> Result<Vec<Finding>, Unanswered> {
        let mut findings: Vec<_> = met.iter().flat_map(|met| self.health.forecast(met)).collect();
        let blockers: Vec<_> = met.iter().filter(|met| self.health.blocks(met)).collect();
        if blockers.iter().any(|met| self.health.learned(met)) {
            return Ok(findings);
        }
        let patience = if blockers.is_empty() { Patience::Full } else { Patience::Brief };
        let Tried { findings: mut shown, refusal } = self.dry_run(target, patience).await?;
        if let Some(status) = refusal {
            shown.extend(self.read(target, &status, met, patience));
        }
        if patience == Patience::Brief {
            shown.retain(|finding| OF_THE_OBJECT.contains(&finding.code));
        }
        // The dry run has settled whether a broken webhook is called.
        findings.retain(|early| !shown.iter().any(|late| early.message.starts_with(&late.message)));
        findings.extend(shown.into_iter().map(|finding| self.under_new_schema(target, finding)));
        Ok(findings)
    }

    async fn dry_run(&self, target: &Target, patience: Patience) -> Result<Tried, Unanswered> {
        let (api, Some(address)) = (self.api, target.address()) else {
            return Ok(Tried::default());
        };
        if let Some(live) = target.live.as_ref().filter(|_| !helm::is_recreated(target)) {
            let applier = Applier::of(live, self.is_helm);
            return Update { api, target, address, live, applier, patience }.try_out().await;
        }
        let refusal = api.dry_run(Write::Create, address, &target.object, patience).await?.err();
        // The name is checked last, so a hook that is yet to be deleted has passed everything else.
        let refusal = refusal.filter(|status| !status.is_already_exists());
        Ok(Tried { refusal, ..Tried::default() })
    }

    fn read(
        &self,
        target: &Target,
        status: &Status,
        met: &[&Encounter],
        patience: Patience,
    ) -> Vec<Finding> {
        if let Some((name, _)) = refusal::failed_call(status) {
            let finding = refusal::of_a_read(target, status);
            let called = met.iter().find(|met| match &name {
                Some(name) => met.webhook.id.name == *name,
                None => met.webhook.id.kind == Kind::Conversion,
            });
            let faults = called.map(|met| self.health.faults(met)).unwrap_or_default();
            if !faults.is_empty() {
                return faults;
            }
            if let Some(met) = called.filter(|_| patience == Patience::Full) {
                self.health.learn(met, &finding);
            }
            return vec![finding];
        }
        if let Some((kind, name)) = self.incoming.brings(&status.message) {
            let reason =
                format!("It cannot be tried before {kind} {name}, which comes with it, exists.");
            return vec![untried(reason, "Create that first, to have this object tried in full.")];
        }
        let mut findings = refusal::of_a_write(target, status);
        if met.iter().any(|met| !met.webhook.fails_closed() && self.health.status(met).is_broken())
        {
            for finding in
                findings.iter_mut().filter(|finding| finding.code == Code::RequestTimeout)
            {
                finding.severity = Severity::Warning;
            }
        }
        findings
    }

    fn under_new_schema(&self, target: &Target, finding: Finding) -> Finding {
        let kind = (target.group().to_owned(), target.kind().to_owned());
        if finding.code != Code::InvalidObject || !self.changed_schemas.contains(&kind) {
            return finding;
        }
        let reason =
            format!("The installed CRD refuses it, and the input has another: {}", finding.message);
        let fix = "Apply the CRD first. Helm never upgrades the CRDs in a chart's crds/ folder.";
        untried(reason, fix).with_severity(Severity::Warning)
    }
}

/// A controller creates the pods, later and under its own account, so some refusals prove nothing.
fn about_pods(finding: Finding, account_is_new: bool) -> Finding {
    let said = finding.message.to_lowercase();
    let of_account = account_is_new || said.contains("serviceaccount \"default\"");
    let (verdict, code, severity) = match finding.code {
        Code::Forbidden => ("could not be tried", Code::ProbeInconclusive, Severity::Info),
        Code::Denied if of_account && said.contains("account") => {
            ("could not be tried", Code::ProbeInconclusive, Severity::Info)
        }
        Code::Denied if said.contains("exceeded quota") => {
            ("may have to wait", Code::Denied, Severity::Warning)
        }
        code if finding.severity == Severity::Error => ("would be refused", code, Severity::Error),
        code if leaves_untried(&finding) => ("could not be tried", code, finding.severity),
        code => ("meet a broken webhook", code, finding.severity),
    };
    Finding {
        code,
        severity,
        message: format!("Its pods {verdict}. {}", finding.message),
        ..finding
    }
}
