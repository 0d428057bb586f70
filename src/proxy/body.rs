//! Holds a body in memory where there is room for it, and streams it where there is none.
//!
//! Holding the whole request protects the webhook from slow senders. Holding the whole answer lets
//! the proxy count its verdict, and name the cause if the webhook stops half-way. No size is
//! refused, because under `failurePolicy: Ignore` that would admit the write.

use std::{
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, SizeHint};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
};

use crate::server::RequestBody;

/// A body up to this size is held without counting against the budget, so that large bodies cannot
/// starve small ones. The connection limit bounds the total.
const SMALL_BYTES: usize = 64 * 1024;
const DISCARD_LIMIT: Duration = Duration::from_secs(5);

/// A body whose start has been read.
pub struct RelayedBody<B> {
    pub start: Bytes,
    /// `None` if `start` is the whole body.
    pub rest: Option<B>,
}

impl<B> RelayedBody<B> {
    pub fn whole(bytes: Bytes) -> Self {
        Self { start: bytes, rest: None }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for RelayedBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        if !self.start.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(mem::take(&mut self.start)))));
        }
        self.rest.as_mut().map_or(Poll::Ready(None), |rest| Pin::new(rest).poll_frame(context))
    }

    fn is_end_stream(&self) -> bool {
        self.start.is_empty() && self.rest.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.rest {
            None => SizeHint::with_exact(self.start.len() as u64),
            Some(_) => SizeHint::default(),
        }
    }
}

pub struct Buffers {
    max_body_bytes: usize,
    budget_bytes: usize,
    budget: Arc<Semaphore>,
}

/// A body that returns its share of the budget when the last reference to it is dropped.
#[derive(Default)]
struct BudgetedBody {
    bytes: Vec<u8>,
    permit: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for BudgetedBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Buffers {
    pub fn new(max_body_bytes: usize, budget_bytes: usize) -> Self {
        Self { max_body_bytes, budget_bytes, budget: Arc::new(Semaphore::new(budget_bytes)) }
    }

    pub fn used_bytes(&self) -> usize {
        self.budget_bytes.saturating_sub(self.budget.available_permits())
    }

    /// Reads to the body's end, or until there is no room for more.
    pub async fn read<B: Body<Data = Bytes> + Unpin>(
        &self,
        mut body: B,
    ) -> Result<RelayedBody<B>, B::Error> {
        let will_not_fit = body.size_hint().lower() > self.max_body_bytes as u64;
        let mut buffer = BudgetedBody::default();
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame?.into_data() else { continue };
            // Most reviews arrive in one chunk, which can be returned without a copy.
            if buffer.bytes.is_empty() && body.is_end_stream() && chunk.len() <= SMALL_BYTES {
                return Ok(RelayedBody::whole(chunk));
            }
            buffer.bytes.extend_from_slice(&chunk);
            if buffer.bytes.len() > SMALL_BYTES && (will_not_fit || !self.make_room(&mut buffer)) {
                return Ok(RelayedBody { start: Bytes::from_owner(buffer), rest: Some(body) });
            }
        }
        Ok(RelayedBody::whole(Bytes::from_owner(buffer)))
    }

    /// Counts the bytes that have arrived and not the Content-Length. Otherwise a caller could use
    /// up the budget by announcing a large body that it never sends.
    fn make_room(&self, buffer: &mut BudgetedBody) -> bool {
        let size = buffer.bytes.len();
        let needed = size - buffer.permit.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let needed = u32::try_from(needed).ok().filter(|_| size <= self.max_body_bytes);
        let Some(more) =
            needed.and_then(|needed| self.budget.clone().try_acquire_many_owned(needed).ok())
        else {
            return false;
        };
        match &mut buffer.permit {
            Some(permit) => permit.merge(more),
            None => buffer.permit = Some(more),
        }
        true
    }
}

/// A caller's body. If it is dropped early, its rest is read and thrown away for a limited time:
/// closing a socket with unread bytes resets the connection, and the caller would see the reset
/// instead of our answer.
pub struct Upload(Option<RequestBody>);

impl From<RequestBody> for Upload {
    fn from(body: RequestBody) -> Self {
        Self(Some(body))
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        self.0.as_mut().map_or(Poll::Ready(None), |body| Pin::new(body).poll_frame(context))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map(Body::size_hint).unwrap_or_default()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut body) = self.0.take().filter(|body| !body.is_end_stream())
            && let Ok(runtime) = Handle::try_current()
        {
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            runtime.spawn(tokio::time::timeout(DISCARD_LIMIT, discard));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http_body_util::StreamBody;

    use super::*;

    async fn read(
        buffers: &Buffers,
        sizes: &[usize],
    ) -> RelayedBody<impl Body<Data = Bytes, Error = Infallible> + Unpin + use<>> {
        let frame =
            |(place, size): (usize, &usize)| Ok(Frame::data(Bytes::from(vec![place as u8; *size])));
        let frames: Vec<_> = sizes.iter().enumerate().map(frame).collect();
        buffers.read(StreamBody::new(futures::stream::iter(frames))).await.unwrap()
    }

    #[tokio::test]
    async fn a_body_over_the_limit_is_streamed_whole_and_in_order() {
        let buffers = Buffers::new(100_000, 1_000_000);
        assert!(read(&buffers, &[1, 99_999]).await.rest.is_none());
        let streamed = read(&buffers, &[2, 99_999, 500_000]).await;
        assert_eq!(streamed.start.len(), 100_001);
        let expected = [vec![0; 2], vec![1; 99_999], vec![2; 500_000]].concat();
        assert!(streamed.collect().await.unwrap().to_bytes() == expected);
        assert_eq!(buffers.used_bytes(), 0);
    }

    #[tokio::test]
    async fn only_large_bodies_are_streamed_while_the_budget_is_used_up() {
        let buffers = Buffers::new(200_000, 200_000);
        let held = read(&buffers, &[50_000; 4]).await;
        assert_eq!(buffers.used_bytes(), 200_000);
        assert!(read(&buffers, &[70_000, 1]).await.rest.is_some());
        assert!(read(&buffers, &[30_000; 2]).await.rest.is_none());
        drop(held);
        assert!(read(&buffers, &[70_000, 1]).await.rest.is_none());
    }
}
