//! A plan together with its dry runs, and each of its writes in the form that `replay` takes.

use serde_json::Value;

use super::{
    attempts::{Attempts, SentAs, WriteAttempts},
    plan::{self, Purpose, ReleasePlan},
    planned_write::PlannedWrite,
    release::Release,
    send,
};
use crate::{
    check::Checker,
    client::{AttemptResult, DryRunError, DryRunner, NotSent},
    model::{ApiResource, Snapshot},
    replay::{SentWrite, ServerOutcome, WriteMethod},
};

pub struct Rehearsal {
    pub(super) plan: ReleasePlan,
    /// One for each of the plan's writes.
    pub(super) attempts: Vec<WriteAttempts>,
}

impl Rehearsal {
    pub async fn of_manifests(
        checker: &Checker,
        cluster: Snapshot,
        release: Release,
    ) -> Result<Self, DryRunError> {
        Self::of_plan(
            checker,
            plan::make(checker, cluster, release, Purpose::TraceOfManifests).await?,
        )
        .await
    }

    /// An update of `stored` that changes nothing.
    pub async fn of_update(
        checker: &Checker,
        cluster: Snapshot,
        resource: ApiResource,
        stored: Value,
    ) -> Result<Self, DryRunError> {
        Self::of_plan(checker, plan::of_stored(cluster, resource, stored.clone(), Some(stored)))
            .await
    }

    /// A create of an object that is derived from a stored one.
    pub async fn of_create(
        checker: &Checker,
        cluster: Snapshot,
        resource: ApiResource,
        object: Value,
    ) -> Result<Self, DryRunError> {
        Self::of_plan(checker, plan::of_stored(cluster, resource, object, None)).await
    }

    pub(super) async fn of_plan(checker: &Checker, plan: ReleasePlan) -> Result<Self, DryRunError> {
        let runner =
            DryRunner::new(&checker.client, &plan.cluster, checker.policy.excluded_from_reviews());
        let attempts = send::all(&checker.client, &runner, &plan).await?;
        Ok(Self { plan, attempts })
    }

    /// It includes the namespaces that the manifests would create.
    pub fn cluster(&self) -> &Snapshot {
        &self.plan.cluster
    }

    /// The write of the object, and that of its pod.
    pub(super) fn sent<'a>(
        &self,
        write: &'a PlannedWrite,
        attempts: &'a WriteAttempts,
    ) -> (Option<SentWrite<'a>>, Option<SentWrite<'a>>) {
        let of_pod = attempts.of_pod.as_ref();
        (
            self.sent_write(write, &write.object.value, &attempts.of_object),
            of_pod.and_then(|pod| self.sent_write(&pod.pod, &pod.as_written, &pod.attempts)),
        )
    }

    fn sent_write<'a>(
        &self,
        write: &'a PlannedWrite,
        as_written: &'a Value,
        attempts: &'a Attempts,
    ) -> Option<SentWrite<'a>> {
        let Attempts::Made(dry_runs) = attempts else { return None };
        let outcome = match &dry_runs.result {
            // An aggregated API has its own admission, which may call other webhooks or none.
            AttemptResult::NotSent(NotSent::AggregatedApi | NotSent::MaybeAggregatedApi) => {
                return None;
            }
            AttemptResult::Rejected(rejection)
                if dry_runs.only_server_side
                    || self
                        .plan
                        .contents
                        .missing_object_in_release(&write.object, rejection)
                        .is_some() =>
            {
                ServerOutcome::Unknown
            }
            result => result.into(),
        };
        let method = match dry_runs.sent_as {
            SentAs::Create => WriteMethod::Create,
            SentAs::Replace => WriteMethod::Replace { stored: write.stored()? },
            SentAs::Apply { manager } => WriteMethod::Apply { stored: write.stored()?, manager },
        };
        let input = self.plan.input(as_written);
        Some(SentWrite {
            resource: write.resource.as_ref()?,
            object: &write.object.value,
            method,
            input,
            outcome,
        })
    }
}
