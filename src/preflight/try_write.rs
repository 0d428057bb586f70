//! The dry runs that imitate one write.

use std::{
    borrow::Cow,
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use serde_json::Value;

use super::{
    attempts::{Attempts, DryRuns, SentAs, UnreachableWebhook},
    chain::ChainEntry,
    helm::Method,
    ownership::Applier,
    plan::{Purpose, ReleasePlan},
    planned_write::{Intent, PlannedWrite},
    stand_in::{self, StandInResult},
    unknown_fields,
    update::Update,
};
use crate::{
    check::Checker,
    client::{AttemptResult, Client, DryRun, DryRunError, DryRunner, ObjectPath, Wait, Write},
    model::{WebhookId, json},
    rejection::{Rejection, RejectionKind},
};

pub struct WriteTrier<'a> {
    client: &'a Client,
    runner: DryRunner<'a>,
    plan: &'a ReleasePlan,
    /// The webhooks that earlier dry runs could not reach, so that no later one waits for them again.
    unreachable: Mutex<HashMap<WebhookId, UnreachableWebhook>>,
}

impl<'a> WriteTrier<'a> {
    pub fn new(checker: &'a Checker, plan: &'a ReleasePlan) -> Self {
        let runner =
            DryRunner::new(&checker.client, &plan.cluster, checker.policy.excluded_from_reviews());
        Self { client: &checker.client, runner, plan, unreachable: Mutex::default() }
    }

    pub async fn try_write(
        &self,
        write: &PlannedWrite,
        chain: &[ChainEntry],
    ) -> Result<Attempts, DryRunError> {
        let Some(path) = write.path().filter(|_| write.operation().is_some()) else {
            return Ok(Attempts::NotTried);
        };
        let unreachable = || self.unreachable.lock().unwrap_or_else(PoisonError::into_inner);
        let mut fail_closed_calls =
            chain.iter().filter(|entry| entry.certain && entry.webhook.fails_closed());
        if let Some(webhook) =
            fail_closed_calls.find_map(|entry| unreachable().get(&entry.webhook.id).cloned())
        {
            return Ok(Attempts::SkippedAsUnreachable(webhook));
        }
        let attempts = Attempts::Made(self.dry_runs(write, &path, chain).await?.into());
        unreachable().extend(
            attempts.unreachable_webhook(chain).map(|webhook| (webhook.id.clone(), webhook)),
        );
        Ok(attempts)
    }

    async fn dry_runs(
        &self,
        write: &PlannedWrite,
        path: &ObjectPath,
        chain: &[ChainEntry],
    ) -> Result<DryRuns, DryRunError> {
        let ReleasePlan { health, contents, purpose, .. } = self.plan;
        let may_hang = chain.iter().any(|entry| health.may_hang(entry));
        let wait = if may_hang && chain.iter().any(|entry| health.blocks(entry)) {
            Wait::Brief
        } else {
            Wait::Full
        };

        let mut object = Cow::Borrowed(&write.object.value);
        let mut dry_runs = self.imitate(write, path, &object, wait).await?;
        let unknown_fields = match dry_runs.result.rejection().map(|rejection| &rejection.kind) {
            Some(RejectionKind::Undecodable { unknown_fields })
                if self.helm_drops_unknown_fields(write) =>
            {
                unknown_fields::remove(object.to_mut(), unknown_fields)
            }
            _ => Vec::new(),
        };
        if !unknown_fields.is_empty() {
            dry_runs = self.imitate(write, path, &object, wait).await?;
        }
        // An internal error may be temporary, so the dry run is retried once.
        if dry_runs
            .result
            .rejection()
            .is_some_and(|rejection| rejection.kind == RejectionKind::Internal)
        {
            dry_runs = self.imitate(write, path, &object, wait).await?;
        }

        let missing = dry_runs
            .result
            .rejection()
            .map(|rejection| contents.missing_object_in_release(&write.object, rejection));
        let lacks_namespace = missing.flatten().is_some_and(|missing| missing.kind == "Namespace");
        if missing.is_none_or(|missing| missing.is_some()) && self.helm_may_create_by_apply(write) {
            dry_runs.refused_as_apply = self
                .try_as_apply(path, &object, if may_hang { Wait::Brief } else { Wait::Full })
                .await?;
        }
        if lacks_namespace && *purpose == Purpose::Forecast {
            match stand_in::dry_run(&self.runner, write, &object, chain).await? {
                StandInResult::Passed => dry_runs.passed_in_stand_in = true,
                StandInResult::Refused(rejection) => {
                    dry_runs.result = AttemptResult::Rejected(rejection)
                }
                StandInResult::NoNews => {}
            }
        }
        Ok(DryRuns { unknown_fields, ..dry_runs })
    }

