//! What else blocks writes, and what is blocked right now, staged with real controllers.

mod aggregated_apis;
mod drain;
mod policies;
mod rights;
mod stuck_namespaces;
mod workloads;

use crate::harness::*;

const ADMISSION: &str = "admissionregistration.k8s.io";

fn with_controllers(controllers: &[&'static str], test: impl FnOnce(&Cluster)) {
    with_cluster_of(Options { controllers: controllers.into(), ..Options::default() }, test);
}

fn check(cluster: &Cluster, more: &[&str]) -> Value {
    cluster.check(&[&["--via=direct"], more].concat())
}

/// The exit status of `explain`, and its JSON.
fn explain(cluster: &Cluster, more: &[&str]) -> (i32, Value) {
    let run = cluster.admitwatch(&["explain", "--via=direct", "-o", "json"]).args(more).run();
    (run.status, run.json())
}

/// An entry of one of the report's lists, or null.
fn named<'a>(report: &'a Value, list: &str, name: &str) -> &'a Value {
    report[list]
        .as_array()
        .unwrap()
        .iter()
        .find(|entry| entry["name"] == name)
        .unwrap_or(&Value::Null)
}

/// A workload named `web` that wants one pod. `spec` is a merge patch.
fn workload(kind: &str, namespace: &str, spec: Value) -> Value {
    let restart_policy = if kind == "Job" { "Never" } else { "Always" };
    let labels = json!({"app": kind.to_lowercase()});
    let mut object = json!({
        "apiVersion": if kind == "Job" { "batch/v1" } else { "apps/v1" }, "kind": kind,
        "metadata": {"name": "web", "namespace": namespace},
        "spec": {"template": {"metadata": {"labels": labels}, "spec": {
            "restartPolicy": restart_policy, "containers": [{"name": "web", "image": "web:1"}],
        }}},
    });
    if kind != "Job" {
        object["spec"]["selector"] = json!({"matchLabels": labels});
    }
    merge(&mut object["spec"], spec);
    object
}

fn on_pods(name: &str) -> Hook {
    Hook::new(name).webhook(json!({"rules": rules("CREATE", "", "pods")}))
}

/// An APIService for `NAME.example.com/v1` behind the hook's Service. `spec` is a merge patch.
fn api_service(hook: &Staged, spec: Value) -> Value {
    let group = format!("{}.example.com", hook.name);
    let mut object = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": format!("v1.{group}")},
        "spec": {
            "group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
            "service": {"name": "webhook", "namespace": hook.namespace}, "caBundle": base64(&hook.ca.pem),
        },
    });
    merge(&mut object["spec"], spec);
    object
}

/// A validating policy on ConfigMaps and its binding in the namespace of the same name. The two
/// arguments are merge patches for their specs.
fn policy_and_binding(name: &str, of_policy: Value, of_binding: Value) -> [Value; 2] {
    let object = |kind: &str, mut spec: Value, changes| {
        merge(&mut spec, changes);
        json!({"apiVersion": format!("{ADMISSION}/v1"), "kind": kind, "metadata": {"name": name}, "spec": spec})
    };
    let policy = json!({
        "matchConstraints": {"resourceRules": rules("CREATE", "", "configmaps")},
        "validations": [{"expression": "true"}],
    });
    let binding = json!({
        "policyName": name, "validationActions": ["Deny"],
        "matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}},
    });
    [
        object("ValidatingAdmissionPolicy", policy, of_policy),
        object("ValidatingAdmissionPolicyBinding", binding, of_binding),
    ]
}

/// The two patches for a policy that needs this ConfigMap of the namespace `default`.
fn needing(config_map: &str) -> (Value, Value) {
    (
        json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}}),
        json!({"paramRef": {"name": config_map, "namespace": "default", "parameterNotFoundAction": "Deny"}}),
    )
}

fn config_map(namespace: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}})
}
