//! The differences between two objects, field by field.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::{
    path::{FieldPath, Segment, item_keys},
    quantity::Quantity,
};

/// Below these fields, the API server rewrites `0.5` as `500m` and `1024Mi` as `1Gi`.
const QUANTITY_FIELDS: [&str; 10] = [
    "capacity",
    "default",
    "defaultRequest",
    "hard",
    "limits",
    "max",
    "min",
    "overhead",
    "requests",
    "sizeLimit",
];

/// One value, or one whole item of a list, that is added, replaced or removed.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: FieldPath,
    pub old: Option<Value>,
    pub new: Option<Value>,
}

impl Change {
    pub fn apply_to(&self, object: &mut Value) {
        self.path.set(object, self.new.clone());
    }

    /// Whether the change only adds or removes an empty map or list.
    pub fn is_only_structure(&self) -> bool {
        [&self.old, &self.new].into_iter().flatten().all(is_empty)
    }

    pub fn only_reorders(&self) -> bool {
        [&self.old, &self.new].iter().all(|value| value.as_ref().is_some_and(Value::is_array))
    }

    /// Whether one timestamp is replaced by another. Two calls within a second can give the same timestamp, so
    /// calling a webhook twice does not always show that the value varies.
    pub fn is_new_timestamp(&self) -> bool {
        [&self.old, &self.new].iter().all(|value| value.as_ref().is_some_and(is_time))
    }
}

fn is_time(value: &Value) -> bool {
    /// Unix seconds from the year 2017 to 2096.
    const RECENT: std::ops::Range<f64> = 1.5e9..4e9;
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    let is_unix_time =
        |number: f64| [1.0, 1e3, 1e6, 1e9].iter().any(|unit| RECENT.contains(&(number / unit)));
    text.parse().is_ok_and(is_unix_time)
        || text
            .get(..10)
            .is_some_and(|day| day.contains('-') && day.parse::<jiff::civil::Date>().is_ok())
}

/// Whether a value is null, or a map or a list without content.
pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) | Value::String(_) => false,
    }
}

/// The changes that turn `old` into `new`, if they are applied in this order. A null counts as absent.
pub fn differences(old: &Value, new: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    compare(&FieldPath::default(), Some(old), Some(new), &mut changes);
    changes
}

fn compare(path: &FieldPath, old: Option<&Value>, new: Option<&Value>, changes: &mut Vec<Change>) {
    let [old, new] = [old, new].map(|value| value.filter(|value| !value.is_null()));
    if old == new || are_same_quantity(path, old, new) {
        return;
    }
    let found_before = changes.len();
    let both_or_no_item = (old.is_some() && new.is_some()) || !path.is_item();
    let is_each =
        |test: fn(&Value) -> bool| both_or_no_item && old.into_iter().chain(new).all(test);
    if is_each(Value::is_object) {
        let maps = old.into_iter().chain(new).filter_map(Value::as_object);
        for name in maps.flat_map(|map| map.keys()).collect::<BTreeSet<_>>() {
            let [old, new] = [old, new].map(|map| map?.get(name));
            compare(&path.with(Segment::Field(name.clone())), old, new, changes);
        }
        if old.is_some() && new.is_some() {
            return;
        }
    } else if is_each(Value::is_array) {
        let [old, new] =
            [old, new].map(|list| list.and_then(Value::as_array).map_or(&[][..], |l| l));
        compare_lists(path, old, new, changes);
        if old.len() == new.len() && item_keys(old).eq(item_keys(new)) {
            return;
        }
    }
    if changes.len() == found_before {
        changes.push(Change { path: path.clone(), old: old.cloned(), new: new.cloned() });
    }
}

