//! Stops reviews to a pod whose container restarted right after one.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    model::{ObjectRef, Snapshot},
    probe::Outcome,
    resolve::Target,
};

/// Long enough for the kubelet's first back-off of 10 s, and for its report.
const RIGHT_AFTER: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct RestartGuard {
    /// When a pod last got a review, and its restarts until then.
    reviewed: HashMap<ObjectRef, (Instant, u32)>,
    fragile: HashSet<ObjectRef>,
}

impl RestartGuard {
    pub fn record(&mut self, target: &Target, outcome: &Outcome) {
        if let Some(pod) = target.pod.as_ref().filter(|_| outcome.observed.review_sent) {
            self.reviewed.insert(pod.clone(), (Instant::now(), target.restarts));
        }
    }

    /// The pods that get no more reviews. A pod is forgotten when it is gone.
    pub fn fragile(&mut self, snapshot: &Snapshot) -> &HashSet<ObjectRef> {
        let pods = snapshot.backings.values().flat_map(|backing| backing.known_pods());
        let restarts: HashMap<_, _> = pods.map(|pod| (&pod.id, pod.restarts)).collect();
        self.reviewed.retain(|_, (at, _)| at.elapsed() <= RIGHT_AFTER);
        let restarted = self
            .reviewed
            .iter()
            .filter(|(pod, (_, before))| restarts.get(pod).is_some_and(|now| now > before));
        self.fragile.extend(restarted.map(|(pod, _)| pod.clone()));
        // A count of zero is a new pod under the old name.
        self.fragile.retain(|pod| restarts.get(pod).is_some_and(|count| *count > 0));
        &self.fragile
    }
}
