//! The probe results of the webhooks that a release will call.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::chain::ChainEntry;
use crate::{
    check::Checker,
    model::{Finding, Link, Severity, Snapshot, Status, WebhookId, WebhookReport},
};

#[derive(Default)]
pub struct Health {
    reports: HashMap<WebhookId, Arc<WebhookReport>>,
    pub notes: Vec<String>,
}

impl Health {
    /// Probes each webhook once, however many objects it matches.
    pub async fn probe<'a>(
        checker: &Checker,
        snapshot: &Snapshot,
        entries: impl Iterator<Item = &'a ChainEntry>,
    ) -> Self {
        let wanted: HashSet<_> = entries.map(|entry| &entry.webhook.id).collect();
        if wanted.is_empty() {
            return Self::default();
        }
        let report = checker.check(snapshot, |webhook| wanted.contains(&webhook.id)).await;
        let reports = report.webhooks.into_iter().map(|report| (report.id.clone(), report));
        Self { reports: reports.collect(), notes: report.notes }
    }

    pub fn and(mut self, more: Self) -> Self {
        self.reports.extend(more.reports);
        self.notes.extend(more.notes);
        self
    }

    pub fn status(&self, entry: &ChainEntry) -> Status {
        self.reports.get(&entry.webhook.id).map_or(Status::Unknown, |report| report.status)
    }

    /// Whether the webhook is sure to fail the write. A dry run that was admitted outranks the probe,
    /// unless it may have reached the one good replica, or used a connection from before the
    /// certificate went bad.
    pub fn blocks(&self, entry: &ChainEntry) -> bool {
        let may_pass_by_luck = || {
            self.status(entry) == Status::Degraded
                || self.errors(entry).iter().any(|error| error.code.breaks(Link::Tls))
        };
        entry.certain
            && entry.webhook.fails_closed()
            && self.status(entry).is_broken()
            && (!entry.passed || may_pass_by_luck())
    }

    pub fn may_hang(&self, entry: &ChainEntry) -> bool {
        self.errors(entry).iter().any(|error| error.code.can_hang())
    }

    /// The errors of a broken webhook, and nothing for any other.
    pub fn errors(&self, entry: &ChainEntry) -> Vec<Finding> {
        let id = &entry.webhook.id;
        let report = self.reports.get(id).filter(|report| report.status.is_broken());
        let errors =
            report.iter().flat_map(|report| &report.findings).filter(|finding| finding.is_error());
        let named = errors.map(|finding| Finding {
            message: format!("Webhook {} is broken. {}", id.name, finding.message),
            ..finding.clone()
        });
        named.collect()
    }

    /// A broken webhook's findings for an object whose dry run did not fail on that webhook. They
    /// are only warnings, unless the webhook is sure to block the write.
    pub fn findings(&self, entry: &ChainEntry) -> Vec<Finding> {
        let mut errors = self.errors(entry);
        let blocks_despite_ignore =
            self.reports.get(&entry.webhook.id).is_some_and(|report| report.fails_closed());
        for error in errors.iter_mut().filter(|_| !self.blocks(entry)) {
            (error.severity, error.bypass) = (Severity::Warning, None);
            error.message.push_str(match (entry.webhook.fails_closed(), blocks_despite_ignore) {
                (true, _) if entry.passed => " The dry run was admitted all the same.",
                (true, _) => " Only the API server can tell whether it is called for this object.",
                (false, true) => {
                    " failurePolicy: Ignore does not apply to this error, so the dry run decides."
                }
                (false, false) => " It fails open, so the write goes through without it.",
            });
        }
        errors
    }
}
