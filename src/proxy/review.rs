//! The few fields of a review that an answer in the webhook's place must echo.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize,
    de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor},
};

#[derive(Debug, Default, PartialEq)]
pub struct ReviewStart<'a> {
    pub api_version: Option<Cow<'a, str>>,
    kind: Option<Cow<'a, str>>,
    pub uid: Option<Cow<'a, str>>,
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
}

#[derive(Clone, Copy)]
enum Part {
    Review,
    Request,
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
                // The API server writes every field that we need before the objects.
                (Part::Request, "object") if start.uid.is_some() && start.is_admission() => {
                    return Err(de::Error::custom("the rest is not needed"));
                }
                // Only a ConversionReview has `objects`. It is never admitted.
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
mod tests {
    use super::*;

    const CUT_SHORT: &[u8] =
        br#"{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"a\"b",
        "kind":{"kind":"Pod"},"userInfo":{"uid":"decoy"},"object":{"uid":"decoy","cut short"#;

    #[test]
    fn the_start_of_a_review_is_enough() {
        let start = ReviewStart::read(CUT_SHORT);
        assert!(start.is_admission());
        assert_eq!(start.uid.unwrap(), "a\"b");
    }

    #[test]
    fn the_order_of_the_fields_does_not_matter() {
        let body = br#"{"request":{"object":{"a":"\ud83d"},"uid":"a\"b"},
            "apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}"#;
        assert_eq!(ReviewStart::read(body), ReviewStart::read(CUT_SHORT));
    }
}
