//! One fresh TLS connection to a backend, over any stream: the handshake, then at most one request.

use std::{
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::header;
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use rustls::{
    AlertDescription, ClientConfig, InvalidMessage, SignatureScheme, client::ResolvesClientCert,
    pki_types::ServerName, sign::CertifiedKey,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::{Instant, timeout},
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{
    Fault, Observed,
    message::{Ask, Reply},
};
use crate::{
    model::{Code, text},
    resolve::Call,
    tls,
};

/// The API server's limit for a handshake.
pub const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// How long a server gets to object, after a TLS 1.3 handshake, that we showed no certificate.
const LAST_WORD: Duration = Duration::from_millis(500);

pub struct Session<S> {
    stream: TlsStream<S>,
    identity: Arc<Identity>,
}

/// Our client certificate, if any, and whether the server asked for one.
#[derive(Debug)]
struct Identity {
    resolver: Arc<dyn ResolvesClientCert>,
    requested: AtomicBool,
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.requested.store(true, Ordering::Relaxed);
        self.resolver.resolve(issuers, schemes)
    }

    fn has_certs(&self) -> bool {
        self.resolver.has_certs()
    }
}

impl Identity {
    /// A server that asked for a certificate and then hangs up has most likely refused ours.
    fn blame(&self, otherwise: Fault) -> Fault {
        match (self.requested.load(Ordering::Relaxed), self.has_certs()) {
            (false, _) => otherwise,
            (true, false) => Fault::new(
                Code::ClientCertRequired,
                "It asks for a client certificate, and hangs up without one.",
            ),
            (true, true) => Fault::new(
                Code::ClientCertRequired,
                "It hangs up after seeing the certificate of --client-cert.",
            ),
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Session<S> {
    /// Shakes hands, and verifies the certificate before anything is sent.
    pub async fn open(
        stream: S,
        config: &ClientConfig,
        call: &Call,
        patience: Duration,
        observed: &mut Observed,
    ) -> Result<Self, Fault> {
        let name = ServerName::try_from(call.server_name.clone()).map_err(|_| {
            Fault::inconclusive(format!("admitwatch cannot ask for {} in TLS.", call.server_name))
        })?;
        let identity = Arc::new(Identity {
            resolver: config.client_auth_cert_resolver.clone(),
            requested: false.into(),
        });
        let mut config = config.clone();
        config.client_auth_cert_resolver = identity.clone();
        let started = Instant::now();
        let handshake =
            timeout(patience, TlsConnector::from(Arc::new(config)).connect(name, stream)).await;
        observed.phases.tls = Some(started.elapsed());
        let stalled = format!(
            "It accepts the connection, but finishes no TLS handshake within {}.",
            text::duration(patience)
        );
        let stream = handshake
            .map_err(|_| Fault::new(Code::TlsHandshakeFailed, stalled))?
            .map_err(|error| identity.blame(handshake_fault(&error)))?;
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
        match call.trust.verify(chain, &call.server_name, Timestamp::now()) {
            Ok(verified) => observed.verified = Some(Arc::new(verified)),
            Err(rejection) => {
                observed.rejected = rejection.leaf;
                return Err(Fault::new(rejection.code, rejection.reason));
            }
        }
        Ok(Self { stream, identity })
    }

    /// Ends a handshake-only probe cleanly, which leaves no line in a Go server's log.
    pub async fn close(mut self) -> Result<(), Fault> {
        let ending = async {
            self.stream.shutdown().await?;
            if self.identity.requested.load(Ordering::Relaxed) {
                self.stream.read(&mut [0]).await
            } else {
                Ok(0)
            }
        };
        match timeout(LAST_WORD, ending).await {
            Ok(Err(error)) if alert(&error).is_some() => {
                Err(self.identity.blame(handshake_fault(&error)))
            }
            _ => Ok(()),
        }
    }

    pub async fn send(
        self,
        ask: &Ask,
        call: &Call,
        patience: Duration,
        observed: &mut Observed,
    ) -> Result<Reply, Fault> {
        let request = ask
            .head(&ask.path_and_query)
            .header(header::HOST, &call.authority)
            .body(Full::new(ask.body.clone()));
        let request = request.map_err(|error| {
            Fault::inconclusive(format!("admitwatch cannot send this request: {error}."))
        })?;
        let failed = |error: hyper::Error| match (error.is_parse(), text::root_cause(&error)) {
            (true, cause) => {
                Fault::new(Code::ResponseInvalid, format!("The answer is not HTTP: {cause}."))
            }
            (false, _) => self.identity.blame(Fault::new(
                Code::ConnectionClosed,
                "It closes the connection without an answer.",
            )),
        };
        let started = Instant::now();
        let exchange = async {
            let (mut sender, connection) =
                hyper::client::conn::http1::handshake(TokioIo::new(self.stream))
                    .await
                    .map_err(failed)?;
            let mut reply = pin!(async {
                Reply::read(sender.send_request(request).await.map_err(failed)?).await
            });
            tokio::select! {
                reply = &mut reply => reply,
                // Whatever ended the connection also reaches the request.
                _ = connection => reply.await,
            }
        };
        let reply = timeout(patience, exchange).await;
        observed.phases.answer = Some(started.elapsed());
        reply.unwrap_or_else(|_| Err(too_slow(call)))
    }
}

pub fn too_slow(call: &Call) -> Fault {
    Fault::new(
        Code::ResponseTimeout,
        format!(
            "It takes the request, but gives no full answer within {}.",
            text::duration(call.timeout)
        ),
    )
}

fn tls_error(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

fn alert(error: &io::Error) -> Option<AlertDescription> {
    match tls_error(error)? {
        rustls::Error::AlertReceived(alert) => Some(*alert),
        _ => None,
    }
}

fn handshake_fault(error: &io::Error) -> Fault {
    use AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
    use rustls::{Error, PeerIncompatible};
    let failed = |detail: &str| Fault::new(Code::TlsHandshakeFailed, detail);
    match tls_error(error) {
        None => failed("It cuts the connection during the TLS handshake."),
        Some(Error::InvalidMessage(InvalidMessage::InvalidContentType)) => {
            failed("It answers the TLS handshake with something else, most likely plain HTTP.")
        }
        Some(
            Error::AlertReceived(ProtocolVersion)
            | Error::PeerIncompatible(PeerIncompatible::ServerDoesNotSupportTls12Or13),
        ) => failed("It speaks no TLS version from 1.2 on."),
        Some(Error::AlertReceived(HandshakeFailure | InsufficientSecurity)) => Fault::inconclusive(
            "It accepts none of admitwatch's TLS ciphers and groups. The API server also speaks AES-CBC and P-521, and may get through.",
        ),
        Some(error) if tls::unsupported_key(error) => Fault::inconclusive(
            "Its key is of a kind or size that the API server can verify and admitwatch cannot.",
        ),
        Some(error) => {
            failed(&format!("The TLS handshake fails: {}.", text::excerpt(&error.to_string(), 200)))
        }
    }
}
