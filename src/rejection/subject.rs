//! The object that a rejection is about, where it is known.

use serde_json::Value;

use super::redact::SecretValues;
use crate::model::{ObjectName, group_of, json::text_at, text};

/// The rejected object. When it is known, a finding can show old and new values, name the object in
/// a command, and leave out the values of a Secret.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// The object as it was sent.
    pub object: &'a Value,
    /// The object of the same name in the cluster.
    pub stored: Option<&'a Value>,
}

impl Subject<'_> {
    pub(super) fn kind(&self) -> &str {
        text_at(self.object, "/kind")
    }

    pub(super) fn is_secret(&self) -> bool {
        self.kind() == "Secret"
    }

    pub(super) fn name(&self) -> ObjectName {
        let group = group_of(text_at(self.object, "/apiVersion"));
        let namespace = self.object.pointer("/metadata/namespace").and_then(Value::as_str);
        ObjectName::new(group, self.kind(), namespace, text_at(self.object, "/metadata/name"))
    }

    /// What the API server or a webhook says of this object, made safe to show.
    pub fn quote(&self, words: &str) -> String {
        let secrets = SecretValues::of([self.object].into_iter().chain(self.stored));
        // Redacting comes first, because a value that is cut in two is no longer recognised.
        text::excerpt(&secrets.redact(words), 800)
    }
}

pub(super) fn quote(words: &str, subject: Option<&Subject>) -> String {
    let quoted = subject.map_or_else(|| quote_pasted(words), |subject| subject.quote(words));
    text::without_tokens(&quoted)
}

/// The start of `words`, without the other fields that follow an error in a JSON log.
fn quote_pasted(words: &str) -> String {
    let words = text::excerpt(words, 600);
    let end = ["\",\"", "\"}"].iter().filter_map(|close| words.find(close)).min();
    let end_of_field = end.filter(|end| words.get(..*end).is_some_and(|said| !said.contains('{')));
    end_of_field.and_then(|end| words.get(..end)).unwrap_or(&words).to_owned()
}
