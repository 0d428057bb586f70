//! Tests whether one of the API server's objections would also hold against another form of the
//! object.
//!
//! The API server cannot be asked that. Any dry run passes through the mutating webhooks again, and
//! they would put their patches back.

use serde_json::Value;

use super::pod_security;
use crate::{
    fields::{FieldPath, Quantity, differences, pattern, workload},
    model::json::text_at,
    rejection::{Bound, FieldObjection, MUTABLE_SPEC_FIELDS, Objection},
};

const CONTAINERS: &str = "spec/containers|initContainers/*";
const MUTABLE_POD_FIELDS: [&str; 6] = [
    "spec/containers/*/image",
    "spec/initContainers/*/image",
    "spec/activeDeadlineSeconds",
    "spec/terminationGracePeriodSeconds",
    "spec/tolerations",
    "spec/schedulingGates",
];

pub struct Refusal<'a> {
    /// The object that was refused, with all its patches.
    pub refused: &'a Value,
    pub stored: Option<&'a Value>,
}

impl Refusal<'_> {
    /// `None` if that cannot be told.
    pub fn holds(&self, objection: &Objection, object: &Value) -> Option<bool> {
        let spec = &object["spec"];
        match *objection {
            Objection::Field { path, objection } => {
                self.holds_at(&FieldPath::from_validation(path, self.refused)?, objection, object)
            }
            Objection::PodSecurity { check, details, restricted } => {
                pod_security::fails(object, check, details, restricted)
            }
            Objection::OverQuota { resource, used, limit } => {
                // A quota on the number of objects is exceeded whatever the object holds.
                Some(use_of(object, resource).is_none_or(|own| used + own > limit))
            }
            Objection::QuotaNeeds { resource } => {
                let (field, name) = field_and_name(resource);
                Some(
                    pattern::all(object, CONTAINERS)
                        .iter()
                        .any(|c| amount(c, field, name).is_none()),
                )
            }
            Objection::LimitRange { resource, per_container, bound } => {
                Some(is_out_of_range(object, resource, per_container, bound))
            }
            Objection::MissingObject { field, name } => Some(spec[field] == name),
            Objection::WrongPriority => Some(
                ["priority", "priorityClassName", "preemptionPolicy"]
                    .iter()
                    .all(|field| spec[field] == self.refused["spec"][field]),
            ),
            Objection::WrongType { path, found } => Some(has_type(object, path, found)),
        }
    }

    fn holds_at(
        &self,
        path: &FieldPath,
        objection: FieldObjection,
        object: &Value,
    ) -> Option<bool> {
        let refused_value = path.get(self.refused);
        let has_same_value = || match refused_value {
            Some(value) => path.get_at_any_position(object).contains(&value),
            // The error is about a missing field. It still applies only if the list item that lacks the field
            // exists.
            None => path.get(object).is_none() && path.innermost_item().get(object).is_some(),
        };
        Some(match objection {
            FieldObjection::Duplicate if namesakes(path, refused_value, self.refused) > 1 => {
                namesakes(path, refused_value, object) > 1
            }
            FieldObjection::Duplicate => has_same_value(),
            FieldObjection::NotFound => {
                let volumes = pattern::all(workload::pod_spec(object)?, "volumes/*/name");
                has_same_value() && !volumes.contains(&refused_value?)
            }
            FieldObjection::Immutable => changes_immutable_field(self.stored?, object, path),
            FieldObjection::RequestAboveLimit { resource } => {
                let container = path.innermost_item().get(object).unwrap_or(&Value::Null);
                let [request, limit] =
                    ["requests", "limits"].map(|field| amount(container, field, resource));
                request.zip(limit).is_some_and(|(request, limit)| request > limit)
            }
            FieldObjection::SelectorMismatch => {
                let mut wanted = object.pointer("/spec/selector/matchLabels")?.as_object()?.iter();
                wanted.any(|(key, value)| {
                    object["spec"]["template"]["metadata"]["labels"][key] != *value
                })
            }
            FieldObjection::Other { message, quoted } => {
                let is_in = |value: &Value| {
                    quoted.is_some_and(|text| pattern::strings(value).contains(&text))
                };
                match refused_value {
                    // The error names a map, such as the labels, and quotes the bad entry.
                    Some(value) if !value.is_string() && is_in(value) => {
                        path.get(object).is_some_and(is_in)
                    }
                    // Some paths are not exact: spec.template.labels lacks "metadata".
                    None if quoted != Some("") && is_in(self.refused) => is_in(object),
                    // Only some part of the map or list is bad, and a patch may have changed another.
                    Some(Value::Object(_) | Value::Array(_))
                        if path.get(object).is_some() && !has_same_value() =>
                    {
                        !self.differs_in_named_field(object, message)?
                    }
                    Some(value) if !has_same_value() && path.get(object).is_some() => {
                        is_bad_too(path.get(object)?, value, message)?
                    }
                    _ => {
                        has_same_value()
                            && self.differs_in_named_field(object, message) != Some(true)
                    }
                }
            }
        })
    }

    /// Many checks are about two fields, and their message names the other: "must match
    /// `containerPort` when `hostNetwork` is true". `None` if it names no field.
    fn differs_in_named_field(&self, object: &Value, message: &str) -> Option<bool> {
        // A dump of the value comes first, and names all its fields.
        let explanation = message.rsplit("}: ").next().unwrap_or(message);
        let quoted = explanation.split('`').skip(1).step_by(2);
        let words = explanation.split(|character: char| !character.is_ascii_alphabetic());
        let is_camel_case =
            |word: &&str| word.starts_with(char::is_lowercase) && word.contains(char::is_uppercase);
        let names: Vec<_> = quoted.chain(words.filter(is_camel_case)).collect();
        let changes = differences(object, self.refused);
        let mut changed = changes.iter().flat_map(|change| change.path.field_names());
        (!names.is_empty()).then(|| changed.any(|name| names.contains(&name)))
    }
}

