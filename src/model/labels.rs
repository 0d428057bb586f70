//! The labels of an object, or those that a selector asks for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};

/// A list that is sorted by key. A `BTreeMap` takes over 500 bytes for its first entry, and `serve`
/// keeps several sets of labels for each pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Labels(Vec<(String, String)>);

impl Labels {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, key: &str) -> Option<&String> {
        self.0.get(self.position(key).ok()?).map(|(_, value)| value)
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.position(key).is_ok()
    }

    pub fn insert(&mut self, key: String, value: String) {
        let (start, end) = self.position(&key).map_or_else(|at| (at, at), |at| (at, at + 1));
        self.0.splice(start..end, [(key, value)]);
    }

    pub fn insert_if_absent(&mut self, key: &str, value: &str) {
        if let Err(at) = self.position(key) {
            self.0.insert(at, (key.into(), value.into()));
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<String> {
        Some(self.0.remove(self.position(key).ok()?).1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &String)> + Clone {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.iter().map(|(key, _)| key)
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|(key, _)| keep(key));
    }

    fn position(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(own, _)| own.as_str().cmp(key))
    }
}

impl From<BTreeMap<String, String>> for Labels {
    fn from(map: BTreeMap<String, String>) -> Self {
        let mut sorted = Vec::with_capacity(map.len());
        sorted.extend(map);
        Self(sorted)
    }
}

impl FromIterator<(String, String)> for Labels {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(labels: I) -> Self {
        BTreeMap::from_iter(labels).into()
    }
}

impl Extend<(String, String)> for Labels {
    fn extend<I: IntoIterator<Item = (String, String)>>(&mut self, labels: I) {
        labels.into_iter().for_each(|(key, value)| self.insert(key, value));
    }
}

impl IntoIterator for Labels {
    type Item = (String, String);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_stay_sorted_and_a_key_has_one_value() {
        let mut labels: Labels = serde_json::from_str(r#"{"d":"1","b":"2"}"#).unwrap();
        for (key, value) in [("c", "3"), ("a", "4"), ("b", "5"), ("e", "6")] {
            labels.insert(key.into(), value.into());
        }
        let written = serde_json::to_string(&labels).unwrap();
        assert_eq!(written, r#"{"a":"4","b":"5","c":"3","d":"1","e":"6"}"#);
        assert_eq!(labels.get("d").unwrap(), "1");
        assert_eq!(labels.get("dd"), None);
    }
}
