//! What to probe for a webhook.

use std::{sync::Arc, time::Duration};

use super::call::{Address, Call};
use crate::admission::review::Review;
use crate::model::{Finding, Link, ObjectRef, Webhook};

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub webhook: Arc<Webhook>,
    /// Empty if the webhook has no backend, and when manifests are checked.
    pub targets: Vec<Arc<Target>>,
    /// If there are no targets, this says which step is broken or could not be checked. If there
    /// are, it says why the API server's calls may fail even if every probe works.
    pub wiring_finding: Option<Finding>,
    /// The steps from the configuration to the endpoints that were found to be correct.
    pub links_passed: Vec<Link>,
}

/// One backend of one webhook.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub address: Address,
    pub pod: Option<ObjectRef>,
    pub node: Option<String>,
    /// This is not the pod's first IP address, so `pods/proxy`, which dials only the first, cannot
    /// test it.
    pub is_secondary_address: bool,
    /// How often its containers have ended. With this, a restarted container counts as a new backend.
    pub stops: u32,
    /// The pod has no NetworkPolicy, service mesh or host network, so the API server reaches it in the
    /// same way as other pods on its node.
    pub has_plain_route: bool,
    /// The pod restarted right after a review, so it gets only handshakes.
    pub reviews_paused: bool,
    /// How long other webhooks can hold up a request to this pod's `proxy` subresource.
    pub admission_delay: Duration,
    pub call: Arc<Call>,
}

impl Target {
    /// What a probe may send to this backend.
    pub fn review(&self) -> Option<&Review> {
        self.call.review.as_deref().ok().filter(|_| !self.reviews_paused)
    }
}
