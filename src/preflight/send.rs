//! Takes each object of a plan through its dry runs, and through those of the writes that it causes.

use serde_json::Value;

use super::{
    attempts::Attempts,
    bounded::{self, Pace},
    caused::{self, WriteRole},
    chain,
    plan::{PlanEntry, Purpose, ReleasePlan},
    planned_write::{Intent, PlannedWrite},
    tried_object::{AttemptedWrite, TriedObject},
    try_read::ReadTrier,
    try_write::WriteTrier,
    unknown_fields,
};
use crate::{
    check::Checker,
    client::{AttemptResult, DryRunError, Wait},
    fields::{pattern, workload},
    model::Operation,
    progress::Progress,
    rejection::{FieldFault, RejectionKind, Stage},
};

/// Gives what `then` makes of each object once it has been tried, in the order of the plan.
pub async fn try_each<T>(
    checker: &Checker,
    plan: &ReleasePlan,
    then: impl AsyncFn(TriedObject<'_>) -> T,
) -> Result<Vec<T>, DryRunError> {
    let progress = Progress::new(plan.writes.len(), "Dry runs: {pos} of {len}");
    let sender = Sender {
        plan,
        trier: WriteTrier::new(checker, plan),
        read_trier: ReadTrier::new(&checker.client),
    };
    let work = async |(position, entry): (usize, &PlanEntry)| {
        let result = then(sender.try_object(position, entry.write.unpack()).await?).await;
        progress.step();
        Ok::<_, DryRunError>((position, result))
    };
    let jobs = plan.writes.iter().enumerate().map(|job| (job, job.1.write.weight()));
    let (may_hang, others) =
        jobs.partition(|((_, entry), _)| entry.chain.iter().any(|own| plan.health.may_hang(own)));
    let (mut done, more) = futures::try_join!(
        bounded::map(others, Pace::Usual, &work),
        bounded::map(may_hang, Pace::MostlyWaiting, &work)
    )?;
    done.extend(more);
    done.sort_by_key(|(position, _)| *position);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}

struct Sender<'a> {
    plan: &'a ReleasePlan,
    trier: WriteTrier<'a>,
    read_trier: ReadTrier<'a>,
}

