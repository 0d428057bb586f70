//! Finds the cluster as kubectl does.

use std::{
    env,
    io::{self, IsTerminal},
    path::PathBuf,
    time::Duration,
};

use kube::{
    Config,
    config::{ExecInteractiveMode, KubeConfigOptions, Kubeconfig, KubeconfigError},
};

use super::{error::ClientError, requests::Client};
use crate::model::KubeContext;

const CONNECT_DEADLINE: Duration = Duration::from_secs(8);

/// `kubeconfig` and `context` are the values of the flags. Nothing is sent to the cluster yet.
pub async fn connect(
    kubeconfig: Option<PathBuf>,
    context: Option<String>,
) -> Result<Client, ClientError> {
    let named_file = kubeconfig.as_ref().map(|file| file.display().to_string());
    let files = kubeconfig.map_or_else(listed_files, |file| vec![file]);
    // In a pipeline's pod, a mistyped path must not lead to the cluster that the pipeline runs in.
    let chosen = !files.is_empty() || context.is_some();
    let (mut config, context, in_pod) = match read(&files) {
        Ok(file) => {
            let name = context.clone().or_else(|| file.current_context.clone());
            let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
            let config = Config::from_custom_kubeconfig(file, &options).await.map_err(unusable)?;
            (config, KubeContext { kubeconfig: named_file, name }, false)
        }
        Err(absent @ (KubeconfigError::ReadConfig(..) | KubeconfigError::FindPath)) if !chosen => {
            (Config::incluster().map_err(|_| unusable(absent))?, KubeContext::default(), true)
        }
        Err(error) => return Err(unusable(error)),
    };
    // kube would retry a 503 many times. From pods/proxy that is a result, and each retry would send
    // the webhook another review.
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_DEADLINE);
    keep_plugin_output_out_of_logs(&mut config);
    let url = &config.cluster_url;
    let server = format!("{}:{}", url.host().unwrap_or_default(), url.port_u16().unwrap_or(443));
    let kube = kube::Client::try_from(config).map_err(|error| match error.into() {
        ClientError::Unreachable(cause) => ClientError::Unconfigured(cause),
        other => other,
    })?;
    tracing::debug!(server, context = context.name, in_pod, "found the cluster");
    Ok(Client { kube, server, context, in_pod })
}

/// An interactive credential plugin writes to our standard error, so that it can ask the user to log
/// in. Where that is a pipeline's log and not a terminal, nobody can answer and anybody can read it.
fn keep_plugin_output_out_of_logs(config: &mut Config) {
    let has_user = io::stdin().is_terminal() && io::stderr().is_terminal();
    if let Some(plugin) = config.auth_info.exec.as_mut().filter(|_| !has_user) {
        plugin.interactive_mode = Some(ExecInteractiveMode::Never);
    }
}

/// The files of KUBECONFIG. kubectl skips those that are missing, where kube would fail.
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

fn unusable(error: KubeconfigError) -> ClientError {
    ClientError::Unconfigured(match error {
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
