//! Which webhooks the API server will call for an object, and for its pods.

use std::sync::Arc;

use super::{helm, planned_write::PlannedWrite, pods};
use crate::{
    matching::{self, Match, Request},
    model::{ApiResource, Operation, Snapshot, Webhook},
};

#[derive(Clone)]
pub struct ChainEntry {
    pub webhook: Arc<Webhook>,
    /// False if only the API server can tell whether the webhook is called.
    pub certain: bool,
    /// It is called for the pods of a workload, and not for the workload itself.
    pub for_pods: bool,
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
            for_pods: false,
        })
    })
}

/// Those of `webhooks` that match the writes of the object, and then those that match its pods.
pub fn of_admission(
    write: &PlannedWrite,
    webhooks: &[Arc<Webhook>],
    snapshot: &Snapshot,
) -> Vec<ChainEntry> {
    let object_chain = matching_webhooks(write, webhooks, snapshot);
    let pod = pods::of(&write.object.value).filter(|_| pods::will_start(&write.object));
    let pod_chain = pod.map(|pod| matching_webhooks(&pod, webhooks, snapshot));
    let pod_chain =
        pod_chain.into_iter().flatten().map(|entry| ChainEntry { for_pods: true, ..entry });
    object_chain.into_iter().chain(pod_chain).collect()
}

fn matching_webhooks(
    write: &PlannedWrite,
    webhooks: &[Arc<Webhook>],
    snapshot: &Snapshot,
) -> Vec<ChainEntry> {
    let requests = requests(write);
    let entries = webhooks.iter().filter_map(|webhook| {
        let admission = webhook.as_admission()?;
        let decisions =
            requests.iter().map(|request| matching::decide(admission, request, snapshot));
        let decision = decisions.max_by_key(|decision| decision.certainty())?;
        let (kind, name) = (write.object.kind(), write.object.name());
        tracing::debug!(kind, name, webhook = webhook.id.name, "{decision}");
        let certain = decision.certainty() == Match::Yes;
        decision.may_call().then(|| ChainEntry {
            webhook: webhook.clone(),
            certain,
            for_pods: false,
        })
    });
    entries.collect()
}

fn requests(write: &PlannedWrite) -> Vec<Request> {
    use Operation::{Create, Delete, Update};
    let object = &write.object;
    let operations: &[_] = match write.stored() {
        // Helm writes the Secret again, with the release's final status.
        None if object.is_release_secret() => &[Create, Update],
        None => &[Create],
        Some(_) if helm::is_recreated(&object.value) => &[Delete, Create],
        Some(_) => &[Update],
    };
    let Some(resource) = &write.resource else { return Vec::new() };
    let request = |operation: &Operation| Request {
        namespace: object.namespace().map(Into::into),
        name: object.name().into(),
        object: Some(object.value.clone()),
        old_object: Some(write.stored().unwrap_or(&object.value).clone()),
        ..Request::new(resource.clone(), *operation)
    };
    operations.iter().map(request).collect()
}