impl<'a> Sender<'a> {
    async fn try_object(
        &self,
        position: usize,
        write: PlannedWrite,
    ) -> Result<TriedObject<'a>, DryRunError> {
        let plan = self.plan;
        let own = self.attempt(self.planned(WriteRole::Own, write)).await?;
        let mut caused = Vec::new();
        if plan.purpose == Purpose::Forecast {
            let history = plan.history.iter().filter(|_| own.write.object.is_release_secret());
            let by_helm = history.flat_map(|history| history.other_writes(&own.write.object.value));
            for (role, write) in by_helm.chain(caused::hook_deletion(&own.write, plan.is_helm())) {
                caused.push(
                    self.attempt_if(
                        role != WriteRole::FirstRecordUpdate,
                        self.planned(role, write),
                    )
                    .await?,
                );
            }
        }
        if caused::reaches_controller(&own.write)
            && workload::template_pointer(&own.write.object.value).is_some()
        {
            caused.extend(self.follow_controller(&own).await?);
        }
        let mut read_rights = Vec::new();
        for read in plan.command.iter().flat_map(|command| command.waits.reads_for(&own.write)) {
            read_rights.extend(self.read_trier.try_read(read).await);
        }
        Ok(TriedObject { plan, position, own, caused, read_rights })
    }

    async fn follow_controller(
        &self,
        own: &AttemptedWrite,
    ) -> Result<Vec<AttemptedWrite>, DryRunError> {
        let (is_forecast, stored) = (
            self.plan.purpose == Purpose::Forecast,
            own.write.stored().filter(|_| own.write.operation() != Some(Operation::Create)),
        );
        let mut workload = as_stored(own);
        let has_passed = own.attempts.dry_runs().is_some_and(|made| {
            made.passed_in_stand_in || matches!(made.result, AttemptResult::Admitted(_))
        });
        let mut caused = Vec::new();
        let before_pods =
            if is_forecast { caused::before_pods(&workload, stored) } else { Vec::new() };
        let is_due = !caused::needs_no_new_pod(&workload, stored);
        for (role, write) in before_pods {
            let planned = self.planned(role, write);
            // The dry run of a ControllerRevision is worth sending only if a webhook matches it.
            let is_worth_it = role != WriteRole::ControllerRevision || !planned.chain.is_empty();
            let attempted = self.attempt_if(has_passed && is_worth_it, planned).await?;
            // The pods come from the ReplicaSet or the Job, which a webhook may have patched too.
            let template = attempted
                .attempts
                .admitted()
                .and_then(|admitted| admitted.pointer("/spec/template"));
            let own_template = workload::template_pointer(&workload)
                .and_then(|pointer| workload.pointer_mut(pointer));
            if let Some((own_template, template)) = own_template.zip(template) {
                *own_template = template.clone();
            }
            caused.push(attempted);
        }
        if let Some(pod) =
            caused::pod(&workload).filter(|_| !is_forecast || caused::wants_pods(&workload))
        {
            drop(workload);
            let as_written = workload::pod_of(&self.plan.input(&own.write.object.value).object());
            let planned =
                AttemptedWrite { as_written, is_due, ..self.planned(WriteRole::Pod, pod) };
            caused.push(match has_passed || self.is_pod_worth_a_dry_run(own) {
                true => self.attempt_pod(planned).await?,
                false => planned,
            });
        }
        Ok(caused)
    }

    /// False if a dry run of the pod would only repeat the workload's error, such as an invalid
    /// field or a missing namespace.
    fn is_pod_worth_a_dry_run(&self, workload: &AttemptedWrite) -> bool {
        if let Attempts::NotTried = workload.attempts {
            return workload.write.operation().is_none();
        }
        workload.attempts.rejection().is_none_or(|rejection| match &rejection.kind {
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
                        .missing_object_in_release(&workload.write.object, rejection)
                        .is_none()
            }
        })
    }

    async fn attempt_pod(&self, pod: AttemptedWrite) -> Result<AttemptedWrite, DryRunError> {
        let mut pod = self.attempt(pod).await?;
        let missing = pod.attempts.rejection().and_then(|rejection| {
            self.plan.contents.missing_object_in_release(&pod.write.object, rejection)
        });
        let was_awaited = pod.attempts.dry_runs().is_some_and(|made| made.wait == Wait::Full);
        if was_awaited && missing.is_some_and(|missing| missing.kind == "ServiceAccount") {
            caused::use_default_account(&mut pod.write.object.value);
            pod = self.attempt(pod).await?;
            if let Attempts::Made(second) = &mut pod.attempts {
                second.used_default_account = true;
            }
        }
        Ok(pod)
    }

    fn planned(&self, role: WriteRole, write: PlannedWrite) -> AttemptedWrite {
        let cluster = &self.plan.cluster;
        let mut chain = chain::of_write(&write, role, self.plan.webhooks_to_forecast(), cluster);
        chain.extend(
            write.resource.as_ref().and_then(|resource| chain::of_conversion(resource, cluster)),
        );
        AttemptedWrite {
            role,
            write,
            as_written: None,
            is_due: true,
            chain,
            attempts: Attempts::NotTried,
        }
    }

    async fn attempt_if(
        &self,
        is_wanted: bool,
        planned: AttemptedWrite,
    ) -> Result<AttemptedWrite, DryRunError> {
        if is_wanted { self.attempt(planned).await } else { Ok(planned) }
    }

    async fn attempt(&self, mut attempted: AttemptedWrite) -> Result<AttemptedWrite, DryRunError> {
        let AttemptedWrite { write, chain, attempts, .. } = &mut attempted;
        *attempts = Box::pin(self.trier.try_write(write, chain)).await?;
        // Helm ignores a 404 when it deletes. No webhook was called then, so the write counts as not tried.
        if write.intent == Intent::Delete
            && attempts
                .rejection()
                .is_some_and(|own| own.http_code == Some(404) && own.webhook().is_none())
        {
            *attempts = Attempts::NotTried;
        }
        if let Attempts::Made(made) = attempts
            && let AttemptResult::Admitted(result) = &made.result
        {
            chain::correct_after_admission(chain, write, result, &self.plan.cluster);
        }
        Ok(attempted)
    }
}

/// A controller works from the stored workload. That has the patches of webhooks, and no unknown fields.
fn as_stored(own: &AttemptedWrite) -> Value {
    let unchanged = own.write.stored().filter(|_| own.write.operation().is_none());
    let mut workload =
        own.attempts.admitted().or(unchanged).unwrap_or(&own.write.object.value).clone();
    own.attempts
        .dry_runs()
        .into_iter()
        .for_each(|made| drop(unknown_fields::remove(&mut workload, &made.unknown_fields)));
    pattern::remove(&mut workload, "metadata/managedFields");
    workload
}
