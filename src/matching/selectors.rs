//! `namespaceSelector` and `objectSelector`, against labels that may be known only in part.

use serde_json::Value;

use super::{Match, Request, request::Object};
use crate::model::{Namespace, Operation, Origin, Selector, Snapshot};

enum Label<'a> {
    /// Its value, or that it is absent.
    Known(Option<&'a String>),
    Unknown,
}

pub fn namespace(selector: &Selector, request: &Request, snapshot: &Snapshot) -> Match {
    if selector.is_empty() || !request.has_namespace_labels() {
        return Match::Yes;
    }
    let name = request.effective_namespace();
    let writes_own_labels = request.is_for_namespace()
        && request.subresource.is_empty()
        && request.operation != Operation::Delete;
    let stored = snapshot.namespaces.as_ref().zip(name).and_then(|(all, name)| all.get(name));
    // One that the cluster or the files lack is taken as `kubectl create namespace` would make it.
    let is_new =
        name.is_some() && (snapshot.namespaces.is_some() || snapshot.origin == Origin::Files);
    select(selector, |key| match (name, stored, &request.object) {
        (Some(name), ..) if key == Namespace::NAME_LABEL => Label::Known(Some(name)),
        (None, ..) if key == Namespace::NAME_LABEL => Label::Unknown,
        (.., Some(object)) if writes_own_labels => label_of(object, key),
        _ if writes_own_labels => Label::Unknown,
        (_, Some(stored), _) => Label::Known(stored.labels.get(key)),
        _ if is_new => Label::Known(None),
        _ => Label::Unknown,
    })
}

/// The new or the old object must match. The options of a CONNECT have no metadata, and never do.
pub fn object(selector: &Selector, request: &Request) -> Match {
    if selector.is_empty() || request.operation == Operation::Connect {
        return selector.is_empty().into();
    }
    let matches = |object| match object {
        Object::Absent => Match::No,
        Object::Unknown => Match::Maybe,
        Object::Known(object) => select(selector, |key| {
            if request.is_for_namespace() && key == Namespace::NAME_LABEL {
                request.effective_namespace().map_or(Label::Unknown, |n| Label::Known(Some(n)))
            } else {
                label_of(object, key)
            }
        }),
    };
    matches(request.new_state()).max(matches(request.old_state()))
}

fn label_of<'a>(object: &'a Value, key: &str) -> Label<'a> {
    match object.get("metadata").and_then(|metadata| metadata.get("labels")?.get(key)) {
        Some(Value::String(value)) => Label::Known(Some(value)),
        Some(_) => Label::Unknown,
        None => Label::Known(None),
    }
}

fn select<'a>(selector: &Selector, label: impl Fn(&str) -> Label<'a>) -> Match {
    let test = |key: &str, accepts: &dyn Fn(Option<&String>) -> bool| match label(key) {
        Label::Known(value) => accepts(value).into(),
        Label::Unknown => Match::Maybe,
    };
    let equal = selector.match_labels.iter().map(|(key, value)| test(key, &|v| v == Some(value)));
    let others = selector.match_expressions.iter().map(|r| test(&r.key, &|v| r.accepts(v)));
    equal.chain(others).min().unwrap_or(Match::Yes)
}
