//! For seeded random webhooks, admitwatch says "called" exactly when a real API server calls.

use std::collections::BTreeSet;

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::{select, subsequence},
    strategy::ValueTree,
    test_runner::TestRunner,
};

use crate::harness::*;

const WEBHOOKS: usize = 150;
const NAMESPACES: [&str; 3] = ["plain", "red", "blue"];

/// The apiVersion, kind, name in a gate filter, and whether it is namespaced.
const KINDS: [(&str, &str, &str, bool); 7] = [
    ("v1", "ConfigMap", "configmaps", true),
    ("v1", "ServiceAccount", "serviceaccounts", true),
    ("example.com/v1", "Widget", "widgets.example.com", true),
    ("example.com/v2", "Widget", "widgets.example.com", true),
    (
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "clusterroles.rbac.authorization.k8s.io",
        false,
    ),
    ("v1", "Namespace", "namespaces", false),
    (
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations.admissionregistration.k8s.io",
        false,
    ),
];

/// None of them can end in an error, for which admitwatch could say only "may be called".
const CONDITIONS: [&str; 12] = [
    "request.operation == 'CREATE'",
    "has(request.namespace)",
    "has(request.namespace) && request.namespace != 'red'",
    "request.name.matches('[02468]$')",
    "request.resource.resource in ['widgets', 'namespaces']",
    "request.requestKind.version == 'v1'",
    "!has(request.subResource)",
    "oldObject == null",
    "has(object.metadata.labels) && 'team' in object.metadata.labels",
    "object.metadata.?labels[?'tier'].orValue('') != 'a'",
    "oldObject != null && !has(oldObject.metadata.labels)",
    "has(object.metadata.namespace) && [object.metadata.namespace].exists(n, n.size() > 3)",
];

fn one_or_all(values: &'static [&'static str]) -> impl Strategy<Value = Vec<&'static str>> {
    prop_oneof![Just(vec!["*"]), subsequence(values, 1..=2)]
}

fn rule() -> impl Strategy<Value = Value> {
    let resources = prop_oneof![
        select(&["*", "*/*", "*/status", "widgets/*", "namespaces/*"][..]).prop_map(|r| vec![r]),
        subsequence(
            &["configmaps", "widgets", "widgets/status", "namespaces", "clusterroles"][..],
            1..4
        ),
    ];
    let operations = one_or_all(&["CREATE", "UPDATE", "DELETE"]);
    let groups = one_or_all(&["", "example.com", "rbac.authorization.k8s.io"]);
    let scope = select(&["*", "*", "Cluster", "Namespaced"][..]);
    (operations, groups, one_or_all(&["v1", "v2", "v3"]), resources, scope).prop_map(|parts| {
        let (operations, groups, versions, resources, scope) = parts;
        json!({"operations": operations, "apiGroups": groups, "apiVersions": versions, "resources": resources, "scope": scope})
    })
}

fn labels() -> impl Strategy<Value = Value> {
    btree_map(select(&["team", "tier"][..]), select(&["a", "b"][..]), 0..=2).prop_map(|l| json!(l))
}

fn selector() -> impl Strategy<Value = Value> {
    let key = select(&["team", "tier", "kubernetes.io/metadata.name"][..]);
    let operator = select(&["In", "NotIn", "Exists", "DoesNotExist"][..]);
    let values = subsequence(&["a", "b", "red", "plain"][..], 1..4);
    let requirement = (key, operator, values).prop_map(|(key, operator, values)| {
        json!({"key": key, "operator": operator, "values": operator.ends_with("In").then_some(values)})
    });
    prop_oneof![
        3 => Just(json!({})),
        1 => labels().prop_map(|labels| json!({"matchLabels": labels})),
        2 => vec(requirement, 1..=2).prop_map(|all| json!({"matchExpressions": all})),
    ]
}

fn entry() -> impl Strategy<Value = Value> {
    let conditions = prop_oneof![Just(Vec::new()), subsequence(&CONDITIONS[..], 1..=2)];
    let policy = select(&["Exact", "Equivalent"][..]);
    (vec(rule(), 1..=3), selector(), selector(), conditions, policy).prop_map(|parts| {
        let (rules, namespaces, objects, conditions, policy) = parts;
        let named = |(e, n)| json!({"name": format!("c{n}"), "expression": e});
        json!({
            "rules": rules, "namespaceSelector": namespaces, "objectSelector": objects, "matchPolicy": policy,
            "matchConditions": conditions.iter().zip(0..).map(named).collect::<Value>(),
        })
    })
}

fn sample<S: Strategy>(strategy: S, count: usize) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

/// One server behind all the webhooks, each of which has its name as its path.
struct Stage<'a> {
    cluster: &'a Cluster,
    hook: Staged<'a>,
    entries: Vec<Value>,
}

