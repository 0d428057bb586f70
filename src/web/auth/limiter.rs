//! Limits the rate and concurrency of reviews, so that callers cannot flood the API server.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

/// This allows ten reviews a second, after a first `BURST`.
const REFILL_INTERVAL: Duration = Duration::from_millis(100);
pub const BURST: u32 = 20;
const MAX_IN_FLIGHT: usize = 20;

pub struct ReviewLimiter {
    /// When the full burst will be available again. Each review moves it one interval later.
    refilled_at: Instant,
    in_flight: Arc<Semaphore>,
}

impl Default for ReviewLimiter {
    fn default() -> Self {
        Self { refilled_at: Instant::now(), in_flight: Arc::new(Semaphore::new(MAX_IN_FLIGHT)) }
    }
}

impl ReviewLimiter {
    /// A permit for one review, to be held while it runs. `None` if a limit is reached.
    pub fn try_acquire(&mut self) -> Option<OwnedSemaphorePermit> {
        let now = Instant::now();
        let refilled_at = self.refilled_at.max(now) + REFILL_INTERVAL;
        if refilled_at > now + REFILL_INTERVAL * BURST {
            return None;
        }
        let permit = self.in_flight.clone().try_acquire_owned().ok()?;
        self.refilled_at = refilled_at;
        Some(permit)
    }
}
