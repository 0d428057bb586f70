//! What `metadata.managedFields` tells of an object.
//!
//! The API server records a client's fields after it has filled in defaults, and before admission.
//! So a field that no manager owns was added by a webhook, a plugin or the API server's storage.

use serde_json::{Map, Value};

/// The entries of managedFields, except those for a subresource such as the status.
pub fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    let all = object.pointer("/metadata/managedFields").and_then(Value::as_array);
    all.into_iter().flatten().filter(|entry| entry.get("subresource").is_none())
}

/// The sets of fields of the entries that `wanted` accepts.
pub fn sets(object: &Value, wanted: impl Fn(&Value) -> bool) -> Vec<&Value> {
    entries(object)
        .filter(|entry| wanted(entry))
        .filter_map(|entry| entry.get("fieldsV1"))
        .collect()
}

/// Whether a key of `fieldsV1` stands for this item: `k:{"name":"web"}`, or `v:"text"`.
fn is_key_of(key: &str, item: &Value) -> bool {
    match key.split_once(':').map(|(sort, json)| (sort, serde_json::from_str(json))) {
        Some(("k", Ok(Value::Object(fields)))) => {
            fields.iter().all(|(name, value)| item.get(name) == Some(value))
        }
        Some(("v", Ok(value))) => value == *item,
        _ => false,
    }
}

fn of_field<'a>(sets: &[&'a Value], name: &str) -> Vec<&'a Value> {
    let key = format!("f:{name}");
    sets.iter().filter_map(|set| set.get(&key)).collect()
}

fn of_item<'a>(sets: &[&'a Value], item: &Value) -> Vec<&'a Value> {
    let children = sets.iter().filter_map(|set| set.as_object()).flatten();
    children.filter(|(key, _)| is_key_of(key, item)).map(|(_, set)| set).collect()
}

/// A set without children owns its value as a whole.
fn is_whole(set: &Value) -> bool {
    set.as_object().is_some_and(Map::is_empty)
}

/// The part of `value` that one of these `fieldsV1` sets owns.
pub fn owned_part(value: &Value, sets: &[&Value]) -> Value {
    /// These maps merge field by field, so an empty set means that the client left them empty.
    const EMPTY_BY_DEFAULT: [&str; 2] = ["resources", "securityContext"];
    let part = |name: &str, child: &Value, sets: Vec<&Value>| {
        let is_atomic = !child.is_object() || !EMPTY_BY_DEFAULT.contains(&name);
        match sets.iter().all(|set| is_whole(set)) && is_atomic {
            _ if sets.is_empty() => None,
            true => Some(child.clone()),
            false => Some(owned_part(child, &sets)),
        }
    };
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter_map(|(name, child)| {
                Some((name.clone(), part(name, child, of_field(sets, name))?))
            })
            .collect(),
        Value::Array(items) => {
            items.iter().filter_map(|item| part("", item, of_item(sets, item))).collect()
        }
        other => other.clone(),
    }
}

/// Copies to `sent` the fields of `result` that the client owns without having sent them. Those
/// are the API server's defaults.
pub fn copy_defaults(sent: &mut Value, result: &Value, sets: &[&Value]) {
    match (sent, result) {
        (Value::Object(sent), Value::Object(result)) => {
            for (name, child) in result {
                let sets = of_field(sets, name);
                match sent.get_mut(name) {
                    _ if sets.is_empty() => {}
                    Some(own) => copy_defaults(own, child, &sets),
                    None if child.is_object() => {
                        drop(sent.insert(name.clone(), owned_part(child, &sets)))
                    }
                    None => drop(sent.insert(name.clone(), child.clone())),
                }
            }
        }
        (Value::Array(sent), Value::Array(result)) => {
            let owned = result.iter().map(|item| (item, of_item(sets, item)));
            let owned: Vec<_> = owned.filter(|(_, sets)| !sets.is_empty()).collect();
            // If a webhook has removed an item, the others cannot be paired by their position.
            if owned.len() == sent.len() {
                for (own, (item, sets)) in sent.iter_mut().zip(owned) {
                    if own.get("name") == item.get("name") {
                        copy_defaults(own, item, &sets);
                    }
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod_and_its_fields() -> (Value, Value) {
        let web = json!({"name": "web", "image": "web:1", "resources": {"limits": {"cpu": "1"}}});
        let pod =
            json!({"spec": {"containers": [{"name": "mesh"}, web], "dnsPolicy": "ClusterFirst"}});
        let web = json!({".": {}, "f:name": {}, "f:image": {}, "f:resources": {}});
        (pod, json!({"f:spec": {"f:containers": {r#"k:{"name":"web"}"#: web}, "f:dnsPolicy": {}}}))
    }

    #[test]
    fn what_admission_added_is_not_owned() {
        let (pod, fields) = pod_and_its_fields();
        let containers = json!([{"name": "web", "image": "web:1", "resources": {}}]);
        assert_eq!(
            owned_part(&pod, &[&fields]),
            json!({"spec": {"containers": containers, "dnsPolicy": "ClusterFirst"}})
        );
    }

    #[test]
    fn an_owned_field_that_was_not_sent_is_a_default() {
        let (pod, fields) = pod_and_its_fields();
        let mut sent = json!({"spec": {"containers": [{"name": "web", "image": "web:1"}]}});
        copy_defaults(&mut sent, &pod, &[&fields]);
        assert_eq!(sent, owned_part(&pod, &[&fields]));
    }
}
