//! Finds webhook setups that work now, but would make an outage worse. docs/risks.md describes each
//! risk.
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

use crate::model::{Finding, Snapshot, WebhookId};

pub fn evaluate(snapshot: &Snapshot) -> HashMap<WebhookId, Vec<Finding>> {
    let backends = backend_pods::of(snapshot);
    let of_one_webhook = snapshot.admission_webhooks().flat_map(|webhook| {
        let found = [
            self_deadlock::find(webhook, &backends, snapshot),
            control_plane::find(webhook, snapshot),
            single_point::find(webhook, snapshot),
        ];
        found.into_iter().flatten().map(move |finding| (webhook, finding))
    });
    let of_several = dependency_cycle::find(&backends, snapshot)
        .into_iter()
        .chain(timeout_budget::find(snapshot));
    let mut findings: HashMap<_, Vec<_>> = HashMap::new();
    for (webhook, finding) in of_one_webhook.chain(of_several) {
        let finding = finding.at(webhook.configuration.location.clone());
        findings.entry(webhook.id.clone()).or_default().push(finding);
    }
    findings
}
