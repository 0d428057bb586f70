//! One webhook, as the page shows it.

use jiff::Timestamp;

use super::{ids, keywords, plot::Plot};
use crate::model::{ApiResource, Code, Finding, Severity, Status, WebhookReport, text};

/// `WebhookReport::intercepts` names this many resources, and only counts the rest.
const RESOURCES_NAMED: usize = 4;

pub struct Row<'a> {
    pub webhook: &'a WebhookReport,
    pub id: String,
    served: &'a [ApiResource],
    /// The code and the ID of each cause and active bypass that lists this webhook.
    part_of: Vec<(Code, String)>,
    now: Timestamp,
}

impl<'a> Row<'a> {
    pub fn new(
        webhook: &'a WebhookReport,
        served: &'a [ApiResource],
        part_of: Vec<(Code, String)>,
        now: Timestamp,
    ) -> Self {
        Self { webhook, id: ids::of_webhook(&webhook.id), served, part_of, now }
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
            (Status::Healthy, _) if !self.webhook.unready_pods.is_empty() => 5,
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

    pub fn keywords(&self) -> String {
        keywords::of_webhook(self.webhook, self.served)
    }

    /// The full list of resources, if there are so many that `WebhookReport::intercepts` may leave some out.
    pub fn all_resources(&self) -> Option<String> {
        let resources = keywords::resources(&self.webhook.webhook, self.served);
        (resources.len() > RESOURCES_NAMED).then(|| Vec::from_iter(resources).join(", "))
    }

    /// The ID of the cause or the active bypass that this finding is part of. Its commands cover all
    /// its webhooks.
    pub fn shared_as(&self, finding: &Finding) -> Option<&str> {
        self.part_of.iter().find(|(code, _)| *code == finding.code).map(|(_, id)| id.as_str())
    }

    /// The IDs of the causes and bypasses that list this webhook. The filter shows a cause if one of
    /// its webhooks matches.
    pub fn part_of(&self) -> String {
        Vec::from_iter(self.part_of.iter().map(|(_, id)| id.as_str())).join(" ")
    }

    /// How long the status has lasted. The first status may have begun before admitwatch started,
    /// so its age is only a lower bound.
    pub fn age(&self) -> Option<String> {
        let changes = &self.webhook.history.changes;
        let (since, _) = changes.back()?;
        let bound = if changes.len() == 1 { "at least " } else { "" };
        Some(format!("{bound}{}", text::age(*since, self.now)))
    }

    pub fn plot(&self) -> Option<Plot> {
        Plot::new(&self.webhook.history, self.webhook.webhook.timeout())
    }
}
