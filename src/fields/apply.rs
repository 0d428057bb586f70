//! The object that a server-side apply hands to admission.

use serde_json::Value;

use super::{
    changes::differences,
    managed,
    path::{FieldPath, item_keys},
};
use crate::model::{BUILT_IN_GROUPS, group_of, json::text_at};

/// The lists of built-in kinds that are merged item by item. Any other list is replaced as a whole.
const MERGED_LISTS: [&str; 11] = [
    "containers",
    "env",
    "finalizers",
    "imagePullSecrets",
    "initContainers",
    "ownerReferences",
    "ports",
    "secrets",
    "volumeDevices",
    "volumeMounts",
    "volumes",
];

/// `stored` with the values of `manifest`, and without the fields that only `manager` applied before
/// and that `manifest` now lacks.
pub fn server_side_apply(stored: &Value, manifest: &Value, manager: &str) -> Value {
    let is_own = |entry: &Value| entry["manager"] == manager && entry["operation"] == "Apply";
    let applied_before = managed::owned_part(stored, &managed::sets(stored, is_own));
    let of_others = managed::owned_part(stored, &managed::sets(stored, |entry| !is_own(entry)));
    let is_unwanted = |path: &FieldPath| path.get(manifest).or(path.get(&of_others)).is_none();

    let mut object = stored.clone();
    for change in differences(&applied_before, manifest) {
        // A field such as livenessProbe is removed as a whole, with the defaults that the API server added to it.
        let parents = std::iter::successors(Some(change.path), |path| Some(path.parent()));
        if let Some(outermost) = parents.take_while(is_unwanted).last() {
            outermost.set(&mut object, None);
        }
    }
    let mut merged_lists =
        if is_built_in(stored) { MERGED_LISTS.into() } else { vec!["finalizers"] };
    managed::sets(stored, |_| true)
        .into_iter()
        .for_each(|set| lists_merged_by_name(set, &mut merged_lists));
    merge(&mut object, manifest, "", &merged_lists);
    object
}

/// Whether a strategic merge patch from `stored` to `manifest` would be empty. That patch compares
/// the JSON as it is, so `0.5` differs from `"500m"`.
pub fn holds_every_value_of(stored: &Value, manifest: &Value) -> bool {
    let (Value::Object(stored), Value::Object(manifest)) = (stored, manifest) else {
        return stored == manifest;
    };
    manifest.iter().all(|(name, wanted)| match (stored.get(name), wanted) {
        (Some(Value::Array(own)), Value::Array(items)) if MERGED_LISTS.contains(&name.as_str()) => {
            own.len() == items.len()
                && own.iter().zip(items).all(|(own, item)| holds_every_value_of(own, item))
        }
        (own, _) => own.is_some_and(|own| holds_every_value_of(own, wanted)),
    })
}

pub fn is_built_in(object: &Value) -> bool {
    BUILT_IN_GROUPS.contains(&group_of(text_at(object, "/apiVersion")))
}

/// A custom resource's schema can make a list a map. Then managedFields has an entry for each item.
fn lists_merged_by_name<'a>(set: &'a Value, names: &mut Vec<&'a str>) {
    for (key, child) in set.as_object().into_iter().flatten() {
        let mut keys = child.as_object().into_iter().flat_map(|fields| fields.keys());
        let has_named_items =
            keys.any(|item| item.starts_with("k:{\"name\":") || item.starts_with("v:"));
        names
            .extend(key.strip_prefix("f:").filter(|name| has_named_items && !names.contains(name)));
        lists_merged_by_name(child, names);
    }
}

fn merge(into: &mut Value, new: &Value, name: &str, merged_lists: &[&str]) {
    match (into, new) {
        (Value::Object(fields), Value::Object(new)) => {
            for (name, child) in new {
                merge(fields.entry(name).or_insert(Value::Null), child, name, merged_lists);
            }
        }
        (Value::Array(items), Value::Array(new)) if merged_lists.contains(&name) => {
            let keys: Vec<_> = item_keys(items).collect();
            for (key, item) in item_keys(new).zip(new) {
                match keys.iter().position(|own| *own == key).and_then(|at| items.get_mut(at)) {
                    Some(own) => merge(own, item, "", merged_lists),
                    None => items.push(item.clone()),
                }
            }
        }
        (into, new) => *into = new.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_injected_container_stays_and_a_probe_that_left_the_manifest_goes() {
        let web = json!({".": {}, "f:name": {}, "f:image": {}, "f:livenessProbe": {"f:exec": {}}});
        let owned = json!({"f:spec": {"f:containers": {r#"k:{"name":"web"}"#: web}}});
        let entry = json!({"manager": "helm", "operation": "Apply", "fieldsV1": owned});
        let probe = json!({"exec": {"command": ["true"]}, "periodSeconds": 10});
        let web = json!({"name": "web", "image": "web:1", "livenessProbe": probe});
        let stored = json!({
            "apiVersion": "v1", "metadata": {"managedFields": [entry]},
            "spec": {"containers": [{"name": "mesh"}, web]},
        });
        let web = json!({"name": "web", "image": "web:2"});
        let applied = server_side_apply(&stored, &json!({"spec": {"containers": [web]}}), "helm");
        assert_eq!(applied["spec"], json!({"containers": [{"name": "mesh"}, web]}));
    }
}
