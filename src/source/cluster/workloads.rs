//! Reads the workloads whose controllers fail to create pods.
//!
//! They have watches of their own. Every rollout changes them, and must not cost a new snapshot of
//! all webhooks.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::{sync::mpsc, time::sleep};

use super::{
    query::{MAX_FAILED_CREATES, Query},
    watch::Watches,
    watch_task::Mode,
};
use crate::{
    client::Client,
    model::{ListError, Unlisted, WorkloadKind},
    source::{
        reduce::Object,
        refused::{self, RefusedWorkloads},
    },
};

/// With Events in more namespaces than this, one list of the whole cluster replaces theirs.
const NAMESPACES_PER_KIND: usize = 4;
const BETWEEN_UPDATES: Duration = Duration::from_secs(1);

/// Reads the workloads whose pods are refused, in one namespace or in all.
pub async fn read_refused(client: &Client, namespace: Option<&String>) -> RefusedWorkloads {
    read(&mut Watches::new(client.clone(), Mode::ListOnce), namespace).await
}

/// Runs until the receiver is dropped.
pub async fn follow_refused(
    client: Client,
    interval: Duration,
    updates: mpsc::Sender<RefusedWorkloads>,
) {
    let mut watches = Watches::new(client, Mode::KeepWatching { interval });
    while updates.send(read(&mut watches, None).await).await.is_ok() {
        watches.changed.notified().await;
        sleep(BETWEEN_UPDATES).await;
    }
}

/// Most kinds record a refusal only in an Event, so they are listed only where there is one. A
/// Deployment has it in a condition too, which is all there is if a webhook refuses Events as well.
async fn read(watches: &mut Watches, namespace: Option<&String>) -> RefusedWorkloads {
    let of_events = Arc::new(Query::failed_creates(namespace));
    let mut queries = vec![Arc::new(Query::lacking_pods(WorkloadKind::Deployment, namespace))];
    watches.list(&[&queries[..], std::slice::from_ref(&of_events)].concat()).await;

    let (mut events, mut namespaces, mut unlisted) =
        (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new(), Vec::new());
    let listed = watches.read_optional(&of_events, Unlisted::WORKLOADS, |objects| {
        for (id, object) in objects {
            if let Object::FailedCreate(event) = object {
                namespaces.entry(event.kind).or_default().insert(id.namespace.clone());
                events.push(event.clone());
            }
        }
    });
    unlisted.extend(listed.err());
    if events.len() >= MAX_FAILED_CREATES {
        let message =
            format!("only the first {MAX_FAILED_CREATES} with the reason FailedCreate are read");
        let error = ListError { message, is_forbidden: false };
        unlisted.push(Unlisted { subject: Unlisted::WORKLOADS, resource: "events".into(), error });
    }
    for (kind, names) in namespaces {
        let Some(kind) = kind.filter(|kind| *kind != WorkloadKind::Deployment) else { continue };
        match names.len() > NAMESPACES_PER_KIND {
            true => queries.push(Query::lacking_pods(kind, None).into()),
            false => queries
                .extend(names.iter().map(|name| Query::lacking_pods(kind, Some(name)).into())),
        }
    }
    watches.list(&queries).await;
    watches.running.retain(|query, _| *query == of_events || queries.contains(query));

    let mut states = Vec::new();
    for query in &queries {
        let listed = watches.read_optional(query, Unlisted::WORKLOADS, |objects| {
            for object in objects.values() {
                if let Object::WorkloadState(state) = object {
                    states.push(state.clone());
                }
            }
        });
        unlisted.extend(listed.err());
    }
    RefusedWorkloads { workloads: refused::find(&states, &events), unlisted }
}
