//! The schedule of one backend, which is its own, so that a hung one delays no other.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    model::{Link, Status},
    probe::{Fault, Outcome, Path, Prober, Verdict},
    resolve::Target,
};

/// Time for a pod that is shutting down to leave the endpoints, or for a new caBundle to reach us.
const CONFIRM_AFTER: Duration = Duration::from_millis(500);
/// A failure that took this long to show is no blip.
const NO_BLIP: Duration = Duration::from_secs(10);
/// However often the cluster changes, a backend is not probed faster than this.
const CLOSEST: Duration = Duration::from_secs(1);
/// A server that dislikes the probe's object gets ever fewer reviews, down to one in this many rounds.
const LONGEST_BACKOFF: u32 = 8;

/// What every backend's task shares.
pub struct Shared {
    pub prober: Prober,
    pub interval: Duration,
    pub results: mpsc::Sender<Probed>,
}

pub struct Probed {
    pub backend: u64,
    pub outcome: Outcome,
    /// A first sight of a failure, which does not count yet.
    pub unconfirmed: bool,
}

pub struct Backend {
    pub id: u64,
    pub target: Arc<Target>,
    pub outcome: Option<Outcome>,
    signals: Arc<Signals>,
    task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Signals {
    wake: Notify,
    /// Some replica takes the probe's object, so a refusal of it is a fault, and is tried again in full.
    accepted: AtomicBool,
}

impl Backend {
    pub fn start(id: u64, target: Arc<Target>, shared: Arc<Shared>) -> Self {
        let signals = Arc::<Signals>::default();
        let schedule = Schedule {
            id,
            target: target.clone(),
            shared,
            signals: signals.clone(),
            alarmed: false,
            passed: false,
            backoff: None,
            cut_off: None,
        };
        Self {
            id,
            target,
            outcome: None,
            signals,
            task: AbortOnDropHandle::new(tokio::spawn(schedule.run())),
        }
    }

    /// The schedule never ends, short of a panic in a library.
    pub fn has_died(&self) -> bool {
        self.task.is_finished()
    }

    pub fn probe_soon(&self) {
        self.signals.wake.notify_one();
    }

    pub fn object_is_accepted(&self) {
        self.signals.accepted.store(true, Ordering::Relaxed);
    }
}

struct Schedule {
    id: u64,
    target: Arc<Target>,
    shared: Arc<Shared>,
    signals: Arc<Signals>,
    /// The last outcome was a failure that has been confirmed.
    alarmed: bool,
    /// This container has taken this review before.
    passed: bool,
    backoff: Option<Backoff>,
    /// The API server could not reach it, and has not been seen to since.
    cut_off: Option<Fault>,
}

struct Backoff {
    verdict: Verdict,
    rounds: u32,
    left: u32,
}

impl Schedule {
    async fn run(mut self) {
        let interval = self.shared.interval;
        // All start together, so the second probes are spread over the interval.
        let offset = interval
            .mul_f64(f64::from(RandomState::new().hash_one(self.id) as u16) / f64::from(u16::MAX));
        let mut due = Instant::now() + interval / 2 + offset;
        loop {
            Box::pin(self.round()).await;
            let ended = Instant::now();
            due = due.max(ended);
            tokio::select! {
                () = sleep_until(due) => due += interval,
                () = self.signals.wake.notified() => {
                    self.backoff = None;
                    sleep_until(due.min(ended + CLOSEST)).await;
                }
            }
        }
    }

    async fn round(&mut self) {
        let mut outcome = self.probe().await;
        if is_alarming(&outcome) && !self.alarmed && outcome.observed.phases.total() < NO_BLIP {
            self.send(outcome, true).await;
            sleep(CONFIRM_AFTER).await;
            outcome = self.probe().await;
        }
        self.hold_broken_path(&mut outcome);
        self.alarmed = is_alarming(&outcome);
        self.send(outcome, false).await;
    }

    /// A path test that cannot run, as when the API server is busy, does not mend a firewall.
    fn hold_broken_path(&mut self, outcome: &mut Outcome) {
        match (&outcome.path, &outcome.verdict, &self.cut_off) {
            (Path::Works, ..) => self.cut_off = None,
            (Path::Broken, Verdict::Fails(fault), _)
                if fault.code.link() == Link::Network && !fault.is_unreachable() =>
            {
                self.cut_off = Some(fault.clone())
            }
            (Path::Untested(_), verdict, Some(fault)) if verdict.status() != Status::Failing => {
                let detail =
                    format!("{} That was earlier; the path cannot be tested now.", fault.detail);
                outcome.verdict = Fault::new(fault.code, detail).into();
            }
            _ => {}
        }
    }

    async fn send(&self, outcome: Outcome, unconfirmed: bool) {
        let _ = self.shared.results.send(Probed { backend: self.id, outcome, unconfirmed }).await;
    }

    async fn probe(&mut self) -> Outcome {
        let accepted = self.signals.accepted.load(Ordering::Relaxed);
        let resting = self.backoff.as_mut().filter(|backoff| backoff.left > 0 && !accepted);
        let mut outcome = self.shared.prober.probe(&self.target, resting.is_some()).await;
        if let Some(backoff) = resting {
            backoff.left -= 1;
            if outcome.verdict == Verdict::Works(None) {
                outcome.verdict = backoff.verdict.clone();
            }
            return outcome;
        }
        let rounds =
            self.backoff.take().map_or(0, |backoff| (backoff.rounds * 2).clamp(1, LONGEST_BACKOFF));
        match &outcome.verdict {
            Verdict::Works(Some(_)) => self.passed = true,
            Verdict::Disliked(fault) if self.passed => {
                outcome.verdict = Verdict::Fails(fault.clone())
            }
            Verdict::Disliked(_) => {
                self.backoff =
                    Some(Backoff { verdict: outcome.verdict.clone(), rounds, left: rounds })
            }
            _ => {}
        }
        outcome
    }
}

/// A dislike counts too, since it is a failure where a sibling passes.
fn is_alarming(outcome: &Outcome) -> bool {
    outcome.verdict.status() != Status::Healthy || outcome.observed.refusal.is_some()
}
