//! What a webhook intercepts, in a few words.

use std::collections::BTreeSet;

use crate::model::{
    Admission, BoundPolicy, FaultReach, Namespace, Operation, Operator, Requirement, ResourceList,
    Role, Rule, Selector, Webhook, text,
};

const RESOURCES_SHOWN: usize = 4;

pub fn described(webhook: &Webhook) -> String {
    let admission = match &webhook.role {
        Role::Conversion(crd) => {
            return format!("reads and writes of {}.{}", crd.plural, crd.group);
        }
        Role::AggregatedApi(api) => return format!("requests to {}", api.api_version),
        Role::Admission(admission) => admission,
    };
    of_settings(admission)
}

/// What a fault of this `reach` affects.
pub fn of_policy(bound: &BoundPolicy, reach: &FaultReach) -> String {
    let Some(policy) = &bound.policy else { return "nothing".into() };
    let mut settings = match reach {
        FaultReach::Policy => policy.constraints.included.clone(),
        _ => bound.binding.resources.narrowing(&policy.constraints),
    };
    if *reach != FaultReach::Evaluation {
        settings.match_conditions.clear();
    }
    let has_exclusions = !policy.constraints.excluded.is_empty()
        || (*reach != FaultReach::Policy && !bound.binding.resources.excluded.is_empty())
        || settings.rules.iter().any(|rule| !rule.resource_names.is_empty());
    let exceptions = match reach {
        FaultReach::BindingExceptIn(spared) if !spared.is_empty() => {
            format!(", but not in {}", text::list(spared, 4))
        }
        FaultReach::ClusterScoped => ", where that is cluster-scoped".into(),
        _ if has_exclusions => ", with exceptions".into(),
        _ => String::new(),
    };
    of_settings(&settings) + &exceptions
}

fn of_settings(admission: &Admission) -> String {
    let covered = Operation::ALL
        .into_iter()
        .filter(|&op| admission.rules.iter().any(|rule| rule.covers_operation(op)));
    let operations: Vec<_> = covered.map(Operation::as_str).collect();
    let names: BTreeSet<_> =
        admission.rules.iter().flat_map(resources).map(|(name, _)| name).collect();
    if operations.is_empty() || names.is_empty() {
        return "nothing, as it has no rules".into();
    }
    let (vital, others) = names.into_iter().partition(|name| is_vital(name));
    let listed = ResourceList { vital, others, ..ResourceList::default() };
    format!(
        "{} of {}{}",
        operations.join(", "),
        listed.described(RESOURCES_SHOWN),
        limits(admission)
    )
}

/// Describes the selectors and match conditions, in a phrase that follows a list of resources.
pub fn limits(admission: &Admission) -> String {
    let mut words = String::new();
    words.extend(namespaces(&admission.namespace_selector));
    if !admission.object_selector.is_empty() {
        words = format!(
            "{words} labelled {}",
            text::excerpt(&admission.object_selector.to_string(), 120)
        );
    }
    if !admission.match_conditions.is_empty() {
        words.push_str(", where its match conditions are true");
    }
    words
}

/// A selector on the label that holds a namespace's name is described by listing the names.
fn namespaces(selector: &Selector) -> Option<String> {
    let by_name = selector.keys().all(|key| key == Namespace::NAME_LABEL);
    let names = |names: &[String]| text::excerpt(&text::list(names, 4), 120);
    Some(match (&selector.match_expressions[..], selector.required(Namespace::NAME_LABEL)) {
        _ if selector.is_empty() => return None,
        (_, Some(only)) if by_name && selector.keys().count() == 1 => {
            format!(" in namespace{} {}", if only.len() == 1 { "" } else { "s" }, names(only))
        }
        ([Requirement { operator: Operator::NotIn, values, .. }], None) if by_name => {
            format!(" in all namespaces except {}", names(values))
        }
        _ => format!(" in namespaces with {}", text::excerpt(&selector.to_string(), 120)),
    })
}

/// The name of each resource in a rule, with its group and plural. Either may be `*`.
pub fn resources(rule: &Rule) -> impl Iterator<Item = (String, (&str, &str))> {
    rule.api_groups.iter().flat_map(|group| {
        rule.resources.iter().map(move |resource| {
            let (main, sub) = resource.split_once('/').unwrap_or((resource, ""));
            let slash = if sub.is_empty() { "" } else { "/" };
            let name = match (resource.as_str(), group.as_str()) {
                ("*" | "*/*", "*") => "all resources".into(),
                ("*" | "*/*", "") => "all core resources".into(),
                ("*" | "*/*", group) => format!("all resources in {group}"),
                (resource, "" | "*") => resource.into(),
                (_, group) => format!("{main}.{group}{slash}{sub}"),
            };
            (name, (group.as_str(), main))
        })
    })
}

/// Whether this name of a resource must never be left out of a list. It stands for pods, leases or
/// nodes, or for so much that "and 1 more" would mislead.
pub fn is_vital(name: &str) -> bool {
    let (resource, subresource) = name.split_once('/').unwrap_or((name, ""));
    let resource = resource.strip_suffix(".coordination.k8s.io").unwrap_or(resource);
    name.starts_with("all ")
        || (["pods", "leases", "nodes"].contains(&resource)
            && ["", "*", "status", "binding"].contains(&subresource))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{self, rules, selector};

    #[test]
    fn namespaces_are_named_where_the_selector_names_them() {
        let by_name = |operator, names| selector(Namespace::NAME_LABEL, operator, names);
        for (selector, expected) in [
            (json!({}), ""),
            (by_name("In", &["shop"]), " in namespace shop"),
            (json!({"matchLabels": {Namespace::NAME_LABEL: "shop"}}), " in namespace shop"),
            (by_name("NotIn", &["kube-system", "a"]), " in all namespaces except kube-system, a"),
            (selector("team", "NotIn", &["a"]), " in namespaces with team notin (a)"),
        ] {
            let fields = json!({"rules": rules("CREATE", "*", "*"), "namespaceSelector": selector});
            assert_eq!(
                described(&fixture::webhook("a", &fields)),
                format!("CREATE of all resources{expected}")
            );
        }
    }
}
