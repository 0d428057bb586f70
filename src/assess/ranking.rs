//! The order in which to fix causes: by what they block, and after any cause that blocks their fix.

use super::{recovery, scope};
use crate::model::{BackendName, FailurePolicy, RootCause, Snapshot, Webhook, without_repeats};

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
    causes.sort_by_cached_key(|cause| (harm(cause, snapshot), cause.status));
    let suspects: Vec<_> = causes
        .iter()
        .take(BLOCKERS_TESTED)
        .map(|cause| (&cause.backend, refusing(cause)))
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

/// Places a cause after those that block its fix. Where two block each other's fix, no order is
/// right, and `after` tells the reader of both.
fn place(
    position: usize,
    blockers: &[Vec<usize>],
    unplaced: &mut [Option<RootCause>],
    ranked: &mut Vec<RootCause>,
) {
    let Some(cause) = unplaced.get_mut(position).and_then(Option::take) else { return };
    for &blocker in blockers.get(position).into_iter().flatten() {
        place(blocker, blockers, unplaced, ranked);
    }
    ranked.push(cause);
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
    } else if refusing.iter().any(|webhook| scope::meets_vital_writes(webhook, snapshot)) {
        Harm::BlocksPodsLeasesOrNodes
    } else if refusing.iter().any(|webhook| scope::covers_built_in_group(webhook)) {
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
