//! The smallest change that lets writes through while a fail-closed webhook is down, and the
//! reminder to undo it.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::scope;
use crate::model::{
    AppliedBypass, Bypass, BypassRecord, Code, Command, FailurePolicy, Finding, Fix, Kind, Status,
    UnreadableRecord, Webhook, WebhookField, WebhookReport, json::set, text, without_repeats,
};

/// What a bypass has to change so that writes get past a webhook with these faults. `None` if they
/// get past already.
pub fn changes_needed<'a>(
    webhook: &Webhook,
    faults: impl Iterator<Item = &'a Finding> + Clone,
) -> Option<BypassRecord> {
    // Conversion cannot fail open, and switching it off would store objects in the wrong shape.
    webhook.as_admission()?;
    if faults.clone().any(|fault| fault.blocks_despite_ignore) {
        return Some(BypassRecord { switched_off: true, ..BypassRecord::default() });
    }
    let blocks_nothing_now = [Code::AdmittedUnchecked, Code::DrainTakesDown];
    let mut blocking = faults.filter(|fault| !blocks_nothing_now.contains(&fault.code)).peekable();
    blocking.peek().filter(|_| webhook.fails_closed())?;
    let timeout = Some(webhook.timeout_seconds())
        .filter(|&seconds| seconds > BypassRecord::SHORT_TIMEOUT_SECONDS);
    Some(BypassRecord {
        failure_policy: Some(FailurePolicy::Fail),
        timeout_seconds: timeout.filter(|_| blocking.any(|fault| fault.code.can_hang())),
        switched_off: false,
    })
}

pub fn needed_for(entry: &WebhookReport) -> Option<(&Webhook, BypassRecord)> {
    Some((&entry.webhook, changes_needed(&entry.webhook, entry.faults())?))
}

/// One bypass for all of these webhooks. `None` if there are none.
pub fn offer(needed: &[(&Webhook, BypassRecord)]) -> Option<Bypass> {
    let webhooks = || needed.iter().map(|&(webhook, _)| webhook);
    let patches = needed.iter().map(|&(webhook, changes)| patch(webhook, changes));
    let undos =
        needed.iter().map(|&(webhook, changes)| undo(webhook, with_earlier(webhook, changes)));
    let fates =
        needed.iter().filter_map(|(webhook, changes)| webhook.fate_of_patch(&fields(*changes)));
    let step = match needed.iter().any(|(_, changes)| changes.switched_off) {
        true => "Ignore does not help with this fault. Switching the webhook off",
        false => "Failing open",
    };
    let without = match webhooks().any(|webhook| webhook.id.kind == Kind::Mutating) {
        true => "without being mutated",
        false => "unchecked",
    };
    let writes = match needed {
        [(only, _)] => scope::described(only),
        _ => format!("the writes that these {} webhooks intercept", needed.len()),
    };
    Some(Bypass {
        backup: Command::combined_into_one(webhooks().map(Webhook::backup))?,
        patch: Command::combined_into_one(patches)?,
        undo: Command::combined_into_one(undos)?,
        protection_lost: format!("{step} lets {writes} pass {without}."),
        restored_by: Some(without_repeats(fates).join(" ")).filter(|fate| !fate.is_empty()),
    })
}

fn fields(changes: BypassRecord) -> Vec<WebhookField> {
    let policy = changes.failure_policy.map(|_| WebhookField::FailurePolicy);
    policy
        .into_iter()
        .chain(changes.timeout_seconds.map(|_| WebhookField::TimeoutSeconds))
        .collect()
}

/// Adds the changes of an earlier bypass that are still in place, so that one undo restores all.
fn with_earlier(webhook: &Webhook, changes: BypassRecord) -> BypassRecord {
    webhook.applied_bypass().map_or(changes, |earlier| earlier.changes.followed_by(changes))
}

fn patch(webhook: &Webhook, changes: BypassRecord) -> Command {
    let mut fields = json!({});
    if changes.failure_policy.is_some() {
        set(&mut fields, &["failurePolicy"], FailurePolicy::Ignore.as_str());
    }
    if changes.timeout_seconds.is_some() {
        set(&mut fields, &["timeoutSeconds"], BypassRecord::SHORT_TIMEOUT_SECONDS);
    }
    if changes.switched_off {
        let condition = json!([{"name": BypassRecord::OFF_CONDITION, "expression": "false"}]);
        set(&mut fields, &["matchConditions"], condition);
    }
    let record = with_earlier(webhook, changes).to_annotation();
    patch_with_annotation(webhook, fields, record.into())
        .arg(format!("--field-manager={}", BypassRecord::FIELD_MANAGER))
}

