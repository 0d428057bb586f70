//! Which fields differ between two versions of a configuration.

use std::{fmt, sync::Arc};

use crate::model::{Admission, Role, Rule, Selector, Webhook};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    /// This field has another value.
    Value(&'static str),
    /// This list has the same entries in another order.
    Order(&'static str),
    Recreated,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(field) => f.write_str(field),
            Self::Order(field) => write!(f, "only the order of {field}"),
            Self::Recreated => f.write_str("it is deleted and created again"),
        }
    }
}

pub fn between(old: &[Arc<Webhook>], new: &[Arc<Webhook>]) -> Vec<Difference> {
    let names = |webhooks: &[Arc<Webhook>]| webhooks.iter().map(|w| w.id.name.clone()).collect();
    let mut changed =
        Vec::from_iter(list("webhooks", &names(old), &names(new), |n: &Vec<_>| sorted(n)));
    for new in new {
        if let Some(old) = old.iter().find(|old| old.id.name == new.id.name) {
            changed.extend(of_webhook(old, new).into_iter().flatten());
        }
    }
    changed.sort();
    changed.dedup();
    changed
}

fn of_webhook(old: &Webhook, new: &Webhook) -> Vec<Option<Difference>> {
    let mut changed = vec![
        value("clientConfig", &old.destination, &new.destination),
        value("caBundle", &old.ca_bundle, &new.ca_bundle),
        value("admissionReviewVersions", &old.review_versions, &new.review_versions),
    ];
    match (&old.role, &new.role) {
        (Role::Admission(old), Role::Admission(new)) => changed.extend(of_admission(old, new)),
        _ => {
            changed.push(value("versions", &old.role, &new.role));
        }
    }
    changed
}

fn of_admission(old: &Admission, new: &Admission) -> [Option<Difference>; 9] {
    [
        value("failurePolicy", &old.failure_policy, &new.failure_policy),
        value("timeoutSeconds", &old.timeout_seconds, &new.timeout_seconds),
        value("sideEffects", &old.supports_dry_run, &new.supports_dry_run),
        value("matchPolicy", &old.matches_equivalent, &new.matches_equivalent),
        value("reinvocationPolicy", &old.reinvoked, &new.reinvoked),
        list("rules", &old.rules, &new.rules, |rules| sorted(rules.iter().map(rule))),
        list("namespaceSelector", &old.namespace_selector, &new.namespace_selector, selector),
        list("objectSelector", &old.object_selector, &new.object_selector, selector),
        list("matchConditions", &old.match_conditions, &new.match_conditions, |conditions| {
            sorted(conditions.iter().map(|c| format!("{}: {}", c.name, c.expression)))
        }),
    ]
}

fn value<T: PartialEq>(field: &'static str, old: &T, new: &T) -> Option<Difference> {
    (old != new).then_some(Difference::Value(field))
}

/// `unordered` writes a list in a form that does not depend on its order.
fn list<T: PartialEq>(
    field: &'static str,
    old: &T,
    new: &T,
    unordered: impl Fn(&T) -> String,
) -> Option<Difference> {
    let changed = value(field, old, new)?;
    Some(if unordered(old) == unordered(new) { Difference::Order(field) } else { changed })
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