fn compare_lists(path: &FieldPath, old: &[Value], new: &[Value], changes: &mut Vec<Change>) {
    let old_items: Vec<_> = item_keys(old).zip(old).collect();
    let kept: HashSet<_> = item_keys(new).collect();
    // Removing an item renumbers the later items of the same name, so items are removed from last to first.
    for (key, item) in old_items.iter().rev().filter(|(key, _)| !kept.contains(key)) {
        compare(&path.with(Segment::Item(key.clone())), Some(item), None, changes);
    }
    let old_items: HashMap<_, _> = old_items.into_iter().collect();
    for (key, item) in item_keys(new).zip(new) {
        let old = old_items.get(&key).copied();
        compare(&path.with(Segment::Item(key)), old, Some(item), changes);
    }
}

fn are_same_quantity(path: &FieldPath, old: Option<&Value>, new: Option<&Value>) -> bool {
    let [old, new] = [old, new].map(|value| Quantity::of(value?));
    old.is_some()
        && old == new
        && path.field_names().rev().take(2).any(|name| QUANTITY_FIELDS.contains(&name))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn shown(old: Value, new: Value) -> Vec<String> {
        let side = |value: Option<Value>| value.map_or("-".into(), |value| value.to_string());
        let each = differences(&old, &new).into_iter();
        each.map(|Change { path, old, new }| format!("{path} {} {}", side(old), side(new)))
            .collect()
    }

    #[test]
    fn an_item_in_front_of_another_is_one_change() {
        let old = json!({"containers": [{"name": "web", "image": "web:1"}]});
        let new = json!({"containers": [{"name": "mesh"}, {"name": "web", "image": "web:2"}]});
        assert_eq!(
            shown(old, new),
            [r#"containers[mesh] - {"name":"mesh"}"#, r#"containers[web].image "web:1" "web:2""#]
        );
    }

    #[test]
    fn the_same_quantity_in_other_words_is_no_change() {
        let old = json!({"limits": {"cpu": 0.5, "memory": "1024Mi"}, "labels": {"size": "1024Mi"}});
        let new = json!({"limits": {"cpu": "500m", "memory": "1Gi"}, "labels": {"size": "1Gi"}});
        assert_eq!(shown(old, new), [r#"labels.size "1024Mi" "1Gi""#]);
    }

    #[test]
    fn a_new_order_is_a_change_of_the_list() {
        let changes = differences(&json!({"args": ["a", "b"]}), &json!({"args": ["b", "a"]}));
        assert!(matches!(changes.as_slice(), [only] if only.only_reorders()), "{changes:?}");
    }

    #[test]
    fn only_points_in_time_count_as_timestamps() {
        let is_stamp = |old: Value, new: Value| {
            differences(&json!({"at": old}), &json!({"at": new}))[0].is_new_timestamp()
        };
        assert!(is_stamp(json!("2026-01-02T03:04:05Z"), json!("2026-01-02 03:04:06 +0000 UTC")));
        assert!(is_stamp(json!("1767323045.25"), json!(1_767_323_046_000_u64)));
        assert!(!is_stamp(json!("1000"), json!("2000")));
        assert!(!is_stamp(json!("web:1"), json!("2026-01-02")));
    }

    fn any_object() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![(0..3).prop_map(|n| json!(n)), "[ab]".prop_map(Value::from)];
        let value = leaf.prop_recursive(3, 24, 4, |inner| {
            let fields = prop::collection::btree_map("x|y|z", inner.clone(), 1..3);
            let named = ("[ab]", fields.clone())
                .prop_map(|(name, fields)| json!({"name": name, "x": fields}));
            prop_oneof![
                fields.prop_map(|fields| json!(fields)),
                prop::collection::vec(named, 1..4).prop_map(Value::from),
            ]
        });
        value.prop_map(|value| json!({"spec": value}))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn applying_the_differences_gives_the_new_object(old in any_object(), new in any_object()) {
            let mut object = old.clone();
            differences(&old, &new).iter().for_each(|change| change.apply_to(&mut object));
            let mut left = differences(&object, &new);
            left.retain(|change| !change.only_reorders() && !change.is_only_structure());
            prop_assert_eq!(left, []);
        }
    }
}
