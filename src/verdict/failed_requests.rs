//! A probe's request to `pods/proxy` passes admission too, so it can show a webhook's call failing.

use std::collections::{BTreeMap, HashSet};

use super::replica::ReplicaEvidence;
use crate::{
    model::{Snapshot, WebhookId},
    rejection::FailedCall,
    resolve::{Target, proxy_interceptors},
};

/// The webhooks that intercept `pods/proxy`, and whose failed calls have stopped a probe of any backend.
#[derive(Default, PartialEq)]
pub struct FailedRequests(BTreeMap<WebhookId, FailedCall>);

impl FailedRequests {
    pub fn from_probes<'a>(
        replicas: impl Iterator<Item = (&'a Target, &'a ReplicaEvidence)>,
        snapshot: &Snapshot,
    ) -> Self {
        let (mut failed, mut seen) = (BTreeMap::new(), HashSet::new());
        for (target, evidence) in replicas {
            if let Some(pod) = &target.pod
                && let Some(call) =
                    evidence.latest().and_then(|probe| probe.details.failed_request.as_deref())
                && let Some(name) = call.callee.webhook()
                && seen.insert((&pod.namespace, name))
            {
                // The error does not name the webhook configuration, so it is attributed to every
                // fail-closed webhook of that name that intercepts the request.
                let interceptors = proxy_interceptors(pod, snapshot).into_iter();
                let named = interceptors
                    .filter(|webhook| webhook.id.name == name && webhook.fails_closed());
                failed.extend(named.map(|webhook| (webhook.id.clone(), call.clone())));
            }
        }
        Self(failed)
    }

    pub fn for_webhook(&self, webhook: &WebhookId) -> Option<&FailedCall> {
        self.0.get(webhook)
    }
}
