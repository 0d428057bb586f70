//! Webhooks whose timeouts, on one write, add up to more than the API server gives a request.

mod overlap;
mod series;
mod writes;

use std::collections::{BTreeMap, HashSet};

use self::{overlap::Overlap, series::Series};
use super::effort::Effort;
use crate::{
    matching::{Match, Request},
    model::{Finding, Snapshot, Webhook, WebhookId},
};

pub fn find(snapshot: &Snapshot) -> Vec<(&Webhook, Finding)> {
    let mut search = Search { snapshot, effort: Effort::default(), found: BTreeMap::new() };
    if series::may_exceed(snapshot.webhooks.iter().map(|webhook| &**webhook)) {
        search.run();
    }
    search.found.into_values().collect()
}

struct Search<'a> {
    snapshot: &'a Snapshot,
    effort: Effort,
    found: BTreeMap<&'a WebhookId, (&'a Webhook, Finding)>,
}

impl<'a> Search<'a> {
    fn run(&mut self) {
        let index = writes::Index::new(self.snapshot);
        let mut searched = HashSet::new();
        for write in writes::all(self.snapshot) {
            let mut met = index.candidates(&write.resource);
            self.effort.spend(met.len());
            if self.effort.is_spent() {
                return;
            }
            if !self.is_promising(&met) {
                continue;
            }
            met.retain(|webhook| self.effort.matches(webhook, &write, self.snapshot) != Match::No);
            // Only a condition can tell two writes apart that meet the same rules.
            let has_conditions = met.iter().any(|webhook| !webhook.match_conditions.is_empty());
            let same: Vec<_> = met.iter().map(|webhook| std::ptr::from_ref(*webhook)).collect();
            if has_conditions || searched.insert((same, write.has_namespace_labels())) {
                self.search_labels(&write, met);
            }
        }
    }

    /// Whether some of these could exceed the budget, and give a finding that is not yet made.
    fn is_promising(&self, webhooks: &[&Webhook]) -> bool {
        series::may_exceed(webhooks.iter().copied())
            && webhooks.iter().any(|webhook| !self.found.contains_key(&webhook.id))
    }

    fn search_labels(&mut self, write: &Request, met: Vec<&'a Webhook>) {
        let mut pending = vec![Overlap::new(met, write, self.snapshot)];
        while let Some(overlap) = pending.pop().filter(|_| !self.effort.is_spent()) {
            if !self.is_promising(&overlap.webhooks) {
                continue;
            }
            match overlap.split(&mut self.effort) {
                Some(narrower) => pending.extend(narrower.into_iter().rev()),
                None => self.apply_conditions(write, &overlap),
            }
        }
    }

    /// The selectors of all these webhooks agree. Their conditions may still differ by namespace.
    fn apply_conditions(&mut self, write: &Request, overlap: &Overlap<'a>) {
        let has_conditions = overlap.webhooks.iter().any(|w| !w.match_conditions.is_empty());
        for request in overlap.requests(write).take(if has_conditions { usize::MAX } else { 1 }) {
            let calls = overlap.webhooks.iter().map(|&webhook| match *webhook.match_conditions {
                [] => (webhook, Match::Yes),
                _ => (webhook, self.effort.matches(webhook, &request, self.snapshot)),
            });
            let series = Series::new(calls.filter(|(_, certainty)| *certainty != Match::No));
            for (webhook, finding) in
                series.findings(|| overlap.describe(&request), self.snapshot.origin)
            {
                self.found.entry(&webhook.id).or_insert((webhook, finding));
            }
            if self.effort.is_spent() || !self.is_promising(&overlap.webhooks) {
                return;
            }
        }
    }
}
