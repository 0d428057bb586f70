//! The headers with which a request acts as another user.

use http::{HeaderMap, HeaderName, HeaderValue};
use kube::config::AuthInfo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::error::ClientError;
use crate::model::KubeContext;

/// Each flag replaces its own field of the kubeconfig, and leaves the others.
pub(super) fn headers(user: &AuthInfo, flags: &KubeContext) -> Result<HeaderMap, ClientError> {
    let name = flags.as_user.as_ref().filter(|name| !name.is_empty()).or(user.impersonate.as_ref());
    let groups = match flags.as_groups.as_slice() {
        [] => user.impersonate_groups.as_deref().unwrap_or_default(),
        given => given,
    };
    let mut fields: Vec<_> = groups.iter().map(|group| ("group".to_owned(), group)).collect();
    fields.extend(user.impersonate_uid.iter().map(|uid| ("uid".into(), uid)));
    for (key, values) in user.impersonate_user_extra.iter().flatten() {
        let field = format!("extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC));
        fields.extend(values.iter().map(|value| (field.clone(), value)));
    }
    let refused = |why: &str| ClientError::NoCredentials(why.into());
    match name {
        Some(name) => fields.push(("user".into(), name)),
        None if fields.is_empty() => {}
        None => return Err(refused("impersonation needs a user; add --as")),
    }
    let mut headers = HeaderMap::new();
    for (field, value) in fields {
        let name = HeaderName::try_from(format!("impersonate-{field}")).ok();
        // Names need not be ASCII, so they go as bytes.
        let header = name.zip(HeaderValue::from_bytes(value.as_bytes()).ok());
        header.and_then(|(name, value)| headers.try_append(name, value).ok()).ok_or_else(|| {
            refused("a name to impersonate has a character that HTTP does not allow")
        })?;
    }
    Ok(headers)
}
