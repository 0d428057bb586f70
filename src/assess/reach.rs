//! What a webhook intercepts, in a few words.

use std::collections::BTreeSet;

use crate::model::{Operation, Rule, Webhook, text};

pub(super) fn described(webhook: &Webhook) -> String {
    if let Some(crd) = &webhook.converts {
        return format!("reads and writes of {}.{}", crd.plural, crd.group);
    }
    let covered = Operation::ALL
        .into_iter()
        .filter(|&op| webhook.rules.iter().any(|rule| rule.covers_operation(op)));
    let operations: Vec<_> = covered.map(Operation::as_str).collect();
    let resources: BTreeSet<_> = webhook.rules.iter().flat_map(resources).collect();
    if operations.is_empty() || resources.is_empty() {
        return "nothing, as it has no rules".into();
    }
    let mut words = format!("{} of {}", operations.join(", "), text::list(resources, 4));
    for (lead, selector) in [
        (" in namespaces with", &webhook.namespace_selector),
        (" labelled", &webhook.object_selector),
    ] {
        if !selector.is_empty() {
            words = format!("{words}{lead} {}", text::excerpt(&selector.to_string(), 120));
        }
    }
    if !webhook.match_conditions.is_empty() {
        words.push_str(", where its conditions hold");
    }
    words
}

fn resources(rule: &Rule) -> impl Iterator<Item = String> {
    rule.api_groups.iter().flat_map(|group| {
        rule.resources.iter().map(move |resource| match (resource.as_str(), group.as_str()) {
            ("*" | "*/*", "*") => "everything".into(),
            ("*" | "*/*", "") => "every core resource".into(),
            ("*" | "*/*", group) => format!("everything in {group}"),
            (resource, "" | "*") => resource.into(),
            (resource, group) => match resource.split_once('/') {
                Some((main, sub)) => format!("{main}.{group}/{sub}"),
                None => format!("{resource}.{group}"),
            },
        })
    })
}
