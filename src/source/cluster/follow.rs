//! Keeps snapshots coming, and says when they can no longer be trusted.

use std::{convert::Infallible, sync::Arc, time::Duration};

use kube::Client;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::{ClusterError, Reader, heartbeat};
use crate::{
    model::{Snapshot, Webhook},
    source::reduce::{Object, ObjectKind},
};

/// Changes that come together, as a pod's and its endpoint's do, give one snapshot.
const GATHER: Duration = Duration::from_millis(100);
const LONGEST_BEAT: Duration = Duration::from_secs(10);
const BEAT_DEADLINE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(2);

pub enum Update {
    Snapshot {
        snapshot: Box<Snapshot>,
        /// The webhooks of each configuration that was written since the last snapshot, in order.
        revisions: Vec<Vec<Arc<Webhook>>>,
        /// Since when, and why, part of it is out of date.
        outage: Option<(Instant, ClusterError)>,
    },
    /// The last snapshot no longer follows the cluster.
    Lost(Instant, ClusterError),
}

/// Runs until the receiver is dropped.
pub async fn follow(client: Client, interval: Duration, updates: mpsc::Sender<Update>) {
    let beat = interval.clamp(Duration::from_secs(1), LONGEST_BEAT);
    let mut lists_crds = false;
    loop {
        // A watch on a frozen server is just quiet, so only the heartbeat can tell. Once it has
        // failed, no open connection is trusted: everything is listed anew.
        let (since, error) = tokio::select! {
            lost = lose_contact(&client, beat) => lost,
            Err(error) = send_snapshots(&client, &updates, &mut lists_crds) => (Instant::now(), error),
        };
        if updates.send(Update::Lost(since, error)).await.is_err() {
            return;
        }
        sleep(RETRY).await;
    }
}

async fn lose_contact(client: &Client, beat: Duration) -> (Instant, ClusterError) {
    loop {
        sleep(beat).await;
        let asked = Instant::now();
        if let Err(error) = heartbeat(client, BEAT_DEADLINE).await {
            return (asked, error);
        }
    }
}

/// An account may lack the right to CRDs, but one that has listed them cannot do without.
async fn send_snapshots(
    client: &Client,
    updates: &mpsc::Sender<Update>,
    lists_crds: &mut bool,
) -> Result<Infallible, ClusterError> {
    let mut reader = Reader::open(client.clone(), true).await?;
    loop {
        let revisions = take_revisions(&reader);
        let snapshot = Box::new(reader.snapshot().await?);
        *lists_crds |= snapshot.gaps.is_empty();
        let essential = reader.feeds.iter().filter(|(query, _)| {
            query.is_essential() || (*lists_crds && query.kind == ObjectKind::Crd)
        });
        let failures = essential.filter_map(|(_, feed)| feed.held.borrow().failure.clone());
        let outage = failures.min_by_key(|(since, _)| *since);
        let _ = updates.send(Update::Snapshot { snapshot, revisions, outage }).await;
        reader.changed.notified().await;
        sleep(GATHER).await;
    }
}

fn take_revisions(reader: &Reader) -> Vec<Vec<Arc<Webhook>>> {
    let mut objects = Vec::new();
    for feed in reader.feeds.values() {
        feed.held.send_modify(|held| objects.append(&mut held.revisions));
    }
    let webhooks = objects.into_iter().filter_map(|object| match object {
        Object::Webhooks { webhooks, .. } => Some(webhooks),
        _ => None,
    });
    webhooks.collect()
}
