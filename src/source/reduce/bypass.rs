//! Detects whether a bypass command that admitwatch prints has been applied to a webhook and is still
//! in effect.

use serde_json::Value;

use super::metadata::Metadata;
use crate::model::{
    Admission, AppliedBypass, BypassRecord, FailurePolicy, FieldManager, WebhookField,
};

/// An annotation outlives its bypass if an upgrade reverts the fields. So a recorded change counts
/// only while the field still has the value that the bypass gave it.
pub fn applied(
    metadata: &Metadata<Value>,
    webhook_name: &str,
    admission: &Admission,
    field_managers: &[FieldManager],
) -> Option<AppliedBypass> {
    let annotation = metadata.annotations.get(&BypassRecord::annotation_key(webhook_name));
    let parsed = annotation.map(|text| BypassRecord::from_annotation(text));
    let recorded = parsed.and_then(Result::ok).unwrap_or_default();
    let patch =
        metadata.managed_fields.iter().find(|write| write.manager == BypassRecord::FIELD_MANAGER);
    let applied_at = patch.and_then(|write| write.time);
    // A chart may come to set the same value on purpose, after it has reverted the bypass.
    let is_from_the_patch = |field| {
        let mut owners = field_managers.iter().filter(|manager| manager.fields.contains(&field));
        let owns_it_by_patch =
            owners.clone().any(|m| m.last_write.manager == BypassRecord::FIELD_MANAGER);
        let is_later_deployment = |FieldManager { last_write, .. }: &FieldManager| {
            last_write.is_by_deployment_tool()
                && applied_at.is_some_and(|at| last_write.at > Some(at))
        };
        owns_it_by_patch || !owners.any(is_later_deployment)
    };
    let fails_open = admission.failure_policy == FailurePolicy::Ignore
        && is_from_the_patch(WebhookField::FailurePolicy);
    let is_shortened = admission.timeout_seconds == BypassRecord::SHORT_TIMEOUT_SECONDS
        && is_from_the_patch(WebhookField::TimeoutSeconds);
    let changes = BypassRecord {
        failure_policy: recorded.failure_policy.filter(|_| fails_open),
        timeout_seconds: recorded.timeout_seconds.filter(|_| is_shortened),
        switched_off: admission.match_conditions.iter().any(|condition| {
            condition.name == BypassRecord::OFF_CONDITION && condition.expression == "false"
        }),
    };
    let unreadable_annotation = parsed.and_then(Result::err);
    let since = applied_at.filter(|_| annotation.is_some());
    (!changes.is_empty() || unreadable_annotation.is_some()).then_some(AppliedBypass {
        changes,
        unreadable_annotation,
        since,
    })
}
