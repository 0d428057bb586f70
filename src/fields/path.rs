//! The place of a field in an object.

use std::{collections::HashMap, fmt};

use serde_json::{Map, Value};

/// The fields that identify an item of a list, in order of preference. One volume can be mounted twice, so a
/// mount's path comes before its name.
const ITEM_KEYS: [&str; 5] = ["mountPath", "containerPort", "port", "name", "key"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FieldPath(Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Segment {
    Field(String),
    Item(ItemKey),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ItemKey {
    /// `None` for an item that has none of `ITEM_KEYS`.
    label: Option<String>,
    /// How many earlier items have the same label.
    occurrence: usize,
}

fn label(item: &Value) -> Option<String> {
    let telling = match item {
        Value::Object(fields) => ITEM_KEYS.iter().find_map(|key| fields.get(*key))?,
        // In quotes, an argument such as "80" is not taken for a position.
        Value::String(_) => return Some(item.to_string()),
        other => other,
    };
    match telling {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(telling.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// The key of each item, in their order.
pub(super) fn item_keys(items: &[Value]) -> impl Iterator<Item = ItemKey> {
    let mut seen = HashMap::<_, usize>::new();
    items.iter().map(label).map(move |label| {
        let count = seen.entry(label.clone()).or_default();
        *count += 1;
        ItemKey { label, occurrence: *count - 1 }
    })
}

impl ItemKey {
    fn position(&self, items: &[Value]) -> Option<usize> {
        let namesakes = items.iter().enumerate().filter(|(_, item)| label(item) == self.label);
        namesakes.map(|(position, _)| position).nth(self.occurrence)
    }
}

impl Segment {
    fn get<'a>(&self, parent: &'a Value) -> Option<&'a Value> {
        match (self, parent) {
            (Self::Field(name), Value::Object(fields)) => fields.get(name),
            (Self::Item(key), Value::Array(items)) => items.get(key.position(items)?),
            _ => None,
        }
    }
}

impl FieldPath {
    /// Reads a path as validation writes it, such as `spec.containers[1].resources.limits[cpu]`.
    /// `object` is needed to name the items. `None` if it has no item at one of the positions.
    pub fn from_validation(text: &str, object: &Value) -> Option<Self> {
        let (mut path, mut rest) = (Self::default(), text);
        while !rest.is_empty() {
            let (name, after) = match rest.strip_prefix('[') {
                Some(inside) => inside.split_once(']')?,
                None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
            };
            let segment = match (path.get(object), name.parse::<usize>()) {
                (Some(Value::Array(items)), position) => {
                    Segment::Item(item_keys(items).nth(position.ok()?)?)
                }
                _ => Segment::Field(name.into()),
            };
            path.0.push(segment);
            rest = after.strip_prefix('.').unwrap_or(after);
        }
        Some(path)
    }

    pub(super) fn with(&self, segment: Segment) -> Self {
        Self([self.0.as_slice(), &[segment]].concat())
    }

    pub fn get<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(object, |parent, segment| segment.get(parent))
    }

    /// Like `get`, but an item without a name may be anywhere in its list.
    pub fn get_at_any_position<'a>(&self, object: &'a Value) -> Vec<&'a Value> {
        self.0.iter().fold(vec![object], |parents, segment| match segment {
            Segment::Item(ItemKey { label: None, .. }) => {
                parents.into_iter().filter_map(Value::as_array).flatten().collect()
            }
            _ => parents.into_iter().filter_map(|parent| segment.get(parent)).collect(),
        })
    }

    /// Sets or removes the field. Missing maps and lists on the way are added. A missing item is
    /// not, because a field of a container means nothing without that container.
    pub fn set(&self, object: &mut Value, value: Option<Value>) {
        let needs_no_item = self.parent().innermost_item().get(object).is_some();
        if needs_no_item && (value.is_some() || self.get(object).is_some()) {
            set(&self.0, object, value);
        }
    }

    pub fn parent(&self) -> Self {
        Self(self.0.split_last().map_or(Vec::new(), |(_, parent)| parent.to_vec()))
    }

    /// The start of the path, up to its last item of a list. It is empty if there is none.
    pub fn innermost_item(&self) -> Self {
        let last = self.0.iter().rposition(|segment| matches!(segment, Segment::Item(_)));
        Self(self.0.iter().take(last.map_or(0, |last| last + 1)).cloned().collect())
    }

    /// Whether this path is `other`, or lies below it.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.is_within(other) || other.is_within(self)
    }

    /// Whether the path is at or below a pattern such as `spec/containers/*/image`.
    pub fn is_within_pattern(&self, pattern: &str) -> bool {
        let mut segments = self.0.iter();
        pattern.split('/').all(|wanted| match segments.next() {
            Some(Segment::Field(name)) => wanted == "*" || wanted == name,
            Some(Segment::Item(_)) => wanted == "*",
            None => false,
        })
    }

    /// The names of the fields on the path, without the items of lists.
    pub fn field_names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(|segment| match segment {
            Segment::Field(name) => Some(name.as_str()),
            Segment::Item(_) => None,
        })
    }

    pub fn is_item(&self) -> bool {
        matches!(self.0.last(), Some(Segment::Item(_)))
    }

    /// Whether the path leads through an item that is known only by its position.
    pub fn has_unnamed_item(&self) -> bool {
        self.0.iter().any(|segment| matches!(segment, Segment::Item(ItemKey { label: None, .. })))
    }

    /// Whether the path ends in an item that has the name of an earlier one.
    pub fn is_repeated_item(&self) -> bool {
        matches!(self.0.last(), Some(Segment::Item(ItemKey { label: Some(_), occurrence: 1.. })))
    }
}

