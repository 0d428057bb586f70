//! The state's transitions, with no task and no I/O.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::{
    events::{MonitorEvent, Task, Transition},
    schedule::{Intervals, ProbeUpdate, Probed},
    state::MonitorState,
};
use crate::{
    fixture,
    model::{Gate, Status, Via},
    probe::CallResult,
    resolve::Resolver,
    source::cluster::ClusterUpdate,
    test_write::TestWriteMode,
    verdict::ReplicaEvidence,
};

fn with_endpoints(addresses: &[&str]) -> MonitorEvent {
    let snapshot = fixture::installed(
        &json!({}),
        &[fixture::service(&json!({})), fixture::slice("https", addresses)],
    );
    MonitorEvent::Cluster(ClusterUpdate::Snapshot {
        snapshot: snapshot.into(),
        revisions: Vec::new(),
        outage: None,
    })
}

fn gate(state: &mut MonitorState) -> Option<Gate> {
    let transitions =
        state.apply(MonitorEvent::TimeToPublish { running_tasks: 0 }, Timestamp::now());
    transitions.into_iter().find_map(|transition| match transition {
        Transition::Report(latest) => latest.ok().map(|report| report.gate),
        _ => None,
    })
}

#[tokio::test(start_paused = true)]
async fn a_task_that_is_dead_or_silent_closes_the_gate_until_it_is_heard_from_or_no_longer_needed()
{
    let (intervals, now) = (Intervals::new(Duration::from_secs(30), None), Timestamp::now());
    let state = &mut MonitorState::new(
        Resolver::default(),
        Via::Direct,
        intervals,
        TestWriteMode::Never,
        String::new(),
    );
    let mut backends = Vec::new();
    for transition in state.apply(with_endpoints(&["10.0.0.1", "10.0.0.2"]), now) {
        let Transition::BackendAdded { id, target, .. } = transition else { continue };
        assert_eq!(gate(state), None);
        let evidence = ReplicaEvidence::from_one_probe(
            fixture::direct_probe(CallResult::HandshakeOnly),
            &target.call,
        );
        state.apply(
            MonitorEvent::Probed(Probed { backend: id, update: ProbeUpdate::Evidence(evidence) }),
            now,
        );
        backends.push(id);
    }
    assert_eq!(gate(state), Some(Gate::Open));

    for task in [Task::FollowCluster, Task::Probe(backends[1])] {
        state.apply(MonitorEvent::TaskDied(task), now);
    }
    assert_eq!(gate(state), Some(Gate::Closed));
    state.apply(with_endpoints(&["10.0.0.1", "10.0.0.2"]), now);
    assert_eq!(gate(state), Some(Gate::Closed));
    let transitions = state.apply(with_endpoints(&["10.0.0.1"]), now);
    assert!(
        transitions
            .iter()
            .any(|one| matches!(one, Transition::BackendRemoved(id) if *id == backends[1]))
    );
    assert!(!transitions.iter().any(|one| matches!(one, Transition::BackendAdded { .. })));
    state.apply(MonitorEvent::TaskDied(Task::Probe(backends[1])), now);
    assert_eq!(gate(state), Some(Gate::Open));

    tokio::time::advance(Duration::from_secs(121)).await;
    assert_eq!(gate(state), Some(Gate::Closed));
}

#[tokio::test(start_paused = true)]
async fn a_new_webhook_is_reported_while_it_waits_for_its_test_write() {
    let (intervals, now) = (Intervals::new(Duration::from_secs(30), None), Timestamp::now());
    let mut state = MonitorState::new(
        Resolver::default(),
        Via::Direct,
        intervals,
        TestWriteMode::Auto,
        String::new(),
    );
    let nothing =
        ClusterUpdate::Snapshot { snapshot: Box::default(), revisions: Vec::new(), outage: None };
    state.apply(MonitorEvent::Cluster(nothing), now);
    assert_eq!(gate(&mut state), Some(Gate::Open));

    for transition in state.apply(with_endpoints(&["10.0.0.1"]), now) {
        let Transition::BackendAdded { id, target, .. } = transition else { continue };
        let evidence = ReplicaEvidence::from_one_probe(
            fixture::direct_probe(fixture::allowed()),
            &target.call,
        );
        state.apply(
            MonitorEvent::Probed(Probed { backend: id, update: ProbeUpdate::Evidence(evidence) }),
            now,
        );
    }
    let published = state.apply(MonitorEvent::TimeToPublish { running_tasks: 0 }, now);
    let Some(Transition::Report(Ok(report))) = published.first() else { panic!("no report") };
    assert_eq!(Vec::from_iter(report.webhooks.iter().map(|entry| entry.status)), [Status::Unknown]);
}
