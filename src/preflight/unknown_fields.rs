//! The fields that a kind does not have, which the API server drops from a client-side write.

use serde_json::Value;

/// Takes the fields at `paths` out of `object`, and returns the paths that were found.
pub fn remove(object: &mut Value, paths: &[String]) -> Vec<String> {
    paths.iter().filter(|path| remove_at(object, path)).cloned().collect()
}

/// `path` is like `spec.ports[0].nme`. A key can itself hold dots, such as a label that is
/// in the wrong place.
fn remove_at(value: &mut Value, path: &str) -> bool {
    match value {
        Value::Object(map) => {
            let path = path.strip_prefix('.').unwrap_or(path);
            map.remove(path).is_some()
                || map.iter_mut().any(|(key, child)| {
                    let rest = path.strip_prefix(key.as_str());
                    rest.is_some_and(|rest| rest.starts_with(['.', '[']) && remove_at(child, rest))
                })
        }
        Value::Array(items) => {
            let index = path.strip_prefix('[').and_then(|path| path.split_once(']'));
            let item =
                index.and_then(|(n, rest)| Some((items.get_mut(n.parse::<usize>().ok()?)?, rest)));
            item.is_some_and(|(item, rest)| remove_at(item, rest))
        }
        _ => false,
    }
}
