//! Evidence from the API server's own calls: its counters, and requests of ours that it failed.

use std::collections::{BTreeMap, HashSet};

use super::replica::ReplicaEvidence;
use crate::{
    model::{AdmissionWebhook, Snapshot, WebhookId},
    rejection::FailedCall,
    resolve::{Target, proxy_interceptors},
    source::cluster::call_counters::Counters,
};

/// Fewer failures than this may be chance, and do not change a status.
const REPEATED_FAILURES: f64 = 3.0;

/// What the API servers counted for one webhook within the last minute.
#[derive(Clone, Debug, PartialEq)]
pub struct RealCalls {
    pub counted: Counters,
    /// Another webhook has the same name and failure policy, and may be the one that fails.
    pub ambiguous: bool,
}

impl RealCalls {
    pub fn failures(&self, webhook: AdmissionWebhook<'_>) -> f64 {
        let Counters { failed_closed, failed_open, .. } = self.counted;
        self.unusable_answers(webhook)
            + if webhook.fails_closed() { failed_closed } else { failed_open }
    }

    pub fn fail_repeatedly(&self, webhook: AdmissionWebhook<'_>) -> bool {
        self.failures(webhook) >= REPEATED_FAILURES
    }

    /// An answer that cannot be used, such as a patch that does not apply, fails the write even under
    /// `failurePolicy: Ignore`.
    pub fn block_despite_ignore(&self, webhook: AdmissionWebhook<'_>) -> bool {
        self.unusable_answers(webhook) >= REPEATED_FAILURES
    }

    /// For a webhook with side effects, the same counter also counts each dry run that is refused.
    fn unusable_answers(&self, webhook: AdmissionWebhook<'_>) -> f64 {
        if webhook.admission.supports_dry_run { self.counted.unusable } else { 0.0 }
    }
}

/// The webhooks that intercept `pods/proxy`, and whose failed calls have stopped a probe of any backend.
#[derive(Default, PartialEq)]
pub struct FailedRequests(BTreeMap<WebhookId, FailedCall>);

impl FailedRequests {
    pub fn among<'a>(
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
                // The error does not name the configuration, so it counts against each one that fits.
                let interceptors = proxy_interceptors(pod, snapshot).into_iter();
                let named = interceptors
                    .filter(|webhook| webhook.id.name == name && webhook.fails_closed());
                failed.extend(named.map(|webhook| (webhook.id.clone(), call.clone())));
            }
        }
        Self(failed)
    }

    pub fn of(&self, webhook: &WebhookId) -> Option<&FailedCall> {
        self.0.get(webhook)
    }
}
