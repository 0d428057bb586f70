//! A bound on the searches that compare webhooks with each other, which run on every change.

use crate::{
    matching::{self, Match, Request},
    model::{Snapshot, Webhook},
};

/// In comparisons of one label: enough for some 300 webhooks that all meet the same writes.
const LIMIT: usize = 1_000_000;
const PER_MATCH: usize = 8;
const PER_CONDITION: usize = 200;

#[derive(Default)]
pub struct Effort(usize);

impl Effort {
    pub fn spend(&mut self, comparisons: usize) {
        self.0 += comparisons;
    }

    pub fn is_spent(&self) -> bool {
        self.0 > LIMIT
    }

    /// `No` once the effort is spent, so that a search which is cut short invents nothing.
    pub fn matches(&mut self, webhook: &Webhook, request: &Request, snapshot: &Snapshot) -> Match {
        if self.is_spent() {
            return Match::No;
        }
        self.spend(PER_MATCH + PER_CONDITION * webhook.match_conditions.len());
        matching::matches(webhook, request, snapshot)
    }
}
