//! Which fields differ between two versions of a configuration.

use std::sync::Arc;

use crate::model::{Rule, Selector, Webhook};

/// Starts the name of a difference that changes no meaning.
pub const ORDER: &str = "only the order of ";

pub fn between(old: &[Arc<Webhook>], new: &[Arc<Webhook>]) -> Vec<String> {
    let names = |webhooks: &[Arc<Webhook>]| webhooks.iter().map(|w| w.id.name.clone()).collect();
    let mut changed =
        Vec::from_iter(list("webhooks", &names(old), &names(new), |n: &Vec<_>| sorted(n)));
    for new in new {
        if let Some(old) = old.iter().find(|old| old.id.name == new.id.name) {
            changed.extend(fields(old, new));
        }
    }
    changed.sort();
    changed.dedup();
    changed
}

fn fields(old: &Webhook, new: &Webhook) -> impl Iterator<Item = String> {
    let values = [
        ("clientConfig", old.destination != new.destination),
        ("caBundle", old.ca_bundle != new.ca_bundle),
        ("failurePolicy", old.failure_policy != new.failure_policy),
        ("timeoutSeconds", old.timeout_seconds != new.timeout_seconds),
        ("sideEffects", old.supports_dry_run != new.supports_dry_run),
        ("admissionReviewVersions", old.review_versions != new.review_versions),
        ("matchPolicy", old.matches_equivalent != new.matches_equivalent),
        ("reinvocationPolicy", old.reinvoked != new.reinvoked),
        ("versions", old.converts != new.converts),
    ];
    let lists = [
        list("rules", &old.rules, &new.rules, |rules| sorted(rules.iter().map(rule))),
        list("namespaceSelector", &old.namespace_selector, &new.namespace_selector, selector),
        list("objectSelector", &old.object_selector, &new.object_selector, selector),
        list("matchConditions", &old.match_conditions, &new.match_conditions, |conditions| {
            sorted(conditions.iter().map(|c| format!("{}: {}", c.name, c.expression)))
        }),
    ];
    let values = values.into_iter().filter(|(_, differs)| *differs).map(|(field, _)| field.into());
    values.chain(lists.into_iter().flatten())
}

fn list<T: PartialEq>(
    field: &str,
    old: &T,
    new: &T,
    unordered: impl Fn(&T) -> String,
) -> Option<String> {
    (old != new).then(|| {
        if unordered(old) == unordered(new) { format!("{ORDER}{field}") } else { field.into() }
    })
}

fn rule(rule: &Rule) -> String {
    let lists = [&rule.operations, &rule.api_groups, &rule.api_versions, &rule.resources];
    format!("{:?} {:?}", lists.map(sorted), rule.scope)
}

fn selector(selector: &Selector) -> String {
    let requirements = selector.match_expressions.iter();
    let requirements =
        requirements.map(|r| format!("{} {:?} {}", r.key, r.operator, sorted(&r.values)));
    format!("{:?} {}", selector.match_labels, sorted(requirements))
}

fn sorted(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.sort();
    items.join(",")
}
