//! The pod that a workload's controller will create.

use serde_json::{Value, json};

use crate::model::{
    Workload, group_of,
    json::{set, text_at},
};

/// The JSON pointer to the pod template. `None` for an object that makes no pods.
pub fn template_pointer(object: &Value) -> Option<&'static str> {
    match (group_of(text_at(object, "/apiVersion")), text_at(object, "/kind")) {
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template"),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
        | ("batch", "Job")
        | ("", "ReplicationController") => Some("/spec/template"),
        _ => None,
    }
}

pub fn is_pod(object: &Value) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Pod"
}

/// The pod's own spec, or that of a workload's template.
pub fn pod_spec(object: &Value) -> Option<&Value> {
    object.pointer(template_pointer(object).unwrap_or_default())?.get("spec")
}

/// The owner that controls the object, and its uid.
pub fn controller_of(object: &Value) -> Option<(Workload, &str)> {
    let owners = object.pointer("/metadata/ownerReferences")?.as_array()?;
    let owner = owners.iter().find(|owner| owner["controller"] == true)?;
    let field = |pointer| text_at(owner, pointer);
    Some((Workload::new(field("/apiVersion"), field("/kind"), field("/name")), field("/uid")))
}

/// `None` for an object that makes no pods.
pub fn pod_of(workload: &Value) -> Option<Value> {
    let template = workload.pointer(template_pointer(workload)?)?;
    let name = Some(text_at(workload, "/metadata/name")).filter(|name| !name.is_empty());
    let name = name.unwrap_or("generated");
    let owner_kind = match text_at(workload, "/kind") {
        "Deployment" => "ReplicaSet",
        "CronJob" => "Job",
        kind => kind,
    };
    // Some policies refuse a pod that has no controller.
    let owner = json!({
        "apiVersion": workload["apiVersion"], "kind": owner_kind, "name": name,
        "uid": uuid::Uuid::nil().to_string(), "controller": true,
    });
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod", "spec": template.get("spec")?,
        "metadata": {
            "generateName": format!("{name}-"), "namespace": workload.pointer("/metadata/namespace"),
            "labels": template.pointer("/metadata/labels"),
            "annotations": template.pointer("/metadata/annotations"),
            "ownerReferences": [owner],
        },
    });
    add_claims(&mut pod, workload);
    Some(pod)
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
