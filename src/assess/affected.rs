//! The resources whose writes a broken webhook affects, and whether a cluster can do without them.

use std::collections::BTreeSet;

use super::scope;
use crate::{
    matching::{self, Request},
    model::{
        AdmissionWebhook, ApiResource, Operation, Origin, ResourceList, Rule, Snapshot, Webhook,
    },
};

/// Without these writes a cluster stops: nothing starts, controllers lose their leadership, and nodes
/// are taken for dead.
fn vital_writes() -> Vec<Request> {
    use Operation::{Create, Update};
    let pods = ApiResource::pods();
    let leases = ApiResource::new("coordination.k8s.io", "v1", "leases", "Lease", true);
    let nodes = ApiResource::new("", "v1", "nodes", "Node", false);
    let whole =
        [&pods, &leases, &nodes].map(|resource| [(resource, "", Create), (resource, "", Update)]);
    let parts = [(&pods, "binding", Create), (&pods, "status", Update), (&nodes, "status", Update)];
    let writes =
        whole.into_iter().flatten().chain(parts).map(|(resource, subresource, operation)| {
            Request { subresource: subresource.into(), ..Request::new(resource.clone(), operation) }
        });
    writes.collect()
}

/// The resources whose writes call any of these webhooks. A rule lists every pair of its groups and
/// resources, so the pairs that the cluster does not serve are left out, unless no others remain.
pub fn resources_of(webhooks: &[&Webhook], snapshot: &Snapshot) -> ResourceList {
    let admission = || webhooks.iter().filter_map(|webhook| webhook.as_admission());
    let mut vital: Vec<String> = Vec::new();
    for write in vital_writes() {
        let Request { resource: ApiResource { plural, .. }, subresource, .. } = &write;
        if !vital.contains(plural) && admission().any(|webhook| may_call(webhook, &write, snapshot))
        {
            vital.push(if subresource.is_empty() {
                plural.clone()
            } else {
                format!("{plural}/{subresource}")
            });
        }
    }
    let rules = admission().flat_map(|webhook| &webhook.admission.rules);
    let named: BTreeSet<_> = rules
        .flat_map(|rule| scope::resources(rule).map(move |named| (named, only_deletes(rule))))
        .collect();
    let (served, gone): (Vec<_>, Vec<_>) = named
        .into_iter()
        .partition(|((_, (group, plural)), _)| may_be_served(group, plural, snapshot));
    let converted = webhooks.iter().filter_map(|webhook| webhook.converts());
    let mut others: Vec<_> = converted.map(|crd| format!("{}.{}", crd.plural, crd.group)).collect();
    let are_gone = served.is_empty() && others.is_empty() && !gone.is_empty();
    for ((name, _), only_deletes) in if are_gone { gone } else { served } {
        let list = if scope::is_vital(&name) { &mut vital } else { &mut others };
        let name = name
            .strip_suffix(".coordination.k8s.io")
            .filter(|&short| short == "leases")
            .unwrap_or(&name);
        if !list.iter().any(|listed| listed == name) {
            list.push(if only_deletes { format!("the deletion of {name}") } else { name.into() });
        }
    }
    let mut each_limit =
        webhooks.iter().map(|w| w.as_admission().map(|w| scope::limits(w.admission)));
    let first = each_limit.next().flatten();
    let only_where = first.filter(|first| each_limit.all(|other| other.as_ref() == Some(first)));
    ResourceList { vital, others, are_gone, only_where: only_where.unwrap_or_default() }
}

fn only_deletes(rule: &Rule) -> bool {
    rule.operations == [Operation::Delete.as_str()]
}

fn may_call(webhook: AdmissionWebhook<'_>, write: &Request, snapshot: &Snapshot) -> bool {
    matching::decide(webhook, write, snapshot).may_call()
}

/// Manifests do not show what the cluster serves, so every resource then counts as served.
fn may_be_served(group: &str, plural: &str, snapshot: &Snapshot) -> bool {
    let fits = |wanted: &str, served: &str| wanted == "*" || wanted == served;
    snapshot.origin == Origin::Files
        || snapshot.resources.is_empty()
        || snapshot.resources.iter().any(|r| fits(group, &r.group) && fits(plural, &r.plural))
}

pub fn selects_a_namespace(webhook: &Webhook, snapshot: &Snapshot) -> bool {
    let namespaces = snapshot.namespaces.as_ref().filter(|_| snapshot.origin == Origin::Cluster);
    namespaces.zip(webhook.as_admission()).is_none_or(|(all, webhook)| {
        all.values().any(|one| webhook.admission.namespace_selector.matches(&one.labels))
    })
}

/// Whether it is called for nodes, or for the pods or leases of some namespace that exists.
pub fn meets_vital_writes(webhook: &Webhook, snapshot: &Snapshot) -> bool {
    let Some(admission) = webhook.as_admission() else { return false };
    vital_writes().iter().any(|write| {
        may_call(admission, write, snapshot)
            && (!write.resource.namespaced || selects_a_namespace(webhook, snapshot))
    })
}

/// The group of a CRD must have a dot, and needs the approval of Kubernetes if it ends in k8s.io.
pub fn covers_built_in_group(webhook: &Webhook) -> bool {
    let rules = webhook.as_admission().into_iter().flat_map(|webhook| &webhook.admission.rules);
    let mut groups = rules.flat_map(|rule| &rule.api_groups);
    groups.any(|group| !group.contains('.') || group.ends_with(".k8s.io"))
}
