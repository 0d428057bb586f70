//! What the parts of the proxy tell each other about one call that has been sent to the webhook.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::sync::Notify;

#[derive(Default)]
pub struct CallSignals {
    answer_has_begun: AtomicBool,
    caller_has_left: AtomicBool,
    lost_its_slot: Notify,
}

impl CallSignals {
    pub fn note_answer(&self) {
        self.answer_has_begun.store(true, Relaxed);
    }

    pub fn answer_has_begun(&self) -> bool {
        self.answer_has_begun.load(Relaxed)
    }

    pub fn note_that_caller_left(&self) {
        self.caller_has_left.store(true, Relaxed);
    }

    pub fn caller_has_left(&self) -> bool {
        self.caller_has_left.load(Relaxed)
    }

    /// Tells the call that it has lost its slot to another.
    pub fn give_way(&self) {
        self.lost_its_slot.notify_one();
    }

    /// Ends when the call has lost its slot to another.
    pub fn must_give_way(&self) -> impl Future<Output = ()> {
        self.lost_its_slot.notified()
    }
}
