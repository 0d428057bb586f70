//! The state that the handlers of one listener share.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::render::Renderer;
use crate::{
    model::Report,
    monitor::{NoReport, Reports},
};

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
    /// The monitor's latest report, or why it has made none yet.
    pub fn report(&self) -> Result<Arc<Report>, NoReport> {
        self.reports.borrow().clone()
    }
}
