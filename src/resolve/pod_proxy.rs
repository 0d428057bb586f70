//! A request to `pods/proxy` goes through admission too, so one webhook can delay or fail the probe
//! of another.

use std::time::Duration;

use crate::{
    matching::{self, Request},
    model::{AdmissionWebhook, ApiResource, ObjectRef, Operation, Snapshot},
};

const LONGEST_DELAY: Duration = Duration::from_secs(60);

/// The webhooks that may be called for a request to this pod's `proxy` subresource.
pub fn proxy_interceptors<'a>(
    pod: &ObjectRef,
    snapshot: &'a Snapshot,
) -> Vec<AdmissionWebhook<'a>> {
    let request = Request {
        subresource: "proxy".into(),
        namespace: Some(pod.namespace.clone()),
        name: pod.name.clone(),
        ..Request::new(ApiResource::pods(), Operation::Connect)
    };
    let all = snapshot.admission_webhooks();
    all.filter(|&webhook| matching::decide(webhook, &request, snapshot).may_call()).collect()
}

pub fn admission_delay(pod: &ObjectRef, snapshot: &Snapshot) -> Duration {
    matching::longest_wait(&proxy_interceptors(pod, snapshot)).min(LONGEST_DELAY)
}
