//! The fields that a kind does not have, which the API server drops from a client-side write.

use kube::core::Status;
use serde_json::Value;

/// Takes the fields that `refusal` calls unknown out of `object`, and returns their paths.
pub fn remove<'a>(object: &mut Value, refusal: &'a Status) -> Vec<&'a str> {
    let listed = refusal.message.split_once("strict decoding error: ");
    let listed = listed.filter(|_| refusal.code == 400).map_or("", |(_, list)| list);
    let paths = listed.split("unknown field \"").skip(1).filter_map(|rest| rest.split('"').next());
    paths.filter(|path| remove_at(object, path)).collect()
}

/// `path` is like `spec.ports[0].nme`. Its keys may hold dots, as a misplaced label's does.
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
