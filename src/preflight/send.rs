//! Sends the dry runs of a plan, and records what comes back.

use std::collections::HashMap;

use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::Value;

use super::{
    attempts::{Attempts, DryRuns, PodAttempts, SentAs, UnreachableWebhook, WriteAttempts},
    chain::ChainEntry,
    helm::Method,
    lookup::MAX_CONCURRENT_REQUESTS,
    ownership::Applier,
    plan::{Purpose, ReleasePlan},
    planned_write::PlannedWrite,
    pods, unknown_fields,
    update::Update,
};
use crate::{
    client::{AttemptResult, Client, DryRun, DryRunError, DryRunner, ObjectPath, Wait, Write},
    fields::workload,
    model::{WebhookId, json},
    progress::Progress,
    rejection::{FieldFault, Rejection, RejectionKind, Stage},
};

/// A dry run that calls a broken webhook mostly waits and causes little load, so many more of those
/// can run at the same time.
const MAX_CONCURRENT_WITH_BROKEN_WEBHOOK: usize = 128;

/// One result for each of the plan's writes.
pub async fn all(
    client: &Client,
    runner: &DryRunner<'_>,
    plan: &ReleasePlan,
) -> Result<Vec<WriteAttempts>, DryRunError> {
    let progress = Progress::new(plan.writes.len(), "Dry runs: {pos} of {len}");
    let sender = Sender { client, runner, plan, progress };
    let jobs = plan
        .writes
        .iter()
        .zip(&plan.chains)
        .enumerate()
        .map(|(position, (write, chain))| Job { position, write, chain });
    let (with_broken_webhook, others) =
        jobs.partition(|job| job.chain.iter().any(|entry| plan.health.status(entry).is_broken()));
    let (mut done, done_with_broken_webhook) = futures::try_join!(
        sender.run(others, MAX_CONCURRENT_REQUESTS),
        sender.run(with_broken_webhook, MAX_CONCURRENT_WITH_BROKEN_WEBHOOK)
    )?;
    done.extend(done_with_broken_webhook);
    done.sort_by_key(|(position, _)| *position);
    Ok(done.into_iter().map(|(_, attempts)| attempts).collect())
}

#[derive(Clone, Copy)]
struct Job<'a> {
    position: usize,
    write: &'a PlannedWrite,
    chain: &'a [ChainEntry],
}

type Unreachable = HashMap<WebhookId, UnreachableWebhook>;

struct Sender<'a> {
    client: &'a Client,
    runner: &'a DryRunner<'a>,
    plan: &'a ReleasePlan,
    progress: Progress,
}

