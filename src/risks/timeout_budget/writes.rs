//! The kinds of write to try, and an index of the webhooks that could match each.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::{
    matching::Request,
    model::{AdmissionWebhook, ApiResource, Operation, Origin, Rule, Scope, Snapshot},
};

/// Every served resource, and every subresource that a rule names, in any namespace.
pub fn all(snapshot: &Snapshot) -> impl Iterator<Item = Request> {
    let rules = || snapshot.admission_webhooks().flat_map(|webhook| &webhook.admission.rules);
    let mut subresources: HashMap<&str, BTreeSet<&str>> = HashMap::new();
    for (plural, sub) in rules().flat_map(|r| &r.resources).filter_map(|r| r.split_once('/')) {
        subresources.entry(plural).or_default().extend((sub != "*").then_some(sub));
    }
    // Pods go first, so that a finding about wildcards names a write that everybody knows.
    let pods = ApiResource::pods();
    let discovered = snapshot.origin == Origin::Cluster && !snapshot.resources.is_empty();
    let mut seen = HashSet::new();
    [pods]
        .into_iter()
        .chain(snapshot.resources.iter().cloned())
        .chain(rules().filter(move |_| !discovered).flat_map(named_by))
        .filter(move |r| seen.insert((r.group.clone(), r.version.clone(), r.plural.clone())))
        .flat_map(move |resource| {
            let named = subresources.get(resource.plural.as_str()).into_iter().flatten();
            let parts = [""].iter().chain(named).flat_map(|sub| WRITES.map(|write| (*sub, write)));
            let request = |(sub, operation): (&str, _)| Request {
                subresource: sub.into(),
                ..Request::new(resource.clone(), operation)
            };
            parts.map(request).collect::<Vec<_>>()
        })
}

/// CONNECT is left out, because the API server gives it no overall deadline.
const WRITES: [Operation; 3] = [Operation::Create, Operation::Update, Operation::Delete];

/// The resources that a rule names, for when there is no discovery. A `*` stays as it is, and so
/// matches only other wildcards.
fn named_by(rule: &Rule) -> impl Iterator<Item = ApiResource> {
    let version = rule.api_versions.first().map_or("*", String::as_str);
    rule.api_groups.iter().flat_map(move |group| {
        plurals(rule)
            .map(move |p| ApiResource::new(group, version, p, "", rule.scope != Scope::Cluster))
    })
}

fn plurals(rule: &Rule) -> impl Iterator<Item = &str> {
    rule.resources.iter().filter_map(|entry| entry.split('/').next())
}

/// The positions of the webhooks in the snapshot, by the API group and the resource as written in
/// their rules.
pub struct Index<'a> {
    snapshot: &'a Snapshot,
    positions: HashMap<(&'a str, &'a str), Vec<usize>>,
}

impl<'a> Index<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut positions: HashMap<_, Vec<_>> = HashMap::new();
        for (position, webhook) in snapshot.webhooks.iter().enumerate() {
            for rule in webhook.as_admission().iter().flat_map(|webhook| &webhook.admission.rules) {
                for key in
                    rule.api_groups.iter().flat_map(|g| plurals(rule).map(|p| (g.as_str(), p)))
                {
                    positions.entry(key).or_default().push(position);
                }
            }
        }
        Self { snapshot, positions }
    }

    /// The webhooks whose rules could match the resource, in the order in which they are called.
    pub fn candidates(&self, resource: &ApiResource) -> Vec<AdmissionWebhook<'a>> {
        let (group, plural) = (resource.group.as_str(), resource.plural.as_str());
        let keys = [(group, plural), (group, "*"), ("*", plural), ("*", "*")];
        let positions: BTreeSet<usize> =
            keys.iter().filter_map(|key| self.positions.get(key)).flatten().copied().collect();
        positions
            .into_iter()
            .filter_map(|p| self.snapshot.webhooks.get(p)?.as_admission())
            .collect()
    }
}
