//! Checks the causes from the text of errors against the cluster.

use super::{
    cause::Explanation,
    live,
    mutators::{self, Leads},
    other_blockers,
};
use crate::{
    check::Checker, model::Snapshot, source::refused::RefusedWorkloads, test_write::TestWriteMode,
};

/// Whether the cluster could add anything.
pub fn needs_cluster(explanation: &Explanation, test_write: TestWriteMode) -> bool {
    live::concerns_webhooks(explanation)
        || other_blockers::concerns_other_blockers(explanation)
        || needs_trace(explanation, test_write)
}

/// A trace sends dry runs, which `--test-write never` rules out.
fn needs_trace(explanation: &Explanation, test_write: TestWriteMode) -> bool {
    test_write != TestWriteMode::Never && mutators::may_come_from_a_patch(explanation)
}

/// `refused` are the workloads that the errors come from, if those are known.
pub async fn check(
    checker: &Checker,
    snapshot: &Snapshot,
    leads: Leads<'_>,
    refused: RefusedWorkloads,
    explanation: &mut Explanation,
) -> anyhow::Result<()> {
    let needs_trace = needs_trace(explanation, checker.test_write);
    if live::concerns_webhooks(explanation) {
        live::check_cluster(checker, snapshot, explanation).await;
    }
    if other_blockers::concerns_other_blockers(explanation) {
        other_blockers::check_other_blockers(checker, snapshot, refused, explanation).await;
    }
    let named = match needs_trace {
        true => mutators::name_mutators(checker, snapshot, leads, explanation).await,
        false => Ok(()),
    };
    explanation.set_context(&snapshot.context);
    named
}
