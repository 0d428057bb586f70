//! Adds what else blocks writes to a report: admission policies, and the workloads that get no pods.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;

use super::{blocked, policy};
use crate::{
    model::{BoundPolicy, Report, Snapshot, Unlisted, text, without_repeats},
    source::refused::RefusedWorkloads,
    test_write::PolicyTests,
    verdict::PolicyEvidence,
};

pub struct OtherBlockers<'a> {
    pub bindings: &'a [Arc<BoundPolicy>],
    /// One for each binding, or none at all.
    pub test_writes: &'a [PolicyTests],
    pub refused: &'a RefusedWorkloads,
}

impl OtherBlockers<'_> {
    pub fn add_to(&self, report: &mut Report, snapshot: &Snapshot, now: Timestamp) {
        let policies = self.bindings.iter().enumerate().map(|(position, bound)| {
            let tests = self.test_writes.get(position);
            let refused_workload = self.refused.workloads.iter().find_map(|refused| {
                let is_own = refused.rejection.policy()?.covers(&bound.binding)
                    && refused.last_seen.or(refused.since) >= bound.changed_at();
                Some((refused.title(), refused.rejection.policy_failure().filter(|_| is_own)?))
            });
            let test_writes = tests.map_or(&[][..], |tests| &tests.tries);
            let evidence = PolicyEvidence { bound, test_writes, refused_workload };
            policy::report(
                bound,
                &evidence,
                tests.and_then(|tests| tests.obstacle.as_deref()),
                snapshot,
            )
        });
        report.policies = policies.collect();
        let workloads = self.refused.workloads.iter();
        report.blocked = workloads
            .filter_map(|refused| blocked::entry(refused, report, snapshot, now))
            .collect();

        report.notes.extend(notes(snapshot.unlisted.iter().chain(&self.refused.unlisted)));
        report.incomplete |= snapshot.unlisted.iter().any(|unlisted| !unlisted.error.is_forbidden);
    }
}

/// All missing RBAC permissions share one note. Every other error gets a note of its own.
fn notes<'a>(unlisted: impl Iterator<Item = &'a Unlisted>) -> Vec<String> {
    let (forbidden, failed): (Vec<_>, Vec<_>) = unlisted.partition(|one| one.error.is_forbidden);
    let of_rights = forbidden.first().map(|_| {
        let subjects = without_repeats(forbidden.iter().map(|one| one.subject));
        let resources: BTreeSet<_> = forbidden.iter().map(|one| &one.resource).collect();
        format!(
            "The check may have missed {}, because this account may not list {}.",
            subjects.join(" and "),
            text::list(resources, usize::MAX)
        )
    });
    without_repeats(of_rights.into_iter().chain(failed.into_iter().map(Unlisted::to_string)))
}