/// How many items of the list have `value` in the field at `path`.
fn namesakes(path: &FieldPath, value: Option<&Value>, object: &Value) -> usize {
    let (list, field) = (path.innermost_item().parent(), path.field_names().next_back());
    let items = match list.field_names().next_back() {
        // A container's name must be unique in both lists.
        Some("containers" | "initContainers") => {
            list.parent().get(object).map(|spec| pattern::all(spec, "containers|initContainers/*"))
        }
        _ => list.get(object).map(|items| pattern::all(items, "*")),
    };
    let has_value =
        |item: &&Value| value.is_some() && field.and_then(|field| item.get(field)) == value;
    items.into_iter().flatten().filter(has_value).count()
}

fn changes_immutable_field(stored: &Value, object: &Value, path: &FieldPath) -> bool {
    let kind = text_at(stored, "/kind");
    // For these kinds the error names all of spec, of which some fields may change.
    let of_kind =
        MUTABLE_SPEC_FIELDS.iter().filter(|(own, _)| *own == kind && path.to_string() == "spec");
    let mut mutable: Vec<_> =
        of_kind.flat_map(|(_, paths)| *paths).map(|path| path.replace('.', "/")).collect();
    if workload::is_pod(stored) {
        mutable.extend(MUTABLE_POD_FIELDS.map(String::from));
    }
    differences(stored, object).iter().any(|change| {
        change.path.overlaps(path)
            && !change.is_only_structure()
            && !mutable.iter().any(|pattern| change.path.is_within_pattern(pattern))
    })
}

/// `limits.cpu`, `requests.cpu`, or `cpu`, which also means the request.
fn field_and_name(resource: &str) -> (&'static str, &str) {
    match resource.strip_prefix("limits.") {
        Some(name) => ("limits", name),
        None => ("requests", resource.strip_prefix("requests.").unwrap_or(resource)),
    }
}

fn amount(holder: &Value, field: &str, name: &str) -> Option<Quantity> {
    Quantity::of(holder.get("resources")?.get(field)?.get(name)?)
}

/// What the object takes of the first quota that it exceeds.
pub fn use_of_quota(objections: &[Objection], object: &Value) -> Option<Quantity> {
    objections.iter().find_map(|objection| match objection {
        Objection::OverQuota { resource, .. } => use_of(object, resource),
        _ => None,
    })
}

