//! The old and new values behind a refusal to change a field.

use serde_json::Value;

use super::subject::Subject;
use crate::model::text;

const MAX_CHANGES_SHOWN: usize = 5;

/// The fields of `spec` that can be changed. For these kinds the API server's error names all of
/// `spec`, so a change to one of these fields must not be shown as the cause.
pub const MUTABLE_SPEC_FIELDS: [(&str, &[&str]); 2] = [
    (
        "StatefulSet",
        &[
            "spec.replicas",
            "spec.template",
            "spec.updateStrategy",
            "spec.ordinals",
            "spec.minReadySeconds",
            "spec.revisionHistoryLimit",
            "spec.persistentVolumeClaimRetentionPolicy",
        ],
    ),
    ("PersistentVolumeClaim", &["spec.resources", "spec.volumeAttributesClassName"]),
];

/// Says that `field` cannot be changed, and from what to what the update would change it.
pub fn describe(subject: &Subject, field: &str) -> String {
    // The API server reports a changed clusterIP under the field clusterIPs.
    let singular = field.starts_with("spec.clusterIPs") && at(subject.object, field).is_none();
    let field = if singular { "spec.clusterIP" } else { field };
    let changes = if subject.is_secret() { Vec::new() } else { changes(subject, field) };
    match changes.is_empty() {
        true => format!("{field} cannot be changed."),
        false => format!("{field} cannot be changed: {}.", text::list(changes, MAX_CHANGES_SHOWN)),
    }
}

fn changes(subject: &Subject, field: &str) -> Vec<String> {
    let old = subject.stored.and_then(|stored| at(stored, field));
    let mut all = Vec::new();
    compare(field.to_owned(), old, at(subject.object, field), &mut all);
    let mutable =
        MUTABLE_SPEC_FIELDS.iter().filter(|(kind, _)| field == "spec" && *kind == subject.kind());
    let mutable: Vec<_> = mutable.flat_map(|(_, paths)| *paths).collect();
    all.retain(|change| !mutable.iter().any(|path| change.path.starts_with(*path)));
    // The stored object has defaults that no manifest has. So fields that are only missing from the
    // manifest are shown only if nothing else differs.
    if all.iter().any(|change| change.new.is_some()) {
        all.retain(|change| change.new.is_some());
    } else {
        all.sort_by_key(|change| !change.old.is_some_and(Value::is_array));
    }
    let show = |value: Option<&Value>| {
        value.map_or("unset".into(), |value| text::excerpt(&value.to_string(), 300))
    };
    let describe = |Change { path, old, new }| {
        let what = if path == field { "it" } else { &path };
        match new {
            Some(_) => format!("{what} is {} and would become {}", show(old), show(new)),
            None => format!("{what} is {} and not in the manifest", show(old)),
        }
    };
    all.into_iter().map(describe).collect()
}

struct Change<'a> {
    path: String,
    old: Option<&'a Value>,
    new: Option<&'a Value>,
}

fn compare<'a>(
    path: String,
    old: Option<&'a Value>,
    new: Option<&'a Value>,
    all: &mut Vec<Change<'a>>,
) {
    let new = new.filter(|value| !value.is_null());
    match (old, new) {
        _ if old == new => {}
        (Some(Value::Object(old)), Some(Value::Object(new))) if !path.ends_with(".matchLabels") => {
            for key in new.keys().chain(old.keys().filter(|key| !new.contains_key(*key))) {
                compare(format!("{path}.{key}"), old.get(key), new.get(key), all);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare(format!("{path}[{index}]"), Some(old), Some(new), all);
            }
        }
        _ => all.push(Change { path, old, new }),
    }
}

/// The value at a path such as `spec.ports[0].port`.
fn at<'a>(object: &'a Value, field: &str) -> Option<&'a Value> {
    object.pointer(&format!("/{}", field.replace(['.', '['], "/").replace(']', "")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn message(kind: &str, field: &str, old: Value, new: Value) -> String {
        let (object, stored) = (json!({"kind": kind, "spec": new}), json!({"spec": old}));
        describe(&Subject { object: &object, stored: Some(&stored) }, field)
    }

    #[test]
    fn shows_what_differs_and_neither_defaults_nor_what_may_change() {
        let old = json!({"serviceName": "a", "replicas": 1, "podManagementPolicy": "OrderedReady"});
        assert_eq!(
            message("StatefulSet", "spec", old, json!({"serviceName": "b", "replicas": 2})),
            r#"spec cannot be changed: spec.serviceName is "a" and would become "b"."#
        );
        assert_eq!(
            message(
                "Service",
                "spec.clusterIPs[0]",
                json!({"clusterIP": "a"}),
                json!({"clusterIP": "b"})
            ),
            r#"spec.clusterIP cannot be changed: it is "a" and would become "b"."#
        );
    }

    #[test]
    fn a_secrets_values_are_never_shown() {
        assert_eq!(
            message("Secret", "spec", json!("old"), json!("new")),
            "spec cannot be changed."
        );
    }
}