fn undo(webhook: &Webhook, changes: BypassRecord) -> Command {
    let mut fields = json!({});
    if let Some(policy) = changes.failure_policy {
        set(&mut fields, &["failurePolicy"], policy.as_str());
    }
    if let Some(seconds) = changes.timeout_seconds {
        set(&mut fields, &["timeoutSeconds"], seconds);
    }
    if changes.switched_off {
        let removal = json!([{"name": BypassRecord::OFF_CONDITION, "$patch": "delete"}]);
        set(&mut fields, &["matchConditions"], removal);
    }
    // Helm 4 names this manager in a conflict, if a later chart changes one of the fields.
    patch_with_annotation(webhook, fields, Value::Null).arg("--field-manager=admitwatch-undo")
}

/// An annotation that we cannot read is left as it is. It may be the only record of the old values.
fn patch_with_annotation(webhook: &Webhook, fields: Value, annotation: Value) -> Command {
    let mut patch = webhook.patch_body(fields);
    if webhook.applied_bypass().is_none_or(|applied| applied.unreadable_annotation.is_none()) {
        let key = BypassRecord::annotation_key(&webhook.id.name);
        set(&mut patch, &["metadata", "annotations", &key], annotation);
    }
    Command::patch(&webhook.id.declaring_object(), patch)
}

/// The `bypass-active` finding of a webhook, if a bypass is in place on it. `status` is `None` if the
/// webhook was not checked.
pub fn reminder(webhook: &Webhook, status: Option<Status>, now: Timestamp) -> Option<Finding> {
    let applied = webhook.applied_bypass()?;
    let mut sentences = Vec::new();
    let mut fix = Fix::default();
    if !applied.changes.is_empty() {
        sentences.push(what_was_changed(applied, now));
        let advice = match status {
            // It was switched off for failing on real objects, and no longer gets any.
            Some(Status::Healthy) if applied.changes.switched_off => {
                "Its probe works, but no real object reaches it. Once it is fixed, undo the bypass \
                 and check again:"
            }
            Some(Status::Healthy) => "The webhook works again, so undo the bypass:",
            Some(_) => "Undo it once the webhook works. Until then, the undo blocks writes again:",
            None => "For the webhooks that were not checked, undo it once they work:",
        };
        fix = fix.then_say(advice).then_run(undo(webhook, applied.changes));
        fix = webhook.fate_of_patch(&fields(applied.changes)).into_iter().fold(fix, Fix::then_say);
        fix = fix.then_say("After the undo, admitwatch missed lists what got in unchecked.");
    }
    if let Some(unreadable) = applied.unreadable_annotation {
        let (why, advice) = match unreadable {
            UnreadableRecord::Damaged => (
                "is damaged".into(),
                "Compare failurePolicy and timeoutSeconds with the chart or a backup, correct them \
                 by hand, and remove the annotation:",
            ),
            UnreadableRecord::LaterVersion(version) => (
                format!("has format version {version}, which this admitwatch cannot read"),
                "Run a newer admitwatch to get the undo, or read the old values yourself:",
            ),
        };
        sentences.push(format!(
            "A bypass may be in place, but the annotation {} {why}. So the old values are unknown.",
            BypassRecord::annotation_key(&webhook.id.name)
        ));
        let show = Command::kubectl_on(&["get"], &webhook.id.declaring_object());
        fix = fix.then_say(advice).then_run(show.args(&["-o", "yaml"]));
    }
    Some(Finding::new(Code::BypassActive, sentences.join(" "), fix))
}

fn what_was_changed(applied: &AppliedBypass, now: Timestamp) -> String {
    let BypassRecord { failure_policy, timeout_seconds, switched_off } = applied.changes;
    let short = BypassRecord::SHORT_TIMEOUT_SECONDS;
    let changes = [
        switched_off.then(|| "the webhook is switched off".to_owned()),
        failure_policy.map(|old| format!("failurePolicy is Ignore instead of {}", old.as_str())),
        timeout_seconds.map(|old| format!("timeoutSeconds is {short} instead of {old}")),
    ];
    let changes: Vec<_> = changes.into_iter().flatten().collect();
    // The cluster keeps one time for all the bypasses of a configuration, which is that of the latest.
    let age = applied.since.map(|since| format!(" for at least {}", text::age(since, now)));
    format!("A bypass has been in place{}: {}.", age.unwrap_or_default(), changes.join(", and "))
}
