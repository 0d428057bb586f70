//! A webhook's `rules` and `matchPolicy`.

use super::{Match, Request};
use crate::model::{ApiResource, Rule, Snapshot, Webhook};

/// Webhook configurations and admission policies meet no webhook, so that a bad one can be removed.
const EXEMPT_GROUP: &str = "admissionregistration.k8s.io";

pub fn exact(webhook: &Webhook, request: &Request) -> bool {
    rules_for(webhook, request).any(|rule| covers(rule, &request.resource))
}

/// Whether a rule names the same stored objects under another served version or group.
pub fn equivalent(webhook: &Webhook, request: &Request, snapshot: &Snapshot) -> Match {
    let resource = &request.resource;
    let groups: &[&str] = match (resource.group.as_str(), resource.plural.as_str()) {
        ("" | "events.k8s.io", "events") => &["", "events.k8s.io"],
        (group, _) => &[group],
    };
    let served = snapshot
        .resources
        .iter()
        .filter(|other| other.plural == resource.plural && groups.contains(&other.group.as_str()));
    rules_for(webhook, request)
        .filter(|rule| webhook.matches_equivalent && groups.iter().any(|g| rule.covers_group(g)))
        .map(|rule| match served.clone().next() {
            Some(_) => served.clone().any(|other| covers(rule, other)).into(),
            None => Match::Maybe,
        })
        .max()
        .unwrap_or(Match::No)
}

/// The rules that cover the request in all but its group and version.
fn rules_for<'a>(webhook: &'a Webhook, request: &Request) -> impl Iterator<Item = &'a Rule> {
    let resource = &request.resource;
    webhook.rules.iter().filter(move |rule| {
        rule.covers_operation(request.operation)
            && rule.covers_resource(&resource.plural, &request.subresource)
            && rule.covers_scope(resource.namespaced)
            && resource.group != EXEMPT_GROUP
    })
}

fn covers(rule: &Rule, resource: &ApiResource) -> bool {
    rule.covers_group(&resource.group) && rule.covers_version(&resource.version)
}
