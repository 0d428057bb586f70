//! One fresh TLS connection to a backend, over any stream: the handshake, then at most one request.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http_body_util::Full;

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
    message::{HttpRequest, HttpResponse},
    observation::ProbeDetails,
};
use crate::{
    model::{Code, Fault, Problem, UnknownReason, text},
    resolve::Call,
    tls,
    webhook_http::{AnswerRules, Connection, HttpError, RequestHead},
};

/// The API server's limit for a handshake.
pub const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// In TLS 1.3 a server refuses a missing client certificate only after the handshake seems to have
/// worked. This is how long we wait for that alert.
const ALERT_DEADLINE: Duration = Duration::from_millis(500);

pub struct Session<S> {
    /// Boxed, because every future that holds a session would otherwise be as large as the TLS state.
    stream: Box<TlsStream<S>>,
    client_certificate: Arc<ClientCertificate>,
}

/// Our client certificate, if any, and whether the server asked for one.
#[derive(Debug)]
struct ClientCertificate {
    resolver: Arc<dyn ResolvesClientCert>,
    requested: AtomicBool,
}

impl ResolvesClientCert for ClientCertificate {
    fn resolve(&self, issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.requested.store(true, Ordering::Relaxed);
        self.resolver.resolve(issuers, schemes)
    }

    fn has_certs(&self) -> bool {
        self.resolver.has_certs()
    }
}

impl ClientCertificate {
    /// A server that asks for a client certificate and then closes the connection has most likely
    /// refused ours. If it asked for none, the problem is `otherwise`.
    fn explain_hang_up(&self, otherwise: Problem) -> Problem {
        match (self.requested.load(Ordering::Relaxed), self.has_certs()) {
            (false, _) => otherwise,
            (true, false) => Problem::fault(
                Code::ClientCertRequired,
                "It asks for a client certificate, and hangs up without one.",
            ),
            (true, true) => Problem::fault(
                Code::ClientCertRequired,
                "It hangs up after seeing the certificate of --client-cert.",
            ),
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Session<S> {
    /// Makes the TLS handshake, and verifies the certificate before anything is sent.
    pub async fn open(
        stream: S,
        config: &ClientConfig,
        call: &Call,
        time_limit: Duration,
        details: &mut ProbeDetails,
    ) -> Result<Self, Problem> {
        let name = ServerName::try_from(call.server_name.clone()).map_err(|_| {
            Problem::unknown(
                UnknownReason::Unsupported,
                format!("admitwatch cannot use {} as a server name in TLS.", call.server_name),
            )
        })?;
        let client_certificate = Arc::new(ClientCertificate {
            resolver: config.client_auth_cert_resolver.clone(),
            requested: false.into(),
        });
        let mut config = config.clone();
        config.client_auth_cert_resolver = client_certificate.clone();
        let started = Instant::now();
        let handshake = Box::pin(TlsConnector::from(Arc::new(config)).connect(name, stream));
        let handshake = timeout(time_limit, handshake).await;
        details.timings.tls = Some(started.elapsed());
        let stalled = format!(
            "It accepts the connection, but finishes no TLS handshake within {}.",
            text::duration(time_limit)
        );
        let stream = handshake
            .map_err(|_| Problem::fault(Code::TlsHandshakeFailed, stalled))?
            .map_err(|error| client_certificate.explain_hang_up(handshake_problem(&error)))?;
        details.asked_for_client_certificate = client_certificate.requested.load(Ordering::Relaxed);
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
        match call.trust.verify(chain, &call.server_name, Timestamp::now()) {
            Ok(verified) => details.verified = Some(Arc::new(verified)),
            Err(refused) => {
                details.refused_certificate = refused.leaf;
                return Err(refused.problem);
            }
        }
        Ok(Self { stream: Box::new(stream), client_certificate })
    }

    /// Ends a handshake-only probe with a TLS close, because a Go server would otherwise log an error.
    pub async fn close(mut self) -> Result<(), Problem> {
        let ending = async {
            self.stream.shutdown().await?;
            if self.client_certificate.requested.load(Ordering::Relaxed) {
                self.stream.read(&mut [0]).await
            } else {
                Ok(0)
            }
        };
        match timeout(ALERT_DEADLINE, ending).await {
            Ok(Err(error)) if alert(&error).is_some() => {
                Err(self.client_certificate.explain_hang_up(handshake_problem(&error)))
            }
            _ => Ok(()),
        }
    }

    pub async fn send(
        self,
        request: &HttpRequest,
        call: &Call,
        time_limit: Duration,
        details: &mut ProbeDetails,
    ) -> Result<HttpResponse, Problem> {
        let (head, body) = request.to_http(Some(&call.authority))?.into_parts();
        let (head, body) = (RequestHead::new(&head), Full::new(body));
        let failed = |error| match error {
            HttpError::Malformed(reason) => {
                Problem::fault(Code::ResponseInvalid, format!("The answer is not HTTP: {reason}."))
            }
            HttpError::HeadersTooLarge => Problem::unknown(
                UnknownReason::Unsupported,
                format!("admitwatch cannot judge it, because {error}."),
            ),
            HttpError::Closed | HttpError::Io(_) | HttpError::RequestBody(_) => {
                self.client_certificate.explain_hang_up(Problem::fault(
                    Code::ConnectionClosed,
                    "It closes the connection without an answer.",
                ))
            }
        };
        let started = Instant::now();
        let exchange = async {
            let response =
                Connection::new(self.stream, AnswerRules::Current).send(head, body, || ()).await;
            HttpResponse::read(response.map_err(failed)?).await
        };
        let response = timeout(time_limit, exchange).await;
        details.timings.answer = Some(started.elapsed());
        response.unwrap_or_else(|_| Err(response_timeout_fault(call).into()))
    }
}

pub fn response_timeout_fault(call: &Call) -> Fault {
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

fn handshake_problem(error: &io::Error) -> Problem {
    use AlertDescription::{HandshakeFailure, InsufficientSecurity, ProtocolVersion};
    use rustls::{Error, PeerIncompatible};
    let failed = |detail: &str| Problem::fault(Code::TlsHandshakeFailed, detail);
    match tls_error(error) {
        None => failed("It cuts the connection during the TLS handshake."),
        Some(Error::InvalidMessage(InvalidMessage::InvalidContentType)) => {
            failed("It answers the TLS handshake with something else, most likely plain HTTP.")
        }
        Some(
            Error::AlertReceived(ProtocolVersion)
            | Error::PeerIncompatible(PeerIncompatible::ServerDoesNotSupportTls12Or13),
        ) => failed("It supports neither TLS 1.2 nor TLS 1.3."),
        Some(Error::AlertReceived(HandshakeFailure | InsufficientSecurity)) => Problem::unknown(
            UnknownReason::Unsupported,
            "It accepts none of admitwatch's TLS ciphers and groups. The API server also speaks AES-CBC and P-521, and may get through.",
        ),
        Some(error) if tls::unsupported_key(error) => Problem::unknown(
            UnknownReason::Unsupported,
            "Its key is of a kind or size that the API server can verify and admitwatch cannot.",
        ),
        Some(error) => {
            failed(&format!("The TLS handshake fails: {}.", text::excerpt(&error.to_string(), 200)))
        }
    }
}
