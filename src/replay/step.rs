//! What one webhook did with a write.

use std::{sync::Arc, time::Duration};

use serde::Serialize;
use serde_json::Value;

use crate::{
    fields::Change,
    model::{Finding, Webhook},
};

/// Texts and values in a step may hold a Secret's data. They are shown only through a `Censor`.
#[derive(Clone, Debug)]
pub struct ChainStep {
    pub webhook: Arc<Webhook>,
    /// 1 for a reinvocation, and otherwise 0.
    pub round: u8,
    pub outcome: StepOutcome,
    pub took: Option<Duration>,
    pub warnings: Vec<String>,
}

/// A reason is a clause about the webhook, such as "it declares side effects".
#[derive(Clone, Debug)]
pub enum StepOutcome {
    /// `changes` is empty if the patch sets only what is there already.
    Patched {
        patch: Value,
        changes: Vec<Change>,
    },
    Allowed,
    /// With the webhook's message.
    Denied(String),
    /// The call failed, and that ends the write. The findings give the cause.
    Failed(Vec<Finding>),
    FailedOpen(Vec<Finding>),
    /// The API server does not call it for this write.
    Skipped {
        reason: String,
        by_rules: bool,
    },
    /// The write is refused before this webhook is called.
    NotReached(String),
    /// The API server calls it, or may. admitwatch could not see what it does.
    Untried(String),
}

impl ChainStep {
    pub fn without_call(webhook: &Arc<Webhook>, outcome: StepOutcome) -> Self {
        Self { webhook: webhook.clone(), round: 0, outcome, took: None, warnings: Vec::new() }
    }

    pub fn changes(&self) -> &[Change] {
        match &self.outcome {
            StepOutcome::Patched { changes, .. } => changes,
            _ => &[],
        }
    }
}

impl StepOutcome {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Patched { .. } => "patched",
            Self::Allowed => "allowed",
            Self::Denied(_) => "denied",
            Self::Failed(_) => "failed",
            Self::FailedOpen(_) => "failed-open",
            Self::Skipped { .. } => "skipped",
            Self::NotReached(_) => "not-reached",
            Self::Untried(_) => "untried",
        }
    }

    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Patched { .. } | Self::Allowed => None,
            Self::Failed(findings) | Self::FailedOpen(findings) => {
                findings.first().map(|finding| finding.message.as_str())
            }
            Self::Denied(message) if message.is_empty() => Some("it gives no reason"),
            Self::Denied(reason)
            | Self::Skipped { reason, .. }
            | Self::NotReached(reason)
            | Self::Untried(reason) => Some(reason),
        }
    }

    pub fn ends_the_write(&self) -> bool {
        matches!(self, Self::Denied(_) | Self::Failed(_))
    }

    /// Whether the webhook may do something to a real write that this step does not show.
    pub fn is_unseen(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::FailedOpen(_) | Self::Untried(_))
    }
}

/// A finding, and the webhook that it is about. Its JSON form is a released interface.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WebhookFinding {
    #[serde(flatten)]
    pub finding: Finding,
    pub webhook: Option<String>,
}

impl WebhookFinding {
    pub fn new(webhook: &Webhook, finding: Finding) -> Self {
        Self { finding, webhook: Some(webhook.id.name.clone()) }
    }
}