impl<'a> Stage<'a> {
    fn new(cluster: &'a Cluster, changes: &Value) -> Self {
        for (name, labels) in NAMESPACES.iter().zip([
            json!({}),
            json!({"team": "a"}),
            json!({"team": "b", "tier": "a"}),
        ]) {
            cluster.create(&object(("v1", "Namespace"), name, None, &labels));
        }
        let version = |name, storage| json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": {"type": "object"}}});
        cluster.create(&json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "widgets.example.com"},
            "spec": {
                "group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
                "versions": [version("v1", true), version("v2", false)],
            },
        }));
        wait_until("widgets are served", || cluster.api.is_ok("/apis/example.com/v2/widgets"));

        let hook = Hook::new("random").by_url().timeout(30).install_backend(cluster);
        let mut configuration = hook.configuration.clone();
        let mut entries = sample(entry(), WEBHOOKS);
        for (n, entry) in entries.iter_mut().enumerate() {
            let mut client = configuration["webhooks"][0]["clientConfig"].clone();
            let name = format!("w{n}.example.com");
            client["url"] = json!(client["url"].as_str().unwrap().replace("admit", &name));
            merge(entry, json!({"name": name, "clientConfig": client, "timeoutSeconds": 30}));
            merge(entry, json!({"admissionReviewVersions": ["v1"], "sideEffects": "None"}));
            merge(entry, changes.clone());
        }
        configuration["webhooks"] = json!(entries);
        cluster.create(&configuration);
        wait_until("the webhooks are in force", || {
            cluster.write_in("red").admitted() && !hook.calls().is_empty()
        });
        Self { cluster, hook, entries }
    }

    /// Makes a real write, and gives the webhooks that the API server called for it.
    fn called(&self, method: &str, object: &Value) -> BTreeSet<String> {
        let before = self.hook.calls().len();
        match method {
            "POST" => drop(self.cluster.create(object)),
            "DELETE" => self.cluster.delete(object),
            _ => {
                let mut stored = self.cluster.get(object);
                // An apply keeps the labels that another manager has set.
                merge(&mut stored["metadata"], json!({"labels": object["metadata"]["labels"]}));
                let body = stored.to_string();
                self.cluster
                    .api
                    .send(method, &object_path(object), body.as_bytes())
                    .unwrap()
                    .expect_success();
            }
        }
        let calls = self.hook.calls().split_off(before);
        let about_it =
            calls.iter().filter(|call| call.request()["name"] == object["metadata"]["name"]);
        about_it.map(|call| call.path()[1..].to_owned()).collect()
    }

    #[track_caller]
    fn assert_same(&self, predicted: &Value, called: &BTreeSet<String>, write: &str) {
        let predicted: BTreeSet<String> = serde_json::from_value(predicted.clone()).unwrap();
        if let Some(name) = predicted.symmetric_difference(called).next() {
            let mut entry =
                self.entries.iter().find(|entry| entry["name"] == *name).unwrap().clone();
            entry["clientConfig"].take();
            panic!("{write}: called is {} for {entry}", called.contains(name));
        }
    }
}

fn object(
    (version, kind): (&str, &str),
    name: &str,
    namespace: Option<&str>,
    labels: &Value,
) -> Value {
    let mut object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}});
    merge(&mut object["metadata"], json!({"namespace": namespace, "labels": labels}));
    object
}

/// Each kind in each namespace, with its name in a gate filter.
fn objects(labels: &[Value]) -> Vec<(Value, &'static str)> {
    let places =
        KINDS.iter().flat_map(|kind| NAMESPACES.map(|namespace| (kind, namespace))).cycle();
    let objects = places.zip(labels).enumerate().map(|(n, ((kind, namespace), labels))| {
        (object((kind.0, kind.1), &format!("o{n}"), kind.3.then_some(namespace), labels), kind.2)
    });
    objects.collect()
}

#[test]
fn preflight_lists_the_webhooks_that_a_create_or_update_meets() {
    with_cluster(|cluster| {
        let stage = Stage::new(cluster, &json!({}));
        let labels = sample(labels(), 4 * KINDS.len() * NAMESPACES.len());
        let mut calls = 0;
        for (method, labels) in ["POST", "PUT"].into_iter().zip(labels.chunks(labels.len() / 2)) {
            let objects: Vec<_> = objects(labels).into_iter().map(|(object, _)| object).collect();
            let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
            let preflight =
                cluster.admitwatch(&["preflight", "-f", "-", "-o", "json", "--via", "direct"]);
            let report = preflight.stdin(list.to_string()).run().expect_status(0).json();
            for object in &objects {
                let mut listed = report["objects"].as_array().unwrap().iter();
                let predicted =
                    listed.find(|entry| entry["name"] == object["metadata"]["name"]).unwrap();
                let called = stage.called(method, object);
                stage.assert_same(&predicted["webhooks"], &called, &format!("{method} {object}"));
                calls += called.len();
            }
        }
        assert!(calls > 500, "only {calls} calls were compared");
    });
}

#[test]
fn the_gate_counts_the_webhooks_that_a_delete_meets() {
    with_cluster(|cluster| {
        // A gate filter names no object and no version, so nothing here may depend on them.
        let changes =
            json!({"objectSelector": null, "matchConditions": null, "matchPolicy": "Equivalent"});
        let stage = Stage::new(cluster, &changes);
        let mut objects = objects(&vec![json!({}); KINDS.len() * NAMESPACES.len()]);
        objects.retain(|(object, _)| object["kind"] != "Namespace");
        let deletions = objects.iter().map(|(object, resource)| {
            cluster.create(object);
            let namespace =
                object["metadata"]["namespace"].as_str().map(|n| format!("&namespace={n}"));
            let query = format!(
                "/gate?operation=DELETE&resource={resource}{}",
                namespace.unwrap_or_default()
            );
            (query, stage.called("DELETE", object))
        });
        let deletions: Vec<_> = deletions.collect();
        assert!(deletions.iter().any(|(_, called)| called.len() > 10));

        stage.hook.replicas[0].server.stop();
        let serve = cluster.serve(&["--via", "direct"]);
        wait_until("all are down", || {
            serve.get("/gate").json()["blocking"][WEBHOOKS - 1].is_string()
        });
        for (query, called) in &deletions {
            stage.assert_same(&serve.get(query).json()["blocking"], called, query);
        }
    });
}
