//! The writes that would bring a webhook's backend back: the creation of its pods.

use std::collections::BTreeMap;

use super::users;
use crate::{
    matching::{Match, Request},
    model::{ApiResource, Backing, Labels, ObjectRef, Operation, Snapshot, Webhook},
};

pub type Backends<'a> = BTreeMap<&'a ObjectRef, BackendPods<'a>>;

pub struct BackendPods<'a> {
    /// One for each kind of pod that the Service selects.
    creations: Vec<Request>,
    /// Where no pod is left to look at: the Service's selector, which is some of their labels.
    only_known_labels: Option<&'a Labels>,
}

/// The Services of the webhooks that can keep a pod from being created.
pub fn of(snapshot: &Snapshot) -> Backends<'_> {
    let services = snapshot.webhooks.iter().filter(|w| guards_pods(w)).filter_map(|w| w.service());
    services
        .filter_map(|id| Some((id, BackendPods::new(id, snapshot.backings.get(id)?)?)))
        .collect()
}

pub fn guards_pods(webhook: &Webhook) -> bool {
    webhook.fails_closed()
        && webhook.rules.iter().any(|rule| {
            rule.covers_operation(Operation::Create)
                && rule.covers_group("")
                && rule.covers_resource("pods", "")
        })
}

impl<'a> BackendPods<'a> {
    /// `None` for a Service that is missing, or selects no pods because its server is elsewhere.
    fn new(id: &ObjectRef, backing: &'a Backing) -> Option<Self> {
        let service = backing.service.as_ref().ok()?.as_ref().filter(|s| !s.selector.is_empty())?;
        let creation = |labels: &Labels, workload: Option<&str>| {
            let pods = ApiResource::new("", "v1", "pods", "Pod", true);
            Request {
                namespace: Some(id.namespace.clone()),
                user: workload.and_then(users::pod_creator),
                ..Request::new(pods, Operation::Create).with_labels(labels)
            }
        };
        let kinds: BTreeMap<_, _> =
            backing.known_pods().iter().map(|pod| (&pod.labels, pod.workload.as_deref())).collect();
        Some(if kinds.is_empty() {
            let creations = vec![creation(&service.selector, None)];
            Self { creations, only_known_labels: Some(&service.selector) }
        } else {
            let creations = kinds.into_iter().map(|(labels, owner)| creation(labels, owner));
            Self { creations: creations.collect(), only_known_labels: None }
        })
    }

    /// Whether `webhook` intercepts every kind of pod. One that is exempt brings the backend back.
    pub fn intercepted_by(
        &self,
        webhook: &Webhook,
        matches: impl FnMut(&Request) -> Match,
    ) -> Match {
        // An object selector on a label that we cannot see is most likely there to exempt them.
        let unseen =
            |known: &Labels| webhook.object_selector.keys().any(|k| !known.contains_key(k));
        if self.only_known_labels.is_some_and(unseen) {
            return Match::No;
        }
        self.creations.iter().map(matches).min().unwrap_or(Match::No)
    }
}