    async fn imitate(
        &self,
        write: &PlannedWrite,
        path: &ObjectPath,
        object: &Value,
        wait: Wait,
    ) -> Result<DryRuns, DryRunError> {
        let Self { client, runner, plan, .. } = self;
        let send = async |write| {
            Ok::<_, DryRunError>(runner.send(DryRun { write, path, object, wait }).await?.result)
        };
        let without_object = |result| match result {
            AttemptResult::Admitted(_) => AttemptResult::Admitted(Value::Null),
            other => other,
        };
        let (result, sent_as) = match (write.intent, write.to_be_updated()) {
            (Intent::Delete, _) => (without_object(send(Write::Delete).await?), SentAs::Replace),
            // An empty patch keeps the object, which may be a Secret, out of the audit log.
            (Intent::Apply, Some(stored)) if stored == object => {
                (send(Write::EmptyPatch).await?, SentAs::Replace)
            }
            (intent, Some(stored)) => {
                let applier = if plan.is_helm() {
                    Applier::helm(stored, plan.helm_method)
                } else {
                    Applier::likeliest(stored)
                };
                let forces_conflicts = plan.helm_method == Some(Method::ClientSide)
                    || plan.command.as_ref().is_some_and(|facts| facts.forces_conflicts);
                let update = Update {
                    client,
                    runner,
                    path,
                    object,
                    stored,
                    applier,
                    forces_conflicts,
                    wait,
                };
                match intent {
                    Intent::Replace => (update.replace(object.clone()).await?, SentAs::Replace),
                    _ => return update.dry_run().await,
                }
            }
            (_, None) => match send(Write::Create).await? {
                // The API server checks last whether the name is taken, so every other check has passed.
                AttemptResult::Rejected(rejection)
                    if rejection.kind == RejectionKind::AlreadyExists =>
                {
                    (AttemptResult::Admitted(Value::Null), SentAs::Create)
                }
                result => (result, SentAs::Create),
            },
        };
        Ok(DryRuns::new(result, sent_as, wait))
    }

    /// In a client-side write, the API server drops unknown fields and Helm only warns of them.
    fn helm_drops_unknown_fields(&self, write: &PlannedWrite) -> bool {
        let wrote_client_side =
            || write.stored().is_some_and(|stored| Applier::helm(stored, None).wrote_client_side());
        self.plan.helm_method.map_or_else(wrote_client_side, |method| method == Method::ClientSide)
            && !self.plan.changes_schema_of(&write.object)
    }

    fn helm_may_create_by_apply(&self, write: &PlannedWrite) -> bool {
        let is_named_manifest = write.object.location.is_some() && !write.object.name().is_empty();
        let may_apply = self.plan.is_helm() && self.plan.helm_method != Some(Method::ClientSide);
        may_apply && is_named_manifest && write.to_be_updated().is_none()
    }

    /// Helm 4 creates an object by a server-side apply, which refuses more than a POST does.
    async fn try_as_apply(
        &self,
        path: &ObjectPath,
        object: &Value,
        wait: Wait,
    ) -> Result<Option<Rejection>, DryRunError> {
        // With a uid, an apply cannot create the object even if it were not a dry run. The API server checks the
        // uid only after the errors that count here.
        let mut object = object.clone();
        json::set(&mut object, &["metadata", "uid"], uuid::Uuid::nil().to_string());
        let (write, object) = (Write::Apply { manager: "helm", force: true }, &object);
        let result = self.runner.send(DryRun { write, path, object, wait }).await?.result;
        let counts = |rejection: &&Rejection| {
            matches!(
                rejection.kind,
                RejectionKind::NotAppliable | RejectionKind::Forbidden { resource: Some(_) }
            )
        };
        Ok(result.rejection().filter(counts).cloned())
    }
}
