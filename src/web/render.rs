//! Makes the answers that grow with the cluster, without delaying the gate or filling the memory.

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

/// Of answers that clients have not read yet. A scrape of 1,000 webhooks has about 3 MB.
const UNREAD_BYTES: u32 = 8 << 20;
const QUEUE: usize = 64;
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Renderer {
    queue: Semaphore,
    turn: Arc<Mutex<()>>,
    unread: Arc<Semaphore>,
}

impl Default for Renderer {
    fn default() -> Self {
        Self {
            queue: Semaphore::new(QUEUE),
            turn: Arc::default(),
            unread: Arc::new(Semaphore::new(UNREAD_BYTES as usize)),
        }
    }
}

/// A body that holds its share of `UNREAD_BYTES` until it has been sent.
struct Unread {
    text: Box<str>,
    _share: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Unread {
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
        let Ok(_place) = self.queue.try_acquire() else {
            return refusal::busy("too many requests are waiting");
        };
        match timeout(PATIENCE, self.body(render)).await {
            Ok(Ok(body)) => ([(CONTENT_TYPE, content_type)], body).into_response(),
            Ok(Err(error)) => refusal::with(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
            Err(_) => refusal::busy("too many answers have not been read yet"),
        }
    }

    async fn body(
        &self,
        render: impl FnOnce() -> anyhow::Result<String> + Send + 'static,
    ) -> anyhow::Result<Bytes> {
        // The turn goes with the work, which a client that hangs up does not stop.
        let turn = self.turn.clone().lock_owned().await;
        let (text, _turn) = spawn_blocking(|| (render().map(String::into_boxed_str), turn)).await?;
        let text = text?;
        let size = u32::try_from(text.len())?.min(UNREAD_BYTES);
        let _share = self.unread.clone().acquire_many_owned(size).await?;
        Ok(Bytes::from_owner(Unread { text, _share }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn unread_answers_are_bounded_and_give_their_room_back() {
        let renderer = Renderer::default();
        let ask = || renderer.respond("text/plain", || Ok("x".repeat(3 << 20)));
        let unread = [ask().await, ask().await];
        assert!(unread.iter().all(|answer| answer.status() == StatusCode::OK));
        assert_eq!(ask().await.status(), StatusCode::TOO_MANY_REQUESTS);
        drop(unread);
        assert_eq!(ask().await.status(), StatusCode::OK);
    }
}
