//! A fail-closed webhook that must admit its own pods.

use super::{
    backend_pods::{Backends, can_block_pods},
    edit::{self, Edit},
};
use crate::{
    matching::{self, Match},
    model::{AdmissionWebhook, Code, Finding, Snapshot},
};

pub fn find(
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
