//! The flags of every command that looks at a cluster.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use rustls::ClientConfig;
use serde_json::Value;

use crate::{
    check::Checker,
    client::{self, Client, ClientError, Contexts},
    model::{KubeContext, Via, duration},
    probe::{self, ProbeSettings},
    resolve::ProbePolicy,
    source::files,
    test_write::TestWriteMode,
    tls::{self, KeyPair},
};

/// The default of `--connect-timeout`, which a printed command need not repeat.
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster and probes")]
pub struct ClusterArgs {
    /// The kubeconfig to use [default: KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The user or service account to impersonate
    #[arg(long = "as", value_name = "USER")]
    as_user: Option<String>,
    /// A group to impersonate; may be repeated
    #[arg(long, value_name = "GROUP")]
    as_group: Vec<String>,
    /// How to reach backends [default: direct in a pod, api-server elsewhere]
    #[arg(long, value_enum, value_name = "ROUTE")]
    via: Option<Via>,
    /// Give up connecting after this, or after timeoutSeconds if that is shorter
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration::parse_positive)]
    connect_timeout: Duration,
    /// Leave out this webhook or configuration, and send no dry run that calls it; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Send this webhook or configuration no review, only TLS handshakes; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    handshake_only: Vec<String>,
    /// Probe this webhook or configuration with the object in a YAML or JSON file; may be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = name_and_file)]
    probe_object: Vec<(String, PathBuf)>,
    /// A certificate to present to backends that ask for one (PEM)
    #[arg(long, value_name = "FILE", requires = "client_key")]
    client_cert: Option<PathBuf>,
    /// The private key of --client-cert (PEM)
    #[arg(long, value_name = "FILE", requires = "client_cert")]
    client_key: Option<PathBuf>,
}

impl ClusterArgs {
    /// Reads local files only; nothing is asked of the cluster yet.
    pub async fn checker(&self, test_write: TestWriteMode) -> anyhow::Result<Checker> {
        let probing = self.probing()?;
        Ok(probing.checker(self.connect().await?, test_write))
    }

    pub async fn connect(&self) -> Result<Client, ClientError> {
        client::connect(self.kubeconfig.as_deref(), self.named_context()).await
    }

    pub fn contexts(&self) -> Result<Contexts, ClientError> {
        Contexts::read(self.kubeconfig.as_deref())
    }

    pub fn probing(&self) -> anyhow::Result<Probing> {
        let objects = self.probe_object.iter().map(|(name, file)| {
            let object =
                read_object(file).with_context(|| format!("--probe-object {}", file.display()))?;
            anyhow::Ok((name.clone(), object))
        });
        let policy = ProbePolicy {
            ignored: self.ignore.clone(),
            handshake_only: self.handshake_only.clone(),
            objects: objects.collect::<Result<_, _>>()?,
            pads_reviews: true,
            ..ProbePolicy::default()
        };
        let identity = self
            .client_cert
            .as_ref()
            .zip(self.client_key.as_ref())
            .map(|(cert, key)| KeyPair::load(cert, key));
        let tls = tls::probe_client_config(
            identity.transpose().context("--client-cert and --client-key")?,
        )?;
        Ok(Probing { policy, tls, via: self.via, connect_timeout: self.connect_timeout })
    }

    pub fn ignored(&self) -> &[String] {
        &self.ignore
    }

    /// The flags that say how to probe, for a printed command that is to probe in the same way.
    pub fn probe_flags(&self) -> Vec<String> {
        let files = [("--client-cert", &self.client_cert), ("--client-key", &self.client_key)];
        let files = files.map(|(flag, file)| Some(format!("{flag}={}", file.as_ref()?.display())));
        let objects = self.probe_object.iter();
        let timeout = (self.connect_timeout != DEFAULT_CONNECT_TIMEOUT)
            .then(|| format!("--connect-timeout={}ms", self.connect_timeout.as_millis()));
        (self.via.iter().filter_map(|via| flag_with_value("--via", via)).chain(timeout))
            .chain(self.ignore.iter().map(|name| format!("--ignore={name}")))
            .chain(self.handshake_only.iter().map(|name| format!("--handshake-only={name}")))
            .chain(objects.map(|(name, file)| format!("--probe-object={name}={}", file.display())))
            .chain(files.into_iter().flatten())
            .collect()
    }

    /// Like `named_context`, for one of several contexts.
    pub fn with_context(&self, name: &str) -> KubeContext {
        KubeContext { name: Some(name.into()), ..self.named_context() }
    }

    /// Returns the kubeconfig, context and user that the flags name, without reading the
    /// kubeconfig.
    pub fn named_context(&self) -> KubeContext {
        let (as_user, as_groups) = (self.as_user.clone(), self.as_group.clone());
        KubeContext { name: self.context.clone(), as_user, as_groups, ..KubeContext::default() }
            .with_kubeconfigs(self.kubeconfig.as_slice())
    }
}

/// How to probe, with the files that the flags name already read. It holds for any cluster.
pub struct Probing {
    policy: ProbePolicy,
    tls: Arc<ClientConfig>,
    via: Option<Via>,
    connect_timeout: Duration,
}

impl Probing {
    pub fn checker(&self, client: Client, test_write: TestWriteMode) -> Checker {
        let via = self.via.unwrap_or(if client.in_pod { Via::Direct } else { Via::ApiServer });
        let host = client.server.rsplit_once(':').map(|(host, _)| host);
        let settings = ProbeSettings {
            via,
            connect_timeout: self.connect_timeout,
            tls: self.tls.clone(),
            near_api_server: client.in_pod || via == Via::Direct,
            shares_loopback: host.is_some_and(probe::is_loopback),
        };
        Checker { client, policy: self.policy.clone(), test_write, settings }
    }
}

pub fn flag_with_value(flag: &str, value: &impl clap::ValueEnum) -> Option<String> {
    Some(format!("{flag}={}", value.to_possible_value()?.get_name()))
}

fn name_and_file(text: &str) -> anyhow::Result<(String, PathBuf)> {
    let (name, file) = text.split_once('=').context("expected NAME=FILE")?;
    Ok((name.to_owned(), file.into()))
}

fn read_object(file: &PathBuf) -> anyhow::Result<Value> {
    let [manifest] = files::read_all(std::slice::from_ref(file))?
        .try_into()
        .map_err(|all: Vec<_>| anyhow!("expected one object, found {}", all.len()))?;
    Ok(manifest.object.unpack())
}
