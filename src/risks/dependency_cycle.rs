//! Fail-closed webhooks that must admit each other's pods.

use std::collections::{BTreeMap, HashMap, VecDeque, hash_map::Entry};

use super::{
    backend_pods::{Backends, can_block_pods},
    edit::{self, Edit},
    search_budget::SearchBudget,
};
use crate::{
    matching::Match,
    model::{AdmissionWebhook, Code, Finding, Namespace, ObjectRef, Snapshot, text},
};

/// `webhook`, which runs behind `webhook_service`, intercepts the pods behind `blocked`.
#[derive(Clone, Copy)]
struct Block<'a> {
    webhook: AdmissionWebhook<'a>,
    webhook_service: &'a ObjectRef,
    blocked: &'a ObjectRef,
    certainty: Match,
}

/// For each Service, the webhooks that intercept the creation of its pods.
type Graph<'a> = BTreeMap<&'a ObjectRef, Vec<Block<'a>>>;

/// The findings, and whether the search was complete.
pub fn find<'a>(
    backends: &Backends<'a>,
    snapshot: &'a Snapshot,
) -> (Vec<(AdmissionWebhook<'a>, Finding)>, bool) {
    let (mut budget_of_graph, mut budget) = (SearchBudget::default(), SearchBudget::default());
    let graph = graph(backends, snapshot, &mut budget_of_graph);
    let blocking = snapshot.admission_webhooks().filter(|webhook| can_block_pods(*webhook));
    let found = blocking
        .filter_map(|webhook| {
            let cycle = shortest_cycle(webhook, &graph, &mut budget)?;
            Some((webhook, finding(&cycle, snapshot)?))
        })
        .collect();
    (found, !budget_of_graph.is_spent() && !budget.is_spent())
}

fn graph<'a>(
    backends: &Backends<'a>,
    snapshot: &'a Snapshot,
    budget: &mut SearchBudget,
) -> Graph<'a> {
    let mut by_namespace: HashMap<&str, Vec<_>> = HashMap::new();
    for backend in backends {
        by_namespace.entry(&backend.0.namespace).or_default().push(backend);
    }
    let mut graph = Graph::new();
    for webhook in snapshot.admission_webhooks().filter(|webhook| can_block_pods(*webhook)) {
        let Some(webhook_service) = webhook.webhook.service().filter(|_| !budget.is_spent()) else {
            continue;
        };
        let selected: Vec<_> =
            match webhook.admission.namespace_selector.required(Namespace::NAME_LABEL) {
                Some(names) => names
                    .iter()
                    .filter_map(|n| by_namespace.get(n.as_str()))
                    .flatten()
                    .copied()
                    .collect(),
                None => backends.iter().collect(),
            };
        for (&blocked, pods) in selected.into_iter().filter(|(id, _)| **id != webhook_service) {
            let certainty = pods.intercepted_by(webhook, |r| budget.matches(webhook, r, snapshot));
            if certainty != Match::No {
                graph.entry(blocked).or_default().push(Block {
                    webhook,
                    webhook_service,
                    blocked,
                    certainty,
                });
            }
        }
    }
    graph
}

/// Finds the webhooks that block this one's pods, then those that block theirs, and so on until it
/// comes back to this webhook. The cycle starts with the `Block` in which this webhook
/// intercepts another's pods.
fn shortest_cycle<'a>(
    webhook: AdmissionWebhook<'a>,
    graph: &Graph<'a>,
    budget: &mut SearchBudget,
) -> Option<Vec<Block<'a>>> {
    let own_service = webhook.webhook.service()?;
    let mut reached_by: HashMap<&ObjectRef, Block<'a>> = HashMap::new();
    let mut queue = VecDeque::from([own_service]);
    while let Some(service) = queue.pop_front().filter(|_| !budget.is_spent()) {
        let blocks = graph.get(service).map(Vec::as_slice).unwrap_or_default();
        budget.spend(blocks.len() + 1);
        if let Some(own) =
            blocks.iter().find(|block| std::ptr::eq(block.webhook.webhook, webhook.webhook))
        {
            return Some(
                std::iter::successors(Some(own), |b| reached_by.get(b.blocked)).copied().collect(),
            );
        }
        for block in blocks.iter().filter(|block| block.webhook_service != own_service) {
            if let Entry::Vacant(entry) = reached_by.entry(block.webhook_service) {
                entry.insert(*block);
                queue.push_back(block.webhook_service);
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
        own.certainty.intercepts(),
        own.blocked,
        text::list(others.iter().rev().map(|block| &block.webhook.id.name), 4),
    );
    let advice = format!("To break the cycle, exempt namespace {}:", own.blocked.namespace);
    let edits = [Edit::ExemptNamespaces(vec![&own.blocked.namespace])];
    let fix = edit::fix(&advice, own.webhook, &edits, snapshot.origin);
    let links = cycle.iter().take(8).map(|Block { webhook, blocked, certainty, .. }| {
        format!("{} {} the pods of {blocked}", webhook.id.name, certainty.intercepts())
    });
    Some(Finding::new(Code::DependencyCycle, message, fix).with_evidence(links))
}
