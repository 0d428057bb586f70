//! Whether a stored object lacks a change that a webhook makes.
//!
//! That the webhook answers with a patch proves nothing. Many append their container whether or not it
//! is there, or write a new ID or the time at each call.

use serde_json::Value;

use crate::{
    fields::{Change, differences, is_empty, pattern},
    replay::Varying,
};

/// The API server writes the first two itself, and a controller removes a scheduling gate later.
const SHORT_LIVED: [&str; 3] = ["status", "metadata/managedFields", "spec/schedulingGates"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InStored {
    Present,
    Lacking,
    /// It is lacking, unless the webhook makes up a new name or value at each call.
    LackingUnlessItVaries,
    /// It shows nothing either way.
    Irrelevant,
}

/// `end` is the object as the whole chain leaves it.
pub fn look_for(change: &Change, end: &Value, stored: &Value) -> InStored {
    let path = &change.path;
    let (at_end, in_stored) = (path.get(end), path.get(stored));
    if change.is_only_structure()
        || change.only_reorders()
        || SHORT_LIVED.iter().any(|p| path.is_within_pattern(p))
    {
        return InStored::Irrelevant;
    }
    match (&change.old, &change.new) {
        // A later webhook undoes it.
        (_, Some(_)) if at_end.is_none() => InStored::Irrelevant,
        (Some(_), new) if at_end != new.as_ref() => InStored::Irrelevant,
        (None, Some(_)) if path.is_repeated_item() => InStored::Present,
        (None, Some(new)) => {
            let is_there = match path.has_unnamed_item() {
                true => path.get_at_any_position(stored).iter().any(|own| includes(own, new)),
                false => in_stored.is_some(),
            };
            if is_there {
                InStored::Present
            } else if has_sibling_beyond(change, stored, end) {
                InStored::LackingUnlessItVaries
            } else {
                InStored::Lacking
            }
        }
        (old, _) if in_stored != old.as_ref() => InStored::Present,
        (Some(old), Some(new)) if change.is_new_timestamp() || repeats_an_affix(old, new) => {
            InStored::Present
        }
        (Some(_), Some(_)) => InStored::LackingUnlessItVaries,
        (_, None) => InStored::Lacking,
    }
}

/// Settles `LackingUnlessItVaries`.
pub fn with_second_replay(change: &Change, varying: &Varying) -> InStored {
    if varying.includes(&change.path) { InStored::Present } else { InStored::Lacking }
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

/// Whether the webhook puts text around a value that has that text already, as when it adds its
/// registry to an image a second time.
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
            (named(&["web"]), named(&["web", "mesh"]), named(&["web"]), Lacking),
            (named(&["web"]), named(&["web", "mesh"]), named(&["mesh", "web"]), Present),
            (named(&["mesh"]), named(&["mesh", "mesh"]), named(&["mesh"]), Present),
            (
                named(&["web"]),
                named(&["web", "x-1"]),
                named(&["web", "x-2"]),
                LackingUnlessItVaries,
            ),
            (json!({}), value("new ID"), value("old ID"), Present),
            (value("web"), value("mirror/web"), value("web"), LackingUnlessItVaries),
            (value("mirror/web"), value("mirror/mirror/web"), value("mirror/web"), Present),
            (
                value("2026-01-02T03:04:05Z"),
                value("2026-02-02T03:04:05Z"),
                value("2026-01-02T03:04:05Z"),
                Present,
            ),
            (value("host"), json!({}), value("host"), Lacking),
            (rule.clone(), json!({"a": [{"maxSkew": 1}, {"maxSkew": 1}]}), rule.clone(), Present),
            (rule.clone(), json!({"a": [{"maxSkew": 1}, {"maxSkew": 2}]}), rule, Lacking),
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
