//! Finds out whose patch gets an object refused.
//!
//! The object is built again without one webhook's changes at a time, and tested against whatever
//! refused it. A webhook is blamed only if that test shows its changes to make the difference.

use std::{cmp::Reverse, sync::Arc};

use serde_json::Value;

use super::{
    built_ins,
    objections::{self, Refusal},
    replayer::Replay,
};
use crate::{
    fields::Change,
    model::{Kind, Webhook},
    rejection::Objection,
};

/// Each costs a review, if a webhook is what refuses the object.
const MAX_SINGLE_CHANGES_TRIED: usize = 20;

/// The changes of one call.
#[derive(Clone)]
pub struct Patch {
    pub webhook: Arc<Webhook>,
    pub changes: Vec<Change>,
    /// The webhook changed the workload from which this pod is made.
    pub is_inherited: bool,
}

/// What refuses the object.
pub enum Objector<'a> {
    Webhook(&'a Arc<Webhook>),
    ApiServer(Vec<Objection<'a>>),
    /// An admission policy, or an error that says too little.
    Untestable,
}

pub enum Culprits {
    /// The refusal needs the patches of all these webhooks: the object passes if any one is left out. The finding
    /// blames the last.
    Together(Vec<Arc<Webhook>>),
    /// Each is enough to get the object refused.
    Each(Vec<Arc<Webhook>>),
    Nobody,
    Unknown,
}

impl Replay<'_> {
    pub(super) async fn search(
        &self,
        objector: &Objector<'_>,
        start: &Value,
        patches: &[Patch],
    ) -> Culprits {
        if patches.is_empty() {
            return Culprits::Nobody;
        }
        let build = |keep: &dyn Fn(&Arc<Webhook>, &Change) -> bool| {
            let mut object = start.clone();
            for Patch { webhook, changes, .. } in patches {
                changes
                    .iter()
                    .filter(|change| keep(webhook, change))
                    .for_each(|change| change.apply_to(&mut object));
            }
            self.chain.built_ins.fill_defaults(&mut object);
            self.chain.built_ins.run_plugins(&mut object);
            object
        };
        let refuses = async |object: Value| self.refuses(objector, &object).await;
        if refuses(build(&|_, _| true)).await != Some(true) {
            return Culprits::Unknown;
        }
        // In the order of their last patches.
        let mut webhooks: Vec<&Arc<Webhook>> = Vec::new();
        for patch in patches {
            webhooks.retain(|earlier| **earlier != patch.webhook);
            webhooks.push(&patch.webhook);
        }

        let mut needed = Vec::new();
        for &webhook in &webhooks {
            let without = build(&|other, _| other != webhook);
            let left = match objector {
                Objector::ApiServer(all) => objections::use_of_quota(all, &without),
                Objector::Webhook(_) | Objector::Untestable => None,
            };
            needed.extend((refuses(without).await == Some(false)).then(|| (left, webhook.clone())));
        }
        if !needed.is_empty() {
            // Of those that exceed a quota together, the one that takes the most comes last.
            needed.sort_by_key(|(left, _)| Reverse(*left));
            return Culprits::Together(needed.into_iter().map(|(_, webhook)| webhook).collect());
        }

        match refuses(build(&|_, _| false)).await {
            None => Culprits::Unknown,
            Some(false) => {
                let mut enough = Vec::new();
                for webhook in webhooks {
                    let is_enough =
                        refuses(build(&|other, _| other == webhook)).await == Some(true);
                    enough.extend(is_enough.then(|| webhook.clone()));
                }
                if enough.is_empty() { Culprits::Unknown } else { Culprits::Each(enough) }
            }
            // One webhook may both repair the input and add something that is refused.
            Some(true) => {
                for webhook in webhooks {
                    let is_added = |change: &Change| change.old.is_none() && change.path.is_item();
                    if refuses(build(&|other, change| other != webhook || !is_added(change))).await
                        == Some(false)
                    {
                        return Culprits::Each(vec![webhook.clone()]);
                    }
                }
                let each = patches
                    .iter()
                    .flat_map(|patch| patch.changes.iter().map(move |one| (&patch.webhook, one)));
                for (webhook, left_out) in each.take(MAX_SINGLE_CHANGES_TRIED) {
                    if refuses(build(&|_, change| change != left_out)).await == Some(false) {
                        return Culprits::Each(vec![webhook.clone()]);
                    }
                }
                Culprits::Nobody
            }
        }
    }

    /// `None` if that cannot be told.
    async fn refuses(&self, objector: &Objector<'_>, object: &Value) -> Option<bool> {
        match objector {
            Objector::Untestable => None,
            Objector::Webhook(webhook) => {
                let with_identity =
                    (webhook.id.kind == Kind::Validating).then(|| built_ins::with_identity(object));
                let outcome = self.ask(webhook, with_identity.as_ref().unwrap_or(object)).await;
                (!outcome.is_unseen()).then_some(outcome.ends_the_write())
            }
            Objector::ApiServer(objections) => {
                let refusal = Refusal { refused: &self.end, stored: self.chain.stored };
                // One error often brings others with it, which the test here does not reproduce.
                let reproduced =
                    objections.iter().filter(|one| refusal.holds(one, &self.end) == Some(true));
                let results: Vec<_> = reproduced.map(|one| refusal.holds(one, object)).collect();
                let is_decided = !results.is_empty() && !results.contains(&None);
                if results.contains(&Some(true)) { Some(true) } else { is_decided.then_some(false) }
            }
        }
    }
}
