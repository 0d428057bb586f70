//! The IDs of the page's rows. People paste them into tickets as part of a link, so they are made of
//! names alone, and stay the same in every replica and every release.

use std::collections::HashSet;

use crate::model::{BackendName, WebhookId};

pub fn of_webhook(id: &WebhookId) -> String {
    joined([id.kind.as_str(), &id.configuration, &id.name])
}

/// `what` tells the rows of one backend apart: "cause" or "bypass".
pub fn of_backend(what: &str, backend: &BackendName) -> String {
    match backend {
        BackendName::Service(service) => joined([what, &service.namespace, &service.name]),
        BackendName::Host(host) => joined([what, host]),
    }
}

/// The result needs no escaping in a URL. The names of Kubernetes objects stay as they are, and hold
/// no underscore.
pub fn joined<const N: usize>(names: [&str; N]) -> String {
    let escaped = |byte: u8| match byte.is_ascii_alphanumeric() || b"-.".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("_{byte:02X}"),
    };
    names.map(|name| name.bytes().map(escaped).collect::<String>()).join("_")
}

pub struct OpenRows(HashSet<String>);

impl OpenRows {
    /// `by_default` is open if the query has no `open`. An empty one says that the reader has closed
    /// every row.
    pub fn new(query: &str, by_default: Option<&str>) -> Self {
        let parameters = form_urlencoded::parse(query.as_bytes());
        let mut ids: HashSet<String> =
            parameters.filter(|(key, _)| key == "open").map(|(_, id)| id.into()).collect();
        if ids.is_empty() {
            ids.extend(by_default.map(Into::into));
        }
        Self(ids)
    }

    pub fn has(&self, id: &str) -> bool {
        self.0.contains(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Kind, ObjectRef};

    #[test]
    fn links_that_were_saved_keep_their_ids() {
        let (configuration, name) = ("policy".into(), "pods.example.com".into());
        let webhook = WebhookId { kind: Kind::Mutating, configuration, name };
        assert_eq!(of_webhook(&webhook), "mutating_policy_pods.example.com");
        let service = BackendName::Service(ObjectRef::new("mesh-system", "injector"));
        assert_eq!(of_backend("cause", &service), "cause_mesh-system_injector");
        let host = BackendName::Host("[::1]:8443".into());
        assert_eq!(of_backend("bypass", &host), "bypass__5B_3A_3A1_5D_3A8443");
    }

    #[test]
    fn the_default_row_is_open_until_the_query_says_otherwise() {
        let is_open = |query| OpenRows::new(query, Some("first")).has("first");
        assert_eq!(["", "filter=a", "open=", "open=b"].map(is_open), [true, true, false, false]);
    }
}
