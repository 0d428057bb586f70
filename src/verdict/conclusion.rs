//! What `verdict` concludes about one webhook.

use super::{
    api_server_calls::{FailingCalls, Proof, WorkingCalls},
    probe::ProbeVerdict,
};
use crate::model::{ConfirmedBy, Link, LinkState, Status};

pub struct Verdict {
    pub status: Status,
    /// One for each of the plan's targets. `None` until its first probe has ended.
    pub replicas: Vec<Option<ProbeVerdict>>,
    /// Set if the API server's calls succeed. That overrides what the wiring and the probes have
    /// found.
    pub working: Option<WorkingCalls>,
    pub failing: Option<FailingCalls>,
    /// The calls fail, and the wiring has a warning that explains it.
    pub confirms_wiring_warning: bool,
    /// Set if the webhook is broken but the API server never calls it. The text says why.
    pub never_called: Option<&'static str>,
    pub links: Vec<(Link, LinkState)>,
}

impl Verdict {
    pub fn confirmed_by(&self) -> Option<ConfirmedBy> {
        let failing = self.failing.as_ref().filter(|failing| failing.status.is_broken());
        let working = self.working.as_ref().filter(|_| self.status == Status::Healthy);
        let working = working.filter(|working| working.proof > Proof::Weak);
        failing.and_then(|failing| failing.seen_by).or(working.map(|working| working.seen_by))
    }
}
