//! Made-up objects for probes: small, valid, and owned by no controller.

use serde_json::{Value, json};

use crate::model::{ApiResource, Labels};

pub const PROBE_NAME: &str = "admitwatch-probe";

/// The kinds to probe with where a rule allows several. A ConfigMap rarely sets off image checks.
pub const PREFERRED: [(&str, &str); 7] = [
    ("", "configmaps"),
    ("", "secrets"),
    ("", "services"),
    ("", "pods"),
    ("apps", "deployments"),
    ("networking.k8s.io", "ingresses"),
    ("", "namespaces"),
];

/// Whether the API server would pass the sample on as it is, with no defaults added.
pub fn is_complete(resource: &ApiResource) -> bool {
    resource.group.is_empty() && matches!(resource.kind.as_str(), "ConfigMap" | "Secret")
}

pub fn object(resource: &ApiResource, namespace: &str, mut labels: Labels) -> Value {
    // Mutators often patch into labels and annotations without making sure that they exist.
    labels.entry("app.kubernetes.io/name".into()).or_insert_with(|| PROBE_NAME.into());
    let mut metadata =
        json!({"name": PROBE_NAME, "labels": labels, "annotations": {PROBE_NAME: "dry run"}});
    if resource.namespaced {
        metadata["namespace"] = namespace.into();
    }
    let mut object = content(resource);
    object["apiVersion"] = resource.api_version().into();
    object["kind"] = resource.kind.as_str().into();
    object["metadata"] = metadata;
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
        // An ingress controller tests its whole configuration for each Ingress of its own class.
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
