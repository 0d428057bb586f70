//! The URL paths of objects.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::ApiResource;

/// The characters to percent-encode. Those left out have no special meaning in a path or in a query's
/// value.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

pub(super) fn encoded(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// `/api/v1` or `/apis/GROUP/VERSION`.
pub(super) fn api_root(group: &str, version: &str) -> Result<String, BadName> {
    Ok(match group {
        "" => format!("/api/{}", segment(version)?),
        _ => format!("/apis/{}/{}", segment(group)?, segment(version)?),
    })
}

/// A name that the API server refuses for every kind, because it would not stay one part of a path.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0:?} cannot be a name or a namespace.")]
pub struct BadName(String);

fn segment(name: &str) -> Result<String, BadName> {
    match name.contains(['/', '%']) || matches!(name, "." | "..") {
        true => Err(BadName(name.into())),
        false => Ok(encoded(name)),
    }
}

/// The URL path of one object. Names are validated, so it cannot point to a subresource or to a
/// different object.
#[derive(Clone, Debug)]
pub struct ObjectPath {
    pub(super) resource: ApiResource,
    pub(super) namespace: Option<String>,
    /// Empty if the API server is to generate one.
    pub(super) name: String,
    pub(super) of_collection: String,
    pub(super) of_object: String,
}

impl ObjectPath {
    pub fn new(
        resource: &ApiResource,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Self, BadName> {
        let root = api_root(&resource.group, &resource.version)?;
        let scope = match namespace {
            Some(namespace) => format!("/namespaces/{}", segment(namespace)?),
            None => String::new(),
        };
        let of_collection = format!("{root}{scope}/{}", segment(&resource.plural)?);
        Ok(Self {
            resource: resource.clone(),
            namespace: namespace.map(Into::into),
            name: name.into(),
            of_object: format!("{of_collection}/{}", segment(name)?),
            of_collection,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(namespace: &str, name: &str) -> Result<String, BadName> {
        ObjectPath::new(&ApiResource::pods(), Some(namespace), name).map(|path| path.of_object)
    }

    #[test]
    fn a_name_stays_one_part_of_the_path() {
        assert_eq!(path("a#", "b?x=").unwrap(), "/api/v1/namespaces/a%23/pods/b%3Fx%3D");
        assert_eq!(path("a", "b c+d:e").unwrap(), "/api/v1/namespaces/a/pods/b%20c%2Bd:e");
        for name in ["b/eviction", "b%2Feviction", ".", ".."] {
            assert!(path("a", name).is_err() && path(name, "b").is_err(), "{name}");
        }
    }
}
