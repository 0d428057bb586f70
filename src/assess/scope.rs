//! What a webhook intercepts, in a few words.

use std::collections::BTreeSet;

use crate::{
    matching::{self, Request},
    model::{
        Admission, AdmissionWebhook, ApiResource, Namespace, Operation, Operator, Origin,
        Requirement, ResourceList, Role, Rule, Selector, Snapshot, Webhook, text,
    },
};

const RESOURCES_SHOWN: usize = 4;

/// Without these a cluster stops: nothing starts, controllers lose their leadership, and nodes are
/// taken for dead. Each comes with its name in a list of resources.
fn vital_resources() -> [(ApiResource, &'static str); 3] {
    [
        (ApiResource::pods(), "pods"),
        (
            ApiResource::new("coordination.k8s.io", "v1", "leases", "Lease", true),
            "leases.coordination.k8s.io",
        ),
        (ApiResource::new("", "v1", "nodes", "Node", false), "nodes"),
    ]
}

pub fn described(webhook: &Webhook) -> String {
    let admission = match &webhook.role {
        Role::Conversion(crd) => {
            return format!("reads and writes of {}.{}", crd.plural, crd.group);
        }
        Role::Admission(admission) => admission,
    };
    let covered = Operation::ALL
        .into_iter()
        .filter(|&op| admission.rules.iter().any(|rule| rule.covers_operation(op)));
    let operations: Vec<_> = covered.map(Operation::as_str).collect();
    let names: BTreeSet<_> =
        admission.rules.iter().flat_map(resources).map(|(name, _)| name).collect();
    if operations.is_empty() || names.is_empty() {
        return "nothing, as it has no rules".into();
    }
    let is_vital = |name: &String| {
        name.starts_with("all ") || vital_resources().iter().any(|(_, vital)| vital == name)
    };
    let (vital, others) = names.into_iter().partition(is_vital);
    let listed = ResourceList { vital, others, ..ResourceList::default() };
    format!(
        "{} of {}{}",
        operations.join(", "),
        listed.described(RESOURCES_SHOWN),
        limits(admission)
    )
}

/// The words for the selectors and match conditions, to follow a list of resources.
fn limits(admission: &Admission) -> String {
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
fn resources(rule: &Rule) -> impl Iterator<Item = (String, (&str, &str))> {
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

/// The resources whose writes call any of these webhooks. A rule lists every pair of its groups and
/// resources, so the pairs that the cluster does not serve are left out, unless no others remain.
pub fn resources_of(webhooks: &[&Webhook], snapshot: &Snapshot) -> ResourceList {
    let admission = || webhooks.iter().filter_map(|webhook| webhook.as_admission());
    let vital = vital_resources().into_iter().filter(|(resource, _)| {
        admission().any(|webhook| may_be_called_for(webhook, resource, snapshot))
    });
    let vital: Vec<String> = vital.map(|(_, name)| name.into()).collect();
    let named: BTreeSet<_> =
        admission().flat_map(|webhook| &webhook.admission.rules).flat_map(resources).collect();
    let (served, gone): (Vec<_>, Vec<_>) =
        named.into_iter().partition(|(_, (group, plural))| may_be_served(group, plural, snapshot));
    let converted = webhooks.iter().filter_map(|webhook| webhook.converts());
    let converted: Vec<_> = converted.map(|crd| format!("{}.{}", crd.plural, crd.group)).collect();
    let are_gone = served.is_empty() && converted.is_empty() && !gone.is_empty();
    let is_listed_as_vital = |name: &str| {
        vital
            .iter()
            .any(|vital| vital == name || vital.strip_suffix(".coordination.k8s.io") == Some(name))
    };
    let names = if are_gone { gone } else { served }.into_iter().map(|(name, _)| name);
    let mut others: Vec<_> =
        names.filter(|name| !is_listed_as_vital(name)).chain(converted).collect();
    others.dedup();
    let mut each_limit = webhooks.iter().map(|w| w.as_admission().map(|w| limits(w.admission)));
    let first = each_limit.next().flatten();
    let only_where = first.filter(|first| each_limit.all(|other| other.as_ref() == Some(first)));
    ResourceList { vital, others, are_gone, only_where: only_where.unwrap_or_default() }
}

fn may_be_called_for(
    webhook: AdmissionWebhook<'_>,
    resource: &ApiResource,
    snapshot: &Snapshot,
) -> bool {
    [Operation::Create, Operation::Update, Operation::Delete].into_iter().any(|operation| {
        matching::decide(webhook, &Request::new(resource.clone(), operation), snapshot).may_call()
    })
}

/// Manifests tell nothing of what the cluster serves.
fn may_be_served(group: &str, plural: &str, snapshot: &Snapshot) -> bool {
    let fits = |wanted: &str, served: &str| wanted == "*" || wanted == served;
    snapshot.origin == Origin::Files
        || snapshot.resources.is_empty()
        || snapshot.resources.iter().any(|r| fits(group, &r.group) && fits(plural, &r.plural))
}

/// Whether it is called for nodes, or for the pods or leases of some namespace that exists.
pub fn meets_vital_writes(webhook: &Webhook, snapshot: &Snapshot) -> bool {
    let Some(webhook) = webhook.as_admission() else { return false };
    let selector = &webhook.admission.namespace_selector;
    let namespaces = snapshot.namespaces.as_ref().filter(|_| snapshot.origin == Origin::Cluster);
    let selects_a_namespace =
        || namespaces.is_none_or(|all| all.values().any(|one| selector.matches(&one.labels)));
    vital_resources().iter().any(|(resource, _)| {
        may_be_called_for(webhook, resource, snapshot)
            && (!resource.namespaced || selects_a_namespace())
    })
}

/// The group of a CRD must have a dot, and needs the approval of Kubernetes if it ends in k8s.io.
pub fn covers_built_in_group(webhook: &Webhook) -> bool {
    let rules = webhook.as_admission().into_iter().flat_map(|webhook| &webhook.admission.rules);
    rules
        .flat_map(|rule| &rule.api_groups)
        .any(|group| !group.contains('.') || group.ends_with(".k8s.io"))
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
