//! The finding for webhooks that match one write, and take too long together.

use std::{collections::HashSet, time::Duration};

use crate::{
    matching::{self, Match},
    model::{AdmissionWebhook, Code, Finding, Fix, Kind, Origin, text},
    risks::edit::{self, Edit},
};

/// The API server ends a write after this long, whatever the timeouts of its webhooks.
const BUDGET: Duration = Duration::from_secs(34);
const MAX_WEBHOOKS_SHOWN: usize = 8;

/// If this is false, no subset of `webhooks` exceeds the budget either.
pub fn may_exceed(webhooks: &[AdmissionWebhook<'_>]) -> bool {
    matching::longest_wait(webhooks) > BUDGET
}

pub struct Series<'a> {
    chain: Vec<AdmissionWebhook<'a>>,
    certainty: Match,
}

impl<'a> Series<'a> {
    /// `matched` is in the order of the calls.
    pub fn new(matched: impl Iterator<Item = (AdmissionWebhook<'a>, Match)>) -> Self {
        let (mut chain, certainties): (Vec<_>, Vec<_>) = matched.unzip();
        // If a server with a fail-closed mutating webhook hangs, the write ends there. So the timeout of
        // a validating webhook on the same server is never added to it.
        let mutating = chain.iter().filter(|w| w.id.kind == Kind::Mutating && w.fails_closed());
        let fail_closed_services: HashSet<_> =
            mutating.filter_map(|w| w.webhook.service()).collect();
        chain.retain(|w| {
            w.id.kind == Kind::Mutating
                || !w.service().is_some_and(|s| fail_closed_services.contains(s))
        });
        Self { chain, certainty: certainties.into_iter().min().unwrap_or(Match::No) }
    }

    /// If the timeouts add up to more than the budget, one finding for each webhook that adds to
    /// the sum. `write` describes the write.
    pub fn findings(
        &self,
        write: impl Fn() -> String,
        origin: Origin,
    ) -> Vec<(AdmissionWebhook<'a>, Finding)> {
        let total = matching::longest_wait(&self.chain);
        if total <= BUDGET {
            return Vec::new();
        }
        let terms: Vec<_> = matching::calls_in_series(&self.chain).collect();
        let sum = terms.iter().map(|(webhook, calls)| {
            let twice = if *calls > 1 { " twice" } else { "" };
            format!("{} {} s{twice}", webhook.id.name, webhook.timeout().as_secs())
        });
        let message = format!(
            "One {} {} wait {} s for webhooks ({}), but the API server ends a write after {} s, even if \
             they fail open.",
            write(),
            if self.certainty == Match::Yes { "can" } else { "may" },
            total.as_secs(),
            text::list(sum, MAX_WEBHOOKS_SHOWN),
            BUDGET.as_secs(),
        );
        let fix = self.fix(terms.iter().map(|(_, calls)| calls).sum(), origin);
        let finding = Finding::new(Code::TimeoutBudgetExceeded, message, fix);
        // Validating webhooks run in parallel, so only the longest timeout counts. Every webhook
        // that has this timeout gets the finding.
        let slowest = terms.last().map(|(webhook, _)| webhook.timeout());
        let in_sum = self
            .chain
            .iter()
            .filter(|w| w.id.kind == Kind::Mutating || Some(w.timeout()) == slowest);
        in_sum.map(|&webhook| (webhook, finding.clone())).collect()
    }

    fn fix(&self, calls: u32, origin: Origin) -> Fix {
        let share = (BUDGET / calls.max(1)).as_secs();
        let too_long: Vec<_> =
            self.chain.iter().filter(|w| w.timeout().as_secs() > share).collect();
        if share == 0 || too_long.len() > MAX_WEBHOOKS_SHOWN {
            return Code::TimeoutBudgetExceeded.advice().into();
        }
        let advice =
            format!("Narrow their selectors, or give each call {share} s if it needs no more:");
        let edits = too_long.into_iter().map(|&w| edit::step(w, &[Edit::Timeout(share)], origin));
        edits.fold(Fix::say(advice), Fix::then)
    }
}
