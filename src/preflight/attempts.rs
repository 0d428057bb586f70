//! What the dry runs of one object have shown.

use serde_json::Value;

use super::{chain::ChainEntry, planned_write::PlannedWrite};
use crate::{
    client::{AttemptResult, Wait},
    model::{Code, Link, WebhookId},
    rejection::{Callee, ConflictingField, FailedCall, Rejection},
};

/// The dry runs of an object, and those of the pod that its controller will create.
pub struct WriteAttempts {
    pub of_object: Attempts,
    /// `None` for an object that makes no pods.
    pub of_pod: Option<Box<PodAttempts>>,
}

pub struct PodAttempts {
    /// It is made from the workload as the API server would store it.
    pub pod: PlannedWrite,
    /// The same pod, made from what the user wrote.
    pub as_written: Value,
    pub attempts: Attempts,
}

/// How the dry run that gave the result was sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SentAs {
    Create,
    Replace,
    Apply { manager: &'static str },
}

pub enum Attempts {
    /// No dry run was sent. The reason is in the object's `Lookup` or, for a pod, in its workload's
    /// dry run.
    NotTried,
    /// No dry run was sent, because an earlier object's dry run could not reach this webhook, and
    /// this one would fail in the same way.
    SkippedAsUnreachable(UnreachableWebhook),
    Made(Box<DryRuns>),
}

/// A webhook that no probe found broken, and that a dry run could not reach.
#[derive(Clone)]
pub struct UnreachableWebhook {
    pub id: WebhookId,
    pub code: Code,
}

pub struct DryRuns {
    /// The result of the dry run that comes closest to the real write.
    pub result: AttemptResult,
    pub sent_as: SentAs,
    pub wait: Wait,
    /// The fields that a server-side apply would have to take over from another manager.
    pub conflicts: Vec<ConflictingField>,
    /// `result` is that of a server-side apply. A client-side one may differ, and could not be tried.
    pub only_server_side: bool,
    /// The fields that the kind does not have. They were taken out before the dry run of `result`.
    pub unknown_fields: Vec<String>,
    /// Helm 4 would create the object by a server-side apply. This is the API server's rejection of
    /// that apply.
    pub refused_as_apply: Option<Rejection>,
    /// The pod was tried under the default ServiceAccount, because its own comes with the release.
    pub used_default_account: bool,
}

impl DryRuns {
    pub fn new(result: AttemptResult, sent_as: SentAs, wait: Wait) -> Self {
        Self {
            result,
            sent_as,
            wait,
            conflicts: Vec::new(),
            only_server_side: false,
            unknown_fields: Vec::new(),
            refused_as_apply: None,
            used_default_account: false,
        }
    }

    /// The entry of `chain` whose call made the dry run fail. `None` after `Wait::Brief`, because
    /// the write is then already known to be blocked.
    pub fn failed_call<'a>(
        &self,
        chain: &[&'a ChainEntry],
    ) -> Option<(&'a ChainEntry, &FailedCall)> {
        let call = self.result.rejection()?.failed_call().filter(|_| self.wait == Wait::Full)?;
        let called = chain.iter().find(|entry| match &call.callee {
            Callee::Webhook(name) => entry.webhook.id.name == *name,
            Callee::Converter { .. } | Callee::Unnamed => entry.webhook.converts().is_some(),
        });
        Some((called?, call))
    }
}

impl WriteAttempts {
    /// The webhooks whose calls have failed in a way that does not depend on the object.
    pub fn unreachable_webhooks(&self, chain: &[ChainEntry]) -> Vec<UnreachableWebhook> {
        let chain: Vec<_> = chain.iter().collect();
        let unreachable = [&self.of_object]
            .into_iter()
            .chain(self.of_pod.iter().map(|pod| &pod.attempts))
            .filter_map(|attempts| {
                let Attempts::Made(dry_runs) = attempts else { return None };
                let (entry, &FailedCall { code, .. }) = dry_runs.failed_call(&chain)?;
                (code == Code::CallTimeout || code.breaks(Link::Network))
                    .then(|| UnreachableWebhook { id: entry.webhook.id.clone(), code })
            });
        unreachable.collect()
    }
}
