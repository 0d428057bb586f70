//! The dry runs of one object and of its pods, read in the light of the probes and of the release.

use std::collections::HashSet;

use kube::core::Status;

use super::{
    api::{Api, Patience, Unanswered, Write},
    encounters::{Encounter, Health},
    helm::{self, Method},
    incoming::Incoming,
    ownership::Applier,
    pods, refusal,
    target::{Target, untried},
    unknown_fields,
    update::{Tried, Update},
};
use crate::model::{Code, Finding, Kind, Severity, text};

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

const AWAITS: &str = "It cannot be tried before";

pub struct Rehearsal<'a> {
    pub api: &'a Api<'a>,
    pub incoming: &'a Incoming,
    pub health: &'a Health,
    /// The groups and kinds whose CRD gets another schema.
    pub changed_schemas: HashSet<(String, String)>,
    pub is_helm: bool,
    /// `None` on an install, where Helm's version decides.
    pub method: Option<Method>,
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
        pod.stopped = target.settles_its_pods();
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
        let mut findings = self.try_out(&mut pod, met).await?;
        let awaits_account = format!("{AWAITS} ServiceAccount ");
        let substituted = findings.iter().any(|f| f.message.starts_with(&awaits_account));
        if substituted {
            pods::use_default_account(&mut pod);
            findings = self.try_out(&mut pod, met).await?;
        }
        Ok(findings.into_iter().map(|finding| pods::for_workload(finding, substituted)).collect())
    }

    async fn try_out(
        &self,
        target: &mut Target,
        met: &[&Encounter],
    ) -> Result<Vec<Finding>, Unanswered> {
        let mut findings: Vec<_> = met.iter().flat_map(|met| self.health.forecast(met)).collect();
        let blockers: Vec<_> = met.iter().filter(|met| self.health.blocks(met)).collect();
        if blockers.iter().any(|met| self.health.learned(met)) {
            return Ok(findings);
        }
        let patience = if blockers.is_empty() { Patience::Full } else { Patience::Brief };
        let Tried { findings: mut shown, refusal } = self.settled_dry_run(target, patience).await?;
        let awaits = |status: &Status| self.incoming.brings(target, &status.message).is_some();
        if refusal.as_deref().is_none_or(awaits) {
            shown.extend(self.try_as_helm_creates(target, met).await?);
        }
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

    /// Repeats the dry run where its first refusal need not be the real write's.
    async fn settled_dry_run(
        &self,
        target: &mut Target,
        patience: Patience,
    ) -> Result<Tried, Unanswered> {
        let mut tried = self.dry_run(target, patience).await?;
        if let Some(status) = tried.refusal.as_ref().filter(|_| self.drops_unknown_fields(target)) {
            let dropped = text::list(unknown_fields::remove(&mut target.object, status), 5);
            if !dropped.is_empty() {
                let message = format!(
                    "Its kind has no field {dropped}. Helm writes it client-side, and only warns."
                );
                let warning = Finding::generic(Code::InvalidObject, target.quote(&message));
                tried = self.dry_run(target, patience).await?;
                tried.findings.push(warning.with_severity(Severity::Warning));
            }
        }
        if tried.refusal.as_deref().is_some_and(refusal::is_internal) {
            let again = self.dry_run(target, patience).await?;
            tried.refusal = again.refusal;
            tried.findings.extend(again.findings);
        }
        Ok(tried)
    }

    fn drops_unknown_fields(&self, target: &Target) -> bool {
        Method::of(target).or(self.method) == Some(Method::ClientSide)
            && !self.gets_new_schema(target)
    }

    /// Helm 4 creates an object by a server-side apply, which refuses more than a POST does.
    async fn try_as_helm_creates(
        &self,
        target: &Target,
        met: &[&Encounter],
    ) -> Result<Option<Finding>, Unanswered> {
        let is_created = target.live.is_none() || helm::is_recreated(target);
        let may_apply = self.is_helm && self.method != Some(Method::ClientSide);
        let wanted = may_apply && is_created && target.location.is_some();
        let Some(address) = target.address().filter(|at| wanted && !at.name.is_empty()) else {
            return Ok(None);
        };
        let may_hang = met.iter().any(|met| self.health.status(met).is_broken());
        let patience = if may_hang { Patience::Brief } else { Patience::Full };
        let apply = Write::Apply { manager: "helm", force: true };
        let refused = self.api.dry_run(apply, address, &target.object, patience).await?.err();
        Ok(refused.filter(|status| refusal::is_unfit_to_apply(status)).map(|status| {
            let message = format!(
                "Helm 4 creates it by a server-side apply, which fails where Helm 3 would not: {}",
                target.quote(&status.message)
            );
            let severity = if self.method.is_some() { Severity::Error } else { Severity::Warning };
            Finding::generic(Code::InvalidObject, message).with_severity(severity)
        }))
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
        if let Some((kind, name)) = self.incoming.brings(target, &status.message) {
            let reason = format!("{AWAITS} {kind} {name}, which comes with it, exists.");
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

    fn gets_new_schema(&self, target: &Target) -> bool {
        self.changed_schemas.contains(&(target.group().to_owned(), target.kind().to_owned()))
    }

    fn under_new_schema(&self, target: &Target, finding: Finding) -> Finding {
        if finding.code != Code::InvalidObject || !self.gets_new_schema(target) {
            return finding;
        }
        let reason =
            format!("The installed CRD refuses it, and the input has another: {}", finding.message);
        let fix = "Apply the CRD first. Helm never upgrades the CRDs in a chart's crds/ folder.";
        untried(reason, fix).with_severity(Severity::Warning)
    }
}
