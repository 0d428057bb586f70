//! Opens a verified connection to the webhook server.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{
    failure::{ProxyError, UpstreamError, root_cause},
    url::UpstreamUrl,
};
use crate::{
    model::{Code, text},
    tls::{self, FileError, KeyPair, RefusedCertificate, Reloading, Trust},
};

/// How long the readiness check waits for a sign of a wrong setup: an `http://` upstream that speaks
/// TLS, or a webhook that refuses our client certificate.
const OBJECTION_LIMIT: Duration = Duration::from_millis(500);

/// The CA bundle that the webhook's certificate must chain to.
pub struct UpstreamCa {
    trust: Reloading<Trust>,
    file: Option<PathBuf>,
    /// The bundle that verified the latest connection. A webhook that does not reload its
    /// certificate goes on serving one of the old CA after the file has been rotated.
    latest_that_verified: ArcSwapOption<Trust>,
}

impl UpstreamCa {
    pub fn fixed(trust: Trust) -> Self {
        Self {
            trust: Reloading::fixed(trust.into()),
            file: None,
            latest_that_verified: None.into(),
        }
    }

    pub fn watch(file: &Path) -> Result<Self, FileError> {
        let path = file.to_owned();
        let trust = Reloading::watch([file], move |[pem]| parse_bundle(&path, pem))?;
        Ok(Self { trust, file: Some(file.to_owned()), latest_that_verified: None.into() })
    }

    /// When the last certificate of the bundle expires.
    pub fn not_after(&self) -> Option<Timestamp> {
        self.trust.current().anchors().iter().map(|anchor| anchor.not_after).max()
    }

    async fn verify(
        &self,
        chain: &[CertificateDer<'_>],
        name: &str,
    ) -> Result<(), RefusedCertificate> {
        let verify = |trust: Arc<Trust>| {
            trust.verify(chain, name, Timestamp::now())?;
            self.latest_that_verified.store(Some(trust));
            Ok(())
        };
        let Err(rejection) = verify(self.trust.current()) else { return Ok(()) };
        if self.latest_that_verified.load_full().is_some_and(|earlier| verify(earlier).is_ok()) {
            return Ok(());
        }
        // The webhook may have loaded a new certificate before we reloaded the CA file, so we read
        // the file again before we refuse it.
        let Some(file) = self.file.clone() else { return Err(rejection) };
        let read = move || parse_bundle(&file, &tls::read_pem(&file)?);
        match tokio::task::spawn_blocking(read).await {
            Ok(Ok(latest)) => verify(latest.into()),
            _ => Err(rejection),
        }
    }
}

fn parse_bundle(path: &Path, pem: &str) -> Result<Trust, FileError> {
    // `Trust` would read an empty file as "use the system's roots", and would accept a half-written
    // one. This stricter parser refuses both.
    tls::parse_certificates(path, pem)?;
    Trust::from_bundle(pem.as_bytes()).map_err(|reason| FileError::new(path, reason))
}

pub struct UpstreamTls {
    pub ca: UpstreamCa,
    /// The name that the certificate must have. `None` means the URL's host.
    pub server_name: Option<ServerName<'static>>,
    pub identity: Option<KeyPair>,
}

impl UpstreamTls {
    pub fn trusting(trust: Trust, server_name: Option<ServerName<'static>>) -> Self {
        Self { ca: UpstreamCa::fixed(trust), server_name, identity: None }
    }
}

pub struct Upstream {
    pub url: UpstreamUrl,
    pub tls: UpstreamTls,
}

impl Upstream {
    pub fn new(url: UpstreamUrl, tls: UpstreamTls) -> Self {
        Self { url, tls }
    }

    pub async fn connect(&self) -> Result<TcpStream, ProxyError> {
        let host = self.url.host.to_str();
        let stream = TcpStream::connect((&*host, self.url.port)).await;
        stream
            .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
            .map_err(ProxyError::of_connect)
    }

    /// Verifies the certificate by the API server's rules, so that a webhook that worked without
    /// the proxy also works with it.
    pub async fn start_tls<S>(&self, stream: S) -> Result<TlsStream<S>, UpstreamError>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let stream = self.handshake(stream).await?;
        let (chain, name) = (
            stream.get_ref().1.peer_certificates().unwrap_or_default(),
            self.server_name().to_str(),
        );
        self.tls.ca.verify(chain, &name).await.map_err(|rejection| untrusted(&rejection, &name))?;
        Ok(stream)
    }

    /// Checks that we can connect to the webhook, without sending it a request.
    pub async fn try_connection(&self) -> Result<(), ProxyError> {
        let socket = self.connect().await?;
        if !self.url.is_tls {
            return match timeout(OBJECTION_LIMIT, self.handshake(socket)).await {
                Ok(Ok(_)) => Err(ProxyError::SpeaksTls),
                _ => Ok(()),
            };
        }
        // In TLS 1.3 a server refuses a client's certificate only after the handshake seems to have worked.
        let mut stream = self.start_tls(socket).await?;
        let ending = async {
            stream.shutdown().await?;
            stream.read(&mut [0]).await
        };
        match timeout(OBJECTION_LIMIT, ending).await {
            Ok(Err(error)) if error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()) => {
                Err(UpstreamError::Handshake(root_cause(&error)).into())
            }
            _ => Ok(()),
        }
    }

    fn server_name(&self) -> &ServerName<'static> {
        self.tls.server_name.as_ref().unwrap_or(&self.url.host)
    }

    async fn handshake<S>(&self, stream: S) -> Result<TlsStream<S>, UpstreamError>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let config = tls::probe_client_config(self.tls.identity.as_ref().map(KeyPair::current))
            .map_err(|error| UpstreamError::Handshake(root_cause(&error)))?;
        (TlsConnector::from(config).connect(self.server_name().clone(), stream).await)
            .map_err(|error| UpstreamError::Handshake(root_cause(&error)))
    }
}

/// `RefusedCertificate::problem` speaks of the API server and its caBundle, which play no part on this hop.
fn untrusted(rejection: &RefusedCertificate, name: &str) -> UpstreamError {
    let RefusedCertificate { problem, leaf } = rejection;
    let detail = match leaf {
        Some(leaf) if problem.is(Code::CertNameMismatch) => {
            format!(
                "is for [{}], not for --upstream-server-name {name}",
                text::list(&leaf.names, 4)
            )
        }
        Some(leaf) if problem.is(Code::CertUntrusted) => {
            format!("is issued by \"{}\" and does not chain to --upstream-ca", leaf.issuer)
        }
        _ => format!("is refused: {}", problem.detail().trim_end_matches('.')),
    };
    UpstreamError::Untrusted(text::excerpt(&detail, 300))
}
