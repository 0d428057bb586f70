//! How many reviews may be asked of the API server.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

/// Ten a second.
const SPACING: Duration = Duration::from_millis(100);
pub const BURST: u32 = 20;
const IN_FLIGHT: usize = 20;

pub struct Budget {
    /// When every review so far will have been paid for.
    settled_at: Instant,
    in_flight: Arc<Semaphore>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { settled_at: Instant::now(), in_flight: Arc::new(Semaphore::new(IN_FLIGHT)) }
    }
}

impl Budget {
    /// The right to one review, to be held while it runs.
    pub fn spend(&mut self) -> Option<OwnedSemaphorePermit> {
        let now = Instant::now();
        let settled_at = self.settled_at.max(now) + SPACING;
        if settled_at > now + SPACING * BURST {
            return None;
        }
        let permit = self.in_flight.clone().try_acquire_owned().ok()?;
        self.settled_at = settled_at;
        Some(permit)
    }
}
