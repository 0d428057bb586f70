//! What the dry runs of one write have shown.

use super::chain::ChainEntry;
use crate::{
    client::{AttemptResult, Wait},
    model::{Code, Link, WebhookId},
    rejection::{Callee, ConflictingField, FailedCall, Rejection},
};

/// How the dry run that gave the result was sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SentAs {
    Create,
    Replace,
    Apply { manager: &'static str },
}

pub enum Attempts {
    /// No dry run was sent. The reason is in the write's `Lookup` or `Intent`, or in the dry run of
    /// the write that causes it.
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
    /// Its namespace does not exist yet, and it was admitted in `stand_in::NAMESPACE` instead.
    pub passed_in_stand_in: bool,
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
            passed_in_stand_in: false,
        }
    }

    /// The entry of `chain` whose call made the dry run fail. `None` after `Wait::Brief`, because
    /// the write is then already known to be blocked.
    pub fn failed_call<'a>(
        &self,
        chain: &'a [ChainEntry],
    ) -> Option<(&'a ChainEntry, &FailedCall)> {
        let call = self.result.rejection()?.failed_call().filter(|_| self.wait == Wait::Full)?;
        let called = chain.iter().find(|entry| match &call.callee {
            Callee::Webhook(name) => entry.webhook.id.name == *name,
            Callee::Converter { .. } | Callee::Unnamed => entry.webhook.converts().is_some(),
        });
        Some((called?, call))
    }
}

impl Attempts {
    pub fn dry_runs(&self) -> Option<&DryRuns> {
        if let Self::Made(dry_runs) = self { Some(dry_runs) } else { None }
    }

    /// The object as the API server would store it, if it has told us.
    pub fn admitted(&self) -> Option<&serde_json::Value> {
        match &self.dry_runs()?.result {
            AttemptResult::Admitted(object) if !object.is_null() => Some(object),
            _ => None,
        }
    }

    pub fn rejection(&self) -> Option<&Rejection> {
        self.dry_runs()?.result.rejection()
    }

    /// The webhook whose call has failed, if that does not depend on the object.
    pub fn unreachable_webhook(&self, chain: &[ChainEntry]) -> Option<UnreachableWebhook> {
        let (entry, &FailedCall { code, .. }) = self.dry_runs()?.failed_call(chain)?;
        (code == Code::CallTimeout || code.breaks(Link::Network))
            .then(|| UnreachableWebhook { id: entry.webhook.id.clone(), code })
    }
}
