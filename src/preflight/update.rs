//! The dry runs that show what Helm or kubectl will do to an object that exists.
//!
//! A forced server-side apply comes closest to the real update. But it keeps the fields that were
//! removed from the manifest, whereas a client-side patch deletes them. So it can pass when the
//! real update would fail, and fail when the real update would pass. A dry run of a PUT catches
//! both cases.

use serde_json::Value;

use super::{
    attempts::{DryRuns, SentAs},
    lookup::separate_refusal,
    ownership::Applier,
};
use crate::{
    client::{AttemptResult, Client, DryRun, DryRunError, DryRunner, ObjectPath, Wait, Write},
    fields::pattern,
    model::json::{set, text_at},
    rejection::{FieldFault, Rejection, RejectionKind, Stage},
};

/// A PUT of a custom resource needs its current resourceVersion, which its controller keeps
/// changing.
const RETRIES_ON_VERSION_CONFLICT: u32 = 3;

pub struct Update<'a> {
    pub client: &'a Client,
    pub runner: &'a DryRunner<'a>,
    pub path: &'a ObjectPath,
    pub object: &'a Value,
    pub stored: &'a Value,
    pub applier: Applier<'a>,
    /// The tool is known to overwrite the fields of other managers.
    pub forces_conflicts: bool,
    pub wait: Wait,
}

impl Update<'_> {
    pub async fn dry_run(&self) -> Result<DryRuns, DryRunError> {
        let manager = self.applier.manager();
        let mut result =
            self.send(Write::Apply { manager, force: self.forces_conflicts }, self.object).await?;
        let mut conflicts = Vec::new();
        if let Some(RejectionKind::FieldConflict { fields, .. }) =
            result.rejection().map(|r| &r.kind)
        {
            conflicts
                .extend(fields.iter().filter(|field| !self.applier.owns(&field.manager)).cloned());
            result = self.send(Write::Apply { manager, force: true }, self.object).await?;
        }
        let dry_runs = match result {
            AttemptResult::Admitted(applied) => self.as_apply(self.try_removals(applied).await?),
            AttemptResult::Rejected(rejection) if self.may_be_only_our_apply(&rejection) => {
                self.confirm_with_put(rejection).await?
            }
            result => self.as_apply(result),
        };
        Ok(DryRuns { conflicts, ..dry_runs })
    }

    /// Before its first server-side apply, Helm takes over its own client-side fields, and so removes
    /// those that our apply keeps.
    fn may_be_only_our_apply(&self, rejection: &Rejection) -> bool {
        let is_client_side = !self.applier.applies_server_side();
        match rejection.kind {
            RejectionKind::Invalid { .. } => is_client_side || self.applier.wrote_client_side(),
            RejectionKind::NotAppliable => is_client_side,
            _ => false,
        }
    }

    /// The apply passed. Removing a field can still be refused, by admission or because that field is immutable.
    async fn try_removals(&self, applied: Value) -> Result<AttemptResult, DryRunError> {
        let Some(pruned) = self.applier.after_removals(&applied, self.object) else {
            return Ok(AttemptResult::Admitted(applied));
        };
        let replaced = self.replace(pruned).await?;
        // Admission may require a field that is removed, and without a label other webhooks may match.
        if replaced
            .rejection()
            .is_none_or(|own| own.stage() == Stage::Webhook || own.is_from_admission())
        {
            return Ok(replaced);
        }
        let immutable = replaced
            .rejection()
            .and_then(|r| r.with_only(|field| field.fault == FieldFault::Immutable));
        Ok(immutable.map_or(AttemptResult::Admitted(applied), |rejection| {
            AttemptResult::Rejected(rejection.into())
        }))
    }

    /// The apply failed, perhaps only because it kept an old port or probe beside the new one. A
    /// PUT keeps neither, so it shows whether the failure is real.
    async fn confirm_with_put(
        &self,
        apply_rejection: Box<Rejection>,
    ) -> Result<DryRuns, DryRunError> {
        if self.may_keep_a_value_beside_value_from() {
            return Ok(DryRuns {
                only_server_side: true,
                ..self.as_apply(AttemptResult::Rejected(apply_rejection))
            });
        }
        let replaced = self.replace(self.object.clone()).await?;
        let Some(put_rejection) = replaced.rejection() else {
            return Ok(DryRuns::new(replaced, SentAs::Replace, self.wait));
        };
        if let RejectionKind::Forbidden { .. } = put_rejection.kind {
            return Ok(DryRuns {
                only_server_side: true,
                ..self.as_apply(AttemptResult::Rejected(apply_rejection))
            });
        }
        // A PUT gives false alarms too, because it drops what the cluster has filled in. So where both
        // refuse the same fields, only those count.
        let in_both = apply_rejection
            .with_only(|a| put_rejection.invalid_fields().iter().any(|b| a.field == b.field));
        Ok(match in_both {
            Some(rejection) => self.as_apply(AttemptResult::Rejected(rejection.into())),
            None => DryRuns::new(replaced, SentAs::Replace, self.wait),
        })
    }

    /// If `kubectl set env` has set a `value` where the manifest now has `valueFrom`, a patch keeps both and is
    /// refused. A PUT would pass, so it cannot confirm that failure.
    fn may_keep_a_value_beside_value_from(&self) -> bool {
        let patched = self.applier.after_update(self.stored, self.object);
        let variables =
            pattern::all(&patched, "spec/template/spec/containers|initContainers/*/env/*");
        variables.iter().any(|own| own.get("value").is_some() && own.get("valueFrom").is_some())
    }

    fn as_apply(&self, result: AttemptResult) -> DryRuns {
        DryRuns::new(result, SentAs::Apply { manager: self.applier.manager() }, self.wait)
    }

    pub async fn replace(&self, mut object: Value) -> Result<AttemptResult, DryRunError> {
        let (mut version, mut tries_left) = (
            text_at(self.stored, "/metadata/resourceVersion").to_owned(),
            RETRIES_ON_VERSION_CONFLICT,
        );
        loop {
            set(&mut object, &["metadata", "resourceVersion"], version);
            let result = self.send(Write::Replace, &object).await?;
            if tries_left == 0
                || result.rejection().is_none_or(|r| r.kind != RejectionKind::VersionConflict)
            {
                return Ok(result);
            }
            let Ok(Some(current)) = separate_refusal(self.client.get_object(self.path).await)?
            else {
                return Ok(result);
            };
            (version, tries_left) =
                (text_at(&current, "/metadata/resourceVersion").to_owned(), tries_left - 1);
        }
    }

    async fn send(&self, write: Write<'_>, object: &Value) -> Result<AttemptResult, DryRunError> {
        Ok(self
            .runner
            .send(DryRun { write, path: self.path, object, wait: self.wait })
            .await?
            .result)
    }
}
