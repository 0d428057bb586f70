//! Opens a verified connection to the webhook server.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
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

/// The CA bundle that the webhook's certificate must chain to.
pub struct UpstreamCa {
    trust: Reloading<Trust>,
    file: Option<PathBuf>,
}

impl UpstreamCa {
    pub fn fixed(trust: Trust) -> Self {
        Self { trust: Reloading::fixed(trust.into()), file: None }
    }

    pub fn watch(file: &Path) -> Result<Self, FileError> {
        let path = file.to_owned();
        let trust = Reloading::watch([file], move |[pem]| parse_bundle(&path, pem))?;
        Ok(Self { trust, file: Some(file.to_owned()) })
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
        let verify = |trust: &Trust| trust.verify(chain, name, Timestamp::now()).map(drop);
        let Err(rejection) = verify(&self.trust.current()) else { return Ok(()) };
        // The webhook may have loaded a new certificate before we reloaded the CA file, so we read
        // the file again before we refuse it.
        let Some(file) = self.file.clone() else { return Err(rejection) };
        let read = move || parse_bundle(&file, &tls::read_pem(&file)?);
        match tokio::task::spawn_blocking(read).await {
            Ok(Ok(latest)) => verify(&latest),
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
        let name = self.tls.server_name.as_ref().unwrap_or(&self.url.host);
        let config = tls::probe_client_config(self.tls.identity.as_ref().map(KeyPair::current))
            .map_err(|error| UpstreamError::Handshake(root_cause(&error)))?;
        let stream = (TlsConnector::from(config).connect(name.clone(), stream).await)
            .map_err(|error| UpstreamError::Handshake(root_cause(&error)))?;
        let (chain, name) =
            (stream.get_ref().1.peer_certificates().unwrap_or_default(), name.to_str());
        self.tls.ca.verify(chain, &name).await.map_err(|rejection| untrusted(&rejection, &name))?;
        Ok(stream)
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
            format!("is issued by \"{}\" and does not go back to --upstream-ca", leaf.issuer)
        }
        _ => format!("is refused: {}", problem.detail().trim_end_matches('.')),
    };
    UpstreamError::Untrusted(text::excerpt(&detail, 300))
}
