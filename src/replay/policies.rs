//! The admission policies that match a write. The API server evaluates them itself, so a replay can tell only
//! whether they match.

use super::replayer::Replay;
use crate::{
    matching::{self, Decision},
    model::{BoundPolicy, FaultReach, PolicyKind},
};

impl Replay<'_> {
    /// Every binding, and whether its policy is evaluated for this write.
    pub fn policies(&self) -> Vec<(&BoundPolicy, Decision<'_>)> {
        let snapshot = self.snapshot();
        let [first, last] = [&self.start, &self.end].map(|object| self.chain.request(object));
        let each = snapshot.policies.iter().map(|bound| {
            let decide = |request| {
                matching::decide_for_policy(bound, &FaultReach::Evaluation, request, snapshot)
            };
            // A mutating policy comes before the webhooks, and may be invoked again after them.
            let decision = match (bound.binding.kind, decide(&first), decide(&last)) {
                (PolicyKind::Mutating, Decision::Skip(_), later) if later.may_call() => {
                    Decision::Unknown
                }
                (PolicyKind::Mutating, before, _) => before,
                (PolicyKind::Validating, _, after) => after,
            };
            (&**bound, decision)
        });
        each.collect()
    }
}
