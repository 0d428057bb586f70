//! One object after its dry runs, and after those of the writes that it causes.

use serde_json::Value;

use super::{
    attempts::{Attempts, SentAs},
    caused::WriteRole,
    chain::ChainEntry,
    plan::ReleasePlan,
    planned_write::{Intent, PlannedWrite},
    waiting::ReadRights,
};
use crate::{
    client::{AttemptResult, NotSent},
    replay::{SentWrite, ServerOutcome, WriteMethod},
};

pub struct TriedObject<'a> {
    pub(super) plan: &'a ReleasePlan,
    /// Among the plan's writes.
    pub(super) position: usize,
    pub(super) own: AttemptedWrite,
    pub(super) caused: Vec<AttemptedWrite>,
    /// Of what Helm reads while it waits for the object.
    pub(super) read_rights: Vec<ReadRights>,
}

pub(super) struct AttemptedWrite {
    pub role: WriteRole,
    /// A caused write is built from the object that causes it, in the form in which the API server would store
    /// that.
    pub write: PlannedWrite,
    /// For a pod, the same pod made from what the user wrote.
    pub as_written: Option<Value>,
    /// Whether the release makes this write happen. False for the pod of a workload that needs no new pods.
    pub is_due: bool,
    pub chain: Vec<ChainEntry>,
    pub attempts: Attempts,
}

impl TriedObject<'_> {
    pub(super) fn all(&self) -> impl Iterator<Item = &AttemptedWrite> {
        [&self.own].into_iter().chain(&self.caused)
    }

    /// The write in the form that `replay` takes. `None` if it cannot be replayed.
    pub(super) fn sent<'a>(&self, attempted: &'a AttemptedWrite) -> Option<SentWrite<'a>> {
        let AttemptedWrite { write, as_written, attempts, .. } = attempted;
        let dry_runs = attempts.dry_runs().filter(|_| write.intent != Intent::Delete)?;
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
        let object = &write.object.value;
        let input = self.plan.input(as_written.as_ref().unwrap_or(object));
        Some(SentWrite { resource: write.resource.as_ref()?, object, method, input, outcome })
    }

    /// For a pod, the write of the workload that it is made from.
    pub(super) fn workload_of(&self, attempted: &AttemptedWrite) -> Option<SentWrite<'_>> {
        self.sent(&self.own).filter(|_| attempted.role == WriteRole::Pod)
    }
}
