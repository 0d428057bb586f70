//! One webhook under watch: its backends, its history and its latest verdict.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use super::backend::Backend;
use crate::{
    model::{History, Severity, Status, WebhookReport, text},
    resolve::Plan,
};

const LONGEST_FIRST_PROBE: Duration = Duration::from_secs(90);

pub struct Entry {
    pub plan: Plan,
    pub backends: Vec<Backend>,
    pub history: History,
    pub report: Option<Arc<WebhookReport>>,
    /// Something has happened since `report` was made.
    pub dirty: bool,
    /// Real calls that ended before this moment may have met a fault that is mended now.
    pub sound_since: Option<Instant>,
    was_broken: bool,
    /// Since when some backend has been without an outcome.
    waiting_since: Option<Instant>,
}

impl Entry {
    pub fn new(plan: Plan) -> Self {
        Self {
            plan,
            backends: Vec::new(),
            history: History::default(),
            report: None,
            dirty: true,
            sound_since: None,
            was_broken: false,
            waiting_since: None,
        }
    }

    /// Every backend has an outcome, or they change so fast that no probe gets to end.
    pub fn is_settled(&self) -> bool {
        self.waiting_since.is_none_or(|since| since.elapsed() > LONGEST_FIRST_PROBE)
    }

    fn is_probed(&self) -> bool {
        self.backends.iter().all(|backend| backend.outcome.is_some())
    }

    /// Whether the wiring or a probe shows a fault.
    pub fn is_broken(&self) -> bool {
        let fails = |backend: &Backend| {
            backend.outcome.as_ref().is_some_and(|o| o.verdict.status() == Status::Failing)
        };
        self.plan.obstacle.as_ref().is_some_and(|o| o.severity == Severity::Error)
            || self.backends.iter().any(fails)
    }

    pub fn note_progress(&mut self) {
        self.waiting_since =
            if self.is_probed() { None } else { self.waiting_since.or(Some(Instant::now())) };
        let broken = self.is_broken();
        if self.was_broken && !broken {
            self.sound_since = Some(Instant::now() + self.plan.webhook.timeout());
        }
        self.was_broken = broken;
    }

    /// While new backends await their first probe the last verdict stands, unless a fault has shown.
    /// A rollout then neither flickers to unknown nor opens the gate on an untested repair.
    pub fn needs_verdict(&self) -> bool {
        self.dirty && (self.report.is_none() || self.is_settled() || self.is_broken())
    }

    pub fn publish(&mut self, mut report: WebhookReport, now: Timestamp) {
        let before = self.history.status();
        if before != Some(report.status) && (before.is_some() || self.is_probed()) {
            self.history.record_change(now, report.status);
            // A healthy start is no news.
            if before.is_some() || report.status != Status::Healthy {
                log_change(&report, before);
            }
        }
        report.history = self.history.clone();
        self.report = Some(Arc::new(report));
        self.dirty = false;
    }
}

fn log_change(report: &WebhookReport, before: Option<Status>) {
    let cause = report.findings.first().filter(|_| report.status != Status::Healthy);
    macro_rules! log {
        ($level:ident) => {
            tracing::$level!(
                kind = report.id.kind.as_str(),
                configuration = report.id.configuration,
                webhook = report.id.name,
                from = before.map(Status::as_str),
                to = report.status.as_str(),
                code = cause.map(|finding| finding.code.as_str()),
                detail = cause.map(|finding| text::excerpt(&finding.message, 600)),
                "status changed"
            )
        };
    }
    if report.status.is_broken() { log!(warn) } else { log!(info) }
}