fn set(path: &[Segment], parent: &mut Value, value: Option<Value>) {
    let Some((segment, rest)) = path.split_first() else {
        *parent = value.unwrap_or_default();
        return;
    };
    let is_removal = rest.is_empty() && value.is_none();
    if parent.is_null() {
        *parent = match segment {
            Segment::Field(_) => Map::new().into(),
            Segment::Item(_) => Value::Array(Vec::new()),
        };
    }
    match (segment, parent) {
        (Segment::Field(name), Value::Object(fields)) if is_removal => drop(fields.remove(name)),
        (Segment::Field(name), Value::Object(fields)) => {
            set(rest, fields.entry(name).or_insert(Value::Null), value);
        }
        (Segment::Item(key), Value::Array(items)) => match key.position(items) {
            Some(position) if is_removal => drop(items.remove(position)),
            Some(position) => {
                if let Some(item) = items.get_mut(position) {
                    set(rest, item, value);
                }
            }
            None => items.extend(value),
        },
        _ => {}
    }
}

/// `spec.containers[web].image`, or `metadata.labels[app.kubernetes.io/name]`.
impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Field(name) if name.contains(['.', '/', ' ']) => write!(f, "[{name}]")?,
                Segment::Field(name) if position == 0 => f.write_str(name)?,
                Segment::Field(name) => write!(f, ".{name}")?,
                Segment::Item(ItemKey { label: Some(label), .. }) => write!(f, "[{label}]")?,
                Segment::Item(ItemKey { label: None, occurrence }) => write!(f, "[{occurrence}]")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_from_validation_follows_its_container_to_another_position() {
        let pod = |first: &str, second: &str| {
            let container = |name| json!({"name": name, "limits": {"example.com/gpu": name}});
            json!({"containers": [container(first), container(second)]})
        };
        let text = "containers[1].limits[example.com/gpu]";
        let path = FieldPath::from_validation(text, &pod("web", "mesh")).unwrap();
        assert_eq!(path.to_string(), "containers[mesh].limits[example.com/gpu]");
        assert_eq!(path.get(&pod("mesh", "web")), Some(&json!("mesh")));
        assert_eq!(FieldPath::from_validation("containers[2].name", &pod("a", "b")), None);
    }

    #[test]
    fn a_field_of_a_missing_item_is_not_set() {
        let with_mesh = json!({"containers": [{"name": "mesh"}]});
        let path = FieldPath::from_validation("containers[0].image", &with_mesh).unwrap();
        let mut without = json!({"containers": [{"name": "web"}]});
        path.set(&mut without, Some(json!("mesh:1")));
        assert_eq!(without, json!({"containers": [{"name": "web"}]}));
    }
}
