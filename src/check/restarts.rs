//! Stops sending reviews to a pod that restarted right after one, since the review may have crashed it.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    model::{Code, ObjectRef, Snapshot},
    probe::Observation,
    resolve::Target,
    verdict::ProbeVerdict,
};

/// A restart within this time of a review may have been caused by it. The kubelet waits 10 s before
/// the first restart, and then needs time to report it.
const RESTART_SUSPICION_WINDOW: Duration = Duration::from_secs(15);

/// Most restarts have nothing to do with a probe, so a pod gets a second chance after this.
const FIRST_PAUSE: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub struct RestartGuard {
    /// When each pod last got a review, and its restart count at that time.
    reviewed: HashMap<ObjectRef, (Instant, u32)>,
    /// The pods that get no reviews, and until when. After a second restart the time is `None`, and
    /// the pause lasts until the pod is replaced.
    paused: HashMap<ObjectRef, Option<Instant>>,
    /// The pods whose first pause is over.
    resumed: HashSet<ObjectRef>,
}

impl RestartGuard {
    pub fn record(&mut self, target: &Target, probe: &Observation) {
        // A server that hangs is restarted by its liveness probe, and not because of our review.
        let hung = ProbeVerdict::from_observation(probe, &target.call)
            .failure()
            .is_some_and(|fault| fault.code == Code::ResponseTimeout);
        if let Some(pod) = target.pod.as_ref().filter(|_| probe.details.review_sent && !hung) {
            self.reviewed.insert(pod.clone(), (Instant::now(), target.restarts));
        }
    }

    /// The pods that get no reviews. A pod is forgotten when it is gone.
    pub fn paused_pods(&mut self, snapshot: &Snapshot) -> HashSet<ObjectRef> {
        let pods = snapshot.services.values().flat_map(|service| service.known_pods());
        let restarts: HashMap<_, _> = pods.map(|pod| (&pod.id, pod.restarts)).collect();
        self.reviewed.retain(|_, (at, _)| at.elapsed() <= RESTART_SUSPICION_WINDOW);
        for (pod, (_, before)) in &self.reviewed {
            if restarts.get(pod).is_some_and(|now| now > before) {
                let until = (!self.resumed.contains(pod)).then(|| Instant::now() + FIRST_PAUSE);
                self.paused.entry(pod.clone()).or_insert(until);
            }
        }
        // A restart count of zero means that a new pod has replaced the old one under the same
        // name.
        let is_same = |pod: &ObjectRef| restarts.get(pod).is_some_and(|count| *count > 0);
        self.paused.retain(|pod, _| is_same(pod));
        self.resumed.retain(is_same);
        self.paused.keys().cloned().collect()
    }

    /// Ends the pauses that are over, and says whether there were any.
    pub fn end_expired_pauses(&mut self) -> bool {
        let before = self.paused.len();
        let over =
            self.paused.extract_if(|_, until| until.is_some_and(|until| until <= Instant::now()));
        self.resumed.extend(over.map(|(pod, _)| pod));
        self.paused.len() < before
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{fixture, probe::CallResult, resolve::Resolver};

    fn with_restarts(count: u32) -> Snapshot {
        let pod = fixture::pod(
            "hook-0",
            &json!({"status": {"containerStatuses": [{"restartCount": count}]}}),
        );
        fixture::installed(
            &json!({}),
            &[fixture::service(&json!({})), fixture::slice("https", &["10.0.0.1"]), pod],
        )
    }

    /// Whether reviews stop when the pod's restarts go from `count` to one more, `after` a review.
    async fn stops(guard: &mut RestartGuard, count: u32, after: u64) -> bool {
        let plans = Resolver::default().plans(&with_restarts(count), |_| true, &HashSet::new());
        let mut probe = fixture::direct_probe(CallResult::HandshakeOnly);
        probe.details.review_sent = true;
        guard.record(&plans[0].targets[0], &probe);
        tokio::time::advance(Duration::from_secs(after)).await;
        !guard.paused_pods(&with_restarts(count + 1)).is_empty()
    }

    #[tokio::test(start_paused = true)]
    async fn a_first_restart_pauses_reviews_and_a_second_ends_them() {
        let mut guard = RestartGuard::default();
        assert!(!stops(&mut guard, 0, 20).await);
        assert!(stops(&mut guard, 1, 2).await && !guard.end_expired_pauses());
        tokio::time::advance(FIRST_PAUSE).await;
        assert!(guard.end_expired_pauses() && guard.paused_pods(&with_restarts(2)).is_empty());
        assert!(stops(&mut guard, 2, 2).await);
        tokio::time::advance(10 * FIRST_PAUSE).await;
        assert!(!guard.end_expired_pauses());
        assert!(guard.paused_pods(&with_restarts(0)).is_empty());
    }
}
