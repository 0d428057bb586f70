//! Who applied an object last, and which of its fields that tool will remove.

use serde_json::Value;

use super::helm::Method;
use crate::{
    fields::{managed, server_side_apply},
    model::json::text_at,
};

/// The field managers of each deploying tool. The first is the name under which it applies
/// server-side.
const TOOLS: [&[&str]; 5] = [
    HELM,
    &["helm-controller"],
    &["kustomize-controller"],
    &["argocd-controller", "argocd-application-controller"],
    KUBECTL,
];
const HELM: &[&str] = &["helm"];
const KUBECTL: &[&str] = &["kubectl", "kubectl-client-side-apply"];

/// The tool that will apply the release, as one object's managedFields show it.
pub struct Applier<'a> {
    managers: &'static [&'static str],
    entries: Vec<&'a Value>,
    /// If it is `None`, the tool is taken to write as it has before.
    method: Option<Method>,
}

impl<'a> Applier<'a> {
    pub fn helm(stored: &'a Value, method: Option<Method>) -> Self {
        Self { method, ..Self::new(stored, HELM) }
    }

    /// For when it is not known which tool will apply the release. It is taken to be one that has
    /// written the object before, or else kubectl.
    pub fn likeliest(stored: &'a Value) -> Self {
        let mut tools = TOOLS.into_iter().map(|managers| Self::new(stored, managers));
        tools.find(|tool| !tool.entries.is_empty()).unwrap_or_else(|| Self::new(stored, KUBECTL))
    }

    fn new(stored: &'a Value, managers: &'static [&'static str]) -> Self {
        let entries =
            managed::entries(stored).filter(|entry| managers.contains(&text_at(entry, "/manager")));
        Self { managers, entries: entries.collect(), method: None }
    }

    pub fn manager(&self) -> &'static str {
        self.managers.first().copied().unwrap_or_default()
    }

    /// A tool takes over the fields of its own client-side writes, so those are no conflict.
    pub fn owns(&self, manager: &str) -> bool {
        self.managers.contains(&manager)
    }

    /// Whether it applies server-side, so that a dry run of that is exactly what it will do.
    pub fn applies_server_side(&self) -> bool {
        let did_before = !self.entries.is_empty() && !self.wrote_client_side();
        self.method.map_or(did_before, |method| method == Method::ServerSide)
    }

    pub fn wrote_client_side(&self) -> bool {
        self.client_side_fields().next().is_some()
    }

    fn client_side_fields(&self) -> impl Iterator<Item = &'a Value> {
        let updates = self.entries.iter().filter(|entry| text_at(entry, "/operation") == "Update");
        updates.filter_map(|entry| entry.get("fieldsV1"))
    }

    /// What the tool's update would make of `stored`, worked out without the API server.
    pub fn after_update(&self, stored: &Value, manifest: &Value) -> Value {
        let applied = server_side_apply(stored, manifest, self.manager());
        self.after_removals(&applied, manifest).unwrap_or(applied)
    }

    /// `applied` without the fields that the tool once set client-side and `manifest` now lacks.
    /// The tool's three-way patch removes them, whereas a server-side apply would keep them. `None`
    /// if there are no such fields.
    pub fn after_removals(&self, applied: &Value, manifest: &Value) -> Option<Value> {
        let mut pruned = applied.clone();
        for owned in self.client_side_fields() {
            // Of the metadata only the labels matter, because they decide which webhooks are called.
            if let Some((metadata, labels)) =
                pruned.get_mut("metadata").zip(owned.pointer("/f:metadata/f:labels"))
            {
                prune_child(metadata, manifest.get("metadata"), "f:labels", labels);
            }
            for (key, owned) in children(owned).filter(|(key, _)| *key != "f:metadata") {
                prune_child(&mut pruned, Some(manifest), key, owned);
            }
        }
        (pruned != *applied).then_some(pruned)
    }
}

fn children(owned: &Value) -> impl Iterator<Item = (&String, &Value)> {
    owned.as_object().into_iter().flatten().filter(|(key, _)| *key != ".")
}

/// Follows one key of `fieldsV1`. It is `f:NAME` for a field, or `k:{FIELDS}` for a list's entry.
fn prune_child(parent: &mut Value, in_manifest: Option<&Value>, key: &str, owned: &Value) {
    // If the tool owns only some fields of a child, only those are removed.
    let owns_whole_child = owned.get(".").is_some() || children(owned).next().is_none();
    let prune = |child: &mut Value, in_manifest| {
        children(owned).for_each(|(key, owned)| prune_child(child, in_manifest, key, owned));
    };
    match (key.split_once(':'), parent) {
        (Some(("f", name)), Value::Object(map)) => {
            let in_manifest = in_manifest
                .and_then(|in_manifest| in_manifest.get(name))
                .filter(|value| !value.is_null());
            if in_manifest.is_none() && owns_whole_child {
                map.remove(name);
            } else if let Some(child) = map.get_mut(name) {
                prune(child, in_manifest);
            }
        }
        (Some(("k", fields)), Value::Array(items)) => {
            let Ok(Value::Object(fields)) = serde_json::from_str(fields) else { return };
            // A manifest may leave out a part of the key that has a default, such as a port's protocol.
            let has_key =
                |item: &Value| fields.iter().all(|(k, v)| item.get(k).is_none_or(|own| own == v));
            match in_manifest
                .and_then(Value::as_array)
                .and_then(|all| all.iter().find(|item| has_key(item)))
            {
                None => items.retain(|item| !has_key(item)),
                in_manifest => items
                    .iter_mut()
                    .filter(|item| has_key(item))
                    .for_each(|i| prune(i, in_manifest)),
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_tools_own_fields_are_removed() {
        let ports = json!({r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}}, r#"k:{"port":81,"protocol":"TCP"}"#: {".": {}}});
        let owned = json!({"f:spec": {"f:gone": {}, "f:kept": {}, "f:ports": ports}});
        let stored = json!({"metadata": {"managedFields": [
            {"manager": "helm", "operation": "Update", "fieldsV1": owned},
            {"manager": "binder", "operation": "Update", "fieldsV1": {"f:spec": {"f:bound": {}}}},
        ]}});
        let port = |port: u16| json!({"port": port, "protocol": "TCP"});
        let applied =
            json!({"spec": {"gone": 1, "kept": 1, "bound": 1, "ports": [port(80), port(81)]}});
        let manifest = json!({"spec": {"kept": 1, "ports": [{"port": 81}]}});

        let applier = Applier::likeliest(&stored);
        assert!(applier.manager() == "helm" && !applier.applies_server_side());
        let left = json!({"spec": {"kept": 1, "bound": 1, "ports": [port(81)]}});
        assert_eq!(applier.after_removals(&applied, &manifest), Some(left));
    }
}
