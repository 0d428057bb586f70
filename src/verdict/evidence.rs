//! Everything that is known of one webhook.

use super::{real_calls::RealCalls, replica::ReplicaEvidence};
use crate::{rejection::FailedCall, resolve::Plan};

pub struct Evidence<'a> {
    /// From the wiring.
    pub plan: &'a Plan,
    /// From probes: one for each of the plan's targets.
    pub replicas: Vec<&'a ReplicaEvidence>,
    /// From the API server: it failed a request of ours, because its call to this webhook failed.
    pub failed_request: Option<&'a FailedCall>,
    /// From the API server's counters.
    pub real_calls: Option<RealCalls>,
}
