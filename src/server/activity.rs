//! What a connection is doing, so that the listener knows which ones it may close.

use std::{
    net::IpAddr,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConnectionPhase {
    /// The handshake or the first request's headers have not arrived in full.
    Opening,
    /// A request's body is still arriving.
    Receiving,
    /// The whole request has arrived, and the client is waiting for the handler.
    Handling,
    /// The answer is being sent, or the next request's headers have not arrived in full.
    Idle,
}

#[derive(Clone)]
pub struct Activity(Arc<Mutex<(ConnectionPhase, Instant)>>);

impl Activity {
    pub fn opening() -> Self {
        Self(Arc::new(Mutex::new((ConnectionPhase::Opening, Instant::now()))))
    }

    pub fn enter(&self, phase: ConnectionPhase) {
        *self.lock() = (phase, Instant::now());
    }

    /// The current phase, and how long it has lasted.
    pub fn at(&self, now: Instant) -> (ConnectionPhase, Duration) {
        let (phase, since) = *self.lock();
        (phase, now.saturating_duration_since(since))
    }

    /// Records that a request's headers have arrived, and wraps the body to record when it ends.
    pub fn receive(&self, body: Incoming, sender: IpAddr) -> RequestBody {
        self.enter(if body.is_end_stream() {
            ConnectionPhase::Handling
        } else {
            ConnectionPhase::Receiving
        });
        RequestBody { body, activity: self.clone(), sender }
    }

    fn received(&self) {
        let mut state = self.lock();
        // A handler may answer before it reads the body. The connection then stays idle.
        if state.0 == ConnectionPhase::Receiving {
            state.0 = ConnectionPhase::Handling;
        }
    }

    fn lock(&self) -> MutexGuard<'_, (ConnectionPhase, Instant)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A request's body. Until a handler has read all of it, the connection stays in `Receiving` and
/// may be closed as a slow client.
pub struct RequestBody {
    body: Incoming,
    activity: Activity,
    /// The address at the other end of the connection.
    pub sender: IpAddr,
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, hyper::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if frame.is_none() || self.body.is_end_stream() {
            self.activity.received();
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
