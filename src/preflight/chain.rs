//! Which webhooks the API server will call for a write.
//!
//! That is a forecast from the manifest. A dry run that is admitted corrects it.

use std::{cell::LazyCell, sync::Arc};

use serde_json::Value;

use super::{
    caused::{self, WriteRole},
    ownership::Applier,
    planned_write::{Intent, PlannedWrite},
};
use crate::{
    matching::{self, Match, Request},
    model::{ApiResource, Kind, Snapshot, Webhook},
    replay::with_defaults,
};

#[derive(Clone)]
pub struct ChainEntry {
    pub webhook: Arc<Webhook>,
    /// False if only the API server can tell whether the webhook is called.
    pub certain: bool,
    pub role: WriteRole,
    /// A dry run was admitted, and it would have called this webhook if the real write does.
    pub passed: bool,
}

/// The conversion webhook of a kind. It is sure to be called only for another version than the stored one.
pub fn of_conversion(resource: &ApiResource, snapshot: &Snapshot) -> Option<ChainEntry> {
    snapshot.webhooks.iter().find_map(|webhook| {
        let crd = webhook
            .converts()
            .filter(|crd| crd.group == resource.group && crd.kind == resource.kind)?;
        Some(ChainEntry {
            webhook: webhook.clone(),
            certain: crd.stored_version != resource.version,
            role: WriteRole::Own,
            passed: false,
        })
    })
}

/// Those of `webhooks` that match the write, and then those that match the writes which it causes.
pub fn with_caused_writes(
    write: &PlannedWrite,
    webhooks: &[Arc<Webhook>],
    snapshot: &Snapshot,
) -> Vec<ChainEntry> {
    let mut chain = of_write(write, WriteRole::Own, webhooks, snapshot);
    if !webhooks.is_empty() && caused::reaches_controller(write) {
        let workload = &write.object.value;
        let pod = caused::pod(workload)
            .filter(|_| caused::wants_pods(workload))
            .map(|pod| (WriteRole::Pod, pod));
        for (role, write) in caused::before_pods(workload, None)
            .into_iter()
            .chain(pod)
            .chain(caused::hook_deletion(write, true))
        {
            chain.extend(of_write(&write, role, webhooks, snapshot));
        }
    }
    chain
}

pub fn of_write(
    write: &PlannedWrite,
    role: WriteRole,
    webhooks: &[Arc<Webhook>],
    snapshot: &Snapshot,
) -> Vec<ChainEntry> {
    let Some(bare) = request_without_objects(write) else { return Vec::new() };
    let whole = LazyCell::new(|| with_objects(bare.clone(), write, as_admission_sees_it(write)));
    let entries = webhooks.iter().filter_map(|webhook| {
        let admission = webhook.as_admission()?;
        let decision = match matching::decide(admission, &bare, snapshot) {
            by_rules if by_rules.may_call() => matching::decide(admission, &whole, snapshot),
            skipped => skipped,
        };
        let (kind, name) = (write.object.kind(), write.object.name());
        tracing::debug!(kind, name, webhook = webhook.id.name, "{decision}");
        let certain = decision.certainty() == Match::Yes;
        decision.may_call().then(|| ChainEntry {
            webhook: webhook.clone(),
            certain,
            role,
            passed: false,
        })
    });
    entries.collect()
}

/// Corrects `chain` from the object that an admitted dry run returned. `result` is null if it returned none.
pub fn correct_after_admission(
    chain: &mut Vec<ChainEntry>,
    write: &PlannedWrite,
    result: &Value,
    snapshot: &Snapshot,
) {
    let Some(bare) = request_without_objects(write).filter(|_| !chain.is_empty()) else { return };
    let object = if result.is_null() { as_admission_sees_it(write) } else { result.clone() };
    let real = with_objects(bare, write, object);
    let dry_run = Request { dry_run: true, ..real.clone() };
    chain.retain_mut(|entry| {
        let Some(admission) = entry.webhook.as_admission() else { return true };
        let [real, dry_run] = [&real, &dry_run]
            .map(|request| matching::decide(admission, request, snapshot).certainty());
        // A match condition can exclude dry runs, and an admitted dry run then says nothing about the webhook.
        entry.passed = real == Match::No || dry_run != Match::No;
        entry.certain &= real == Match::Yes;
        // A validating webhook sees just the result. A mutating one may have matched an earlier form.
        real != Match::No || entry.webhook.id.kind == Kind::Mutating
    });
}

/// `None` if the write does not reach admission, as the deletion of a missing object does not.
fn request_without_objects(write: &PlannedWrite) -> Option<Request> {
    if write.intent == Intent::Delete {
        write.stored()?;
    }
    Some(Request {
        namespace: write.object.namespace().map(Into::into),
        name: write.object.name().into(),
        ..Request::new(write.resource.clone()?, write.operation()?)
    })
}

fn with_objects(request: Request, write: &PlannedWrite, object: Value) -> Request {
    Request { object: Some(object), old_object: write.stored().cloned(), ..request }
}

fn as_admission_sees_it(write: &PlannedWrite) -> Value {
    let manifest = &write.object.value;
    with_defaults(match write.to_be_updated().filter(|_| write.intent == Intent::Apply) {
        Some(stored) => Applier::likeliest(stored).after_update(stored, manifest),
        None => manifest.clone(),
    })
}
