//! Reads bodies into memory, with a size limit for each and a memory budget for all of them.
//!
//! Buffering the whole request protects the webhook from slow senders. Buffering the whole answer
//! lets the proxy still send a fallback answer if the webhook stops half-way.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::failure::{BodyError, root_cause};

/// Bodies up to this size do not count against the budget, so large bodies cannot starve them. The
/// connection limit bounds their total size.
const SMALL_BYTES: usize = 64 * 1024;
const DISCARD_LIMIT: Duration = Duration::from_secs(5);

pub struct Buffers {
    max_body_bytes: usize,
    budget_bytes: usize,
    budget: Arc<Semaphore>,
}

/// A body that returns its share of the budget when the last reference to it is dropped.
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

    pub async fn read<B>(&self, body: &mut B) -> Result<Bytes, BodyError>
    where
        B: Body<Data = Bytes, Error: std::error::Error + 'static> + Unpin,
    {
        if body.size_hint().lower() > self.max_body_bytes as u64 {
            return Err(BodyError::TooLarge(self.max_body_bytes));
        }
        let mut buffer = BudgetedBody { bytes: Vec::new(), permit: None };
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| BodyError::Broken(root_cause(&error)))?;
            let Ok(chunk) = frame.into_data() else { continue };
            // Most reviews arrive in one chunk, which can be returned without a copy.
            if buffer.bytes.is_empty() && body.is_end_stream() && chunk.len() <= SMALL_BYTES {
                return Ok(chunk);
            }
            self.append(&mut buffer, &chunk)?;
        }
        Ok(Bytes::from_owner(buffer))
    }

    /// Counts the bytes that have arrived and not the Content-Length. Otherwise a caller could use
    /// up the budget by announcing a large body that it never sends.
    fn append(&self, buffer: &mut BudgetedBody, chunk: &[u8]) -> Result<(), BodyError> {
        let size = buffer.bytes.len() + chunk.len();
        if size > self.max_body_bytes {
            return Err(BodyError::TooLarge(self.max_body_bytes));
        }
        if size > SMALL_BYTES {
            let needed = size - buffer.permit.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
            let more = u32::try_from(needed)
                .ok()
                .and_then(|needed| self.budget.clone().try_acquire_many_owned(needed).ok())
                .ok_or(BodyError::NoRoom(self.budget_bytes))?;
            match &mut buffer.permit {
                Some(permit) => permit.merge(more),
                None => buffer.permit = Some(more),
            }
        }
        buffer.bytes.extend_from_slice(chunk);
        Ok(())
    }
}

/// Reads and drops the rest of a refused body, for a limited time. Closing a socket with unread
/// bytes resets the connection, and the caller would see the reset instead of our message.
pub fn discard(mut body: impl Body<Data: Send, Error: Send> + Send + Unpin + 'static) {
    tokio::spawn(tokio::time::timeout(DISCARD_LIMIT, async move {
        while let Some(Ok(_)) = body.frame().await {}
    }));
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http_body_util::{Full, StreamBody};
    use hyper::body::Frame;

    use super::*;

    async fn read_chunks(buffers: &Buffers, sizes: &[usize]) -> Result<Bytes, BodyError> {
        let frame = |size: &usize| Ok::<_, Infallible>(Frame::data(Bytes::from(vec![7; *size])));
        buffers.read(&mut StreamBody::new(futures::stream::iter(sizes.iter().map(frame)))).await
    }

    #[tokio::test]
    async fn the_limit_is_exact_whether_or_not_the_length_is_announced() {
        let buffers = Buffers::new(100_000, 1_000_000);
        let announced = async |size| buffers.read(&mut Full::new(Bytes::from(vec![7; size]))).await;
        assert_eq!(announced(100_000).await.unwrap().len(), 100_000);
        assert!(matches!(announced(100_001).await, Err(BodyError::TooLarge(_))));
        assert_eq!(read_chunks(&buffers, &[1, 99_999]).await.unwrap().len(), 100_000);
        assert!(matches!(read_chunks(&buffers, &[2, 99_999]).await, Err(BodyError::TooLarge(_))));
        assert_eq!(buffers.used_bytes(), 0);
    }

    #[tokio::test]
    async fn a_full_budget_refuses_only_large_bodies_until_memory_is_freed() {
        let buffers = Buffers::new(200_000, 200_000);
        let held = read_chunks(&buffers, &[50_000; 4]).await.unwrap();
        assert_eq!(buffers.used_bytes(), 200_000);
        assert!(matches!(read_chunks(&buffers, &[70_000]).await, Err(BodyError::NoRoom(_))));
        assert!(read_chunks(&buffers, &[30_000; 2]).await.is_ok());
        drop(held);
        assert!(read_chunks(&buffers, &[70_000]).await.is_ok());
    }
}
