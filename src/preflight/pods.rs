//! The pod that a workload's controller will create.

use serde_json::{Value, json};

use super::{
    helm::Phase,
    object::ReleaseObject,
    planned_write::{Lookup, PlannedWrite},
};
use crate::model::{
    ApiResource,
    json::{set, text_at},
};

/// `None` for an object that makes no pods, or that is not applied.
pub fn of(workload: &ReleaseObject) -> Option<PlannedWrite> {
    let (template, owner_version, owner) = match (workload.group(), workload.kind()) {
        _ if workload.phase == Phase::Never => return None,
        ("apps", "Deployment") => ("/spec/template", "apps/v1", "ReplicaSet"),
        ("batch", "CronJob") => ("/spec/jobTemplate/spec/template", "batch/v1", "Job"),
        ("apps", kind @ ("StatefulSet" | "DaemonSet" | "ReplicaSet"))
        | ("batch", kind @ "Job")
        | ("", kind @ "ReplicationController") => ("/spec/template", workload.api_version(), kind),
        _ => return None,
    };
    if workload.value.pointer("/spec/replicas").and_then(Value::as_u64) == Some(0) {
        return None;
    }
    let template = workload.value.pointer(template)?;
    let name = Some(workload.name()).filter(|name| !name.is_empty()).unwrap_or("generated");
    // Some policies refuse a pod that has no controller.
    let owner = json!({
        "apiVersion": owner_version, "kind": owner, "name": name,
        "uid": uuid::Uuid::nil().to_string(), "controller": true,
    });
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod", "spec": template.get("spec")?,
        "metadata": {
            "generateName": format!("{name}-"), "namespace": workload.namespace(),
            "labels": template.pointer("/metadata/labels"),
            "annotations": template.pointer("/metadata/annotations"),
            "ownerReferences": [owner],
        },
    });
    add_claims(&mut pod, &workload.value);
    let object = ReleaseObject { value: pod, location: None, phase: Phase::Main };
    Some(PlannedWrite { object, resource: Some(ApiResource::pods()), lookup: Lookup::New })
}

/// A StatefulSet's controller adds a volume for each claim template, in place of any of that name.
fn add_claims(pod: &mut Value, workload: &Value) {
    let Some(claims) = workload.pointer("/spec/volumeClaimTemplates").and_then(Value::as_array)
    else {
        return;
    };
    let names: Vec<_> = claims.iter().map(|claim| text_at(claim, "/metadata/name")).collect();
    let own = pod.pointer("/spec/volumes").and_then(Value::as_array).into_iter().flatten();
    let own = own.filter(|volume| !names.contains(&text_at(volume, "/name"))).cloned();
    let claimed = names
        .iter()
        .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    let volumes: Vec<_> = claimed.chain(own).collect();
    set(pod, &["spec", "volumes"], volumes);
}

/// Makes the pod use the namespace's default ServiceAccount, so that it can be dry-run before its
/// own ServiceAccount exists.
pub fn with_default_account(mut pod: PlannedWrite) -> PlannedWrite {
    if let Some(spec) = pod.object.value.get_mut("spec").and_then(Value::as_object_mut) {
        spec.retain(|key, _| key != "serviceAccountName" && key != "serviceAccount");
    }
    pod
}
