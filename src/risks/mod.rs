//! What works today and would make tomorrow's outage worse. docs/risks.md describes each risk.

mod backend_pods;
mod churn;
mod control_plane;
mod dependency_cycle;
mod difference;
mod edit;
mod effort;
mod self_deadlock;
mod single_point;
#[cfg(test)]
mod tests;
mod timeout_budget;
mod users;

use std::collections::HashMap;

pub use churn::Churn;

use crate::{
    matching::Match,
    model::{Finding, Snapshot, WebhookId},
};

/// Every risk that one snapshot shows. Churn needs a history, and has `Churn` to keep it.
pub fn evaluate(snapshot: &Snapshot) -> HashMap<WebhookId, Vec<Finding>> {
    let backends = backend_pods::of(snapshot);
    let alone = snapshot.webhooks.iter().flat_map(|webhook| {
        let found = [
            self_deadlock::find(webhook, &backends, snapshot),
            control_plane::find(webhook, snapshot),
            single_point::find(webhook, snapshot),
        ];
        found.into_iter().flatten().map(|finding| (&**webhook, finding))
    });
    let together = dependency_cycle::find(&backends, snapshot)
        .into_iter()
        .chain(timeout_budget::find(snapshot));
    let mut findings: HashMap<_, Vec<_>> = HashMap::new();
    for (webhook, finding) in alone.chain(together) {
        let finding = finding.at(webhook.configuration.location.clone());
        findings.entry(webhook.id.clone()).or_default().push(finding);
    }
    findings
}

fn intercepts(certainty: Match) -> &'static str {
    if certainty == Match::Yes { "intercepts" } else { "may intercept" }
}
