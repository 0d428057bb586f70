//! A fail-closed webhook that must admit its own pods, or an object that they are waiting for.

use super::{
    backend_pods::{Backends, can_block_pods},
    edit::{self, Edit},
};
use crate::{
    matching::{self, Match, Request},
    model::{AdmissionWebhook, ApiResource, Code, Finding, Operation, Snapshot},
};

pub fn find(
    webhook: AdmissionWebhook<'_>,
    backends: &Backends<'_>,
    snapshot: &Snapshot,
) -> Option<Finding> {
    of_missing_object(webhook, snapshot).or_else(|| of_own_pods(webhook, backends, snapshot))
}

/// The kubelet says `secret "NAME" not found` both for a volume and for an environment variable.
fn of_missing_object(webhook: AdmissionWebhook<'_>, snapshot: &Snapshot) -> Option<Finding> {
    let (service, state) = webhook.service().zip(snapshot.service_of(&webhook))?;
    if !webhook.fails_closed() || state.known_pods().iter().any(|pod| pod.ready) {
        return None;
    }
    let kinds = [("secret", "secrets", "Secret"), ("configmap", "configmaps", "ConfigMap")];
    let reasons: Vec<_> = state.why_pods_are_not_ready().collect();
    let mut missing = kinds.into_iter().flat_map(|(word, plural, kind)| {
        reasons.iter().filter_map(move |reason| {
            let (name, _) =
                reason.split_once(&format!("{word} \""))?.1.split_once("\" not found")?;
            Some(Request {
                namespace: Some(service.namespace.clone()),
                name: name.into(),
                ..Request::new(ApiResource::new("", "v1", plural, kind, true), Operation::Create)
            })
        })
    });
    missing.find_map(|request| {
        let certainty = matching::decide(webhook, &request, snapshot).certainty();
        let message = format!(
            "Its pods cannot start without {} {}/{}, and it fails closed and {} the creation of that \
             object. So it cannot recover by itself.",
            request.resource.kind,
            service.namespace,
            request.name,
            certainty.intercepts()
        );
        let advice = format!("Exempt namespace {}, and then create the object:", service.namespace);
        let edits = [Edit::ExemptNamespaces(vec![&service.namespace])];
        let fix = edit::fix(&advice, webhook, &edits, snapshot.origin);
        (certainty != Match::No).then(|| Finding::new(Code::SelfDeadlock, message, fix))
    })
}

fn of_own_pods(
    webhook: AdmissionWebhook<'_>,
    backends: &Backends<'_>,
    snapshot: &Snapshot,
) -> Option<Finding> {
    let service = webhook.service().filter(|_| can_block_pods(webhook))?;
    let matches = |request: &_| matching::decide(webhook, request, snapshot).certainty();
    let certainty = backends.get(service)?.intercepted_by(webhook, matches);
    (certainty != Match::No).then(|| {
        let message = format!(
            "It fails closed and {} the creation of its own pods, behind Service {service}. \
             Once all of them are gone, none can be created.",
            certainty.intercepts()
        );
        let advice =
            format!("Exempt namespace {}, whose pods then go unchecked:", service.namespace);
        let edits = [Edit::ExemptNamespaces(vec![&service.namespace])];
        Finding::new(
            Code::SelfDeadlock,
            message,
            edit::fix(&advice, webhook, &edits, snapshot.origin),
        )
    })
}
