//! Finds the custom objects between an operator's object and a workload whose pods are refused.
//!
//! They can be of any kind, so they cannot be listed. They are found by following `ownerReferences` upwards
//! from each refused workload.

use serde_json::Value;

use crate::{
    client::Client,
    fields::workload::controller_of,
    model::{BUILT_IN_GROUPS, Snapshot, json::text_at},
    source::cluster,
    trace,
};

const MAX_WORKLOADS: usize = 20;
const MAX_LEVELS: usize = 4;

/// The uids of the custom objects that own a refused workload and are themselves owned by `top`, directly or
/// not.
pub async fn custom_objects_below(
    client: &Client,
    snapshot: &Snapshot,
    top: &Value,
) -> Vec<String> {
    let namespace = top["metadata"]["namespace"].as_str().map(String::from);
    let refused = cluster::read_refused(client, namespace.as_ref()).await.workloads;
    let of_custom_objects = refused
        .iter()
        .filter(|one| !BUILT_IN_GROUPS.contains(&one.top_owner.workload.group.as_str()));
    let mut below = Vec::new();
    for one in of_custom_objects.take(MAX_WORKLOADS) {
        let mut owner = one.top_owner.workload.clone();
        for _ in 0..MAX_LEVELS {
            let read = trace::read_workload(client, snapshot, &owner, &one.creator.namespace);
            let Ok((_, object)) = read.await else { break };
            let Some((next, uid)) = controller_of(&object) else { break };
            if uid == text_at(top, "/metadata/uid") {
                below.push(one.top_owner.uid.clone());
                break;
            }
            owner = next;
        }
    }
    below
}
