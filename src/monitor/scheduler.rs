//! Owns every task of the monitor. It starts and stops them as the state asks, turns what they send into
//! events, and starts one again if it dies.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::{
    runtime::Handle,
    sync::mpsc,
    task::{AbortHandle, Id, JoinSet},
    time::{Instant, Interval, MissedTickBehavior, sleep},
};
use tracing::Instrument;

use super::{
    call_counters::{self, Sampled},
    events::{MonitorEvent, Task, Transition},
    schedule::{self, Intervals, Probed, SharedProber, Signals},
    test_rounds::{self, RoundResult},
};
use crate::{
    check::Checker,
    probe::Prober,
    resolve::Target,
    source::{
        cluster::{self, ClusterUpdate},
        refused::RefusedWorkloads,
    },
};

/// A change that affects no verdict, such as a new latency, is published within this time.
const TICK: Duration = Duration::from_secs(1);
/// Verdicts that change in a burst are published together.
const DEBOUNCE: Duration = Duration::from_millis(20);
const PAUSE_BEFORE_RESTART: Duration = Duration::from_secs(1);
const PROBE_QUEUE: usize = 256;

type Channel<T> = (mpsc::Sender<T>, mpsc::Receiver<T>);

pub struct Scheduler {
    /// `None` if the monitor runs without an API server, as it does for the demo.
    checker: Option<Arc<Checker>>,
    shared: Arc<SharedProber>,
    /// Probes run apart from all else, so that no other work can delay one or make it look slow.
    probing_runtime: Handle,
    tasks: JoinSet<()>,
    names: HashMap<Id, Task>,
    backends: HashMap<u64, ProbedBackend>,
    updates: Channel<ClusterUpdate>,
    refused: Channel<RefusedWorkloads>,
    samples: Channel<Sampled>,
    rounds: Channel<RoundResult>,
    probed: mpsc::Receiver<Probed>,
    tick: Interval,
    early_tick: Instant,
}

struct ProbedBackend {
    target: Arc<Target>,
    signals: Arc<Signals>,
    span: tracing::Span,
    task: Option<AbortHandle>,
}

impl Scheduler {
    pub fn start(
        checker: Option<Checker>,
        prober: Prober,
        intervals: Intervals,
        probing_runtime: Handle,
    ) -> Self {
        let (results, probed) = mpsc::channel(PROBE_QUEUE);
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut scheduler = Self {
            checker: checker.map(Arc::new),
            shared: Arc::new(SharedProber {
                prober,
                intervals,
                results,
                probes_per_path_test: 1.into(),
            }),
            probing_runtime,
            tasks: JoinSet::new(),
            names: HashMap::new(),
            backends: HashMap::new(),
            updates: mpsc::channel(1),
            refused: mpsc::channel(1),
            samples: mpsc::channel(1),
            rounds: mpsc::channel(1),
            probed,
            tick,
            early_tick: Instant::now(),
        };
        for task in [Task::FollowCluster, Task::FollowWorkloads, Task::ReadCounters] {
            scheduler.start_task(task, Duration::ZERO);
        }
        scheduler
    }

    /// Samples of the API server's counters are held back until `has_snapshot` is true, because the
    /// first sample must be recorded for every webhook.
    pub async fn next_event(&mut self, has_snapshot: bool) -> MonitorEvent {
        loop {
            return tokio::select! {
                Some(update) = self.updates.1.recv() => MonitorEvent::Cluster(update),
                Some(sampled) = self.samples.1.recv(), if has_snapshot => MonitorEvent::Sampled(sampled),
                Some(workloads) = self.refused.1.recv() => MonitorEvent::RefusedWorkloads(workloads),
                Some(round) = self.rounds.1.recv() => MonitorEvent::TestRound(round),
                Some(probed) = self.probed.recv() => MonitorEvent::Probed(probed),
                _ = self.tick.tick() => MonitorEvent::TimeToPublish { running_tasks: self.count_tasks() },
                Some(ended) = self.tasks.join_next_with_id() => {
                    let has_panicked = ended.as_ref().is_err_and(|error| error.is_panic());
                    let task = self.names.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                    let Some(task) = task.filter(|_| has_panicked) else { continue };
                    self.start_task(task, PAUSE_BEFORE_RESTART);
                    MonitorEvent::TaskDied(task)
                }
            };
        }
    }

