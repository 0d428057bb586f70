//! The writes that would bring a webhook's backend back: the creation of its pods.

use std::collections::BTreeMap;

use super::users;
use crate::{
    matching::{Match, Request},
    model::{
        AdmissionWebhook, ApiResource, Labels, ObjectRef, Operation, ServiceState, Snapshot,
        Workload,
    },
};

pub type Backends<'a> = BTreeMap<&'a ObjectRef, BackendPods<'a>>;

pub struct BackendPods<'a> {
    /// One for each kind of pod that the Service selects.
    creations: Vec<Request>,
    /// If no pod is left to look at, all that is known of their labels is the Service's selector.
    only_known_labels: Option<&'a Labels>,
}

/// The Services of the webhooks that can keep a pod from being created.
pub fn of(snapshot: &Snapshot) -> Backends<'_> {
    let services = snapshot
        .admission_webhooks()
        .filter(|w| can_block_pods(*w))
        .filter_map(|w| w.webhook.service());
    services
        .filter_map(|id| Some((id, BackendPods::new(id, snapshot.services.get(id)?)?)))
        .collect()
}

pub fn can_block_pods(webhook: AdmissionWebhook<'_>) -> bool {
    webhook.fails_closed()
        && webhook.admission.rules.iter().any(|rule| {
            rule.covers_operation(Operation::Create)
                && rule.covers_group("")
                && rule.covers_resource("pods", "")
        })
}

impl<'a> BackendPods<'a> {
    /// `None` for a Service that is missing, or selects no pods because its server is elsewhere.
    fn new(id: &ObjectRef, state: &'a ServiceState) -> Option<Self> {
        let service = state.known_service().filter(|s| !s.selector.is_empty())?;
        let creation = |labels: &Labels, workload: Option<&Workload>| {
            let pods = ApiResource::pods();
            Request {
                namespace: Some(id.namespace.clone()),
                user: workload.and_then(users::pod_creator),
                ..Request::new(pods, Operation::Create).with_labels(labels)
            }
        };
        let kinds: BTreeMap<_, _> =
            state.known_pods().iter().map(|pod| (&pod.labels, pod.workload.as_ref())).collect();
        Some(if kinds.is_empty() {
            let creations = vec![creation(&service.selector, None)];
            Self { creations, only_known_labels: Some(&service.selector) }
        } else {
            let creations = kinds.into_iter().map(|(labels, owner)| creation(labels, owner));
            Self { creations: creations.collect(), only_known_labels: None }
        })
    }

    /// Whether `webhook` intercepts every kind of pod. One kind that it lets pass is enough for the
    /// backend to come back.
    pub fn intercepted_by(
        &self,
        webhook: AdmissionWebhook<'_>,
        matches: impl FnMut(&Request) -> Match,
    ) -> Match {
        // An object selector on a label that we cannot see is most likely there to exempt them.
        let unseen = |known: &Labels| {
            webhook.admission.object_selector.keys().any(|k| !known.contains_key(k))
        };
        if self.only_known_labels.is_some_and(unseen) {
            return Match::No;
        }
        self.creations.iter().map(matches).min().unwrap_or(Match::No)
    }
}
