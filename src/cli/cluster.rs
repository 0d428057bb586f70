//! The flags of every command that looks at a cluster.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use serde_json::Value;

use crate::{
    check::Checker,
    client,
    model::{KubeContext, Via, Webhook, duration},
    probe::{self, ProbeSettings},
    resolve::ProbePolicy,
    source::files,
    test_write::TestWriteMode,
    tls::{self, KeyPair},
};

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
        };
        let identity = self
            .client_cert
            .as_ref()
            .zip(self.client_key.as_ref())
            .map(|(cert, key)| KeyPair::load(cert, key));
        let tls = tls::probe_client_config(
            identity.transpose().context("--client-cert and --client-key")?,
        )?;
        let client = client::connect(self.kubeconfig.as_deref(), self.named_context()).await?;
        let via = self.via.unwrap_or(if client.in_pod { Via::Direct } else { Via::ApiServer });
        let near_api_server = client.in_pod || via == Via::Direct;
        let shares_loopback =
            client.server.rsplit_once(':').is_some_and(|(host, _)| probe::is_loopback(host));
        Ok(Checker {
            client,
            policy,
            test_write,
            settings: ProbeSettings {
                via,
                connect_timeout: self.connect_timeout,
                tls,
                near_api_server,
                shares_loopback,
            },
        })
    }

    pub fn ignores(&self, webhook: &Webhook) -> bool {
        webhook.id.is_among(&self.ignore)
    }

    /// Returns the kubeconfig, context and user that the flags name, without reading the
    /// kubeconfig.
    pub fn named_context(&self) -> KubeContext {
        let (as_user, as_groups) = (self.as_user.clone(), self.as_group.clone());
        KubeContext { name: self.context.clone(), as_user, as_groups, ..KubeContext::default() }
            .with_kubeconfigs(self.kubeconfig.as_slice())
    }
}

fn name_and_file(text: &str) -> anyhow::Result<(String, PathBuf)> {
    let (name, file) = text.split_once('=').context("expected NAME=FILE")?;
    Ok((name.to_owned(), file.into()))
}

fn read_object(file: &PathBuf) -> anyhow::Result<Value> {
    let mut objects = Vec::new();
    files::read(std::slice::from_ref(file), |manifest| {
        objects.push(manifest.object);
        Ok(())
    })?;
    let [object] = objects
        .try_into()
        .map_err(|all: Vec<_>| anyhow!("expected one object, found {}", all.len()))?;
    Ok(object)
}
