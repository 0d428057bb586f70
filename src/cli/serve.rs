//! `admitwatch serve`.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use tokio::sync::watch;

use super::{cluster::ClusterArgs, ignore_code::IgnoreCodeArgs};
use crate::{
    check::IgnoredCodes,
    gate::Filter,
    model::duration,
    monitor::{self, Intervals, Reports},
    server::Listener,
    source::cluster,
    test_write::TestWriteMode,
    tls::KeyPair,
    web::{self, Authorizer, Lifetimes, Listeners},
};

#[derive(clap::Args)]
pub struct Args {
    /// Time between probes of one backend. A change in the cluster triggers a probe at once
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse_positive)]
    interval: Duration,

    /// Time between AdmissionReview requests to a backend that works. The probes between them are only TLS handshakes [default: --interval]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse_positive)]
    review_interval: Option<Duration>,

    /// Have the API server call each webhook itself, by a server-side dry run that stores nothing
    #[arg(long, value_enum, value_name = "WHEN", default_value = "never")]
    test_write: TestWriteMode,

    #[command(flatten)]
    ignore_code: IgnoreCodeArgs,

    /// Who may call the TLS port
    #[arg(long, value_enum, value_name = "MODE", default_value = "kubernetes")]
    auth: Auth,

    /// How long to cache a successful TokenReview and SubjectAccessReview
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse_positive)]
    auth_cache: Duration,

    /// How long after its last successful check a token is still accepted while the API server cannot check it
    #[arg(long, value_name = "DURATION", default_value = "4h", value_parser = duration::parse)]
    auth_grace: Duration,

    #[command(flatten)]
    listen: ListenArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Auth {
    /// Bearer tokens with RBAC permission to get the URL path
    Kubernetes,
    /// Everybody
    None,
}

#[derive(clap::Args)]
pub struct ListenArgs {
    /// Where to serve TLS
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8443")]
    listen: SocketAddr,

    /// The certificate chain (PEM), reloaded when it changes [default: self-signed]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The private key of --tls-cert (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Where to serve plain HTTP with no authentication, as for kubectl port-forward
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    http_listen: SocketAddr,

    /// How long to go on accepting connections after SIGTERM, while a Service stops routing here
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration::parse)]
    shutdown_delay: Duration,
}

impl ListenArgs {
    pub fn bind(&self) -> anyhow::Result<Listeners> {
        let key_pair = match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            Some((cert, key)) => KeyPair::watch(cert, key)?,
            None => KeyPair::self_signed(&["admitwatch", "localhost"])?,
        };
        Ok(Listeners {
            tls: Listener::bind("--listen", self.listen)?.with_tls(key_pair.server_config()?),
            plain: Listener::bind("--http-listen", self.http_listen)?,
            shutdown_delay: self.shutdown_delay,
        })
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let listeners = args.listen.bind()?;
    let mut checker = args.cluster.checker(args.test_write).await?;
    checker.policy.pads_reviews = false;
    cluster::require_rights(&checker.client).await?;
    let lifetimes = Lifetimes { cache: args.auth_cache, grace: args.auth_grace };
    let authorizer = match args.auth {
        Auth::Kubernetes => Some(Authorizer::new(checker.client.clone(), lifetimes)),
        Auth::None => None,
    };
    let reports = monitor::spawn(checker, Intervals::new(args.interval, args.review_interval))?;
    web::serve(without_ignored(reports, args.ignore_code.codes()), listeners, authorizer).await?;
    Ok(ExitCode::SUCCESS)
}

/// Every route reads the reports that this returns, so a code is dropped from all of them.
fn without_ignored(mut reports: Reports, ignored: IgnoredCodes) -> Reports {
    if ignored.0.is_empty() {
        return reports;
    }
    let latest = move |reports: &mut Reports| {
        let mut latest = reports.borrow_and_update().clone();
        if let Ok(report) = &mut latest {
            ignored.drop_from(Arc::make_mut(report), &Filter::default());
        }
        latest
    };
    let (publisher, filtered) = watch::channel(latest(&mut reports));
    tokio::spawn(async move {
        while reports.changed().await.is_ok() {
            drop(publisher.send_replace(latest(&mut reports)));
        }
    });
    filtered
}
