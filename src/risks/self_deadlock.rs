//! A fail-closed webhook that must admit its own pods.

use super::{
    backend_pods::{Backends, guards_pods},
    edit::{self, Edit},
    intercepts,
};
use crate::{
    matching::{self, Match},
    model::{Code, Finding, Snapshot, Webhook},
};

pub fn find(webhook: &Webhook, backends: &Backends<'_>, snapshot: &Snapshot) -> Option<Finding> {
    let service = webhook.service().filter(|_| guards_pods(webhook))?;
    let matches = |request: &_| matching::matches(webhook, request, snapshot);
    let certainty = backends.get(service)?.intercepted_by(webhook, matches);
    (certainty != Match::No).then(|| {
        let message = format!(
            "It fails closed and {} the creation of its own pods, behind Service {service}. \
             Once all of them are gone, none can be created.",
            intercepts(certainty)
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
