//! Whether a stored object lacks a change that a webhook makes.
//!
//! That the webhook answers with a patch proves nothing. Many append their container whether or not it
//! is there, or write a new ID or the time at each call.

use serde_json::Value;

use crate::fields::{Change, differences, is_empty, pattern};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InStored {
    Present,
    /// The stored object has no such field or item.
    Absent,
    /// It is absent, but the same map or list has an extra entry, which may be this one under a random name.
    AbsentOrRenamed,
    /// The stored object has the value that the webhook would replace or remove.
    Unchanged,
    /// A controller removes it again, so its absence shows nothing.
    ShortLived,
    /// It does not show whether the webhook has seen the object.
    Irrelevant,
}

/// `end` is the object as the whole chain leaves it.
pub fn look_for(change: &Change, end: &Value, stored: &Value) -> InStored {
    let path = &change.path;
    let (at_end, in_stored) = (path.get(end), path.get(stored));
    let is_written_by_api_server =
        ["status", "metadata/managedFields"].iter().any(|own| path.is_within_pattern(own));
    if change.is_only_structure() || change.only_reorders() || is_written_by_api_server {
        return InStored::Irrelevant;
    }
    match (&change.old, &change.new) {
        // In these three cases, a later webhook undoes the change.
        (_, Some(_)) if at_end.is_none() => InStored::Irrelevant,
        (Some(_), Some(new)) if at_end != Some(new) => InStored::Irrelevant,
        (old, None) if at_end == old.as_ref() => InStored::Irrelevant,
        (None, Some(_)) if path.is_repeated_item() => InStored::Present,
        (None, Some(new)) => {
            let is_there = match path.has_unnamed_item() {
                true => path.get_at_any_position(stored).iter().any(|own| includes(own, new)),
                false => in_stored.is_some(),
            };
            if is_there {
                InStored::Present
            } else if path.is_within_pattern("spec/schedulingGates") {
                InStored::ShortLived
            } else if has_sibling_beyond(change, stored, end) {
                InStored::AbsentOrRenamed
            } else {
                InStored::Absent
            }
        }
        (old, _) if in_stored != old.as_ref() => InStored::Present,
        _ if repeats_itself(change) => InStored::Present,
        _ => InStored::Unchanged,
    }
}

/// Whether the change shows that the webhook has made it before: it renews a timestamp, appends an item that is
/// already there, or adds a prefix or suffix that the value already has.
pub fn repeats_itself(change: &Change) -> bool {
    change.is_new_timestamp()
        || change.path.is_repeated_item()
        || change
            .old
            .as_ref()
            .zip(change.new.as_ref())
            .is_some_and(|(old, new)| repeats_an_affix(old, new))
}

/// Whether `stored` has a field or an item beside the changed one that the replay does not have.
fn has_sibling_beyond(change: &Change, stored: &Value, end: &Value) -> bool {
    let parent = change.path.parent();
    let Some((stored, end)) = parent.get(stored).zip(parent.get(end)) else { return false };
    let beyond = differences(end, stored);
    beyond.iter().any(|other| other.old.is_none() && other.path.parent() == Default::default())
}

/// The stored item has defaults that the patch left out.
fn includes(stored: &Value, added: &Value) -> bool {
    match (stored, added) {
        (Value::Object(stored), Value::Object(added)) => added.iter().all(|(name, value)| {
            stored.get(name).map_or(is_empty(value), |own| includes(own, value))
        }),
        (Value::Array(_), Value::Array(added)) => {
            added.iter().all(|item| pattern::all(stored, "*").iter().any(|own| includes(own, item)))
        }
        _ => stored == added,
    }
}

fn repeats_an_affix(old: &Value, new: &Value) -> bool {
    let Some((old, new)) = old.as_str().zip(new.as_str()).filter(|(old, _)| !old.is_empty()) else {
        return false;
    };
    new.split_once(old)
        .is_some_and(|(before, after)| old.starts_with(before) && old.ends_with(after))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{InStored::*, *};

    #[test]
    fn only_what_the_stored_object_never_got_is_lacking() {
        let named = |names: &[&str]| json!({"a": names.iter().map(|name| json!({"name": name})).collect::<Value>()});
        let value = |value: &str| json!({"a": value});
        let rule = json!({"a": [{"maxSkew": 1}]});
        for (input, end, stored, expected) in [
            (named(&["web"]), named(&["web", "mesh"]), named(&["web"]), Absent),
            (named(&["web"]), named(&["web", "mesh"]), named(&["mesh", "web"]), Present),
            (named(&["mesh"]), named(&["mesh", "mesh"]), named(&["mesh"]), Present),
            (named(&["web"]), named(&["web", "x-1"]), named(&["web", "x-2"]), AbsentOrRenamed),
            (json!({}), value("new ID"), value("old ID"), Present),
            (value("web"), value("mirror/web"), value("web"), Unchanged),
            (value("mirror/web"), value("mirror/mirror/web"), value("mirror/web"), Present),
            (
                value("2026-01-02T03:04:05Z"),
                value("2026-02-02T03:04:05Z"),
                value("2026-01-02T03:04:05Z"),
                Present,
            ),
            (value("host"), json!({}), value("host"), Unchanged),
            (rule.clone(), json!({"a": [{"maxSkew": 1}, {"maxSkew": 1}]}), rule.clone(), Present),
            (rule.clone(), json!({"a": [{"maxSkew": 1}, {"maxSkew": 2}]}), rule, Absent),
            (json!({}), json!({"status": {"a": 1}}), json!({}), Irrelevant),
        ] {
            let changes = differences(&input, &end);
            assert_eq!(
                look_for(&changes[0], &end, &stored),
                expected,
                "{input} to {end}, stored {stored}"
            );
        }
    }
}
