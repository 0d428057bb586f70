//! The order in which to fix causes: by what they block, and after any cause that blocks their fix.

use std::{cmp::Reverse, collections::HashSet};

use super::{affected, recovery};
use crate::model::{
    BackendName, Code, FailurePolicy, RootCause, Snapshot, Webhook, without_repeats,
};

/// Only this many of the most urgent causes are tested for blocking the fix of another, because
/// every such pair costs a match.
const BLOCKERS_TESTED: usize = 32;

/// Most urgent first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Harm {
    BlocksPodsLeasesOrNodes,
    BlocksBuiltInResources,
    BlocksCustomResources,
    FailsOpen,
    /// Nothing can be written that would call the webhook.
    ResourcesAreGone,
}

pub fn sorted(snapshot: &Snapshot, mut causes: Vec<RootCause>) -> Vec<RootCause> {
    causes.sort_by_cached_key(|cause| {
        (harm(cause, snapshot), cause.status, Reverse(reach(cause, snapshot)))
    });
    let suspects: Vec<_> = causes
        .iter()
        .take(BLOCKERS_TESTED)
        // A drain's fixes are applied before the drain. Its webhooks still work then, so they block no fix.
        .map(|cause| {
            (
                &cause.backend,
                if cause.finding.code == Code::DrainTakesDown {
                    Vec::new()
                } else {
                    refusing(cause)
                },
            )
        })
        .collect();
    let blockers: Vec<_> =
        causes.iter().map(|cause| blockers_of(cause, &suspects, snapshot)).collect();
    let backends: Vec<_> = causes.iter().map(|cause| cause.backend.clone()).collect();
    for (cause, blockers) in causes.iter_mut().zip(&blockers) {
        cause.after = without_repeats(blockers.iter().filter_map(|&n| backends.get(n).cloned()));
    }
    let mut unplaced: Vec<_> = causes.into_iter().map(Some).collect();
    let mut ranked = Vec::new();
    for position in 0..unplaced.len() {
        place(position, &blockers, &mut unplaced, &mut ranked);
    }
    ranked
}

/// Places a cause after those that block its fix. Where causes block each other's fixes, one of them
/// has to be bypassed, and they stay in the order of their harm.
fn place(
    position: usize,
    blockers: &[Vec<usize>],
    unplaced: &mut [Option<RootCause>],
    ranked: &mut Vec<RootCause>,
) {
    let Some(cause) = unplaced.get_mut(position).and_then(Option::take) else { return };
    for &blocker in blockers.get(position).into_iter().flatten() {
        if blocker < position || !waits_for(blocker, position, blockers) {
            place(blocker, blockers, unplaced, ranked);
        }
    }
    ranked.push(cause);
}

/// Whether the fix of one cause is blocked by the other, directly or by way of further causes.
fn waits_for(cause: usize, other: usize, blockers: &[Vec<usize>]) -> bool {
    let (mut seen, mut next) = (HashSet::from([cause]), vec![cause]);
    while let Some(position) = next.pop() {
        next.extend(blockers.get(position).into_iter().flatten().filter(|&&n| seen.insert(n)));
    }
    seen.contains(&other)
}

/// Orders the causes that do the same kind of harm. A greater value stands for more writes.
fn reach(cause: &RootCause, snapshot: &Snapshot) -> (bool, usize, bool) {
    let mut webhooks = cause.webhooks.iter();
    let selects_a_namespace =
        webhooks.any(|entry| affected::selects_a_namespace(&entry.webhook, snapshot));
    (selects_a_namespace, cause.blocks.vital.len(), cause.blocks.only_where.is_empty())
}

fn refusing(cause: &RootCause) -> Vec<&Webhook> {
    let refusing = cause.webhooks.iter().filter(|entry| entry.fails_closed());
    refusing
        .filter(|_| cause.failure_policy == FailurePolicy::Fail)
        .map(|entry| &*entry.webhook)
        .collect()
}

fn harm(cause: &RootCause, snapshot: &Snapshot) -> Harm {
    let refusing = refusing(cause);
    if cause.blocks.are_gone || (refusing.is_empty() && cause.unchecked.are_gone) {
        Harm::ResourcesAreGone
    } else if refusing.is_empty() {
        Harm::FailsOpen
    } else if refusing.iter().any(|webhook| affected::meets_vital_writes(webhook, snapshot)) {
        Harm::BlocksPodsLeasesOrNodes
    } else if refusing.iter().any(|webhook| affected::covers_built_in_group(webhook)) {
        Harm::BlocksBuiltInResources
    } else {
        Harm::BlocksCustomResources
    }
}

/// The positions of the `suspects` whose webhooks would refuse this cause's fix.
fn blockers_of(
    cause: &RootCause,
    suspects: &[(&BackendName, Vec<&Webhook>)],
    snapshot: &Snapshot,
) -> Vec<usize> {
    let Some(entry) = cause.webhooks.first() else { return Vec::new() };
    let writes = recovery::writes(&entry.webhook, &cause.finding, snapshot);
    let blockers = suspects.iter().enumerate().filter(|(_, (backend, refusing))| {
        **backend != cause.backend && recovery::first_refused(&writes, refusing, snapshot).is_some()
    });
    blockers.map(|(position, _)| position).collect()
}
