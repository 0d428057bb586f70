//! The few fields of a review that the proxy needs: who writes, and what an answer must echo.

use std::{
    borrow::Cow,
    fmt,
    hash::{BuildHasher, RandomState},
    net::IpAddr,
    sync::LazyLock,
};

use serde::{
    Deserialize,
    de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor},
};

/// One user in one namespace, calling through one API server. The address is part of it, because
/// any pod that can reach the port can send a review in somebody else's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallerId {
    pub sender: IpAddr,
    /// The names are hashed, because a caller can make them as long as it likes.
    pub user: u64,
    pub namespace: u64,
}

#[derive(Debug, Default, PartialEq)]
pub struct ReviewStart<'a> {
    pub api_version: Option<Cow<'a, str>>,
    kind: Option<Cow<'a, str>>,
    pub uid: Option<Cow<'a, str>>,
    namespace: Option<Cow<'a, str>>,
    user: Option<Cow<'a, str>>,
}

impl<'a> ReviewStart<'a> {
    /// `body` may be cut short, or be no review at all. What was read up to there is kept.
    pub fn read(body: &'a [u8]) -> Self {
        let mut start = Self::default();
        let _ = Fields { start: &mut start, of: Part::Review }
            .deserialize(&mut serde_json::Deserializer::from_slice(body));
        start
    }

    pub fn is_admission(&self) -> bool {
        self.kind.as_deref() == Some("AdmissionReview")
            && self
                .api_version
                .as_ref()
                .is_some_and(|version| version.starts_with("admission.k8s.io/"))
    }

    /// A conversion names no user.
    pub fn names_a_user(&self) -> bool {
        self.user.is_some()
    }

    pub fn caller(&self, sender: IpAddr) -> CallerId {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        CallerId {
            sender,
            user: HASHER.hash_one(&self.user),
            namespace: HASHER.hash_one(&self.namespace),
        }
    }
}

#[derive(Clone, Copy)]
enum Part {
    Review,
    Request,
    UserInfo,
}

/// Fills in `start` field by field. A derived `Deserialize` would give nothing for a body that is
/// cut short, and would read through the objects.
struct Fields<'s, 'a> {
    start: &'s mut ReviewStart<'a>,
    of: Part,
}

/// Borrows from the body, unless the string has an escape.
#[derive(Deserialize)]
struct JsonString<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> DeserializeSeed<'a> for Fields<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'a> Visitor<'a> for Fields<'_, 'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        let Self { start, of } = self;
        let text = |map: &mut M| Ok(map.next_value::<Option<JsonString>>()?.map(|text| text.0));
        while let Some(JsonString(key)) = map.next_key()? {
            match (of, &*key) {
                (Part::Review, "apiVersion") => start.api_version = text(&mut map)?,
                (Part::Review, "kind") => start.kind = text(&mut map)?,
                (Part::Review, "request") => {
                    map.next_value_seed(Fields { start, of: Part::Request })?
                }
                (Part::Request, "uid") => start.uid = text(&mut map)?,
                (Part::Request, "namespace") => start.namespace = text(&mut map)?,
                (Part::Request, "userInfo") => {
                    map.next_value_seed(Fields { start, of: Part::UserInfo })?
                }
                (Part::UserInfo, "username") => start.user = text(&mut map)?,
                // The API server writes every field that we need before the objects.
                (Part::Request, "object")
                    if start.names_a_user() && start.uid.is_some() && start.is_admission() =>
                {
                    return Err(de::Error::custom("the rest is not needed"));
                }
                // Only a ConversionReview has `objects`. It names no user and is never admitted.
                (Part::Request, "objects") => {
                    return Err(de::Error::custom("the rest is not needed"));
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    const LOOPBACK: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

    fn review(namespace: &str, user: &str) -> String {
        format!(
            r#"{{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{{"uid":"a\"b",
            "kind":{{"kind":"Pod"}},"namespace":"{namespace}","userInfo":{{"username":"{user}","uid":"decoy"}},
            "object":{{"namespace":"decoy","cut short"#
        )
    }

    pub fn caller(user: &str) -> CallerId {
        ReviewStart::read(review("shop", user).as_bytes()).caller(LOOPBACK)
    }

    #[test]
    fn the_start_of_a_review_is_enough() {
        let body = review("shop", "deployer");
        let start = ReviewStart::read(body.as_bytes());
        assert!(start.is_admission());
        let fields = [start.uid, start.namespace, start.user].map(Option::unwrap);
        assert_eq!(fields, ["a\"b", "shop", "deployer"]);
    }

    #[test]
    fn the_order_of_the_fields_does_not_matter() {
        let body = r#"{"request":{"object":{"a":"\ud83d"},"userInfo":{"username":"deployer"},"uid":"a\"b",
            "namespace":"shop"},"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}"#;
        assert_eq!(
            ReviewStart::read(body.as_bytes()),
            ReviewStart::read(review("shop", "deployer").as_bytes())
        );
    }

    #[test]
    fn another_user_namespace_or_address_is_another_caller() {
        let id =
            |namespace, sender| ReviewStart::read(review(namespace, "a").as_bytes()).caller(sender);
        assert_eq!(id("shop", LOOPBACK), caller("a"));
        for other in [caller("b"), id("blog", LOOPBACK), id("shop", [10, 0, 0, 7].into())] {
            assert_ne!(other, caller("a"));
        }
    }
}
