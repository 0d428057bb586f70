//! Sends a new snapshot whenever the cluster changes, and reports when the snapshots are out of
//! date.

use std::{convert::Infallible, sync::Arc, time::Duration};

use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::{reader::ClusterReader, watch_task::Mode};
use crate::{
    client::{Client, ClientError},
    model::{Snapshot, Webhook},
    source::reduce::{Object, ObjectKind},
};

/// Changes that come together, as a pod's and its endpoint's do, give one snapshot.
const DEBOUNCE: Duration = Duration::from_millis(100);
const LONGEST_HEARTBEAT_PERIOD: Duration = Duration::from_secs(10);
const HEARTBEAT_DEADLINE: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub enum ClusterUpdate {
    Snapshot {
        snapshot: Box<Snapshot>,
        /// The webhooks of each configuration that was written since the last snapshot, in order.
        revisions: Vec<Vec<Arc<Webhook>>>,
        /// If part of the snapshot is out of date, the time at which that began and the error.
        outage: Option<(Instant, ClientError)>,
    },
    /// Contact with the API server is lost, so the last snapshot is out of date.
    Lost(Instant, ClientError),
}

/// Runs until the receiver is dropped.
pub async fn follow(client: Client, interval: Duration, updates: mpsc::Sender<ClusterUpdate>) {
    let period = interval.clamp(Duration::from_secs(1), LONGEST_HEARTBEAT_PERIOD);
    let mut has_listed_crds = false;
    loop {
        // A watch on a frozen API server gives no error, so only a heartbeat can tell. Once that has
        // failed, the open connections may be dead too, so everything is listed again.
        let (since, error) = tokio::select! {
            lost = first_failed_heartbeat(&client, period) => lost,
            Err(error) = send_snapshots(&client, interval, &updates, &mut has_listed_crds) => (Instant::now(), error),
        };
        tracing::debug!(%error, "lost contact with the API server; listing everything again");
        if updates.send(ClusterUpdate::Lost(since, error)).await.is_err() {
            return;
        }
        sleep(RETRY_AFTER).await;
    }
}

async fn first_failed_heartbeat(client: &Client, period: Duration) -> (Instant, ClientError) {
    loop {
        sleep(period).await;
        let asked = Instant::now();
        // A 429 shows that the API server is alive, and listing everything again would add to its load. If
        // it refuses the watches too, they report that themselves.
        if let Err(error) = client.server_version(HEARTBEAT_DEADLINE).await
            && !error.is_too_many_requests()
        {
            return (asked, error);
        }
    }
}

/// An account that was never allowed to list CRDs is fine. Any other failure to list them is an
/// outage, and so is losing the permission later, since conversion webhooks would silently vanish
/// from the report.
async fn send_snapshots(
    client: &Client,
    interval: Duration,
    updates: &mpsc::Sender<ClusterUpdate>,
    has_listed_crds: &mut bool,
) -> Result<Infallible, ClientError> {
    let mut reader = ClusterReader::open(client.clone(), Mode::KeepWatching { interval }).await?;
    loop {
        let revisions = take_revisions(&reader);
        let snapshot = Box::new(reader.snapshot().await?);
        if reader.watches.running.values().any(|watch| watch.store.borrow().has_crashed) {
            return Err(ClientError::Unusable("a watch has crashed".into()));
        }
        *has_listed_crds |= snapshot.webhook_list_errors.is_empty();
        let needs_crds =
            *has_listed_crds || snapshot.webhook_list_errors.iter().any(|e| !e.is_forbidden);
        let failures = reader.watches.running.iter().filter_map(|(query, watch)| {
            let (since, error) = watch.store.borrow().failure.clone()?;
            let is_for_policies =
                matches!(query.kind, ObjectKind::AdmissionPolicy(_) | ObjectKind::PolicyBinding(_));
            let counts = query.is_essential()
                || (needs_crds && query.kind == ObjectKind::Crd)
                || (is_for_policies && !error.is_forbidden());
            counts.then_some((since, error))
        });
        let outage = failures.min_by_key(|(since, _)| *since);
        // A 404 means that a cluster upgrade has removed the API version at which we list admission
        // policies. Returning the error makes `follow` run discovery again.
        if let Some((_, error)) = outage.as_ref().filter(|(_, error)| error.is_not_found()) {
            return Err(error.clone());
        }
        let _ = updates.send(ClusterUpdate::Snapshot { snapshot, revisions, outage }).await;
        reader.watches.changed.notified().await;
        sleep(DEBOUNCE).await;
    }
}

fn take_revisions(reader: &ClusterReader) -> Vec<Vec<Arc<Webhook>>> {
    let mut objects = Vec::new();
    for watch in reader.watches.running.values() {
        watch.store.send_modify(|store| objects.append(&mut store.revisions));
    }
    let webhooks = objects.into_iter().filter_map(|object| match object {
        Object::Webhooks { webhooks, .. } => Some(webhooks),
        _ => None,
    });
    webhooks.collect()
}
