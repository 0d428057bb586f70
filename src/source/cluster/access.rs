//! Finds the cluster as kubectl does, and asks the API server about itself.

use std::{path::PathBuf, time::Duration};

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use crate::model::{ApiResource, text};

/// How long one request, or one page of a list, may take.
pub const REQUEST_DEADLINE: Duration = Duration::from_secs(20);
const CONNECT_DEADLINE: Duration = Duration::from_secs(8);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ClusterError {
    #[error("no cluster: {0}. Pass --kubeconfig or set KUBECONFIG")]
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
            other => Self::Unreachable(text::root_cause(&other)),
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

pub struct Connection {
    pub client: Client,
    /// The API server's host and port.
    pub server: String,
    /// We run in a pod, where pod addresses can be dialled.
    pub inside: bool,
}

pub async fn connect(
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
) -> Result<Connection, ClusterError> {
    let unconfigured =
        |error: &dyn std::error::Error| ClusterError::Unconfigured(error.to_string());
    let chosen = kubeconfig.is_some() || context.is_some();
    let read = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    let (mut config, inside) = match read {
        Ok(file) => {
            let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
            let config = Config::from_custom_kubeconfig(file, &options).await;
            (config.map_err(|error| unconfigured(&error))?, false)
        }
        Err(absent @ (KubeconfigError::ReadConfig(..) | KubeconfigError::FindPath)) if !chosen => {
            (Config::incluster().map_err(|_| unconfigured(&absent))?, true)
        }
        // The parser's message would quote the file, credentials and all.
        Err(KubeconfigError::Parse(_)) => {
            return Err(ClusterError::Unconfigured("the kubeconfig does not parse".into()));
        }
        Err(error) => return Err(unconfigured(&error)),
    };
    // A 503 from pods/proxy is a result, and a review must not be sent fifteen times.
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_DEADLINE);
    let url = &config.cluster_url;
    let server = format!("{}:{}", url.host().unwrap_or_default(), url.port_u16().unwrap_or(443));
    let client = Client::try_from(config).map_err(|error| unconfigured(&error))?;
    Ok(Connection { client, server, inside })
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
