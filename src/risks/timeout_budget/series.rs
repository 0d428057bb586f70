//! How long the webhooks that one write meets can take together.

use std::collections::HashSet;

use crate::{
    matching::Match,
    model::{Code, Finding, Kind, Origin, Webhook, text},
    risks::edit::{self, Edit},
};

const BUDGET_SECONDS: u64 = 34;
const SHOWN: usize = 8;

fn seconds(webhook: &Webhook) -> u64 {
    webhook.timeout().as_secs()
}

/// A quick upper bound, which also holds for any part of `webhooks`.
pub fn may_exceed<'a>(webhooks: impl Iterator<Item = &'a Webhook>) -> bool {
    let (mut serial, mut slowest) = (0, 0);
    for webhook in webhooks {
        match webhook.id.kind {
            Kind::Mutating => serial += seconds(webhook) * (1 + u64::from(webhook.reinvoked)),
            Kind::Validating => slowest = seconds(webhook).max(slowest),
            Kind::Conversion => {}
        }
    }
    serial + slowest > BUDGET_SECONDS
}

pub struct Series<'a> {
    /// Each with the number of its calls.
    mutating: Vec<(&'a Webhook, u64)>,
    validating: Vec<&'a Webhook>,
    certainty: Match,
}

impl<'a> Series<'a> {
    /// `met` is in the order of the calls.
    pub fn new(met: impl Iterator<Item = (&'a Webhook, Match)>) -> Self {
        let (webhooks, certainties): (Vec<_>, Vec<_>) = met.unzip();
        let (mutating, mut validating): (Vec<_>, Vec<_>) =
            webhooks.into_iter().partition(|webhook| webhook.id.kind == Kind::Mutating);

        // A product's own pair is no risk: if its server hangs, the write ends at the first half.
        let ending: HashSet<_> =
            mutating.iter().filter(|w| w.fails_closed()).filter_map(|w| w.service()).collect();
        validating.retain(|webhook| !webhook.service().is_some_and(|s| ending.contains(s)));

        // A second call needs a change after the first: by a later webhook, or by another rerun.
        let reruns = mutating.iter().filter(|webhook| webhook.reinvoked).count();
        let calls = mutating.iter().zip(1..).map(|(&webhook, number)| {
            (webhook, 1 + u64::from(webhook.reinvoked && (number < mutating.len() || reruns > 1)))
        });
        let certainty = certainties.into_iter().min().unwrap_or(Match::No);
        Self { mutating: calls.collect(), validating, certainty }
    }

    /// One for each webhook in the sum, if that is over the budget.
    pub fn findings(
        &self,
        write: impl Fn() -> String,
        origin: Origin,
    ) -> Vec<(&'a Webhook, Finding)> {
        let slowest = self.validating.iter().rev().copied().max_by_key(|webhook| seconds(webhook));
        let terms: Vec<_> = self.mutating.iter().copied().chain(slowest.map(|w| (w, 1))).collect();
        let total: u64 = terms.iter().map(|(webhook, calls)| seconds(webhook) * calls).sum();
        if total <= BUDGET_SECONDS {
            return Vec::new();
        }
        let sum = terms.iter().map(|(webhook, calls)| {
            format!(
                "{} {} s{}",
                webhook.id.name,
                seconds(webhook),
                if *calls > 1 { " twice" } else { "" }
            )
        });
        let message = format!(
            "One {} {} wait {total} s for webhooks ({}), but the API server ends a write after \
             {BUDGET_SECONDS} s, even if they fail open.",
            write(),
            if self.certainty == Match::Yes { "can" } else { "may" },
            text::list(sum, SHOWN),
        );
        let fix = self.fix(terms.iter().map(|(_, calls)| calls).sum(), origin);
        let finding = Finding::new(Code::TimeoutBudgetExceeded, message, fix);
        let as_slow = self.validating.iter().filter(|w| slowest.map(seconds) == Some(seconds(w)));
        let mutating = self.mutating.iter().map(|(webhook, _)| webhook);
        mutating.chain(as_slow).map(|&webhook| (webhook, finding.clone())).collect()
    }

    fn fix(&self, calls: u64, origin: Origin) -> String {
        let share = BUDGET_SECONDS / calls.max(1);
        let all = self.mutating.iter().map(|(webhook, _)| webhook).chain(&self.validating);
        let too_long: Vec<_> = all.filter(|webhook| seconds(webhook) > share).collect();
        if share == 0 || too_long.len() > SHOWN {
            return Code::TimeoutBudgetExceeded.advice().into();
        }
        let advice =
            format!("Narrow their selectors, or give each call {share} s if it needs no more:");
        let edits = too_long.iter().map(|w| edit::spell(w, &[Edit::Timeout(share)], origin));
        [advice].into_iter().chain(edits).collect::<Vec<_>>().join("\n")
    }
}
