//! Runs the pipeline continuously, and publishes each new report. Routes only ever read the latest.

mod backend;
mod board;
mod entry;
mod traffic;

use std::{io, sync::Arc, time::Duration};

use board::Board;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, MissedTickBehavior},
};

use crate::{
    inspect::Inspector,
    model::{Gate, Report, Snapshot},
    probe::{Prober, Settings},
    resolve::Resolver,
    source::cluster::{self, Update},
};

/// `None` before the first report.
pub type Reports = watch::Receiver<Option<Arc<Report>>>;

struct Publisher(watch::Sender<Option<Arc<Report>>>);

/// Should the monitor ever die, its last report must not hold the gate open.
impl Drop for Publisher {
    fn drop(&mut self) {
        self.0.send_modify(|last| {
            if let Some(report) = last.as_mut().map(Arc::make_mut) {
                report.reason = "The report is stale: the monitor has stopped.".into();
                (report.gate, report.stale) = (Gate::Closed, Some(report.reason.clone()));
            }
        });
    }
}

/// News that changes no verdict, such as a latency, waits this long at most.
const TICK: Duration = Duration::from_secs(1);
/// Verdicts that change in a burst are published together.
const GATHER: Duration = Duration::from_millis(20);
const QUEUE: usize = 256;

/// Monitors on a thread of its own, so that neither a burst of probes nor one of requests holds up the other.
pub fn spawn(inspector: Inspector, interval: Duration) -> io::Result<Reports> {
    let (publisher, reports) = watch::channel(None);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let monitor = async move {
        let prober = inspector.prober().await;
        let (updates, received) = mpsc::channel(1);
        let (samples, sampled) = mpsc::channel(1);
        tokio::spawn(cluster::follow(inspector.client.clone(), interval, updates));
        tokio::spawn(traffic::sample(inspector.client.clone(), interval, samples));
        let board = |results| {
            Board::new(
                Resolver::new(inspector.policy),
                inspector.settings.via,
                prober,
                interval,
                results,
            )
        };
        run(board, received, sampled, Publisher(publisher)).await;
    };
    std::thread::Builder::new().name("monitor".into()).spawn(move || runtime.block_on(monitor))?;
    Ok(reports)
}

/// Monitors one snapshot that never changes, on the caller's runtime.
pub fn spawn_standalone(snapshot: Snapshot, settings: Settings, interval: Duration) -> Reports {
    let (publisher, reports) = watch::channel(None);
    tokio::spawn(async move {
        let (updates, received) = mpsc::channel(1);
        let _ = updates
            .send(Update::Snapshot {
                snapshot: Box::new(snapshot),
                revisions: Vec::new(),
                outage: None,
            })
            .await;
        let board = |results| {
            Board::new(
                Resolver::default(),
                settings.via,
                Prober::new(settings, None),
                interval,
                results,
            )
        };
        run(board, received, mpsc::channel(1).1, Publisher(publisher)).await;
    });
    reports
}

async fn run(
    board: impl FnOnce(mpsc::Sender<backend::Probed>) -> Board,
    mut updates: mpsc::Receiver<Update>,
    mut samples: mpsc::Receiver<traffic::Sampled>,
    publisher: Publisher,
) {
    let (results, mut probed) = mpsc::channel(QUEUE);
    let mut board = board(results);
    let mut tick = tokio::time::interval(TICK);
    tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut hurried = Instant::now();
    while !publisher.0.is_closed() {
        let urgent = tokio::select! {
            Some(update) = updates.recv() => {
                board.update(update);
                true
            }
            Some(sampled) = samples.recv() => {
                board.count(sampled);
                true
            }
            Some(result) = probed.recv() => board.record(result),
            _ = tick.tick() => {
                if let Some(report) = board.report() {
                    publisher.0.send_replace(Some(Arc::new(report)));
                }
                false
            }
        };
        if urgent && hurried <= Instant::now() {
            hurried = Instant::now() + GATHER;
            tick.reset_at(hurried);
        }
    }
}
