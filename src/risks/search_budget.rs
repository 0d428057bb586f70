//! A limit on the work of the searches that compare webhooks with each other, since `serve` repeats
//! them after every change in the cluster.

use crate::{
    matching::{self, Match, Request},
    model::{AdmissionWebhook, Snapshot},
};

/// The unit is the comparison of one label. This is enough for some 300 webhooks that all match the
/// same writes.
const LIMIT: usize = 1_000_000;
const COST_PER_MATCH: usize = 8;
const COST_PER_CONDITION: usize = 200;

#[derive(Default)]
pub struct SearchBudget(usize);

impl SearchBudget {
    pub fn spend(&mut self, comparisons: usize) {
        self.0 += comparisons;
    }

    pub fn is_spent(&self) -> bool {
        self.0 > LIMIT
    }

    /// `No` once the budget is spent, so that a search which is cut short gives no false alarm.
    pub fn matches(
        &mut self,
        webhook: AdmissionWebhook<'_>,
        request: &Request,
        snapshot: &Snapshot,
    ) -> Match {
        if self.is_spent() {
            return Match::No;
        }
        self.spend(COST_PER_MATCH + COST_PER_CONDITION * webhook.admission.match_conditions.len());
        matching::decide(webhook, request, snapshot).certainty()
    }
}
