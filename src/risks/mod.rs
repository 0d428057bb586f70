//! Finds webhook setups that work now, but would make an outage worse. docs/reference/risks.md
//! describes each risk.
//!
//! `evaluate` takes a `Snapshot` and gives the warnings of each webhook. It calls nothing, so it works
//! on manifests too. A configuration that keeps changing shows only over time, so `serve` keeps a
//! `Churn` across snapshots.

mod backend_pods;
mod churn;
mod control_plane;
mod dependency_cycle;
mod difference;
mod edit;
mod search_budget;
mod self_deadlock;
mod single_point;
#[cfg(test)]
mod tests;
mod timeout_budget;
mod users;

use std::collections::HashMap;

pub use backend_pods::{BackendPods, can_block_pods};
pub use churn::Churn;
pub use users::pod_creator;

use crate::model::{Code, Finding, Snapshot, WebhookId};

#[derive(Default)]
pub struct Risks {
    pub of_webhooks: HashMap<WebhookId, Vec<Finding>>,
    /// Says which search ran out of its budget, if one did.
    pub note: Option<String>,
}

pub fn evaluate(snapshot: &Snapshot) -> Risks {
    let backends = backend_pods::of(snapshot);
    let of_one_webhook = snapshot.admission_webhooks().flat_map(|webhook| {
        let found = [
            self_deadlock::find(webhook, &backends, snapshot),
            control_plane::find(webhook, snapshot),
            single_point::find(webhook, snapshot),
        ];
        found.into_iter().flatten().map(move |finding| (webhook, finding))
    });
    let (cycles, has_all_cycles) = dependency_cycle::find(&backends, snapshot);
    let (sums, has_all_sums) = timeout_budget::find(snapshot);
    let of_several = cycles.into_iter().chain(sums);
    let mut findings: HashMap<_, Vec<_>> = HashMap::new();
    for (webhook, finding) in of_one_webhook.chain(of_several) {
        let finding = finding.at(webhook.configuration.location.clone());
        findings.entry(webhook.id.clone()).or_insert_with(|| Vec::with_capacity(1)).push(finding);
    }
    let searches =
        [(Code::DependencyCycle, has_all_cycles), (Code::TimeoutBudgetExceeded, has_all_sums)];
    let cut_short: Vec<_> = searches
        .iter()
        .filter(|(_, is_complete)| !is_complete)
        .map(|(code, _)| code.as_str())
        .collect();
    let note = cut_short.first().map(|_| {
        format!(
            "There are too many webhooks to compare them all, so warnings of {} may be missing.",
            cut_short.join(" and ")
        )
    });
    Risks { of_webhooks: findings, note }
}
