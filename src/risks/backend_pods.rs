//! The requests that create a webhook's own pods. If they are blocked, the webhook cannot recover
//! from an outage.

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
    /// One CREATE request for each distinct set of labels among the pods that the Service selects.
    creations: Vec<Request>,
    /// Set if the Service has no pods. Its selector is then all that we know of their labels.
    only_known_labels: Option<&'a Labels>,
}

/// The pods behind the Service of each webhook that can block the creation of pods.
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
    pub fn new(id: &ObjectRef, state: &'a ServiceState) -> Option<Self> {
        let service = state.known_service().filter(|s| !s.selector.is_empty())?;
        let creation = |labels: &Labels, workload: Option<&Workload>| {
            let pods = ApiResource::pods();
            Request {
                namespace: Some(id.namespace.clone()),
                user: workload.and_then(users::pod_creator),
                ..Request::new(pods, Operation::Create).with_labels(labels)
            }
        };
        let label_sets: BTreeMap<_, _> =
            state.known_pods().iter().map(|pod| (&pod.labels, pod.workload.as_ref())).collect();
        Some(if label_sets.is_empty() {
            let creations = vec![creation(&service.selector, None)];
            Self { creations, only_known_labels: Some(&service.selector) }
        } else {
            let creations = label_sets.into_iter().map(|(labels, owner)| creation(labels, owner));
            Self { creations: creations.collect(), only_known_labels: None }
        })
    }

    /// Whether `webhook` intercepts all of these requests. If it skips even one, that pod can start
    /// and the Service recovers.
    pub fn intercepted_by(
        &self,
        webhook: AdmissionWebhook<'_>,
        matches: impl FnMut(&Request) -> Match,
    ) -> Match {
        // If the objectSelector uses a label that we do not know for these pods, it is most likely
        // there to exempt them.
        let uses_unknown_label = |known: &Labels| {
            webhook.admission.object_selector.keys().any(|k| !known.contains_key(k))
        };
        if self.only_known_labels.is_some_and(uses_unknown_label) {
            return Match::No;
        }
        self.creations.iter().map(matches).min().unwrap_or(Match::No)
    }
}
