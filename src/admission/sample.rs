//! Made-up objects for probes: small, valid, and owned by no controller.

use serde_json::{Value, json};

use crate::model::{ApiResource, Labels, Operator, Selector, Snapshot, json};

pub const PROBE_NAME: &str = "admitwatch-probe";

/// The kinds to probe with where a rule allows several. A ConfigMap rarely sets off image checks.
const PREFERRED: [(&str, &str); 7] = [
    ("", "configmaps"),
    ("", "secrets"),
    ("", "services"),
    ("", "pods"),
    ("apps", "deployments"),
    ("networking.k8s.io", "ingresses"),
    ("", "namespaces"),
];

/// Whether the API server would pass the sample on as it is, with no defaults added.
pub fn gets_no_defaults(resource: &ApiResource) -> bool {
    resource.group.is_empty() && matches!(resource.kind.as_str(), "ConfigMap" | "Secret")
}

/// The kinds that the cluster serves, starting with those in `PREFERRED`. A kind can appear twice.
pub fn served_kinds(snapshot: &Snapshot) -> impl Iterator<Item = &ApiResource> {
    let preferred = PREFERRED.iter().filter_map(|(group, plural)| {
        snapshot.resources.iter().find(|served| served.plural == *plural && served.group == *group)
    });
    preferred.chain(snapshot.resources.iter())
}

/// Labels that the selector accepts.
pub fn labels_for(selector: &Selector) -> Labels {
    let mut labels = selector.match_labels.clone();
    for requirement in &selector.match_expressions {
        if matches!(requirement.operator, Operator::In | Operator::Exists) {
            let value = requirement.values.first().map_or("true", String::as_str);
            labels.insert_if_absent(&requirement.key, value);
        }
    }
    labels
}

pub fn object(
    resource: &ApiResource,
    namespace: &str,
    mut labels: Labels,
    snapshot: &Snapshot,
) -> Value {
    // Mutators often patch into labels and annotations without making sure that they exist.
    labels.insert_if_absent("app.kubernetes.io/name", PROBE_NAME);
    let mut metadata =
        json!({"name": PROBE_NAME, "labels": labels, "annotations": {PROBE_NAME: "dry run"}});
    if resource.namespaced {
        metadata["namespace"] = namespace.into();
    }
    let from_schema = snapshot.schema_samples.iter().find(|sample| sample.resource == *resource);
    let from_schema = from_schema.and_then(|sample| serde_json::from_str(&sample.content).ok());
    let mut object = from_schema.filter(Value::is_object).unwrap_or_else(|| content(resource));
    object["apiVersion"] = resource.api_version().into();
    object["kind"] = resource.kind.as_str().into();
    object["metadata"] = metadata;
    object
}

pub fn is_kind_of(object: &Value, resource: &ApiResource) -> bool {
    object.get("kind").is_some_and(|kind| *kind == resource.kind)
        && object.get("apiVersion").is_some_and(|version| *version == resource.api_version())
}

/// The object of `--probe-object`, if there is one. Where it has no name or namespace it gets those
/// of `made_up`, because the API server fills both in before a webhook sees an object.
pub fn or_supplied(made_up: Value, supplied: Option<&Value>) -> Value {
    let Some(mut object) = supplied.cloned() else { return made_up };
    for field in ["name", "namespace"] {
        let pointer = format!("/metadata/{field}");
        if let (None, Some(value)) = (object.pointer(&pointer), made_up.pointer(&pointer)) {
            json::set(&mut object, &["metadata", field], value.clone());
        }
    }
    object
}

fn content(resource: &ApiResource) -> Value {
    let labels = json!({"app.kubernetes.io/name": PROBE_NAME});
    let pod = |restart: &str| {
        let container =
            json!({"name": "probe", "image": "registry.k8s.io/pause:3.10", "resources": {}});
        json!({"containers": [container], "restartPolicy": restart, "serviceAccountName": "default", "securityContext": {}})
    };
    let template = |restart| json!({"metadata": {"labels": labels}, "spec": pod(restart)});
    match (resource.group.as_str(), resource.kind.as_str()) {
        ("", "ConfigMap") => json!({"data": {"probe": "true"}}),
        ("", "Secret") => json!({"type": "Opaque", "data": {"probe": "dHJ1ZQ=="}}),
        ("", "ServiceAccount") => json!({}),
        ("", "Pod") => json!({"spec": pod("Always")}),
        ("", "Service") => {
            json!({"spec": {"type": "ClusterIP", "ports": [{"port": 80, "targetPort": 80, "protocol": "TCP"}]}})
        }
        ("", "PersistentVolumeClaim") => {
            json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}})
        }
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet") => {
            json!({"spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": template("Always")}})
        }
        ("apps", "DaemonSet") => {
            json!({"spec": {"selector": {"matchLabels": labels}, "template": template("Always")}})
        }
        ("batch", "Job") => json!({"spec": {"template": template("Never")}}),
        ("batch", "CronJob") => {
            json!({"spec": {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": template("Never")}}}})
        }
        // The class is made up, because an ingress controller tests its whole configuration for
        // each Ingress of its own class, which is expensive.
        ("networking.k8s.io", "Ingress") => json!({"spec": {
            "ingressClassName": PROBE_NAME,
            "defaultBackend": {"service": {"name": PROBE_NAME, "port": {"number": 80}}},
        }}),
        ("rbac.authorization.k8s.io", "Role" | "ClusterRole") => json!({"rules": []}),
        ("rbac.authorization.k8s.io", _) => {
            json!({"roleRef": {"apiGroup": resource.group, "kind": "ClusterRole", "name": PROBE_NAME}})
        }
        _ => json!({"spec": {}}),
    }
}
