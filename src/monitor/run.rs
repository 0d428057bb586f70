//! The monitor's thread and its event loop.

use std::{io, sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    time::{Instant, MissedTickBehavior},
};

use super::{
    call_counters,
    no_report::NoReport,
    schedule::{Intervals, Probed},
    state::MonitorState,
    test_rounds::{self, RoundRequest, RoundResult},
};
use crate::{
    check::Checker,
    model::{Gate, Report, Snapshot},
    probe::{ProbeSettings, Prober},
    resolve::Resolver,
    source::{
        cluster::{self, ClusterUpdate},
        refused::RefusedWorkloads,
    },
    test_write::TestWriteMode,
};

/// The latest report, or why there is none yet.
pub type Reports = watch::Receiver<Result<Arc<Report>, NoReport>>;

struct Publisher {
    sender: watch::Sender<Result<Arc<Report>, NoReport>>,
    /// The API server's address. It is named because the context is often not the one that was meant.
    server: String,
}

impl Publisher {
    fn new(server: String) -> (Self, Reports) {
        let (sender, reports) = watch::channel(Err(NoReport::default()));
        (Self { sender, server }, reports)
    }

    fn publish(&self, state: &mut MonitorState) {
        let latest = state.report().map(Arc::new).ok_or_else(|| state.why_no_report(&self.server));
        self.sender.send_modify(|last| *last = latest);
    }
}

/// Should the monitor ever die, its last report must not hold the gate open.
impl Drop for Publisher {
    fn drop(&mut self) {
        self.sender.send_modify(|last| {
            if let Ok(report) = last.as_mut().map(Arc::make_mut) {
                report.reason = "The report is stale: the monitor has stopped.".into();
                (report.gate, report.stale) = (Gate::Closed, Some(report.reason.clone()));
            }
        });
    }
}

/// A change that affects no verdict, such as a new latency, is published within this time.
const TICK: Duration = Duration::from_secs(1);
/// Verdicts that change in a burst are published together.
const DEBOUNCE: Duration = Duration::from_millis(20);
/// The shortest pause between rounds of test writes, however often the cluster changes. Each round
/// reads the API server's metrics twice, which is expensive.
const BETWEEN_TEST_ROUNDS: Duration = Duration::from_secs(1);
const QUEUE: usize = 256;

/// Runs the monitor on its own thread, so that probes and incoming HTTP requests cannot delay each
/// other.
pub fn spawn(checker: Checker, intervals: Intervals) -> io::Result<Reports> {
    let (publisher, reports) = Publisher::new(checker.client.server.clone());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let monitor = async move {
        let prober = checker.prober().await;
        let (updates, received) = mpsc::channel(1);
        let (samples, sampled) = mpsc::channel(1);
        tokio::spawn(cluster::follow(checker.client.clone(), intervals.probes, updates));
        tokio::spawn(call_counters::sample(checker.client.clone(), intervals.probes, samples));
        let (refusals, refused) = mpsc::channel(1);
        tokio::spawn(cluster::follow_refused(checker.client.clone(), refusals));
        let (requests, requested) = mpsc::channel(1);
        let (round_results, rounds) = mpsc::channel(1);
        tokio::spawn(test_rounds::run(checker.clone(), requested, round_results));
        let state = |results| {
            MonitorState::new(
                Resolver::new(checker.policy),
                checker.settings.via,
                prober,
                intervals,
                checker.test_write,
                results,
            )
        };
        run(state, (received, refused), sampled, (requests, rounds), publisher).await;
    };
    std::thread::Builder::new().name("monitor".into()).spawn(move || runtime.block_on(monitor))?;
    Ok(reports)
}

/// Monitors one snapshot that never changes, on the caller's runtime.
pub fn spawn_without_api_server(
    snapshot: Snapshot,
    settings: ProbeSettings,
    interval: Duration,
) -> Reports {
    let (publisher, reports) = Publisher::new(String::new());
    tokio::spawn(async move {
        let (updates, received) = mpsc::channel(1);
        let _ = updates
            .send(ClusterUpdate::Snapshot {
                snapshot: Box::new(snapshot),
                revisions: Vec::new(),
                outage: None,
            })
            .await;
        let state = |results| {
            MonitorState::new(
                Resolver::default(),
                settings.via,
                Prober::new(settings, None),
                Intervals::new(interval, None),
                TestWriteMode::Never,
                results,
            )
        };
        let no_rounds = (mpsc::channel(1).0, mpsc::channel(1).1);
        run(state, (received, mpsc::channel(1).1), mpsc::channel(1).1, no_rounds, publisher).await;
    });
    reports
}

async fn run(
    state: impl FnOnce(mpsc::Sender<Probed>) -> MonitorState,
    (mut updates, mut refused): (mpsc::Receiver<ClusterUpdate>, mpsc::Receiver<RefusedWorkloads>),
    mut samples: mpsc::Receiver<call_counters::Sampled>,
    (round_requests, mut rounds): (mpsc::Sender<RoundRequest>, mpsc::Receiver<RoundResult>),
    publisher: Publisher,
) {
    let (results, mut probed) = mpsc::channel(QUEUE);
    let mut state = state(results);
    let mut tick = tokio::time::interval(TICK);
    tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut early_tick = Instant::now();
    // `None` while a round of test writes is running.
    let mut next_round = Some(Instant::now());
    while !publisher.sender.is_closed() {
        let urgent = tokio::select! {
                    Some(update) = updates.recv() => {
                        state.update(update);
                        true
                    }
                    Some(sampled) = samples.recv(), if state.has_snapshot() => {
                        state.record_call_metrics(sampled);
                        true
                    }
                    Some(workloads) = refused.recv() => { state.refused_workloads = workloads; false }
        Some(round) = rounds.recv() => {
                        state.record_test_writes(round);
                        next_round = Some(Instant::now() + BETWEEN_TEST_ROUNDS);
                        true
                    }
                    Some(result) = probed.recv() => state.record_probe(result),
                    _ = tick.tick() => {
                        publisher.publish(&mut state);
                        if next_round.is_some_and(|at| at <= Instant::now())
                            && let Some(request) = state.next_test_round()
                            && round_requests.try_send(request).is_ok()
                        {
                            next_round = None;
                        }
                        false
                    }
                };
        if urgent && early_tick <= Instant::now() {
            early_tick = Instant::now() + DEBOUNCE;
            tick.reset_at(early_tick);
        }
    }
}
