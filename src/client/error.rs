//! Why a request to the API server failed, in words that are safe to show and to log.

use std::{error::Error, time::Duration};

use kube::core::Status;

use crate::model::text;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ClientError {
    #[error("no cluster: {0}. Choose one with --kubeconfig, KUBECONFIG or --context")]
    Unconfigured(String),
    #[error("no credentials: {0}")]
    NoCredentials(String),
    #[error("the API server does not answer: {0}")]
    Unreachable(String),
    #[error("the API server does not answer: nothing came within {}", text::duration(*.0))]
    NoAnswer(Duration),
    /// The API server answered with an error.
    #[error("{}", described(.0))]
    Status(Box<Status>),
    #[error("the API server's answer cannot be used: {0}")]
    Unusable(String),
}

impl ClientError {
    /// Whether authentication or authorization failed, which a retry will not change.
    pub fn is_access_denied(&self) -> bool {
        matches!(self, Self::Status(status) if matches!(status.code, 401 | 403))
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Status(status) if status.code == 403)
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Status(status) if status.code == 404)
    }

    pub fn is_too_many_requests(&self) -> bool {
        matches!(self, Self::Status(status) if status.code == 429)
    }

    /// Whether the API server was too busy or did not answer, so that a retry may work.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable(_) | Self::NoAnswer(_) => true,
            Self::Status(status) => matches!(status.code, 429 | 502..=504),
            Self::Unconfigured(_) | Self::NoCredentials(_) | Self::Unusable(_) => false,
        }
    }

    /// Returns our own error if hyper or kube have only wrapped it. Any other error becomes
    /// `Unreachable`, with its root cause as the text.
    pub(super) fn behind(error: &(dyn Error + 'static)) -> Self {
        let mut causes = std::iter::successors(Some(error), |&cause| cause.source());
        let own = causes.find_map(|cause| cause.downcast_ref()).cloned();
        own.unwrap_or_else(|| Self::Unreachable(text::root_cause(error)))
    }
}

fn described(status: &Status) -> String {
    let message = text::excerpt(&status.message, 500);
    match status.code {
        401 => format!("the API server does not accept these credentials: {message}"),
        403 => message,
        code => format!("the API server answers with an error: {code} {message}"),
    }
}

/// kube's parse errors can quote part of an object, such as a Secret, so their messages are
/// replaced.
impl From<kube::Error> for ClientError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Status(status),
            kube::Error::SerdeError(_) | kube::Error::FromUtf8(_) => {
                Self::Unusable("it is not the JSON that Kubernetes sends".into())
            }
            other => Self::behind(&other),
        }
    }
}
