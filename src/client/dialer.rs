//! Opens a connection to the API server: TCP, then a proxy's tunnel if there is one, then TLS.

use std::{
    error::Error,
    future::{Ready, ready},
    io,
    net::Ipv4Addr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use http::{HeaderValue, Uri};
use hyper_util::{
    client::legacy::connect::{
        Connected, Connection, HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    rt::TokioIo,
};
use rustls::{ClientConfig, pki_types::ServerName, sign::CertifiedKey};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tower::{BoxError, Service, ServiceExt, service_fn};

use super::{
    address::{HttpAddress, Login},
    error::ClientError,
};
use crate::{
    model::text,
    tls::{self, Reloading, Trust},
};

const CONNECT_DEADLINE: Duration = Duration::from_secs(8);

/// How to reach the API server, and how to verify its certificate.
pub(super) struct ServerRoute {
    pub server: HttpAddress,
    pub proxy: Option<HttpAddress>,
    /// `None` accepts any certificate.
    pub trust: Option<Reloading<Trust>>,
    /// The name that the certificate must have, if it is not the host's.
    pub server_name: Option<String>,
}

impl ServerRoute {
    /// The proxy, if it forwards each request instead of opening a tunnel. As in Go, an HTTP proxy
    /// does that when the server has no TLS.
    fn forwarding_proxy(&self) -> Option<&HttpAddress> {
        self.proxy.as_ref().filter(|proxy| !self.server.has_tls() && !is_socks(proxy))
    }

    /// The `Proxy-Authorization` that each request needs.
    pub fn proxy_authorization(&self) -> Option<HeaderValue> {
        self.forwarding_proxy()?.login.as_ref()?.header()
    }
}

fn is_socks(proxy: &HttpAddress) -> bool {
    proxy.scheme.starts_with("socks")
}

pub(super) struct Dialer {
    route: Arc<ServerRoute>,
    tls: ClientConfig,
    offers_http2: bool,
}

impl Dialer {
    pub fn new(
        route: Arc<ServerRoute>,
        identity: Option<Arc<CertifiedKey>>,
        offers_http2: bool,
    ) -> Result<Self, ClientError> {
        let tls = tls::api_client_config(route.trust.clone(), route.server_name.clone(), identity);
        let tls = tls.map_err(|error| ClientError::Unconfigured(error.to_string()))?;
        Ok(Self { route, tls, offers_http2 })
    }

    pub async fn dial(self: Arc<Self>) -> Result<TokioIo<Dialled>, ClientError> {
        let late = format!("no connection within {}", text::duration(CONNECT_DEADLINE));
        let dialled = tokio::time::timeout(CONNECT_DEADLINE, self.reach_server()).await;
        let dialled = dialled.unwrap_or_else(|_| Err(self.at_proxy(late).into()));
        dialled.map(TokioIo::new).map_err(|error| ClientError::Unreachable(cause(&*error)))
    }

    async fn reach_server(&self) -> Result<Dialled, BoxError> {
        let ServerRoute { server, proxy, .. } = &*self.route;
        let stream = match proxy {
            Some(proxy) => {
                self.through(proxy).await.map_err(|error| self.at_proxy(cause(&*error)))?
            }
            None => tcp(server).await?,
        };
        if !server.has_tls() {
            let is_forwarded = self.route.forwarding_proxy().is_some();
            return Ok(Dialled { stream, is_forwarded, is_http2: false });
        }
        let stream = self.handshake(stream, server, self.offers_http2).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok(Dialled { stream: Box::new(stream), is_forwarded: false, is_http2 })
    }

    /// A proxy is often set by a variable that the user has forgotten, so errors name it.
    fn at_proxy(&self, cause: String) -> String {
        match &self.route.proxy {
            Some(proxy) => format!("through the proxy {proxy}: {cause}"),
            None => cause,
        }
    }

    async fn through(&self, proxy: &HttpAddress) -> Result<Stream, BoxError> {
        let mut stream = tcp(proxy).await?;
        // Go verifies a proxy's certificate with the settings of the cluster.
        if proxy.has_tls() {
            stream = Box::new(self.handshake(stream, proxy, false).await?);
        }
        if self.route.forwarding_proxy().is_some() {
            return Ok(stream);
        }
        let (proxy_uri, server_uri) = (with_port(proxy)?, with_port(&self.route.server)?);
        let tunnelled = if is_socks(proxy) {
            let mut socks = SocksV5::new(proxy_uri, already_open(stream));
            if let Some(Login { user, password }) = proxy.login.clone() {
                socks = socks.with_auth(user, password);
            }
            socks.oneshot(server_uri).await?
        } else {
            let mut tunnel = Tunnel::new(proxy_uri, already_open(stream));
            if let Some(header) = proxy.login.as_ref().and_then(Login::header) {
                tunnel = tunnel.with_auth(header);
            }
            tunnel.oneshot(server_uri).await?
        };
        Ok(tunnelled.into_inner())
    }

    async fn handshake(
        &self,
        stream: Stream,
        peer: &HttpAddress,
        offers_http2: bool,
    ) -> Result<TlsStream<Stream>, BoxError> {
        let mut config = self.tls.clone();
        if offers_http2 {
            config.alpn_protocols.insert(0, b"h2".into());
        }
        let name = match &self.route.server_name {
            // The verifier already has this name, so it is needed here only for SNI. If rustls
            // cannot parse it, an IP address stands in, for which no SNI is sent.
            Some(name) => {
                ServerName::try_from(name.clone()).unwrap_or_else(|_| Ipv4Addr::UNSPECIFIED.into())
            }
            None => ServerName::try_from(peer.host().to_owned())?,
        };
        Ok(TlsConnector::from(Arc::new(config)).connect(name, stream).await?)
    }
}

/// The cause of a failed connection, without the prefix "other error" that rustls adds to our
/// verifier's messages.
fn cause(error: &(dyn Error + 'static)) -> String {
    match error.downcast_ref().and_then(io::Error::get_ref).and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::Other(refusal)) => refusal.to_string(),
        _ => text::root_cause(error),
    }
}

fn with_port(address: &HttpAddress) -> Result<Uri, BoxError> {
    Ok(format!("http://{address}").parse()?)
}

async fn tcp(address: &HttpAddress) -> Result<Stream, BoxError> {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    Ok(Box::new(connector.oneshot(with_port(address)?).await?.into_inner()))
}

/// A connector that returns a stream which is already open. hyper's tunnels would otherwise dial
/// the proxy themselves, and hide why that failed.
fn already_open(
    stream: Stream,
) -> impl Service<
    Uri,
    Response = TokioIo<Stream>,
    Error = io::Error,
    Future = Ready<io::Result<TokioIo<Stream>>>,
> {
    let mut stream = Some(TokioIo::new(stream));
    service_fn(move |_| ready(stream.take().ok_or_else(|| io::ErrorKind::NotConnected.into())))
}

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
type Stream = Box<dyn Duplex>;

/// An open connection, with what hyper must know to speak on it.
pub(super) struct Dialled {
    stream: Stream,
    is_forwarded: bool,
    is_http2: bool,
}

impl Connection for Dialled {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.is_forwarded);
        if self.is_http2 { connected.negotiated_h2() } else { connected }
    }
}

impl AsyncRead for Dialled {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Dialled {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