impl Sender<'_> {
    /// Each job is told which webhooks the finished jobs could not reach, so that it does not wait
    /// for them again.
    async fn run(
        &self,
        jobs: Vec<Job<'_>>,
        at_once: usize,
    ) -> Result<Vec<(usize, WriteAttempts)>, DryRunError> {
        let (mut jobs, mut running) = (jobs.into_iter(), FuturesUnordered::new());
        let (mut done, mut unreachable) = (Vec::new(), Unreachable::new());
        loop {
            for job in jobs.by_ref().take(at_once - running.len()) {
                let unreachable = unreachable.clone();
                running.push(async move { (job, self.object_and_pod(job, &unreachable).await) });
            }
            let Some((job, attempts)) = running.next().await else { return Ok(done) };
            let attempts = attempts?;
            unreachable.extend(
                attempts.unreachable_webhooks(job.chain).into_iter().map(|w| (w.id.clone(), w)),
            );
            done.push((job.position, attempts));
            self.progress.step();
        }
    }

    async fn object_and_pod(
        &self,
        job: Job<'_>,
        unreachable: &Unreachable,
    ) -> Result<WriteAttempts, DryRunError> {
        let (of_pod, of_object): (Vec<_>, Vec<_>) =
            job.chain.iter().partition(|entry| entry.for_pods);
        let of_object = self.try_write(job.write, &of_object, unreachable).await?;
        let pod = self.pod_of(job.write, &of_object);
        let Some((mut pod, as_written)) = pod else {
            return Ok(WriteAttempts { of_object, of_pod: None });
        };
        let attempts = match self.should_dry_run_pod(job.write, &of_object) {
            true => self.try_pod(&mut pod, &of_pod, unreachable).await?,
            false => Attempts::NotTried,
        };
        Ok(WriteAttempts {
            of_object,
            of_pod: Some(PodAttempts { pod, as_written, attempts }.into()),
        })
    }

    /// The pod that the controller will create, and that pod as the user wrote it.
    fn pod_of(&self, write: &PlannedWrite, attempts: &Attempts) -> Option<(PlannedWrite, Value)> {
        if self.plan.purpose == Purpose::Forecast && !pods::will_start(&write.object) {
            return None;
        }
        let as_written = workload::pod_of(&self.plan.input(&write.object.value).object())?;
        // A controller builds its pods from the stored workload. That has the patches of webhooks,
        // and no unknown fields.
        let mut workload = write.object.value.clone();
        if let Attempts::Made(dry_runs) = attempts {
            match &dry_runs.result {
                AttemptResult::Admitted(admitted) if !admitted.is_null() => {
                    workload = admitted.clone()
                }
                _ => drop(unknown_fields::remove(&mut workload, &dry_runs.unknown_fields)),
            }
        }
        Some((pods::of(&workload)?, as_written))
    }

    /// False if a dry run of the pod would only repeat the workload's error, such as an invalid
    /// field or a missing namespace.
    fn should_dry_run_pod(&self, workload: &PlannedWrite, attempts: &Attempts) -> bool {
        let rejection = match attempts {
            Attempts::NotTried => return false,
            Attempts::SkippedAsUnreachable(_) => None,
            Attempts::Made(dry_runs) => dry_runs.result.rejection(),
        };
        rejection.is_none_or(|rejection| match &rejection.kind {
            RejectionKind::Invalid { fields, .. } => {
                fields.iter().any(|field| field.fault == FieldFault::Immutable)
            }
            RejectionKind::NamespaceMissing { .. } | RejectionKind::NamespaceTerminating { .. } => {
                false
            }
            _ => {
                rejection.stage() != Stage::Decoding
                    && self
                        .plan
                        .contents
                        .missing_object_in_release(&workload.object, rejection)
                        .is_none()
            }
        })
    }

    async fn try_pod(
        &self,
        pod: &mut PlannedWrite,
        chain: &[&ChainEntry],
        unreachable: &Unreachable,
    ) -> Result<Attempts, DryRunError> {
        let attempts = self.try_write(pod, chain, unreachable).await?;
        let Attempts::Made(first) = &attempts else { return Ok(attempts) };
        let missing = first.result.rejection().and_then(|rejection| {
            self.plan.contents.missing_object_in_release(&pod.object, rejection)
        });
        if first.wait == Wait::Brief
            || missing.is_none_or(|missing| missing.kind != "ServiceAccount")
        {
            return Ok(attempts);
        }
        pods::use_default_account(pod);
        Ok(match self.try_write(pod, chain, unreachable).await? {
            Attempts::Made(second) => {
                Attempts::Made(Box::new(DryRuns { used_default_account: true, ..*second }))
            }
            other => other,
        })
    }

    async fn try_write(
        &self,
        write: &PlannedWrite,
        chain: &[&ChainEntry],
        unreachable: &Unreachable,
    ) -> Result<Attempts, DryRunError> {
        let Some(path) = write.path() else { return Ok(Attempts::NotTried) };
        let mut fail_closed_calls =
            chain.iter().filter(|entry| entry.certain && entry.webhook.fails_closed());
        if let Some(webhook) =
            fail_closed_calls.find_map(|entry| unreachable.get(&entry.webhook.id))
        {
            return Ok(Attempts::SkippedAsUnreachable(webhook.clone()));
        }
        let health = &self.plan.health;
        let wait =
            if chain.iter().any(|entry| health.blocks(entry)) { Wait::Brief } else { Wait::Full };

        let mut object = write.object.value.clone();
        let mut dry_runs = self.create_or_update(write, &path, &object, wait).await?;
        let unknown_fields = match dry_runs.result.rejection().map(|rejection| &rejection.kind) {
            Some(RejectionKind::Undecodable { unknown_fields })
                if self.helm_drops_unknown_fields(write) =>
            {
                unknown_fields::remove(&mut object, unknown_fields)
            }
            _ => Vec::new(),
        };
        if !unknown_fields.is_empty() {
            dry_runs = self.create_or_update(write, &path, &object, wait).await?;
        }
        // An internal error may be temporary, so the dry run is retried once.
        if dry_runs
            .result
            .rejection()
            .is_some_and(|rejection| rejection.kind == RejectionKind::Internal)
        {
            dry_runs = self.create_or_update(write, &path, &object, wait).await?;
        }

        let would_pass = |rejection| {
            self.plan.contents.missing_object_in_release(&write.object, rejection).is_some()
        };
        if dry_runs.result.rejection().is_none_or(would_pass)
            && self.helm_may_create_by_apply(write)
        {
            let may_hang = chain.iter().any(|entry| health.status(entry).is_broken());
            dry_runs.refused_as_apply = self
                .try_as_apply(&path, &object, if may_hang { Wait::Brief } else { Wait::Full })
                .await?;
        }
        Ok(Attempts::Made(Box::new(DryRuns { unknown_fields, ..dry_runs })))
    }

    async fn create_or_update(
        &self,
        write: &PlannedWrite,
        path: &ObjectPath,
        object: &Value,
        wait: Wait,
    ) -> Result<DryRuns, DryRunError> {
        let Self { client, runner, plan, .. } = *self;
        // An empty patch keeps the object, which may be a Secret, out of the audit log.
        if write.stored() == Some(object) {
            let attempt =
                runner.send(DryRun { write: Write::EmptyPatch, path, object, wait }).await?;
            return Ok(DryRuns::new(attempt.result, SentAs::Replace, wait));
        }
        if let Some(stored) = write.to_be_updated() {
            let applier =
                if plan.is_helm() { Applier::helm(stored) } else { Applier::likeliest(stored) };
            return Update { client, runner, path, object, stored, applier, wait }.dry_run().await;
        }
        let result = runner.send(DryRun { write: Write::Create, path, object, wait }).await?.result;
        // The API server checks last whether the name is taken. So AlreadyExists, for a hook that
        // will be deleted first, means that every other check has passed.
        let exists = result
            .rejection()
            .is_some_and(|rejection| rejection.kind == RejectionKind::AlreadyExists);
        let result = if exists { AttemptResult::Admitted(Value::Null) } else { result };
        Ok(DryRuns::new(result, SentAs::Create, wait))
    }

    /// In a client-side write, the API server drops unknown fields and Helm only warns of them.
    fn helm_drops_unknown_fields(&self, write: &PlannedWrite) -> bool {
        write.stored().and_then(Method::of).or(self.plan.helm_method) == Some(Method::ClientSide)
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
        // With a uid, an apply cannot create the object. That is checked after what is asked here.
        let mut object = object.clone();
        json::set(&mut object, &["metadata", "uid"], uuid::Uuid::nil().to_string());
        let (write, object) = (Write::Apply { manager: "helm", force: true }, &object);
        let result = self.runner.send(DryRun { write, path, object, wait }).await?.result;
        Ok(result
            .rejection()
            .filter(|rejection| rejection.kind == RejectionKind::NotAppliable)
            .cloned())
    }
}
