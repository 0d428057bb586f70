//! `preflight`, against a real API server and the real Helm.

mod caused;
mod command;
mod command_safety;
mod guards;
mod helm;
mod inputs;
mod objects;
mod pipeline;
mod waiting;
mod webhooks;

use crate::harness::*;

fn object(api_version: &str, kind: &str, name: &str, fields: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    merge(&mut object, fields);
    object
}

fn with(mut object: Value, changes: Value) -> Value {
    merge(&mut object, changes);
    object
}

fn within(namespace: &str, object: Value) -> Value {
    with(object, json!({"metadata": {"namespace": namespace}}))
}

fn config_map(name: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"data": {"a": "b"}}))
}

fn deployment(labels: Value, container: Value) -> Value {
    let container = with(json!({"name": "web", "image": "web:1"}), container);
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    object("apps/v1", "Deployment", "web", json!({"spec": spec}))
}

fn job(container: Value) -> Value {
    let container = with(json!({"name": "migrate", "image": "migrate:1"}), container);
    let pod = json!({"restartPolicy": "Never", "containers": [container]});
    object("batch/v1", "Job", "migrate", json!({"spec": {"template": {"spec": pod}}}))
}

fn widget(spec: Value) -> Value {
    object("example.com/v1", "Widget", "one", json!({"spec": spec}))
}

fn widget_crd(properties: Value) -> Value {
    let spec = json!({"type": "object", "properties": properties});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let spec = json!({
        "group": "example.com", "scope": "Namespaced",
        "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let kind = "CustomResourceDefinition";
    object("apiextensions.k8s.io/v1", kind, "widgets.example.com", json!({"spec": spec}))
}

fn documents(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}

fn preflight(cluster: &Cluster, manifests: &str, flags: &[&str]) -> Run {
    let command = cluster.admitwatch(&["preflight", "-f", "-", "--via", "direct", "-o", "json"]);
    command.args(flags).stdin(manifests).run()
}

/// Each object's result and codes, as "blocked denied".
#[track_caller]
fn results(run: &Run) -> Vec<String> {
    let forecast = run.json();
    let outline = |object: &Value| {
        [vec![object["result"].as_str().unwrap()], codes(object)].concat().join(" ")
    };
    let results: Vec<_> = forecast["objects"].as_array().unwrap().iter().map(outline).collect();
    let blocked = results.iter().any(|result| result.starts_with("blocked"));
    assert_eq!(run.status, i32::from(blocked), "{run}");
    results
}

#[track_caller]
fn assert_predicts(cluster: &Cluster, objects: &[Value], wanted: &[&str]) -> Run {
    let run = preflight(cluster, &documents(objects), &[]);
    assert_eq!(results(&run), wanted, "{run}");
    run
}
