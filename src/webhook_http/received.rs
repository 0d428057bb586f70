//! The bytes that have arrived on a connection and have not been parsed yet.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Bytes, BytesMut};
use tokio::io::AsyncRead;

/// The size of one TLS record, which is the most that a read of a TLS stream returns.
const READ_BYTES: usize = 16 * 1024;
/// Most answers are smaller than this.
const SMALL_READ_BYTES: usize = 2 * 1024;

#[derive(Default)]
pub struct Received {
    bytes: BytesMut,
    /// How many of them are known to hold no end of a line. Without it, a line that arrives byte by
    /// byte would be searched again and again.
    searched: usize,
    /// Whether the latest read used all the room that it had.
    was_filled: bool,
}

impl Received {
    /// Gives the number of new bytes, which is zero at the stream's end.
    pub fn poll_fill(
        &mut self,
        context: &mut Context<'_>,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> Poll<io::Result<usize>> {
        self.bytes.reserve(if self.was_filled { READ_BYTES } else { SMALL_READ_BYTES });
        let read =
            ready!(tokio_util::io::poll_read_buf(Pin::new(stream), context, &mut self.bytes));
        self.was_filled = self.bytes.len() == self.bytes.capacity();
        Poll::Ready(match read {
            // Python's http.server ends its answers without TLS's `close_notify`, and Go accepts that.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
            read => read,
        })
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn peek(&self, at_most: usize) -> &[u8] {
        self.bytes.get(..at_most).unwrap_or(&self.bytes)
    }

    pub fn take(&mut self, at_most: u64) -> Bytes {
        self.searched = 0;
        let count = usize::try_from(at_most).unwrap_or(usize::MAX).min(self.len());
        self.bytes.split_to(count).freeze()
    }

    /// The next line with its line feed, once that has arrived.
    pub fn take_line(&mut self) -> Option<Bytes> {
        let Some(end) = memchr::memchr(b'\n', self.bytes.get(self.searched..)?) else {
            self.searched = self.len();
            return None;
        };
        Some(self.take((self.searched + end + 1) as u64))
    }
}
