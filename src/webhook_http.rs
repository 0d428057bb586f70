//! An HTTP/1.1 client connection that reads a webhook's answer as the API server would.
//!
//! Go's client accepts answers that hyper refuses by default. A probe that refused one would raise
//! a false alarm, and the sidecar would turn a denial into an error.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use hyper::{body::Body, client::conn::http1};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tower::BoxError;

const MAX_HEADERS: usize = 1000;
/// Limits the size of an answer's headers, and the buffer that remains after a large body.
const MAX_BUFFER_BYTES: usize = 256 * 1024;

/// How many bytes of HTTP the server has sent over one connection.
#[derive(Clone, Default)]
pub struct BytesReceived(Arc<AtomicUsize>);

impl BytesReceived {
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}

/// The returned `Connection` does the I/O, so it must be polled for as long as the `SendRequest` is in use.
pub async fn handshake<S, B>(
    stream: S,
    received: BytesReceived,
) -> hyper::Result<(http1::SendRequest<B>, http1::Connection<TokioIo<AnswerStream<S>>, B>)>
where
    S: AsyncRead + AsyncWrite + Unpin,
    B: Body<Data: Send, Error: Into<BoxError>> + 'static,
{
    http1::Builder::new()
        .max_headers(MAX_HEADERS)
        .max_buf_size(MAX_BUFFER_BYTES)
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_spaces_after_header_name_in_responses(true)
        .handshake(TokioIo::new(AnswerStream { stream, received }))
        .await
}

/// A stream that may end without TLS's `close_notify`, as Python's http.server ends its answers.
/// hyper still notices an answer that is shorter than it was announced to be.
pub struct AnswerStream<S> {
    stream: S,
    received: BytesReceived,
}

impl<S: AsyncRead + Unpin> AsyncRead for AnswerStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = ready!(Pin::new(&mut self.stream).poll_read(context, buffer));
        self.received.0.fetch_add(buffer.filled().len() - before, Relaxed);
        Poll::Ready(match read {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            read => read,
        })
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for AnswerStream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
