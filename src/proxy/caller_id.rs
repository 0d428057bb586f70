//! Whose call it is, for the circuit breakers and for sharing the slots.
//!
//! Every call needs this, so the review is searched and not parsed. The API server writes the namespace
//! and the user before the objects, and a quote inside a name is escaped. So nothing that a user writes
//! can pass for somebody else's name.

use std::{
    borrow::Cow,
    hash::{BuildHasher, RandomState},
    net::IpAddr,
    sync::LazyLock,
};

use memchr::memmem::Finder;
use serde::Deserialize;

/// One user in one namespace, calling through one API server. The address is part of it, because
/// any pod that can reach the port can send a review in somebody else's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallerId {
    pub sender: IpAddr,
    /// The names are hashed, because a caller can make them as long as it likes. `None` if the review
    /// names no user, as that of a conversion does not.
    pub user: Option<u64>,
    pub namespace: Option<u64>,
}

struct Search {
    namespace: Finder<'static>,
    user_info: Finder<'static>,
    username: Finder<'static>,
    object: Finder<'static>,
    /// Only a ConversionReview has this field before the objects.
    desired_version: Finder<'static>,
    hasher: RandomState,
}

static SEARCH: LazyLock<Search> = LazyLock::new(|| Search {
    namespace: Finder::new(r#""namespace":"#),
    user_info: Finder::new(r#""userInfo":"#),
    username: Finder::new(r#""username":"#),
    object: Finder::new(r#""object":"#),
    desired_version: Finder::new(r#""desiredAPIVersion":"#),
    hasher: RandomState::new(),
});

/// Borrows from the review, unless the string has an escape.
#[derive(Deserialize, Hash)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl CallerId {
    /// `review` may be cut short, or be no review at all.
    pub fn of(review: &[u8], sender: IpAddr) -> Self {
        let search = &*SEARCH;
        let name_after = |key: &Finder, text: &[u8]| {
            let value = text.get(key.find(text)? + key.needle().len()..)?;
            let name = Name::deserialize(&mut serde_json::Deserializer::from_slice(value));
            Some(search.hasher.hash_one(name.ok()?))
        };
        // A user without a name must not get one from the object.
        let before_the_object =
            |text| search.object.find(text).and_then(|at| <[u8]>::get(text, ..at)).unwrap_or(text);
        let parts = search.user_info.find(review).and_then(|at| review.split_at_checked(at));
        match parts.filter(|(before, _)| search.desired_version.find(before).is_none()) {
            Some((before, from_user_info)) => {
                let after = before_the_object(from_user_info);
                let namespace_in = |text| name_after(&search.namespace, text);
                Self {
                    sender,
                    user: name_after(&search.username, after),
                    namespace: namespace_in(before).or_else(|| namespace_in(after)),
                }
            }
            None => Self { sender, user: None, namespace: None },
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::json;

    use super::*;

    const LOOPBACK: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

    /// It has the API server's order of fields, and an object that names another user and namespace.
    fn review(name: &str, namespace: Option<&str>, user: &str) -> Vec<u8> {
        let namespace =
            namespace.map(|name| format!(r#""namespace":"{name}","#)).unwrap_or_default();
        format!(
            r#"{{"kind":"AdmissionReview","request":{{"uid":"1","name":{},{namespace}"userInfo":{{"username":{}}},
            "object":{{"namespace":"other","desiredAPIVersion":"v1","userInfo":{{"username":"other"}},"cut short"#,
            json!(name), json!(user)
        ).into()
    }

    pub fn caller(user: &str) -> CallerId {
        CallerId::of(&review("a", Some("shop"), user), LOOPBACK)
    }

    #[test]
    fn another_user_namespace_or_address_is_another_caller() {
        let id = |namespace, sender| CallerId::of(&review("b", namespace, r#"a"1"#), sender);
        assert_eq!(id(Some("shop"), LOOPBACK), caller(r#"a"1"#));
        for other in [
            caller(r#"a"2"#),
            id(Some("blog"), LOOPBACK),
            id(None, LOOPBACK),
            id(Some("shop"), [10, 0, 0, 7].into()),
        ] {
            assert_ne!(other, caller(r#"a"1"#));
        }
    }

    #[test]
    fn neither_an_objects_name_nor_its_fields_change_whose_call_it_is() {
        for name in [
            "userInfo",
            r#"","namespace":"other","userInfo":{"username":"other"#,
            r#"\"desiredAPIVersion":"#,
        ] {
            assert_eq!(
                CallerId::of(&review(name, Some("shop"), "a"), LOOPBACK),
                caller("a"),
                "{name}"
            );
        }
        assert!(caller("a").user.is_some() && caller("a").namespace.is_some());
        assert_eq!(CallerId::of(&review("a", None, "a"), LOOPBACK).namespace, None);
    }

    #[test]
    fn the_namespace_may_come_after_the_user() {
        let review = br#"{"request":{"userInfo":{"username":"a"},"namespace":"shop","object":{}}}"#;
        assert_eq!(CallerId::of(review, LOOPBACK), caller("a"));
    }

    #[test]
    fn a_users_extra_field_is_not_the_namespace() {
        let review = br#"{"request":{"userInfo":{"username":"a","extra":{"namespace":["shop"]}}}}"#;
        assert_eq!(CallerId::of(review, LOOPBACK).namespace, None);
    }

    #[test]
    fn a_user_without_a_name_gets_none_from_the_object() {
        let review = br#"{"request":{"userInfo":{},"object":{"username":"a"}}}"#;
        assert_eq!(CallerId::of(review, LOOPBACK).user, None);
    }

    #[test]
    fn a_conversion_names_no_user_whatever_its_objects_hold() {
        let review = br#"{"request":{"desiredAPIVersion":"a/v2","objects":[{"userInfo":{"username":"a"}}]}}"#;
        assert_eq!(CallerId::of(review, LOOPBACK).user, None);
    }
}
