//! A pool of idle connections to the webhook.
//!
//! The proxy never sends a call twice, so it must detect a closed connection before it writes to
//! it. We do not use hyper-util's pool, which notices a close only at the runtime's next poll.

use std::{
    collections::VecDeque,
    io,
    mem::MaybeUninit,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use hyper::client::conn::http1::SendRequest;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    body::{RelayedBody, Upload},
    failure::{ProxyError, UpstreamError, root_cause},
    lock::lock,
    upstream::Upstream,
};
use crate::webhook_http::{self, BytesReceived};

/// This is shorter than most servers' idle timeout, so we rarely send just as the webhook closes.
const IDLE_LIMIT: Duration = Duration::from_secs(45);

/// Dropping it closes the socket, which tells the webhook that the call is cancelled.
pub struct UpstreamConnection {
    pub sender: SendRequest<RelayedBody<Upload>>,
    pub received: BytesReceived,
    socket: SharedSocket,
    _driver: AbortOnDropHandle<hyper::Result<()>>,
}

impl UpstreamConnection {
    pub async fn open(upstream: &Upstream) -> Result<Self, ProxyError> {
        let socket = SharedSocket(Arc::new(Mutex::new(upstream.connect().await?)));
        if upstream.url.is_tls {
            Self::over(upstream.start_tls(socket.clone()).await?, socket).await
        } else {
            Self::over(socket.clone(), socket).await
        }
    }

    async fn over<S>(stream: S, socket: SharedSocket) -> Result<Self, ProxyError>
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        let received = BytesReceived::default();
        let handshake = webhook_http::handshake(stream, received.clone());
        let (sender, driver) =
            handshake.await.map_err(|error| UpstreamError::BrokeOff(root_cause(&error)))?;
        Ok(Self { sender, received, socket, _driver: AbortOnDropHandle::new(tokio::spawn(driver)) })
    }
}

/// The pool needs no size limit. A connection is opened only when none is idle, so there are never
/// more than `--max-calls`.
#[derive(Default)]
pub struct Pool(Mutex<VecDeque<(UpstreamConnection, Instant)>>);

impl Pool {
    /// Takes the most recently used connection that is still open.
    pub fn take(&self, now: Instant) -> Option<UpstreamConnection> {
        let mut idle = lock(&self.0);
        while idle.pop_front_if(|(_, since)| now >= *since + IDLE_LIMIT).is_some() {}
        std::iter::from_fn(|| idle.pop_back())
            .map(|(connection, _)| connection)
            .find(|connection| connection.sender.is_ready() && connection.socket.is_open())
    }

    pub fn put(&self, connection: UpstreamConnection, now: Instant) {
        lock(&self.0).push_back((connection, now));
    }
}

/// A TCP stream that is shared with hyper, so that the pool can check whether it is still open.
#[derive(Clone)]
struct SharedSocket(Arc<Mutex<TcpStream>>);

impl SharedSocket {
    /// An idle connection that is readable has been closed by the webhook. This asks the kernel
    /// directly, because the runtime may not have seen the close yet.
    fn is_open(&self) -> bool {
        let peeked = socket2::SockRef::from(&*lock(&self.0)).peek(&mut [MaybeUninit::uninit()]);
        peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}

impl AsyncRead for SharedSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *lock(&self.0)).poll_read(context, buffer)
    }
}

impl AsyncWrite for SharedSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *lock(&self.0)).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *lock(&self.0)).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *lock(&self.0)).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *lock(&self.0)).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{proxy::UpstreamTls, tls::Trust};

    #[tokio::test]
    async fn a_close_is_seen_before_the_runtime_has_polled_for_it() {
        let webhook = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", webhook.local_addr().unwrap()).parse().unwrap();
        let upstream =
            Upstream::new(url, UpstreamTls::trusting(Trust::from_bundle(b"").unwrap(), None));
        let mut connection = UpstreamConnection::open(&upstream).await.unwrap();
        connection.sender.ready().await.unwrap();
        let (pool, now) = (Pool::default(), Instant::now());
        pool.put(connection, now);
        let connection = pool.take(now).expect("an open connection is reused");

        drop(webhook.accept().unwrap());
        // Block the runtime, as heavy load would, so that hyper cannot notice the close.
        std::thread::sleep(Duration::from_millis(100));
        assert!(connection.sender.is_ready(), "hyper has not noticed");
        pool.put(connection, now);
        assert!(pool.take(now).is_none());
    }
}
