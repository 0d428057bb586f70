//! Serves one connection: the TLS handshake if any, then HTTP/1.1 until it closes.

use std::{convert::Infallible, net::IpAddr, pin::pin};

use futures::FutureExt;
use http::{Request, Response};
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::{BoxError, Service, ServiceExt};

use super::{
    activity::{Activity, ConnectionPhase, RequestBody},
    socket::BufferedSocket,
};

/// This leaves room for a large bearer token. Larger headers are answered with 431.
const MAX_HEADER_BYTES: usize = 32 * 1024;
/// Limits the buffer that a connection keeps after it has read a large body.
const MAX_BUFFER_BYTES: usize = 64 * 1024;

/// What a listener can serve: an axum `Router`, or a `tower::service_fn`.
pub trait Handler:
    Service<Request<RequestBody>, Response = Response<Self::Body>, Error = Infallible, Future: Send>
    + Clone
    + Send
    + 'static
{
    type Body: Body<Data: Send, Error: Into<BoxError>> + Send + 'static;
}

impl<S, B> Handler for S
where
    S: Service<Request<RequestBody>, Response = Response<B>, Error = Infallible, Future: Send>,
    S: Clone + Send + 'static,
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Body = B;
}

pub struct AcceptedConnection<H> {
    pub handler: H,
    pub activity: Activity,
    pub client: IpAddr,
    pub stop: CancellationToken,
}

impl<H: Handler> AcceptedConnection<H> {
    /// Connection errors are not logged, because any client could flood the log with them.
    pub async fn serve(self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        // If this fails, answers are only slower, so the error is ignored.
        let _ = stream.set_nodelay(true);
        match tls {
            None => self.serve_http(stream).await,
            Some(tls) => {
                if let Ok(stream) = tls.accept(BufferedSocket::new(stream)).await {
                    self.serve_http(stream).await;
                }
            }
        }
    }

    async fn serve_http(self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let Self { handler, activity, client, stop } = self;
        let service = service_fn(move |request: Request<Incoming>| {
            let request = request.map(|body| activity.receive(body, client));
            let activity = activity.clone();
            handler.clone().oneshot(request).inspect(move |_| activity.enter(ConnectionPhase::Idle))
        });
        let mut connection = pin!(
            http1::Builder::new()
                .header_read_timeout(None)
                .max_header_size(MAX_HEADER_BYTES)
                .max_buf_size(MAX_BUFFER_BYTES)
                .serve_connection(TokioIo::new(stream), service)
        );
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = stop.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        let _ = connection.await;
    }
}
