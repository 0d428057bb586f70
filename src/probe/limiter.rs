//! Limits how many probes run at once, and measures how long this process got no CPU. Too many
//! probes or too little CPU would make a healthy webhook look slow.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

/// With the watches and the listeners, this stays under a limit of 1,024 open files.
const SOCKETS: usize = 512;
/// Probes that start together compete for CPU, and would make each other look slow. Each also takes
/// memory, and may open a connection to the API server.
const BUSY_PROBES: usize = 8;
/// After this long a probe is assumed to be waiting for the network, so it no longer counts towards
/// `BUSY_PROBES`.
const BUSY_FOR: Duration = Duration::from_millis(25);
const TICK: Duration = Duration::from_millis(250);
/// A timer that is later than this shows that the process did not get to run.
const STALL: Duration = Duration::from_millis(100);

pub struct Limiter {
    sockets: Semaphore,
    busy: Semaphore,
    stalls: Arc<Stalls>,
    _watchdog: AbortOnDropHandle<()>,
}

/// A watchdog task wakes every `TICK`, and adds up by how much it woke too late. The times are in
/// milliseconds since `epoch`.
struct Stalls {
    epoch: Instant,
    last_tick: AtomicU64,
    total: AtomicU64,
}

impl Stalls {
    fn now(&self) -> u64 {
        self.epoch.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
    }

    /// Returns how many milliseconds late the watchdog is, or 0 if that is too little to count as a
    /// stall.
    fn overdue(&self) -> u64 {
        let since_tick = Duration::from_millis(
            self.now().saturating_sub(self.last_tick.load(Ordering::Relaxed)),
        );
        let late = since_tick.saturating_sub(TICK);
        if late > STALL { late.as_millis().try_into().unwrap_or(u64::MAX) } else { 0 }
    }

    fn so_far(&self) -> Duration {
        Duration::from_millis(self.total.load(Ordering::Relaxed).saturating_add(self.overdue()))
    }
}

impl Limiter {
    /// Must be called on the runtime that will run the probes.
    pub fn start() -> Self {
        let stalls =
            Arc::new(Stalls { epoch: Instant::now(), last_tick: 0.into(), total: 0.into() });
        let watched = stalls.clone();
        let watchdog = tokio::spawn(async move {
            loop {
                sleep(TICK).await;
                watched.total.fetch_add(watched.overdue(), Ordering::Relaxed);
                watched.last_tick.store(watched.now(), Ordering::Relaxed);
            }
        });
        Self {
            sockets: Semaphore::new(SOCKETS),
            busy: Semaphore::new(BUSY_PROBES),
            stalls,
            _watchdog: AbortOnDropHandle::new(watchdog),
        }
    }

    /// Runs a probe once the limits allow it. Returns its result, and how long this process got no
    /// CPU in the meantime.
    pub async fn run<F: Future>(
        &self,
        sockets: u32,
        probe: impl FnOnce() -> F,
    ) -> (F::Output, Duration) {
        let _sockets = self.sockets.acquire_many(sockets).await;
        let busy = self.busy.acquire().await;
        let before = self.stalls.so_far();
        let mut probe = pin!(probe());
        let result = tokio::select! {
            result = &mut probe => result,
            () = sleep(BUSY_FOR) => {
                drop(busy);
                probe.await
            }
        };
        (result, self.stalls.so_far().saturating_sub(before))
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn hung_probes_wait_side_by_side() {
        let (limiter, started) = (Limiter::start(), Instant::now());
        let results =
            join_all((0..200).map(|_| limiter.run(1, || sleep(Duration::from_secs(5))))).await;
        assert_eq!(started.elapsed(), Duration::from_millis(5600));
        assert!(results.iter().all(|((), stalled)| stalled.is_zero()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_frozen_process_knows_it() {
        let limiter = Limiter::start();
        let ((), stalled) = limiter.run(1, || tokio::time::advance(Duration::from_secs(3))).await;
        assert!(stalled > Duration::from_secs(2), "{stalled:?}");
    }
}
