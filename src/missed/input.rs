//! The object as it was first sent.

use serde_json::Value;

use crate::{
    client::{Client, ObjectPath},
    fields::{differences, workload},
    model::{ApiResource, Workload, json::text_at},
    replay,
};

pub struct FirstInput {
    pub object: Value,
    /// If this is false, `object` may hold a webhook's value where the webhook overwrote the user's.
    pub is_exact: bool,
}

/// managedFields tell what webhooks have added. Only the template of a pod's owner also tells what
/// they have overwritten.
pub async fn of(client: Option<&Client>, stored: &Value) -> FirstInput {
    let mut object = replay::original(stored);
    let Some(from_template) = pod_from_template(client, stored).await else {
        return FirstInput { object, is_exact: false };
    };
    for change in differences(&object, &from_template) {
        let is_below = |names: &[&str]| change.path.field_names().any(|name| names.contains(&name));
        let is_from_user = ["spec", "metadata/labels", "metadata/annotations"]
            .iter()
            .any(|own| change.path.is_within_pattern(own));
        // A controller adds to its template, and gives each pod its own claims.
        let is_from_controller = is_below(&["claimName"])
            || (change.new.is_none() && !is_below(&["args", "command", "env"]));
        if is_from_user && !is_from_controller {
            change.apply_to(&mut object);
        }
    }
    FirstInput { object, is_exact: true }
}

/// `None` if the template cannot be read, or has changed since the pod was created.
async fn pod_from_template(client: Option<&Client>, pod: &Value) -> Option<Value> {
    let (owner, uid) = workload::controller_of(pod).filter(|_| workload::is_pod(pod))?;
    let object = read_workload(client?, &owner, text_at(pod, "/metadata/namespace")).await?;
    let labels = &pod["metadata"]["labels"];
    let is_current = match owner.kind.as_str() {
        "StatefulSet" => labels["controller-revision-hash"] == object["status"]["updateRevision"],
        "DaemonSet" => {
            labels["pod-template-generation"]
                == object["metadata"]["annotations"]["deprecated.daemonset.template.generation"]
        }
        _ => true,
    };
    workload::pod_of(&object).filter(|_| is_current && object["metadata"]["uid"] == uid)
}

/// `None` if it is not a built-in workload, or cannot be read.
pub async fn read_workload(client: &Client, workload: &Workload, namespace: &str) -> Option<Value> {
    let Workload { group, kind, name } = workload;
    let resource = ApiResource::new(group, "v1", &(kind.to_lowercase() + "s"), kind, true);
    let path = ObjectPath::new(&resource, Some(namespace), name).ok();
    client.get_object(&path.filter(|_| matches!(group.as_str(), "apps" | "batch"))?).await.ok()?
}
