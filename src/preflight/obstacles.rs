//! A release can change the very thing that refuses one of its objects today. No dry run shows what
//! happens then.

use super::{
    chain::ChainEntry, helm::Phase, plan::ReleasePlan, planned_write::PlannedWrite,
    tried_object::AttemptedWrite,
};
use crate::{
    model::{Finding, Severity, UnknownReason},
    rejection::Rejection,
};

/// Turns errors into unknowns if the release first changes whatever refuses the write. `attempted` is the write
/// `own`, or one that it causes.
pub fn unless_lifted(
    plan: &ReleasePlan,
    own: &PlannedWrite,
    attempted: &AttemptedWrite,
    findings: Vec<Finding>,
) -> Vec<Finding> {
    let namespace = own.object.namespace().unwrap_or_default();
    let limit = attempted.attempts.rejection().and_then(Rejection::kind_of_limit);
    let limit = limit.filter(|kind| {
        own.object.phase >= Phase::Main && plan.changed_limits.contains(&(kind, namespace.into()))
    });
    let Some(kind) =
        limit.or_else(|| will_fail_open(plan, own, &attempted.chain).then_some("webhook"))
    else {
        return findings;
    };
    let lower = |finding: Finding| {
        let message = format!("{} But this release first changes that {kind}.", finding.message);
        Finding::unknown(&UnknownReason::ObstacleChanges, message).with_severity(Severity::Warning)
    };
    findings
        .into_iter()
        .map(|finding| if finding.is_error() { lower(finding) } else { finding })
        .collect()
}

/// Whether broken webhooks block a post hook today, and the release sets them all to Ignore before it.
fn will_fail_open(plan: &ReleasePlan, own: &PlannedWrite, chain: &[ChainEntry]) -> bool {
    let mut blocking = chain.iter().filter(|entry| plan.health.blocks(entry)).peekable();
    let in_release = &plan.contents.snapshot.webhooks;
    matches!(own.object.phase, Phase::PostHook(_))
        && blocking.peek().is_some()
        && blocking.all(|entry| {
            in_release.iter().any(|new| new.id == entry.webhook.id && !new.fails_closed())
        })
}
