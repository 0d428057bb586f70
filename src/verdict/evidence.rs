//! Everything that is known of one webhook.

use super::{counted_calls::CountedCalls, probe::PathResult, replica::ReplicaEvidence};
use crate::{
    rejection::FailedCall,
    resolve::Plan,
    test_write::{TestWrites, TryResult},
};

pub struct Evidence<'a> {
    /// What the webhook's configuration, Service and endpoints show.
    pub plan: &'a Plan,
    /// From probes: one for each of the plan's targets.
    pub replicas: Vec<&'a ReplicaEvidence>,
    /// `None` if test writes are turned off, or if the probes found a fault that no test write
    /// could change.
    pub test_writes: Option<&'a TestWrites>,
    /// The API server failed a probe's request to `pods/proxy`, because its call to this webhook failed.
    pub failed_request: Option<&'a FailedCall>,
    pub counted: CountedCalls,
    /// The API server was seen to reach some pod of the cluster, so its tunnel is not down.
    pub tunnel_works: bool,
}

impl<'a> Evidence<'a> {
    pub fn from_probes(plan: &'a Plan, replicas: Vec<&'a ReplicaEvidence>) -> Self {
        let (test_writes, failed_request, counted) = Default::default();
        Self { plan, replicas, test_writes, failed_request, counted, tunnel_works: false }
    }

    /// Whether the API server has reached one of this webhook's pods.
    pub fn shows_that_tunnel_works(&self) -> bool {
        let mut probes = self.replicas.iter().zip(&self.plan.targets);
        let mut tries = self.test_writes.iter().flat_map(|writes| &writes.tries);
        self.plan.targets.iter().any(|target| target.pod.is_some())
            && (tries.any(|tried| tried.result == TryResult::Allowed)
                || self.counted.recent.as_ref().is_some_and(|counts| counts.answered() > 0.0)
                || probes.any(|(replica, target)| {
                    replica.verdict(&target.call).is_some_and(|v| v.path == PathResult::Works)
                }))
    }
}