/// Whether the value that a patch has replaced is bad in the same way. `None` if that cannot be told.
fn is_bad_too(replaced: &Value, refused: &Value, message: &str) -> Option<bool> {
    let number_after = |words: &str| {
        let rest = message.split_once(words)?.1;
        rest.split([' ', ',']).next()?.parse::<f64>().ok()
    };
    if let Some((_, supported)) = message.split_once("supported values: ") {
        Some(!supported.contains(&replaced.to_string()))
    } else if let Some(number) = replaced.as_f64() {
        let least = number_after("greater than or equal to ").or(number_after("between "));
        let most = number_after("less than or equal to ").or(number_after(" and "));
        Some(least.is_some_and(|least| number < least) || most.is_some_and(|most| number > most))
    } else {
        // The patch has only added to the text, so the fault may lie in the part that was there.
        let is_kept =
            replaced.as_str().zip(refused.as_str()).is_some_and(|(old, new)| new.contains(old));
        (!is_kept).then_some(false)
    }
}

/// What the object takes of a quota. `None` if that does not depend on its content.
fn use_of(object: &Value, resource: &str) -> Option<Quantity> {
    let (field, name) = field_and_name(resource);
    let one_if = |holds: bool| Quantity::parse(if holds { "1" } else { "0" });
    match (text_at(object, "/kind"), resource) {
        ("Pod", "pods" | "count/pods") => None,
        ("Pod", _) => Some(use_of_pod(object, field, name)),
        ("PersistentVolumeClaim", _) if resource.ends_with("requests.storage") => {
            amount(&object["spec"], "requests", "storage")
        }
        ("Service", "services.loadbalancers") => one_if(object["spec"]["type"] == "LoadBalancer"),
        ("Service", "services.nodeports") if object["spec"]["type"] == "ClusterIP" => one_if(false),
        _ => None,
    }
}

/// Init containers run one after another, and native sidecars stay beside all that follows them.
fn use_of_pod(pod: &Value, field: &str, name: &str) -> Quantity {
    let of = |container: &Value| amount(container, field, name).unwrap_or_default();
    let (mut sidecars, mut peak) = (Quantity::default(), Quantity::default());
    for container in pattern::all(pod, "spec/initContainers/*") {
        peak = peak.max(sidecars + of(container));
        if container["restartPolicy"] == "Always" {
            sidecars = sidecars + of(container);
        }
    }
    peak.max(sidecars + pattern::all(pod, "spec/containers/*").into_iter().map(of).sum())
}

fn is_out_of_range(pod: &Value, resource: &str, per_container: bool, bound: Bound) -> bool {
    let breaks = |request: Option<Quantity>, limit: Option<Quantity>| match bound {
        Bound::AtMost(most) => limit.is_none_or(|limit| limit > most) || request > Some(most),
        Bound::AtLeast(least) => request < Some(least) || limit.is_some_and(|limit| limit < least),
    };
    let containers = pattern::all(pod, CONTAINERS);
    if per_container {
        return containers
            .iter()
            .any(|c| breaks(amount(c, "requests", resource), amount(c, "limits", resource)));
    }
    let total = |field| {
        containers
            .iter()
            .any(|c| amount(c, field, resource).is_some())
            .then(|| use_of_pod(pod, field, resource))
    };
    breaks(total("requests"), total("limits"))
}

/// Whether a value of Go's JSON type `found` is at `path`, or in the list or map there.
pub fn has_type(object: &Value, path: &str, found: &str) -> bool {
    fn items(value: &Value) -> Vec<&Value> {
        value.as_array().map_or(vec![value], |items| items.iter().collect())
    }
    // Go also names the structs that a field is embedded in, and those start with a capital.
    let names = path.split('.').filter(|name| !name.starts_with(char::is_uppercase));
    let values = names.fold(vec![object], |parents, name| {
        parents.into_iter().flat_map(items).filter_map(|parent| parent.get(name)).collect()
    });
    let is_found = |value: &Value| match value {
        Value::String(_) => found == "string",
        Value::Number(_) => found == "number",
        Value::Bool(_) => found == "bool",
        Value::Array(_) => found == "array",
        Value::Object(_) => found == "object",
        Value::Null => false,
    };
    values
        .into_iter()
        .any(|value| is_found(value) || pattern::all(value, "*").into_iter().any(is_found))
}
