//! The state that the handlers of one listener share.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::render::Renderer;
use crate::{model::Report, monitor::Reports};

/// What a route says while `ListenerState::report` is `None`.
pub const NO_REPORT: &str = "The first check has not finished yet.";

/// Each listener has its own limits, so that heavy load on the TLS port cannot lock out an on-call
/// engineer who uses the plain port.
pub struct ListenerState {
    pub reports: Reports,
    pub stop: CancellationToken,
    pub renderer: Renderer,
    /// Limits the requests that wait at `/gate` for it to open.
    pub waiting_calls: Semaphore,
}

impl ListenerState {
    /// The monitor's latest report, or `None` until its first check has finished.
    pub fn report(&self) -> Option<Arc<Report>> {
        self.reports.borrow().clone()
    }
}
