//! A pool of idle connections to the webhook.
//!
//! The proxy never sends a call twice, so it must detect a closed connection before it writes to it.
//! The runtime has seen every close that came before the call itself arrived. A later one would have
//! failed the call without the proxy too, unless the proxy was held up in between.

use std::{io, mem::MaybeUninit, sync::Mutex, time::Duration};

use tokio::{
    net::TcpStream,
    time::{Instant, sleep},
};
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use super::{failure::ProxyError, lock::lock, upstream::Upstream};
use crate::{
    server::BufferedSocket,
    webhook_http::{AnswerRules, Connection},
};

/// This is shorter than most servers' idle timeout, so we rarely send just as the webhook closes.
const IDLE_LIMIT: Duration = Duration::from_secs(45);
/// No server closes a connection for being idle before this time. After it, we spend a system call on
/// making sure that it has not.
const SHORTEST_IDLE_TIMEOUT: Duration = Duration::from_millis(100);
/// A webhook that shuts down may wait for us to close our side of an idle connection.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

/// The TLS stream is boxed, because it is large and a connection is moved often.
pub type UpstreamConnection = Connection<Either<Box<TlsStream<BufferedSocket>>, TcpStream>>;

pub async fn connect(upstream: &Upstream) -> Result<UpstreamConnection, ProxyError> {
    let socket = upstream.connect().await?;
    let stream = match upstream.url.is_tls {
        true => Either::Left(Box::new(upstream.start_tls(BufferedSocket::new(socket)).await?)),
        false => Either::Right(socket),
    };
    Ok(Connection::new(stream, AnswerRules::AnyVersion))
}

/// The pool needs no size limit. A connection is opened only when none is idle, so there are never
/// more than `--max-calls`.
#[derive(Default)]
pub struct Pool(Mutex<Vec<IdleConnection>>);

struct IdleConnection {
    connection: UpstreamConnection,
    since: Instant,
}

impl Pool {
    /// Takes the most recently used connection that is still open.
    pub fn take(&self) -> Option<UpstreamConnection> {
        let mut pool = lock(&self.0);
        std::iter::from_fn(|| pool.pop()).find_map(|IdleConnection { mut connection, since }| {
            // Some servers close after each answer without saying so.
            let is_in_doubt = connection.calls() < 2 || since.elapsed() >= SHORTEST_IDLE_TIMEOUT;
            (connection.is_quiet() && (!is_in_doubt || is_open(&connection))).then_some(connection)
        })
    }

    pub fn put(&self, connection: UpstreamConnection) {
        lock(&self.0).push(IdleConnection { connection, since: Instant::now() });
    }

    /// Closes the connections that have been idle for too long, or that the webhook has closed. It never ends.
    pub async fn sweep(&self) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            lock(&self.0)
                .retain_mut(|idle| idle.since.elapsed() < IDLE_LIMIT && idle.connection.is_quiet());
        }
    }
}

/// An idle connection that is readable has been closed by the webhook. This asks the kernel
/// directly, because the runtime may not have seen the close yet.
fn is_open(connection: &UpstreamConnection) -> bool {
    let socket = match connection.stream() {
        Either::Left(tls) => tls.get_ref().0.tcp_stream(),
        Either::Right(plain) => plain,
    };
    let peeked = socket2::SockRef::from(socket).peek(&mut [MaybeUninit::uninit()]);
    peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

#[cfg(test)]
mod tests {
    use std::{
        io::Write,
        net::{Shutdown, TcpListener},
    };

    use bytes::Bytes;
    use http::Request;
    use http_body_util::Empty;
    use tokio::{io::AsyncReadExt, time::timeout};

    use super::*;
    use crate::{proxy::UpstreamTls, tls::Trust, webhook_http::RequestHead};

    /// A pool with one connection, and the webhook's end of it.
    async fn pool_of_one() -> (Pool, std::net::TcpStream) {
        let webhook = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", webhook.local_addr().unwrap()).parse().unwrap();
        let upstream =
            Upstream::new(url, UpstreamTls::trusting(Trust::from_bundle(b"").unwrap(), None));
        let pool = Pool::default();
        pool.put(connect(&upstream).await.unwrap());
        (pool, webhook.accept().unwrap().0)
    }

    #[tokio::test]
    async fn a_close_is_seen_before_the_runtime_has_polled_for_it() {
        let (pool, webhook) = pool_of_one().await;
        let connection = pool.take().expect("an open connection is reused");

        drop(webhook);
        // Block the runtime, as heavy load would, so that it cannot notice the close.
        std::thread::sleep(Duration::from_millis(100));
        pool.put(connection);
        assert!(lock(&pool.0)[0].connection.is_quiet(), "the runtime has not noticed");
        assert!(pool.take().is_none());
    }

    #[tokio::test]
    async fn so_is_the_close_of_a_proven_connection_that_has_been_idle() {
        let (pool, mut webhook) = pool_of_one().await;
        for _ in 0..2 {
            let (connection, head) = (pool.take().unwrap(), Request::new(()).into_parts().0);
            webhook.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
            let answer =
                connection.send(RequestHead::new(&head), Empty::<Bytes>::new(), || ()).await;
            pool.put(answer.unwrap().into_body().into_connection().unwrap());
        }
        drop(webhook);
        std::thread::sleep(SHORTEST_IDLE_TIMEOUT);
        assert!(lock(&pool.0)[0].connection.is_quiet(), "the runtime has not noticed");
        assert!(pool.take().is_none());
    }

    #[tokio::test]
    async fn a_connection_that_the_webhook_closes_is_closed_without_a_call() {
        let (pool, webhook) = pool_of_one().await;
        webhook.shutdown(Shutdown::Write).unwrap();
        webhook.set_nonblocking(true).unwrap();
        let mut webhook = TcpStream::from_std(webhook).unwrap();
        tokio::select! {
            _ = timeout(IDLE_LIMIT / 2, pool.sweep()) => panic!("it stays open"),
            read = webhook.read_u8() => assert_eq!(read.unwrap_err().kind(), io::ErrorKind::UnexpectedEof),
        }
    }

    #[tokio::test]
    async fn a_connection_is_kept_until_the_idle_limit() {
        let (pool, _webhook) = pool_of_one().await;
        tokio::time::pause();
        for (wait, kept) in [(IDLE_LIMIT - 4 * SWEEP_INTERVAL, 1), (8 * SWEEP_INTERVAL, 0)] {
            let _ = timeout(wait, pool.sweep()).await;
            assert_eq!(lock(&pool.0).len(), kept);
        }
    }
}
