//! Finds the cluster as kubectl does.

use std::{env, path::PathBuf, time::Duration};

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::access::{ClusterError, without_credentials};

const CONNECT_DEADLINE: Duration = Duration::from_secs(8);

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
    let files = kubeconfig.map_or_else(listed_files, |file| vec![file]);
    // A mistyped path in a pipeline's pod must not check the pipeline's own cluster.
    let chosen = !files.is_empty() || context.is_some();
    let (mut config, inside) = match read(&files) {
        Ok(file) => {
            let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
            (Config::from_custom_kubeconfig(file, &options).await.map_err(unusable)?, false)
        }
        Err(absent @ (KubeconfigError::ReadConfig(..) | KubeconfigError::FindPath)) if !chosen => {
            (Config::incluster().map_err(|_| unusable(absent))?, true)
        }
        Err(error) => return Err(unusable(error)),
    };
    // A 503 from pods/proxy is a result, and a review must not be sent fifteen times.
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_DEADLINE);
    let url = &config.cluster_url;
    let server = format!("{}:{}", url.host().unwrap_or_default(), url.port_u16().unwrap_or(443));
    let client = Client::try_from(config)
        .map_err(|error| ClusterError::Unconfigured(without_credentials(&error)))?;
    Ok(Connection { client, server, inside })
}

/// The files of KUBECONFIG. kubectl passes over those that are missing, where kube would stop.
fn listed_files() -> Vec<PathBuf> {
    let listed = env::var_os("KUBECONFIG").unwrap_or_default();
    let named = env::split_paths(&listed).filter(|file| !file.as_os_str().is_empty());
    let (present, missing): (Vec<_>, _) = named.partition(|file| file.exists());
    if present.is_empty() { missing } else { present }
}

fn read(files: &[PathBuf]) -> Result<Kubeconfig, KubeconfigError> {
    if files.is_empty() {
        return Kubeconfig::read();
    }
    files
        .iter()
        .try_fold(Kubeconfig::default(), |merged, file| merged.merge(Kubeconfig::read_from(file)?))
}

fn unusable(error: KubeconfigError) -> ClusterError {
    ClusterError::Unconfigured(match error {
        // The parser's message would quote the file, credentials and all.
        KubeconfigError::Parse(_) => "the kubeconfig does not parse".into(),
        KubeconfigError::ReadConfig(cause, file) => {
            format!("cannot read the kubeconfig {}: {cause}", file.display())
        }
        KubeconfigError::LoadContext(name) => format!("the kubeconfig has no context named {name}"),
        KubeconfigError::CurrentContextNotSet => "the kubeconfig has no current context".into(),
        other => other.to_string(),
    })
}
