//! The keywords that the page's filter searches for each webhook, besides the text of its collapsed
//! row. filter.js does the search.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::model::{ApiResource, Role, Rule, Webhook, WebhookReport};

/// Stands for the core group, whose name is empty, in a list that spaces separate.
const CORE_GROUP: &str = "core";

pub fn of_webhook(report: &WebhookReport, served: &[ApiResource]) -> String {
    let resources = resources(&report.webhook, served);
    let mut words = BTreeSet::from([report.destination.as_str()]);
    words.extend(report.intercepts.split_whitespace());
    words.extend(resources.iter().map(String::as_str));
    for backend in &report.backends {
        words.insert(&backend.address);
        words.extend(backend.pod.iter().chain(&backend.node).map(String::as_str));
    }
    for pod in &report.unready_pods {
        words.insert(&pod.name);
        words.extend(pod.node.as_deref());
        words.extend(pod.reason.split_whitespace());
    }
    for finding in &report.findings {
        words.insert(finding.code.as_str());
        words
            .extend(finding.evidence.iter().chain([&finding.message]).flat_map(|text| names(text)));
    }
    Vec::from_iter(words).join(" ")
}

/// The words of a text that look like names or addresses. Ordinary words are left out, or a search for
/// "pods" would find every webhook whose findings mention its own pods.
fn names(text: &str) -> impl Iterator<Item = &str> {
    let words =
        text.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    words.filter(|word| word.contains(['-', '.', '/']))
}

/// Every resource that the webhook's rules name, as kubectl writes it: `deployments.apps/scale`.
pub fn resources(webhook: &Webhook, served: &[ApiResource]) -> BTreeSet<String> {
    let rules = match &webhook.role {
        Role::Conversion(crd) => return [with_group(&crd.plural, &crd.group)].into(),
        Role::AggregatedApi(api) => return [api.api_version.clone()].into(),
        Role::Admission(admission) => &admission.rules,
    };
    let mut names = BTreeSet::new();
    for (rule, entry) in rules.iter().flat_map(|r| r.resources.iter().map(move |entry| (r, entry)))
    {
        let (plural, subresource) = entry.split_at(entry.find('/').unwrap_or(entry.len()));
        // A rule pairs each of its groups with each of its resources, and most pairs do not exist.
        let found = served.iter().filter(|r| r.plural == plural && rule.covers_group(&r.group));
        let mut groups = Vec::from_iter(found.map(|resource| &resource.group));
        if groups.is_empty() {
            groups.extend(&rule.api_groups);
        }
        names.extend(groups.into_iter().map(|group| with_group(plural, group) + subresource));
    }
    names
}

/// The API groups in which the webhook intercepts every resource. `*` stands for all groups.
pub fn whole_groups(webhook: &Webhook) -> String {
    let rules = webhook.as_admission().into_iter().flat_map(|webhook| &webhook.admission.rules);
    let is_wildcard = |rule: &&Rule| rule.covers_resource("*", "");
    let groups = rules.filter(is_wildcard).flat_map(|rule| &rule.api_groups);
    Vec::from_iter(groups.map(|group| group_name(group))).join(" ")
}

/// A JSON object that gives, for each API group, the words that name one of its resources. It is sent
/// once, so that a webhook with a wildcard need not list hundreds of them.
pub fn served_resources(served: &[ApiResource]) -> String {
    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    for ApiResource { group, plural, kind, .. } in served {
        let names = groups.entry(group_name(group)).or_default();
        names.extend([plural.clone(), kind.to_lowercase()]);
    }
    let lists = groups.into_iter().map(|(group, names)| (group, Vec::from_iter(names).join(" ")));
    json!(BTreeMap::from_iter(lists)).to_string()
}

fn group_name(group: &str) -> &str {
    if group.is_empty() { CORE_GROUP } else { group }
}

fn with_group(plural: &str, group: &str) -> String {
    if group.is_empty() { plural.into() } else { format!("{plural}.{group}") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    #[test]
    fn a_rule_gives_its_resources_or_its_whole_groups() {
        let served = [ApiResource::new("apps", "v1", "deployments", "Deployment", true)];
        for (group, resource, named, whole) in [
            ("", "pods/exec", "pods/exec", ""),
            ("*", "deployments/scale", "deployments.apps/scale", ""),
            ("*", "widgets", "widgets.*", ""),
            ("", "*", "*", "core"),
            ("*", "*/*", "*.*/*", "*"),
            ("apps", "*/status", "*.apps/status", ""),
        ] {
            let rules = fixture::rules("CREATE", group, resource);
            let webhook = fixture::webhook("a", &json!({"rules": rules}));
            assert_eq!(resources(&webhook, &served), [named.to_owned()].into());
            assert_eq!(whole_groups(&webhook), whole);
        }
    }

    #[test]
    fn only_the_names_in_a_sentence_are_keywords() {
        let sentence = "Pod hook-7d9f (10.0.0.1) of shop/hook is one of two pods.";
        assert_eq!(Vec::from_iter(names(sentence)), ["hook-7d9f", "10.0.0.1", "shop/hook"]);
    }
}
