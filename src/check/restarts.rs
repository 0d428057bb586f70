//! Stops sending reviews to a pod that restarted right after one, since the review may have crashed it.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    model::{Code, ObjectRef, Snapshot},
    probe::{CallResult, Observation},
    resolve::Target,
    verdict::ProbeVerdict,
};

/// If a container exits within this time after it answered a review, the review may still have crashed it.
const SUSPICION_AFTER_ANSWER: Duration = Duration::from_secs(15);
/// If the connection closed during a review, an exit counts for this long. The kubelet may report it
/// only after its restart back-off, which lasts up to five minutes.
const SUSPICION_AFTER_BREAK: Duration = Duration::from_secs(6 * 60);
/// Most restarts have nothing to do with a review that was answered, so a pod gets a second chance after this.
const FIRST_PAUSE: Duration = Duration::from_secs(10 * 60);

struct LatestReview {
    at: Instant,
    /// How often the pod's containers had ended before.
    stops: u32,
    was_broken_off: bool,
}

#[derive(Default)]
pub struct RestartGuard {
    reviewed: HashMap<ObjectRef, LatestReview>,
    /// The pods that get no reviews, and until when. With `None`, the pause lasts until the pod is replaced.
    paused: HashMap<ObjectRef, Option<Instant>>,
    /// The pods whose first pause is over.
    resumed: HashSet<ObjectRef>,
}

impl RestartGuard {
    pub fn record(&mut self, target: &Target, probe: &Observation) {
        let verdict = ProbeVerdict::from_observation(probe, &target.call);
        let fault = match &verdict.result {
            CallResult::ObjectRejected(fault) => Some(fault),
            _ => verdict.failure(),
        };
        let Some(pod) = target.pod.as_ref().filter(|_| probe.details.review_sent) else { return };
        let code = fault.map(|fault| fault.behind_sidecar.unwrap_or(fault.code));
        // A server that hangs is restarted by its liveness probe, and not because of our review. One that
        // refuses its sidecar's connection has not got the review.
        if matches!(code, Some(Code::ResponseTimeout | Code::ConnectionRefused)) {
            return;
        }
        let was_broken_off = code == Some(Code::ConnectionClosed);
        self.reviewed.insert(
            pod.clone(),
            LatestReview { at: Instant::now(), stops: target.stops, was_broken_off },
        );
    }

    /// Counts a test write as a review of this backend, because the API server may send its call there.
    pub fn record_test_write(&mut self, target: &Target) {
        let Some(pod) = &target.pod else { return };
        let was_broken_off = self
            .reviewed
            .get(pod)
            .is_some_and(|review| review.was_broken_off && review.stops == target.stops);
        self.reviewed.insert(
            pod.clone(),
            LatestReview { at: Instant::now(), stops: target.stops, was_broken_off },
        );
    }

    /// The pods that get no reviews. A pod is forgotten when it is gone.
    pub fn paused_pods(&mut self, snapshot: &Snapshot) -> HashSet<ObjectRef> {
        let pods = snapshot.services.values().flat_map(|service| service.known_pods());
        let stops: HashMap<_, _> = pods.map(|pod| (&pod.id, pod.stops)).collect();
        self.reviewed.retain(|_, review| {
            review.at.elapsed()
                <= if review.was_broken_off {
                    SUSPICION_AFTER_BREAK
                } else {
                    SUSPICION_AFTER_ANSWER
                }
        });
        for (pod, review) in &self.reviewed {
            if stops.get(pod).is_some_and(|now| *now > review.stops) {
                let may_be_chance = !review.was_broken_off && !self.resumed.contains(pod);
                self.paused
                    .entry(pod.clone())
                    .or_insert(may_be_chance.then(|| Instant::now() + FIRST_PAUSE));
            }
        }
        // A count of zero means that a new pod has replaced the old one under the same name.
        let is_same = |pod: &ObjectRef| stops.get(pod).is_some_and(|count| *count > 0);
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
    use crate::{fixture, model::Problem, resolve::Resolver};

    fn with_restarts(count: u32) -> Snapshot {
        with_container(json!({"restartCount": count}))
    }

    fn with_container(status: serde_json::Value) -> Snapshot {
        let pod = fixture::pod("hook-0", &json!({"status": {"containerStatuses": [status]}}));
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
    async fn a_death_counts_before_the_back_off_ends_and_however_late_it_is_reported() {
        let plans = Resolver::default().plans(&with_restarts(3), |_| true, &HashSet::new());
        let mut probe =
            fixture::direct_probe(CallResult::Failed(Problem::fault(Code::ConnectionClosed, "")));
        probe.details.review_sent = true;
        let in_back_off =
            json!({"restartCount": 3, "state": {"waiting": {}}, "lastState": {"terminated": {}}});
        for reported in [with_container(in_back_off), with_restarts(4)] {
            let mut guard = RestartGuard::default();
            guard.record(&plans[0].targets[0], &probe);
            tokio::time::advance(Duration::from_secs(300)).await;
            assert_eq!(guard.paused_pods(&reported).len(), 1);
            tokio::time::advance(10 * FIRST_PAUSE).await;
            assert!(!guard.end_expired_pauses() && guard.paused_pods(&with_restarts(4)).len() == 1);
        }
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
