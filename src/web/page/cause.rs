//! A cause and an active bypass, as the page shows them.

use std::collections::HashSet;

use jiff::Timestamp;

use super::ids;
use crate::model::{ActiveBypass, FailurePolicy, RootCause, Status, text};

pub struct CauseRow<'a> {
    pub cause: &'a RootCause,
    pub id: String,
    pub age: Option<String>,
}

impl<'a> CauseRow<'a> {
    /// The ID of a backend's first cause leaves out the code, because a crash loop changes its code
    /// with every restart and its row must stay open. Further causes of that backend have the code in
    /// their ID.
    pub fn all(causes: &'a [RootCause], now: Timestamp) -> Vec<Self> {
        let mut taken = HashSet::new();
        let rows = causes.iter().map(|cause| {
            let mut id = ids::of_backend("cause", &cause.backend);
            if !taken.insert(id.clone()) {
                id = format!("{id}_{}", cause.finding.code.as_str());
            }
            Self { cause, id, age: cause.since.map(|since| text::age(since, now)) }
        });
        rows.collect()
    }

    pub fn fails_closed(&self) -> bool {
        self.cause.failure_policy == FailurePolicy::Fail
    }

    /// The CSS class that gives its colour. It is red only if the cause blocks every write that its
    /// webhooks match.
    pub fn tone(&self) -> &'static str {
        if self.fails_closed() && self.cause.status == Status::Failing {
            "error"
        } else {
            "warning"
        }
    }

    /// The ID of the folded part that holds the bypass commands.
    pub fn bypass_commands_id(&self) -> String {
        format!("{}_bypass", self.id)
    }
}

pub struct BypassNotice<'a> {
    pub bypass: &'a ActiveBypass,
    pub id: String,
    pub age: Option<String>,
}

impl<'a> BypassNotice<'a> {
    pub fn new(bypass: &'a ActiveBypass, now: Timestamp) -> Self {
        let age = bypass.since.map(|since| text::age(since, now));
        Self { bypass, id: ids::of_backend("bypass", &bypass.backend), age }
    }

    /// The label of its commands. It is "fix" if a bypass annotation cannot be read, because the
    /// commands then only show that annotation and undo nothing.
    pub fn name_of_fix(&self) -> &'static str {
        let mut applied = self.bypass.webhooks.iter().filter_map(|w| w.webhook.applied_bypass());
        if applied.all(|applied| applied.unreadable_annotation.is_none()) { "undo" } else { "fix" }
    }
}
