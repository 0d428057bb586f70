//! `namespaceSelector` and `objectSelector`, against labels that may be known only in part.

use serde_json::Value;

use super::{
    decision::{Decision, SkipReason},
    request::{ObjectState, Request},
};
use crate::model::{Namespace, Operation, Origin, Selector, Snapshot};

enum Label<'a> {
    /// Its value, or that it is absent.
    Known(Option<&'a String>),
    Unknown,
}

pub fn namespace<'a>(
    selector: &'a Selector,
    request: &Request,
    snapshot: &Snapshot,
) -> Decision<'a> {
    if selector.is_empty() || !request.has_namespace_labels() {
        return Decision::Call;
    }
    let name = request.effective_namespace();
    let sets_namespace_labels = request.is_for_namespace()
        && request.subresource.is_empty()
        && request.operation != Operation::Delete;
    let stored = snapshot.namespaces.as_ref().zip(name).and_then(|(all, name)| all.get(name));
    // A namespace that the cluster or the files lack is taken to have only the label with its name, as
    // after `kubectl create namespace`.
    let is_new_namespace =
        name.is_some() && (snapshot.namespaces.is_some() || snapshot.origin == Origin::Files);
    let skip = |label| SkipReason::NamespaceSelector { selector, label };
    select(selector, skip, |key| match (name, stored, &request.object) {
        (Some(name), ..) if key == Namespace::NAME_LABEL => Label::Known(Some(name)),
        (None, ..) if key == Namespace::NAME_LABEL => Label::Unknown,
        (.., Some(object)) if sets_namespace_labels => label_of(object, key),
        _ if sets_namespace_labels => Label::Unknown,
        (_, Some(stored), _) => Label::Known(stored.labels.get(key)),
        _ if is_new_namespace => Label::Known(None),
        _ => Label::Unknown,
    })
}

/// The selector must match the new or the old object. It never matches a CONNECT, whose object has
/// no metadata.
pub fn object<'a>(selector: &'a Selector, request: &Request) -> Decision<'a> {
    if selector.is_empty() {
        return Decision::Call;
    }
    let skip = |label| SkipReason::ObjectSelector { selector, label };
    let decide = |object| match object {
        _ if request.operation == Operation::Connect => Decision::Skip(SkipReason::NoObject),
        ObjectState::Absent => Decision::Skip(SkipReason::NoObject),
        ObjectState::Unknown => Decision::Unknown,
        ObjectState::Known(object) => select(selector, skip, |key| {
            if request.is_for_namespace() && key == Namespace::NAME_LABEL {
                request.effective_namespace().map_or(Label::Unknown, |n| Label::Known(Some(n)))
            } else {
                label_of(object, key)
            }
        }),
    };
    match (decide(request.new_state()), decide(request.old_state())) {
        (Decision::Skip(SkipReason::NoObject), old) => old,
        (new, old) if old.certainty() > new.certainty() => old,
        (new, _) => new,
    }
}

fn label_of<'a>(object: &'a Value, key: &str) -> Label<'a> {
    match object.get("metadata").and_then(|metadata| metadata.get("labels")?.get(key)) {
        Some(Value::String(value)) => Label::Known(Some(value)),
        Some(_) => Label::Unknown,
        None => Label::Known(None),
    }
}

fn select<'a, 'b>(
    selector: &'a Selector,
    skip: impl Fn(&'a str) -> SkipReason<'a>,
    label: impl Fn(&str) -> Label<'b>,
) -> Decision<'a> {
    selector.keys().fold(Decision::Call, |so_far, key| {
        so_far.and(|| match label(key) {
            Label::Known(value) if selector.accepts(key, value) => Decision::Call,
            Label::Known(_) => Decision::Skip(skip(key)),
            Label::Unknown => Decision::Unknown,
        })
    })
}
