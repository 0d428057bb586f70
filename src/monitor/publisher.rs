//! Hands the latest report to its readers, and marks it as stale if the monitor stops making new ones.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::no_report::NoReport;
use crate::model::{Gate, Report};

/// The monitor publishes every second, so a shorter silence may be no more than a busy machine.
const SHORTEST_SILENCE: Duration = Duration::from_secs(5);

type Latest = Result<Arc<Report>, NoReport>;
/// The latest report, or why there is none yet.
pub type Reports = watch::Receiver<Latest>;

pub struct Publisher {
    sender: watch::Sender<Latest>,
    /// It ends with the publisher. Only then does the channel close, which tells `serve` to exit.
    _watchdog: AbortOnDropHandle<()>,
}

impl Publisher {
    /// Must not be called on the monitor's own runtime. If that runtime were stuck, the task that marks
    /// the report as stale would be stuck too.
    pub fn start(stale_after: Duration) -> (Self, Reports) {
        let (sender, reports) = watch::channel(Err(NoReport::default()));
        let (marker, mut published) = (sender.clone(), reports.clone());
        let watchdog = tokio::spawn(async move {
            loop {
                if timeout(stale_after.max(SHORTEST_SILENCE), published.changed()).await.is_err() {
                    mark_as_stale(&marker, "The report is stale: the monitor is stuck.");
                }
            }
        });
        (Self { sender, _watchdog: AbortOnDropHandle::new(watchdog) }, reports)
    }

    pub fn publish(&self, latest: Latest) {
        self.sender.send_modify(|last| *last = latest);
    }
}

/// Should the monitor ever die, its last report must not hold the gate open.
impl Drop for Publisher {
    fn drop(&mut self) {
        mark_as_stale(&self.sender, "The report is stale: the monitor has stopped.");
    }
}

fn mark_as_stale(sender: &watch::Sender<Latest>, reason: &str) {
    sender.send_if_modified(|last| {
        let Some(report) =
            last.as_mut().ok().filter(|report| report.stale.is_none()).map(Arc::make_mut)
        else {
            return false;
        };
        (report.gate, report.reason, report.stale) =
            (Gate::Closed, reason.into(), Some(reason.into()));
        true
    });
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use tokio::time::sleep;

    use super::*;
    use crate::{assess, gate::Filter, model::Snapshot};

    #[tokio::test(start_paused = true)]
    async fn a_monitor_that_is_stuck_or_gone_closes_the_gate() {
        let open = assess::report(
            &Snapshot::default(),
            Vec::new(),
            None,
            &Filter::default(),
            Timestamp::now(),
            |_| (),
        );
        let (open, (publisher, reports)) =
            (Arc::new(open), Publisher::start(Duration::from_secs(30)));
        let gate = || reports.borrow().as_ref().unwrap().gate;
        for (silence, expected) in [(29, Gate::Open), (31, Gate::Closed), (1, Gate::Open)] {
            publisher.publish(Ok(open.clone()));
            sleep(Duration::from_secs(silence)).await;
            assert_eq!(gate(), expected, "after {silence} s");
        }
        drop(publisher);
        assert_eq!(gate(), Gate::Closed);
        let mut reader = reports.clone();
        let closed = timeout(Duration::from_secs(1), reader.wait_for(|_| false)).await;
        assert!(closed.is_ok(), "the channel stays open");
    }
}
