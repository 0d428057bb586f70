//! Whether a workload's controller has any work left.

use serde_json::Value;

use crate::model::{WorkloadKind, json::text_at};

pub fn is_settled(kind: WorkloadKind, workload: &Value) -> bool {
    let (spec, status) = (&workload["spec"], &workload["status"]);
    let count = |field: &str| status[field].as_u64().unwrap_or(0);
    let wanted = spec["replicas"].as_u64().unwrap_or(1);
    let has_seen_spec = status["observedGeneration"] == workload["metadata"]["generation"];
    // Only a rolling update without a partition replaces every pod by itself.
    let strategy = &spec["updateStrategy"];
    let waits_for_user = spec["paused"] == true
        || strategy["type"] == "OnDelete"
        || strategy["rollingUpdate"]["partition"].as_u64().is_some_and(|partition| partition > 0);
    let has_all = |all, updated, wanted| {
        has_seen_spec && count(all) == wanted && (waits_for_user || count(updated) == wanted)
    };
    match kind {
        WorkloadKind::CronJob => spec["suspend"] == true,
        WorkloadKind::Job => {
            spec["suspend"] == true || has_condition(workload, &["Complete", "Failed"])
        }
        WorkloadKind::Deployment | WorkloadKind::StatefulSet => {
            has_all("replicas", "updatedReplicas", wanted)
        }
        WorkloadKind::DaemonSet => has_all(
            "currentNumberScheduled",
            "updatedNumberScheduled",
            count("desiredNumberScheduled"),
        ),
        WorkloadKind::ReplicaSet | WorkloadKind::ReplicationController => {
            count("replicas") == wanted
        }
    }
}

/// A CronJob keeps its failed Jobs as history. Such a Job holds nothing up once there is a later one.
pub fn is_superseded_job(object: &Value, siblings: &[Value]) -> bool {
    let [owner, created] = ["/metadata/ownerReferences/0/uid", "/metadata/creationTimestamp"];
    text_at(object, "/metadata/ownerReferences/0/kind") == "CronJob"
        && has_condition(object, &["Failed"])
        && siblings.iter().any(|other| {
            text_at(other, owner) == text_at(object, owner)
                && text_at(other, created) > text_at(object, created)
        })
}

fn has_condition(object: &Value, types: &[&str]) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| {
        types.contains(&text_at(condition, "/type")) && condition["status"] == "True"
    })
}
