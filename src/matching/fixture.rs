//! Snapshots for tests, written as the JSON of a configuration's entries.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    model::{Labels, Namespace, Snapshot, Webhook},
    source::reduce::{Object, ObjectKind, reduce},
};

/// The only webhook of configuration `name`, behind Service `name/hook`, on the creation of pods.
/// `fields` replace those of that entry; `"mutating": true` makes it mutating.
pub fn webhook(name: &str, fields: &Value) -> Arc<Webhook> {
    let mut entry = json!({
        "name": name, "rules": rules("CREATE", "", "pods"),
        "clientConfig": {"service": {"namespace": name, "name": "hook"}},
    });
    entry.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let kind =
        if fields["mutating"] == true { ObjectKind::Mutating } else { ObjectKind::Validating };
    let configuration = json!({"metadata": {"name": name}, "webhooks": [entry]});
    match reduce(kind, &configuration.to_string(), None).unwrap() {
        Object::Webhooks { mut webhooks, .. } => webhooks.remove(0),
        other => panic!("{other:?}"),
    }
}

pub fn rules(operation: &str, group: &str, resource: &str) -> Value {
    json!([{"operations": [operation], "apiGroups": [group], "apiVersions": ["v1"], "resources": [resource]}])
}

/// A selector with one requirement.
pub fn selector(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

pub fn only_in(namespace: &str) -> Value {
    selector(Namespace::NAME_LABEL, "In", &[namespace])
}

pub fn condition(expression: &str) -> Value {
    json!([{"name": "condition", "expression": expression}])
}

/// From `a=b,c=d`.
pub fn labels(text: &str) -> Labels {
    let pairs = text.split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, value)| (key.into(), value.into())).collect()
}

/// A cluster with these namespaces, each given as its name and labels.
pub fn cluster(namespaces: &[(&str, &str)]) -> Snapshot {
    let namespace = |&(name, own): &(&str, &str)| {
        let labels = labels(own).into_iter().chain(Namespace::bare_labels(name)).collect();
        (name.to_owned(), Arc::new(Namespace { labels, ..Namespace::default() }))
    };
    Snapshot {
        namespaces: Some(Arc::new(namespaces.iter().map(namespace).collect())),
        ..Snapshot::default()
    }
}
