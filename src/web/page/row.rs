//! One webhook, as the page shows it.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use jiff::Timestamp;

use super::plot::Plot;
use crate::model::{Finding, Severity, Status, WebhookReport, text};

pub struct Row<'a> {
    pub webhook: &'a WebhookReport,
    /// The ID is the same in every rendering, so that page.js can find the row again.
    pub id: String,
    pub open: bool,
    pub detailed: bool,
    now: Timestamp,
}

impl<'a> Row<'a> {
    pub fn new(webhook: &'a WebhookReport, now: Timestamp) -> Self {
        let mut hasher = DefaultHasher::new();
        webhook.id.hash(&mut hasher);
        Self { webhook, id: format!("w{:x}", hasher.finish()), open: false, detailed: false, now }
    }

    /// The sort key, with the worst first. Broken webhooks that fail closed come before those that
    /// fail open, because they close the gate.
    pub fn rank(&self) -> u8 {
        match (self.webhook.status, self.fails_closed()) {
            (Status::Failing, true) => 0,
            (Status::Degraded, true) => 1,
            (Status::Failing, false) => 2,
            (Status::Degraded, false) => 3,
            (Status::Unknown, _) => 4,
            (Status::Healthy, _) if self.webhook.has(Severity::Warning) => 5,
            (Status::Healthy, _) => 6,
        }
    }

    pub fn fails_closed(&self) -> bool {
        self.webhook.fails_closed()
    }

    /// The finding that is shown while the row is collapsed.
    pub fn headline(&self) -> Option<&Finding> {
        let notable = |finding: &&Finding| {
            finding.severity != Severity::Info || self.webhook.status != Status::Healthy
        };
        self.webhook.findings.iter().find(notable)
    }

    /// What happens to the requests that the webhook matches.
    pub fn effect(&self) -> &'static str {
        match (self.webhook.status, self.fails_closed()) {
            (Status::Failing, true) => "Blocks",
            (Status::Degraded, true) => "Blocks some",
            (Status::Failing, false) => "Passes unchecked",
            (Status::Degraded, false) => "Passes some unchecked",
            (Status::Unknown | Status::Healthy, _) => "Intercepts",
        }
    }

    /// The words that the filter searches in addition to the collapsed row's text.
    pub fn keywords(&self) -> String {
        let WebhookReport { destination, intercepts, findings, backends, .. } = self.webhook;
        let mut words = vec![destination.as_str(), intercepts];
        words.extend(findings.iter().map(|finding| finding.code.as_str()));
        for backend in backends {
            words.push(&backend.address);
            words.extend(backend.pod.iter().chain(&backend.node).map(String::as_str));
        }
        words.join(" ")
    }

    /// How long the status has lasted. The first status may have begun before admitwatch started,
    /// so its age is only a lower bound.
    pub fn age(&self) -> Option<String> {
        let changes = &self.webhook.history.changes;
        let (since, _) = changes.back()?;
        let seconds = self.now.duration_since(*since).as_secs().max(1).unsigned_abs();
        let bound = if changes.len() == 1 { "at least " } else { "" };
        Some(format!("{bound}{}", text::duration(Duration::from_secs(seconds))))
    }

    pub fn plot(&self) -> Option<Plot> {
        Plot::new(&self.webhook.history, self.webhook.webhook.timeout())
    }
}
