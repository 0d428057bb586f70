//! The monitor's threads and its event loop.

use std::{future::pending, io, time::Duration};

use jiff::Timestamp;
use tokio::runtime::{self, Handle};

use super::{
    events::{MonitorEvent, Transition},
    log,
    publisher::{Publisher, Reports},
    schedule::Intervals,
    scheduler::Scheduler,
    state::MonitorState,
};
use crate::{
    check::Checker,
    model::Snapshot,
    probe::{ProbeSettings, Prober},
    resolve::Resolver,
    source::cluster::ClusterUpdate,
    test_write::TestWriteMode,
};

/// The probes get one thread and the rest of the monitor gets another, so that neither can delay the
/// other or the HTTP handlers, which run on the caller's runtime.
pub fn spawn(checker: Checker, intervals: Intervals) -> io::Result<Reports> {
    let (publisher, reports) = Publisher::start(intervals.stale_after());
    let probing_runtime = runtime_on_new_thread("probes")?;
    runtime_on_new_thread("monitor")?.spawn(async move {
        let for_prober = checker.clone();
        let Ok(prober) = probing_runtime.spawn(async move { for_prober.prober().await }).await
        else {
            return;
        };
        let (resolver, server) =
            (Resolver::new(checker.policy.clone()), checker.client.server.clone());
        let state = MonitorState::new(
            resolver,
            checker.settings.via,
            intervals,
            checker.test_write,
            server,
        );
        run(
            state,
            Scheduler::start(Some(checker), prober, intervals, probing_runtime),
            publisher,
            None,
        )
        .await;
    });
    Ok(reports)
}

/// Monitors one snapshot that never changes, on the caller's runtime.
pub fn spawn_without_api_server(
    snapshot: Snapshot,
    settings: ProbeSettings,
    interval: Duration,
) -> Reports {
    let intervals = Intervals::new(interval, None);
    let (publisher, reports) = Publisher::start(intervals.stale_after());
    let state = MonitorState::new(
        Resolver::default(),
        settings.via,
        intervals,
        TestWriteMode::Never,
        String::new(),
    );
    let scheduler =
        Scheduler::start(None, Prober::new(settings, None), intervals, Handle::current());
    let update = ClusterUpdate::Snapshot {
        snapshot: Box::new(snapshot),
        revisions: Vec::new(),
        outage: None,
    };
    tokio::spawn(run(state, scheduler, publisher, Some(MonitorEvent::Cluster(update))));
    reports
}

fn runtime_on_new_thread(name: &str) -> io::Result<Handle> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name(name.into())
        .spawn(move || runtime.block_on(pending::<()>()))?;
    Ok(handle)
}

async fn run(
    mut state: MonitorState,
    mut scheduler: Scheduler,
    publisher: Publisher,
    mut first: Option<MonitorEvent>,
) {
    loop {
        let event = match first.take() {
            Some(event) => event,
            None => scheduler.next_event(state.has_snapshot()).await,
        };
        for transition in state.apply(event, Timestamp::now()) {
            log::transition(&transition);
            match transition {
                Transition::Report(latest) => publisher.publish(latest),
                other => scheduler.follow(other),
            }
        }
    }
}
