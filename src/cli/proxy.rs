//! The flags of `admitwatch proxy`, and the start of its two listeners.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use clap::builder::RangedU64ValueParser;
use rustls::{ServerConfig, pki_types::ServerName};
use tokio_util::sync::CancellationToken;

use crate::{
    model::duration,
    proxy::{
        self, CallerVerifier, MIB, OnFailure, Proxy, ProxySettings, RelayedPath, Upstream,
        UpstreamCa, UpstreamTls, UpstreamUrl,
    },
    server::{self, Listener},
    tls::{KeyPair, Trust},
};

/// The connection limit of the plain port, which only Prometheus and the kubelet use.
const HTTP_CONNECTIONS: usize = 64;

#[derive(clap::Args)]
pub struct ProxyArgs {
    /// Where the API server calls, over TLS
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:7443")]
    listen: SocketAddr,
    /// The webhook's certificate chain (PEM), reloaded when it changes
    #[arg(long, value_name = "FILE")]
    tls_cert: PathBuf,
    /// The webhook's private key (PEM), reloaded when it changes
    #[arg(long, value_name = "FILE")]
    tls_key: PathBuf,
    /// Require of callers a client certificate from this CA (PEM), reloaded when it changes
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// Require this common name in the client certificate; may be repeated
    #[arg(long, value_name = "NAME", requires = "client_ca")]
    client_name: Vec<String>,
    /// Where to serve plain HTTP for /metrics, /livez and /readyz
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:7080")]
    http_listen: SocketAddr,
    #[command(flatten)]
    upstream: UpstreamArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The webhook server")]
struct UpstreamArgs {
    /// https://HOST:PORT, or http:// on loopback
    #[arg(long, value_name = "URL")]
    upstream: UpstreamUrl,
    /// The CA of its certificate (PEM), reloaded when it changes [default: the system's roots]
    #[arg(long, value_name = "FILE")]
    upstream_ca: Option<PathBuf>,
    /// The name in its certificate, usually SERVICE.NAMESPACE.svc [default: the URL's host]
    #[arg(long, value_name = "NAME", value_parser = server_name)]
    upstream_server_name: Option<ServerName<'static>>,
    /// A client certificate to present to it (PEM). Needs --client-ca, or anybody could borrow it
    #[arg(long, value_name = "FILE", requires_all = ["upstream_key", "client_ca"])]
    upstream_cert: Option<PathBuf>,
    /// The private key of --upstream-cert (PEM)
    #[arg(long, value_name = "FILE", requires = "upstream_cert")]
    upstream_key: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Failures and limits")]
struct SettingsArgs {
    /// What to answer when the webhook does not
    #[arg(long, value_enum, value_name = "ANSWER", default_value = "error")]
    on_failure: OnFailure,
    /// Relay only this path, or with a final * only paths that start so; may be repeated [default: all]
    #[arg(long, value_name = "PATH")]
    relay_path: Vec<RelayedPath>,
    /// The webhook's timeoutSeconds. A call with a shorter timeout gets no early answer [default: the longest that calls have given]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=30))]
    timeout_seconds: Option<u64>,
    /// Hung calls in a row that open the circuit breaker of their user and namespace; 0 turns it off
    #[arg(long, value_name = "N", default_value_t = ProxySettings::DEFAULT.breaker_failures)]
    breaker_failures: u32,
    /// The largest request or answer to hold in memory; a larger one is streamed
    #[arg(long, value_name = "MIB", value_parser = up_to(512),
        default_value_t = ProxySettings::DEFAULT.max_body_bytes / MIB)]
    max_body_mib: usize,
    /// Memory for all bodies over 64 KiB that are in flight; further ones are streamed
    #[arg(long, value_name = "MIB", value_parser = up_to(16_384),
        default_value_t = ProxySettings::DEFAULT.max_buffered_bytes / MIB)]
    max_buffered_mib: usize,
    /// Calls that may wait for the webhook at once; each takes two open files
    #[arg(long, value_name = "N", value_parser = up_to(100_000),
        default_value_t = ProxySettings::DEFAULT.max_calls)]
    max_calls: usize,
    /// How long to go on accepting after SIGTERM, while a Service stops routing here
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, default_value = "5s")]
    shutdown_delay: Duration,
}

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    (1..=most).into()
}

fn server_name(name: &str) -> Result<ServerName<'static>, &'static str> {
    name.to_owned().try_into().map_err(|_| "expected a DNS name or an IP address, with no port")
}

pub async fn run(args: ProxyArgs) -> anyhow::Result<ExitCode> {
    let key_pair =
        KeyPair::watch(&args.tls_cert, &args.tls_key).context("--tls-cert, --tls-key")?;
    let tls = args.server_config(&key_pair)?;
    let (upstream, settings) = (args.upstream.build()?, args.settings.build());
    let calls = Listener::bind("--listen", args.listen)?.with_tls(tls);
    let http = Listener::bind("--http-listen", args.http_listen)?;
    ensure!(
        !upstream.url.points_at(calls.address()),
        "--upstream is the proxy's own --listen address; give the webhook server's port"
    );
    let stop = server::termination()?;
    tracing::info!(
        listen = %calls.address(), http_listen = %http.address(), upstream = %upstream.url,
        "relaying"
    );

    let proxy = Proxy::new(upstream, settings);
    let routes = proxy::routes(proxy.clone(), key_pair, stop.clone());
    // The plain port is never shut down, because the kubelet keeps probing while calls drain.
    let http = http.with_max_connections(HTTP_CONNECTIONS);
    tokio::spawn(http.serve(routes, CancellationToken::new()));
    proxy.serve(calls, stop).await;
    Ok(ExitCode::SUCCESS)
}

impl ProxyArgs {
    fn server_config(&self, key_pair: &KeyPair) -> anyhow::Result<Arc<ServerConfig>> {
        let Some(ca) = &self.client_ca else { return Ok(key_pair.server_config()?) };
        let callers = CallerVerifier::watch(ca, self.client_name.clone()).context("--client-ca")?;
        Ok(key_pair.server_config_for(Arc::new(callers))?)
    }
}

impl UpstreamArgs {
    fn build(self) -> anyhow::Result<Upstream> {
        ensure!(
            self.upstream.is_tls || self.upstream_cert.is_none(),
            "--upstream-cert needs an https:// --upstream"
        );
        let ca = match &self.upstream_ca {
            Some(file) => UpstreamCa::watch(file).context("--upstream-ca")?,
            None => UpstreamCa::fixed(Trust::from_bundle(b"").map_err(anyhow::Error::msg)?),
        };
        let identity = (self.upstream_cert.zip(self.upstream_key))
            .map(|(cert, key)| KeyPair::watch(&cert, &key))
            .transpose()
            .context("--upstream-cert, --upstream-key")?;
        let tls = UpstreamTls { ca, server_name: self.upstream_server_name, identity };
        Ok(Upstream::new(self.upstream, tls))
    }
}

impl SettingsArgs {
    fn build(self) -> ProxySettings {
        ProxySettings {
            on_failure: self.on_failure,
            relayed_paths: self.relay_path,
            webhook_timeout: self.timeout_seconds.map(Duration::from_secs),
            breaker_failures: self.breaker_failures,
            max_body_bytes: self.max_body_mib.saturating_mul(MIB),
            max_buffered_bytes: self.max_buffered_mib.saturating_mul(MIB),
            max_calls: self.max_calls,
            shutdown_delay: self.shutdown_delay,
        }
    }
}
