//! What proves who we are: a header, a client certificate, or both.

use std::sync::Arc;

use http::HeaderValue;
use jiff::Timestamp;
use rustls::{pki_types::CertificateDer, sign::CertifiedKey};

use super::error::ClientError;

/// It has no `Debug`, so that it cannot get into a log.
#[derive(Clone, Default)]
pub(super) struct Credential {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Arc<CertifiedKey>>,
    /// When to fetch the credential again. If this is `None`, it is fetched again only after a 401.
    pub due: Option<Timestamp>,
}

impl Credential {
    pub fn certificates(&self) -> &[CertificateDer<'static>] {
        self.identity.as_ref().map_or(&[], |identity| &identity.cert)
    }

    /// Whether the API server could not tell the two apart.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.authorization == other.authorization && self.certificates() == other.certificates()
    }
}

/// White space around the token, such as the line break at the end of a file, is not a part of it.
pub(super) fn bearer(token: &str) -> Result<HeaderValue, ClientError> {
    let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|_| {
        ClientError::NoCredentials(
            "the token has a line break or another character that HTTP does not allow".into(),
        )
    })?;
    header.set_sensitive(true);
    Ok(header)
}
