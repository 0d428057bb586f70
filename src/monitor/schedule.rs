//! Probes one backend again and again. Each has a task of its own, so one that hangs delays no other.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep, sleep_until},
};

use crate::{
    model::Status,
    probe::{CallResult, Observation, PathTest, Prober},
    resolve::Target,
    verdict::{ProbeVerdict, ReplicaEvidence},
};

/// A new failure counts only if a second probe after this time sees it too. That leaves time for a pod
/// that is shutting down to leave the endpoints, or for a new caBundle to reach us.
const CONFIRM_AFTER: Duration = Duration::from_millis(500);
/// A failure that took this long to show needs no second probe.
const CERTAIN_AFTER: Duration = Duration::from_secs(10);
/// However often the cluster changes, probes of one backend are at least this far apart.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// A server that fails on the probe's object gets reviews less and less often. At most this many
/// probes in a row skip the review and make only a TLS handshake.
const MOST_SKIPPED_REVIEWS: u32 = 8;

#[derive(Clone, Copy)]
pub struct Intervals {
    pub probes: Duration,
    /// Reviews can be sent less often than probes, because each may make the webhook call a cloud
    /// API or create an Event.
    pub reviews: Duration,
}

impl Intervals {
    pub fn new(probes: Duration, reviews: Option<Duration>) -> Self {
        Self { probes, reviews: reviews.unwrap_or(probes).max(probes) }
    }

    /// How long the cluster may go unread before the report is stale.
    pub fn stale_after(self) -> Duration {
        3 * self.probes
    }
}

/// What the tasks of all backends share.
pub struct SharedProber {
    pub prober: Prober,
    pub intervals: Intervals,
    pub results: mpsc::Sender<Probed>,
    /// The API server's path to each pod is tested once in this many probes.
    pub probes_per_path_test: AtomicU64,
}

/// What a task sends after each probe.
pub struct Probed {
    pub backend: u64,
    pub update: ProbeUpdate,
}

pub enum ProbeUpdate {
    /// A probe that failed for the first time. It affects no status until a second probe confirms
    /// it.
    Unconfirmed(Box<Observation>),
    Evidence(ReplicaEvidence),
}

/// How the scheduler talks to a backend's task.
#[derive(Default)]
pub struct Signals {
    pub wake: Notify,
    /// Some replica has answered a review of the probe's object, so the object is valid. A failure
    /// on it is then a real fault, and no review is skipped, so that recovery is seen soon.
    pub probe_object_is_valid: AtomicBool,
}

pub fn probe_for_ever(
    id: u64,
    target: Arc<Target>,
    shared: Arc<SharedProber>,
    signals: Arc<Signals>,
) -> impl Future<Output = ()> {
    let (evidence, backoff, reviewed_at) = Default::default();
    Schedule { id, target, shared, signals, evidence, backoff, reviewed_at, turn: id }.run()
}

struct Schedule {
    id: u64,
    target: Arc<Target>,
    shared: Arc<SharedProber>,
    signals: Arc<Signals>,
    evidence: ReplicaEvidence,
    backoff: Option<Backoff>,
    reviewed_at: Option<Instant>,
    /// Counts the probes. Each backend starts at a different number, so that their path tests are spread out.
    turn: u64,
}

/// `length` is how many probes skip the review in this backoff period, and `left` is how many of
/// them remain.
struct Backoff {
    length: u32,
    left: u32,
}

impl Schedule {
    async fn run(mut self) {
        let interval = self.shared.intervals.probes;
        // All backends get their first probe at once, so the second ones are spread over the interval.
        let share = f64::from(RandomState::new().hash_one(self.id) as u16) / f64::from(u16::MAX);
        let mut due = Instant::now() + interval / 2 + interval.mul_f64(share);
        loop {
            Box::pin(self.probe_and_confirm()).await;
            let ended = Instant::now();
            due = due.max(ended);
            tokio::select! {
                () = sleep_until(due) => due += interval,
                () = self.signals.wake.notified() => {
                    (self.backoff, self.reviewed_at) = (None, None);
                    sleep_until(due.min(ended + SHORTEST_PAUSE)).await;
                }
            }
        }
    }

    async fn probe_and_confirm(&mut self) {
        let target = self.target.clone();
        let before = self.evidence.latest().zip(self.evidence.verdict(&target.call));
        let had_problem = before.is_some_and(|(probe, verdict)| shows_problem(probe, &verdict));
        self.turn = self.turn.wrapping_add(1);
        let path_test = match had_problem
            || self.turn.is_multiple_of(self.shared.probes_per_path_test.load(Ordering::Relaxed))
        {
            true => PathTest::Own,
            false => PathTest::SharedWithin(self.shared.intervals.probes),
        };
        let mut probe = self.probe(path_test).await;
        if !had_problem
            && shows_problem(&probe, &ProbeVerdict::from_observation(&probe, &target.call))
            && probe.details.timings.total() < CERTAIN_AFTER
        {
            tracing::debug!(backend = %target.address, "probing again, to confirm a new failure");
            self.send(ProbeUpdate::Unconfirmed(Box::new(probe))).await;
            sleep(CONFIRM_AFTER).await;
            self.reviewed_at = None;
            probe = self.probe(PathTest::Own).await;
        }
        self.evidence.add(probe, &target.call);
        self.send(ProbeUpdate::Evidence(self.evidence.clone())).await;
    }

    async fn send(&self, update: ProbeUpdate) {
        let _ = self.shared.results.send(Probed { backend: self.id, update }).await;
    }

    /// A backend that fails gets a review with every probe, so that its recovery is seen soon.
    fn is_review_due(&self) -> bool {
        let Intervals { probes, reviews } = self.shared.intervals;
        let is_failing =
            self.evidence.verdict(&self.target.call).is_some_and(|v| v.failure().is_some());
        reviews == probes
            || is_failing
            || self.reviewed_at.is_none_or(|at| at.elapsed() + probes / 2 >= reviews)
    }

    async fn probe(&mut self, path_test: PathTest) -> Observation {
        if !self.is_review_due() {
            return self.shared.prober.probe(&self.target, None, path_test).await;
        }
        let is_acceptable = self.evidence.has_answered()
            || self.signals.probe_object_is_valid.load(Ordering::Relaxed);
        if let Some(backoff) =
            self.backoff.as_mut().filter(|backoff| backoff.left > 0 && !is_acceptable)
        {
            backoff.left -= 1;
            return self.shared.prober.probe(&self.target, None, path_test).await;
        }
        let probe = self.shared.prober.probe(&self.target, self.target.review(), path_test).await;
        self.reviewed_at = probe.details.review_sent.then(Instant::now);
        let length =
            self.backoff.take().map_or(0, |last| (last.length * 2).clamp(1, MOST_SKIPPED_REVIEWS));
        if let CallResult::ObjectRejected(_) =
            ProbeVerdict::from_observation(&probe, &self.target.call).result
        {
            self.backoff = Some(Backoff { length, left: length });
        }
        probe
    }
}

/// An unknown status counts too, because a failure on the probe's object becomes a fault if another
/// replica answers the same review.
fn shows_problem(probe: &Observation, verdict: &ProbeVerdict) -> bool {
    verdict.status() != Status::Healthy || probe.details.failed_request.is_some()
}
