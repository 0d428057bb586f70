//! Requests with deadlines, their errors, and what the API server says of itself.

use std::time::Duration;

use kube::Client;

use crate::model::{ApiResource, text};

/// How long one request, or one page of a list, may take.
pub const REQUEST_DEADLINE: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ClusterError {
    #[error("no cluster: {0}. Choose one with --kubeconfig, KUBECONFIG or --context")]
    Unconfigured(String),
    #[error("the API server does not answer: {0}")]
    Unreachable(String),
    /// Authentication or authorization said no, which asking again will not change.
    #[error("{0}")]
    Refused(String),
    #[error("the API server answers with an error: {0}")]
    Failed(String),
}

impl From<kube::Error> for ClusterError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::from(*status),
            other => Self::Unreachable(without_credentials(&other)),
        }
    }
}

impl From<kube::core::Status> for ClusterError {
    fn from(status: kube::core::Status) -> Self {
        let message = text::excerpt(&status.message, 500);
        match status.code {
            401 => Self::Refused(format!(
                "the API server does not accept these credentials: {message}"
            )),
            403 => Self::Refused(message),
            code => Self::Failed(format!("{code} {message}")),
        }
    }
}

/// The error's cause. kube's own words would include a proxy's password, or all that a credential plugin printed.
pub fn without_credentials(error: &kube::Error) -> String {
    use kube::{Error, client::AuthError};
    let auth = match error {
        Error::Auth(auth) => Some(auth),
        Error::Service(other) => other.downcast_ref(),
        _ => None,
    };
    match (error, auth) {
        (_, Some(AuthError::AuthExecRun { out, .. })) => {
            format!(
                "the credential plugin ended with {}: {}",
                out.status,
                text::excerpt(&String::from_utf8_lossy(&out.stderr), 300)
            )
        }
        (_, Some(AuthError::AuthExecParse(_))) => {
            "the credential plugin printed no ExecCredential".into()
        }
        (_, Some(AuthError::AuthExecStart(cause))) => {
            format!("the credential plugin does not start: {cause}")
        }
        (Error::ProxyProtocolUnsupported { .. }, _) => {
            "the proxy's URL is not http, https or socks5".into()
        }
        _ => text::root_cause(error),
    }
}

pub async fn within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, ClusterError> {
    Ok(tokio::time::timeout(deadline, request).await.map_err(|_| silent(deadline))??)
}

pub fn silent(waited: Duration) -> ClusterError {
    ClusterError::Unreachable(format!("nothing came within {}", text::duration(waited)))
}

/// The cheapest request that every account may make. Gives the server's version.
pub async fn heartbeat(client: &Client, deadline: Duration) -> Result<String, ClusterError> {
    Ok(within(deadline, client.apiserver_version()).await?.git_version)
}

/// Every served kind, in two requests however many groups there are.
pub async fn discover(client: &Client) -> Result<Vec<ApiResource>, ClusterError> {
    let (core, others) = tokio::try_join!(
        within(REQUEST_DEADLINE, client.list_core_api_versions_aggregated()),
        within(REQUEST_DEADLINE, client.list_api_groups_aggregated()),
    )?;
    if core.items.is_empty() {
        return Err(ClusterError::Failed(
            "no aggregated discovery, which Kubernetes has from 1.27".into(),
        ));
    }
    let mut resources = Vec::new();
    for group in core.items.into_iter().chain(others.items) {
        let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
        for version in group.versions {
            resources.extend(version.resources.into_iter().filter_map(|resource| {
                Some(ApiResource {
                    group: name.clone(),
                    version: version.version.clone()?,
                    plural: resource.resource?,
                    kind: resource.response_kind?.kind.filter(|kind| !kind.is_empty())?,
                    namespaced: resource.scope? == "Namespaced",
                })
            }));
        }
    }
    Ok(resources)
}
