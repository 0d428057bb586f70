//! Foresees what Helm or kubectl will do to an object that exists.
//!
//! A forced server-side apply comes closest. It differs from a client-side patch in keeping the
//! fields that the manifest has dropped, so a dry-run PUT corrects it in both directions.

use kube::core::Status;
use serde_json::Value;

use super::{
    api::{Address, Api, Patience, Unanswered, Write},
    ownership::Applier,
    refusal::{self, causes, is_immutable, is_validation},
    target::{Target, set, text_at},
};
use crate::model::{Code, Finding, Severity, text};

pub struct Update<'a> {
    pub api: &'a Api<'a>,
    pub target: &'a Target,
    pub address: Address<'a>,
    pub live: &'a Value,
    pub applier: Applier<'a>,
    pub patience: Patience,
}

/// What the dry runs showed: findings, and a refusal that is yet to be read.
#[derive(Default)]
pub struct Tried {
    pub findings: Vec<Finding>,
    pub refusal: Option<Box<Status>>,
}

impl Update<'_> {
    pub async fn try_out(&self) -> Result<Tried, Unanswered> {
        let manager = self.applier.manager();
        let apply = |force| {
            let write = Write::Apply { manager, force };
            self.api.dry_run(write, self.address, &self.target.object, self.patience)
        };
        let (mut answer, mut conflict) = (apply(false).await?, None);
        if let Err(status) = &answer
            && causes(status).iter().any(|cause| cause.reason == "FieldManagerConflict")
        {
            conflict = self.conflict(status);
            answer = apply(true).await?;
        }
        let mut tried = match answer {
            Ok(applied) => self.try_removals(&applied).await?,
            Err(status) if is_validation(&status) && !self.applier.applies_server_side() => {
                self.confirm(status).await?
            }
            Err(status) => Tried { refusal: Some(status), ..Tried::default() },
        };
        tried.findings.extend(conflict);
        Ok(tried)
    }

    fn conflict(&self, status: &Status) -> Option<Finding> {
        let foreign = causes(status).iter().filter_map(|cause| {
            // `conflict with "MANAGER" using apps/v1`
            let manager = cause.message.split('"').nth(1)?;
            (!self.applier.owns(manager)).then(|| format!("{} (by {manager})", cause.field))
        });
        let fields = Some(text::list(foreign, 5)).filter(|fields| !fields.is_empty())?;
        let message = format!(
            "It changes fields that another manager has set: {fields}. A server-side apply, as \
             Helm 4 makes, fails on that; Helm 3 and kubectl apply overwrite them."
        );
        Some(Finding::generic(Code::FieldConflict, message))
    }

    async fn try_removals(&self, applied: &Value) -> Result<Tried, Unanswered> {
        let Some(pruned) = self.applier.after_removals(applied, &self.target.object) else {
            return Ok(Tried::default());
        };
        let refused = self.replace(pruned).await?.filter(|status| is_validation(status));
        let fixed = refused.iter().flat_map(|status| causes(status)).filter(|c| is_immutable(c));
        Ok(Tried { findings: refusal::of_fields(self.target, fixed), refusal: None })
    }

    /// The apply may have failed only because it kept an old port or probe beside the new one.
    async fn confirm(&self, first: Box<Status>) -> Result<Tried, Unanswered> {
        let second = match self.replace(self.target.object.clone()).await? {
            Some(second) if is_validation(&second) => second,
            Some(second) if refusal::is_authorization(&second) => {
                return Ok(self.unconfirmed(&first));
            }
            refusal => return Ok(Tried { refusal, ..Tried::default() }),
        };
        // A PUT has false alarms of its own: it drops what the cluster has filled in.
        let in_both =
            causes(&first).iter().filter(|a| causes(&second).iter().any(|b| a.field == b.field));
        let findings = refusal::of_fields(self.target, in_both);
        Ok(Tried { refusal: findings.is_empty().then_some(second), findings })
    }

    /// Without the right to PUT, only a refusal to change a field is certain.
    fn unconfirmed(&self, status: &Status) -> Tried {
        let mut findings = refusal::of_a_write(self.target, status);
        for finding in findings.iter_mut().filter(|finding| finding.code != Code::ImmutableField) {
            (finding.code, finding.severity) = (Code::ProbeInconclusive, Severity::Warning);
            finding.fix = "A server-side apply refuses this, and a client-side one may not. Grant \
                           update on the object, so that preflight can tell."
                .into();
        }
        Tried { findings, refusal: None }
    }

    async fn replace(&self, mut object: Value) -> Result<Option<Box<Status>>, Unanswered> {
        let mut version = text_at(self.live, "/metadata/resourceVersion").to_owned();
        // Custom resources cannot be replaced without their version, which controllers keep moving.
        let mut tries_left = 3;
        loop {
            set(&mut object, &["metadata", "resourceVersion"], version);
            let answer = self.api.dry_run(Write::Replace, self.address, &object, self.patience);
            match answer.await?.err() {
                Some(status) if status.reason == "Conflict" && tries_left > 0 => tries_left -= 1,
                refusal => return Ok(refusal),
            }
            let current = self.api.get(self.address).await?.unwrap_or_default();
            version = text_at(&current, "/metadata/resourceVersion").to_owned();
        }
    }
}