    pub fn follow(&mut self, transition: Transition) {
        match transition {
            Transition::BackendAdded { id, webhook, target } => {
                let span = tracing::debug_span!("webhook", webhook);
                self.backends.insert(
                    id,
                    ProbedBackend { target, signals: Arc::default(), span, task: None },
                );
                self.start_task(Task::Probe(id), Duration::ZERO);
            }
            Transition::BackendRemoved(id) => self
                .backends
                .remove(&id)
                .and_then(|backend| backend.task)
                .iter()
                .for_each(AbortHandle::abort),
            Transition::BackendChanged(id) => {
                self.backends.get(&id).iter().for_each(|backend| backend.signals.wake.notify_one())
            }
            Transition::ProbeObjectProvedValid(id) => {
                self.backends.get(&id).iter().for_each(|backend| {
                    backend.signals.probe_object_is_valid.store(true, Ordering::Relaxed)
                });
            }
            Transition::ProbesPerPathTest(probes) => {
                self.shared.probes_per_path_test.store(probes, Ordering::Relaxed)
            }
            Transition::TestRoundDue(request) => {
                let (Some(checker), rounds) = (self.checker.clone(), self.rounds.0.clone()) else {
                    return;
                };
                let round = async move {
                    let _ = rounds.send(test_rounds::run(&checker, *request).await).await;
                };
                self.spawn(Task::TestRound, Duration::ZERO, round);
            }
            Transition::VerdictMayHaveChanged if self.early_tick <= Instant::now() => {
                self.early_tick = Instant::now() + DEBOUNCE;
                self.tick.reset_at(self.early_tick);
            }
            _ => {}
        }
    }

    fn start_task(&mut self, task: Task, pause: Duration) {
        let interval = self.shared.intervals.probes;
        let client = self.checker.as_ref().map(|checker| checker.client.clone());
        match (task, client) {
            (Task::Probe(id), _) => {
                let Some(ProbedBackend { target, signals, span, .. }) = self.backends.get(&id)
                else {
                    return;
                };
                let probes = schedule::probe_for_ever(
                    id,
                    target.clone(),
                    self.shared.clone(),
                    signals.clone(),
                )
                .instrument(span.clone());
                let handle = self.spawn(task, pause, probes);
                self.backends.entry(id).and_modify(|backend| backend.task = Some(handle));
            }
            (Task::FollowCluster, Some(client)) => drop(self.spawn(
                task,
                pause,
                cluster::follow(client, interval, self.updates.0.clone()),
            )),
            (Task::FollowWorkloads, Some(client)) => drop(self.spawn(
                task,
                pause,
                cluster::follow_refused(client, interval, self.refused.0.clone()),
            )),
            (Task::ReadCounters, Some(client)) => drop(self.spawn(
                task,
                pause,
                call_counters::sample(client, interval, self.samples.0.clone()),
            )),
            // The state asks for each round of test writes.
            (Task::TestRound, _) | (_, None) => {}
        }
    }

    fn spawn(
        &mut self,
        task: Task,
        pause: Duration,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> AbortHandle {
        let runtime =
            if matches!(task, Task::Probe(_)) { &self.probing_runtime } else { &Handle::current() };
        // Boxed, because an async block would hold room for `work` twice.
        let work = Box::pin(work);
        let after_pause = async move {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            work.await;
        };
        let handle = self.tasks.spawn_on(after_pause, runtime);
        self.names.insert(handle.id(), task);
        handle
    }

    fn count_tasks(&self) -> usize {
        let (own, probing) = (Handle::current(), &self.probing_runtime);
        let of_probes =
            if own.id() == probing.id() { 0 } else { probing.metrics().num_alive_tasks() };
        own.metrics().num_alive_tasks() + of_probes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[tokio::test(start_paused = true)]
    async fn a_task_that_panics_is_reported_and_one_that_is_stopped_is_not() {
        let prober = Prober::new(fixture::probe_settings(), None);
        let mut scheduler =
            Scheduler::start(None, prober, Intervals::new(TICK, None), Handle::current());
        scheduler.spawn(Task::ReadCounters, Duration::ZERO, std::future::pending()).abort();
        scheduler.spawn(Task::FollowCluster, TICK / 2, async { panic!("on purpose") });
        let mut died = Vec::new();
        for _ in 0..4 {
            if let MonitorEvent::TaskDied(task) = scheduler.next_event(false).await {
                died.push(task);
            }
        }
        assert_eq!(died, [Task::FollowCluster]);
    }
}
