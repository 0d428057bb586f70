//! Why a request to the API server failed, in words that are safe to show and to log.

use std::{error::Error, time::Duration};

use kube::{client::AuthError, core::Status};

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
    /// Whether authentication or authorization said no, which asking again will not change.
    pub fn is_access_denied(&self) -> bool {
        matches!(self, Self::Status(status) if matches!(status.code, 401 | 403))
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

/// kube's own texts can hold a proxy's password, a part of an object, or all that a credential plugin
/// printed. Those errors get our words instead.
impl From<kube::Error> for ClientError {
    fn from(error: kube::Error) -> Self {
        let first: &(dyn Error + 'static) = &error;
        let mut causes = std::iter::successors(Some(first), |&cause| cause.source());
        if let Some(auth) = causes.find_map(|cause| cause.downcast_ref()) {
            return Self::NoCredentials(without_output(auth));
        }
        match error {
            kube::Error::Api(status) => Self::Status(status),
            kube::Error::SerdeError(_) | kube::Error::FromUtf8(_) => {
                Self::Unusable("it is not the JSON that Kubernetes sends".into())
            }
            kube::Error::ProxyProtocolUnsupported { .. }
            | kube::Error::ProxyProtocolDisabled { .. } => {
                Self::Unconfigured("the proxy's URL is not http, https or socks5".into())
            }
            other => Self::Unreachable(text::root_cause(&other)),
        }
    }
}

fn without_output(error: &AuthError) -> String {
    const NOT_SHOWN: &str = "Its output can hold credentials, so it is not shown. To see it, run \
                             kubectl version with the same kubeconfig";
    match error {
        AuthError::AuthExecRun { cmd, out } => {
            format!("the credential plugin {cmd} ended with {}. {NOT_SHOWN}", out.status)
        }
        AuthError::AuthExecParse(_)
        | AuthError::ExecPluginFailed
        | AuthError::ParseTokenKey(_)
        | AuthError::MalformedTokenExpirationDate(_) => {
            format!("the credential plugin printed no usable ExecCredential. {NOT_SHOWN}")
        }
        AuthError::AuthExecStart(cause) => format!("the credential plugin does not start: {cause}"),
        AuthError::ReadTokenFile(cause, file) => {
            format!("cannot read the token file {}: {cause}", file.display())
        }
        AuthError::InvalidBearerToken(_) | AuthError::InvalidBasicAuth(_) => {
            "the token has a line break or another character that HTTP does not allow".into()
        }
        AuthError::Oidc(_) => "the OIDC token could not be renewed; log in again".into(),
        _ => format!("the login of the kubeconfig's user failed. {NOT_SHOWN}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_plugin_printed_is_in_no_error_however_kube_wraps_it() {
        let failures: [fn() -> AuthError; 3] = [
            || {
                let (stdout, stderr) = (b"hunter2".into(), b"hunter2".into());
                let out = std::process::Output { status: Default::default(), stdout, stderr };
                AuthError::AuthExecRun { cmd: "login".into(), out: Box::new(out) }
            },
            || AuthError::AuthExec("hunter2".into()),
            || AuthError::ParseTokenKey(serde_json::from_str::<u8>("\"hunter2\"").unwrap_err()),
        ];
        for failure in failures {
            for wrapped in [
                kube::Error::Auth(failure()),
                kube::Error::Service(failure().into()),
                kube::Error::Service(kube::Error::Auth(failure()).into()),
            ] {
                let error = ClientError::from(wrapped);
                assert!(matches!(error, ClientError::NoCredentials(_)), "{error:?}");
                assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
            }
        }
    }
}
