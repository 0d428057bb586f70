//! Webhooks whose timeouts, on one write, add up to more than the API server gives a request.
//!
//! `find` takes a `Snapshot`, and gives a warning for each webhook whose timeout is part of such a
//! sum. Adding up all webhooks would be a false alarm, since most never match the same write. So
//! this is a search: `writes` lists the kinds of write, `overlap` finds the labels for which
//! several selectors match at once, and `series` adds up the timeouts of those webhooks.

mod overlap;
mod series;
mod writes;

use std::collections::{BTreeMap, HashSet};

use self::{overlap::Overlap, series::Series};
use super::search_budget::SearchBudget;
use crate::{
    matching::{Match, Request},
    model::{AdmissionWebhook, Finding, Snapshot, WebhookId},
};

/// The findings, and whether the search was complete.
pub fn find(snapshot: &Snapshot) -> (Vec<(AdmissionWebhook<'_>, Finding)>, bool) {
    let mut search = Search { snapshot, budget: SearchBudget::default(), found: BTreeMap::new() };
    if series::may_exceed(&snapshot.admission_webhooks().collect::<Vec<_>>()) {
        search.run();
    }
    (search.found.into_values().collect(), !search.budget.is_spent())
}

struct Search<'a> {
    snapshot: &'a Snapshot,
    budget: SearchBudget,
    found: BTreeMap<&'a WebhookId, (AdmissionWebhook<'a>, Finding)>,
}

impl<'a> Search<'a> {
    fn run(&mut self) {
        let index = writes::Index::new(self.snapshot);
        let mut searched = HashSet::new();
        for write in writes::all(self.snapshot) {
            let mut matched = index.candidates(&write.resource);
            self.budget.spend(matched.len());
            if self.budget.is_spent() {
                return;
            }
            if !self.may_give_new_finding(&matched) {
                continue;
            }
            matched.retain(|webhook| {
                self.budget.matches(*webhook, &write, self.snapshot) != Match::No
            });
            // Two writes that match the same webhooks give the same result, unless one of the
            // webhooks has matchConditions. So the second write need not be searched.
            let has_conditions =
                matched.iter().any(|webhook| !webhook.admission.match_conditions.is_empty());
            let matched_set: Vec<_> =
                matched.iter().map(|webhook| std::ptr::from_ref(webhook.webhook)).collect();
            if has_conditions || searched.insert((matched_set, write.has_namespace_labels())) {
                self.search_labels(&write, matched);
            }
        }
    }

    fn may_give_new_finding(&self, webhooks: &[AdmissionWebhook<'_>]) -> bool {
        series::may_exceed(webhooks)
            && webhooks.iter().any(|webhook| !self.found.contains_key(&webhook.id))
    }

    fn search_labels(&mut self, write: &Request, matched: Vec<AdmissionWebhook<'a>>) {
        let mut pending = vec![Overlap::new(matched, write, self.snapshot)];
        while let Some(overlap) = pending.pop().filter(|_| !self.budget.is_spent()) {
            if !self.may_give_new_finding(&overlap.webhooks) {
                continue;
            }
            match overlap.split(&mut self.budget) {
                Some(narrower) => pending.extend(narrower.into_iter().rev()),
                None => self.apply_conditions(write, &overlap),
            }
        }
    }

    /// The selectors of all these webhooks match. Their matchConditions may still give a different
    /// result in each namespace.
    fn apply_conditions(&mut self, write: &Request, overlap: &Overlap<'a>) {
        let has_conditions =
            overlap.webhooks.iter().any(|w| !w.admission.match_conditions.is_empty());
        for request in overlap.requests(write).take(if has_conditions { usize::MAX } else { 1 }) {
            let calls =
                overlap.webhooks.iter().map(|&webhook| match *webhook.admission.match_conditions {
                    [] => (webhook, Match::Yes),
                    _ => (webhook, self.budget.matches(webhook, &request, self.snapshot)),
                });
            let series = Series::new(calls.filter(|(_, certainty)| *certainty != Match::No));
            for (webhook, finding) in
                series.findings(|| overlap.describe(&request), self.snapshot.origin)
            {
                self.found.entry(&webhook.webhook.id).or_insert((webhook, finding));
            }
            if self.budget.is_spent() || !self.may_give_new_finding(&overlap.webhooks) {
                return;
            }
        }
    }
}
