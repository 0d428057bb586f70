//! Renders the responses whose size grows with the cluster. The work runs on another thread so that
//! it does not delay `/gate`, and the memory for unsent responses is limited.

use std::{sync::Arc, time::Duration};

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{StatusCode, header::CONTENT_TYPE};
use tokio::{
    sync::{Mutex, OwnedSemaphorePermit, Semaphore},
    task::spawn_blocking,
    time::timeout,
};

use super::refusal;

/// The memory for responses that clients have not read yet. A scrape of 1,000 webhooks is about 3
/// MB.
const MAX_UNREAD_BYTES: u32 = 8 << 20;
const MAX_QUEUED: usize = 64;
const RENDER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Renderer {
    queue: Semaphore,
    render_lock: Arc<Mutex<()>>,
    unread: Arc<Semaphore>,
}

impl Default for Renderer {
    fn default() -> Self {
        Self {
            queue: Semaphore::new(MAX_QUEUED),
            render_lock: Arc::default(),
            unread: Arc::new(Semaphore::new(MAX_UNREAD_BYTES as usize)),
        }
    }
}

/// A body that counts against `MAX_UNREAD_BYTES` until it has been sent.
struct UnreadBody {
    text: Box<str>,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for UnreadBody {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

impl Renderer {
    /// Runs `render` on another thread, one at a time.
    pub async fn respond(
        &self,
        content_type: &'static str,
        render: impl FnOnce() -> anyhow::Result<String> + Send + 'static,
    ) -> Response {
        let Ok(_queue_slot) = self.queue.try_acquire() else {
            return refusal::busy("too many requests are waiting");
        };
        match timeout(RENDER_TIMEOUT, self.body(render)).await {
            Ok(Ok(body)) => ([(CONTENT_TYPE, content_type)], body).into_response(),
            Ok(Err(error)) => refusal::with(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
            Err(_) => refusal::busy("too many answers have not been read yet"),
        }
    }

    async fn body(
        &self,
        render: impl FnOnce() -> anyhow::Result<String> + Send + 'static,
    ) -> anyhow::Result<Bytes> {
        // The lock moves into the blocking task, because that task keeps running even if the client
        // disconnects.
        let guard = self.render_lock.clone().lock_owned().await;
        let (text, _guard) =
            spawn_blocking(|| (render().map(String::into_boxed_str), guard)).await?;
        let text = text?;
        let size = u32::try_from(text.len())?.min(MAX_UNREAD_BYTES);
        let _permit = self.unread.clone().acquire_many_owned(size).await?;
        Ok(Bytes::from_owner(UnreadBody { text, _permit }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn unread_answers_are_bounded_and_free_their_memory_when_dropped() {
        let renderer = Renderer::default();
        let ask = || renderer.respond("text/plain", || Ok("x".repeat(3 << 20)));
        let unread = [ask().await, ask().await];
        assert!(unread.iter().all(|answer| answer.status() == StatusCode::OK));
        assert_eq!(ask().await.status(), StatusCode::TOO_MANY_REQUESTS);
        drop(unread);
        assert_eq!(ask().await.status(), StatusCode::OK);
    }
}
