//! Fail-closed webhooks that must admit each other's pods.

use std::collections::{BTreeMap, HashMap, VecDeque, hash_map::Entry};

use super::{
    backend_pods::{Backends, guards_pods},
    edit::{self, Edit},
    effort::Effort,
    intercepts,
};
use crate::{
    matching::Match,
    model::{Code, Finding, Namespace, ObjectRef, Snapshot, Webhook, text},
};

/// `webhook`, which runs behind `server`, intercepts the pods behind `blocked`.
#[derive(Clone, Copy)]
struct Block<'a> {
    webhook: &'a Webhook,
    server: &'a ObjectRef,
    blocked: &'a ObjectRef,
    certainty: Match,
}

/// For each Service, the blocks on its pods.
type Graph<'a> = BTreeMap<&'a ObjectRef, Vec<Block<'a>>>;

pub fn find<'a>(backends: &Backends<'a>, snapshot: &'a Snapshot) -> Vec<(&'a Webhook, Finding)> {
    let graph = graph(backends, snapshot);
    let mut effort = Effort::default();
    let guards = snapshot.webhooks.iter().filter(|webhook| guards_pods(webhook));
    guards
        .filter_map(|webhook| {
            let cycle = shortest_cycle(webhook, &graph, &mut effort)?;
            Some((&**webhook, finding(&cycle, snapshot)?))
        })
        .collect()
}

fn graph<'a>(backends: &Backends<'a>, snapshot: &'a Snapshot) -> Graph<'a> {
    let mut by_namespace: HashMap<&str, Vec<_>> = HashMap::new();
    for backend in backends {
        by_namespace.entry(&backend.0.namespace).or_default().push(backend);
    }
    let (mut graph, mut effort) = (Graph::new(), Effort::default());
    for webhook in snapshot.webhooks.iter().filter(|webhook| guards_pods(webhook)) {
        let Some(server) = webhook.service().filter(|_| !effort.is_spent()) else { continue };
        let in_reach: Vec<_> = match webhook.namespace_selector.required(Namespace::NAME_LABEL) {
            Some(names) => names
                .iter()
                .filter_map(|n| by_namespace.get(n.as_str()))
                .flatten()
                .copied()
                .collect(),
            None => backends.iter().collect(),
        };
        for (&blocked, pods) in in_reach.into_iter().filter(|(id, _)| **id != server) {
            let certainty = pods.intercepted_by(webhook, |r| effort.matches(webhook, r, snapshot));
            if certainty != Match::No {
                graph.entry(blocked).or_default().push(Block {
                    webhook,
                    server,
                    blocked,
                    certainty,
                });
            }
        }
    }
    graph
}

/// Follows what the webhook's own pods wait for, until that is the webhook again.
/// The cycle starts with the webhook's block.
fn shortest_cycle<'a>(
    webhook: &'a Webhook,
    graph: &Graph<'a>,
    effort: &mut Effort,
) -> Option<Vec<Block<'a>>> {
    let home = webhook.service()?;
    let mut reached_by: HashMap<&ObjectRef, Block<'a>> = HashMap::new();
    let mut queue = VecDeque::from([home]);
    while let Some(service) = queue.pop_front().filter(|_| !effort.is_spent()) {
        let blocks = graph.get(service).map(Vec::as_slice).unwrap_or_default();
        effort.spend(blocks.len() + 1);
        if let Some(own) = blocks.iter().find(|block| std::ptr::eq(block.webhook, webhook)) {
            return Some(
                std::iter::successors(Some(own), |b| reached_by.get(b.blocked)).copied().collect(),
            );
        }
        for block in blocks.iter().filter(|block| block.server != home) {
            if let Entry::Vacant(entry) = reached_by.entry(block.server) {
                entry.insert(*block);
                queue.push_back(block.server);
            }
        }
    }
    None
}

fn finding(cycle: &[Block<'_>], snapshot: &Snapshot) -> Option<Finding> {
    let (own, others) = cycle.split_first()?;
    let message = format!(
        "It fails closed and {} the creation of the pods behind Service {}, while its own pods \
         wait for {}. Once all of them are down, none can start.",
        intercepts(own.certainty),
        own.blocked,
        text::list(others.iter().rev().map(|block| &block.webhook.id.name), 4),
    );
    let advice =
        format!("One exemption breaks the cycle, such as of namespace {}:", own.blocked.namespace);
    let edits = [Edit::ExemptNamespaces(vec![&own.blocked.namespace])];
    let fix = edit::fix(&advice, own.webhook, &edits, snapshot.origin);
    let links = cycle.iter().take(8).map(|Block { webhook, blocked, certainty, .. }| {
        format!("{} {} the pods of {blocked}", webhook.id.name, intercepts(*certainty))
    });
    Some(Finding::new(Code::DependencyCycle, message, fix).with_evidence(links))
}
