//! A bypass lets writes through while a webhook is down. Its patch records the old values in an
//! annotation, so that any later check can print the undo. docs/reference/fixes.md describes that
//! format.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{command::Command, failure_policy::FailurePolicy};

/// The commands that apply and undo a bypass.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bypass {
    pub backup: Command,
    pub patch: Command,
    pub undo: Command,
    pub protection_lost: String,
    /// What the tool that manages the configuration will do to the patch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restored_by: Option<String>,
}

/// A bypass that was applied to a webhook, and not undone.
#[derive(Clone, Debug, PartialEq)]
pub struct AppliedBypass {
    /// The changes that are still in place. Another tool may have reverted the rest.
    pub changes: BypassRecord,
    pub unreadable_annotation: Option<UnreadableRecord>,
    /// It was applied at this time or earlier.
    pub since: Option<Timestamp>,
}

/// What a bypass has changed, as its annotation stores it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BypassRecord {
    /// The value before the bypass set `Ignore`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_policy: Option<FailurePolicy>,
    /// The value before the bypass set `SHORT_TIMEOUT_SECONDS`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<i64>,
    /// The bypass added the match condition `OFF_CONDITION`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub switched_off: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnreadableRecord {
    Damaged,
    LaterVersion(u64),
}

impl BypassRecord {
    const VERSION: u64 = 1;
    /// The timeouts that the API server allows, and that a bypass would shorten.
    const OLD_TIMEOUTS: RangeInclusive<i64> = 4..=30;
    /// The time of this manager's entry in managedFields is the age of the bypass.
    pub const FIELD_MANAGER: &str = "admitwatch-bypass";
    /// Even when it fails open, a webhook that hangs delays every write by its timeout. So a bypass
    /// shortens that too.
    pub const SHORT_TIMEOUT_SECONDS: i64 = 3;
    /// The name must not change, or a bypass that an earlier release printed would go unnoticed.
    pub const OFF_CONDITION: &str = "admitwatch-way-out";

    /// Each webhook has its own annotation, so that one patch never overwrites another's record.
    /// A webhook's name is a DNS subdomain, which is just what the prefix of a key may be.
    pub fn annotation_key(webhook_name: &str) -> String {
        format!("{webhook_name}/admitwatch-bypass")
    }

    pub fn to_annotation(self) -> String {
        let mut fields = json!(self);
        super::json::set(&mut fields, &["version"], Self::VERSION);
        fields.to_string()
    }

    /// The result holds no text, so nothing that someone wrote into the annotation can reach a
    /// command.
    pub fn from_annotation(text: &str) -> Result<Self, UnreadableRecord> {
        use UnreadableRecord::{Damaged, LaterVersion};
        let mut fields: serde_json::Map<_, _> = serde_json::from_str(text).map_err(|_| Damaged)?;
        match fields.remove("version").and_then(|version| version.as_u64()) {
            Some(Self::VERSION) => {}
            Some(later) if later > Self::VERSION => return Err(LaterVersion(later)),
            _ => return Err(Damaged),
        }
        let record: Self = serde_json::from_value(fields.into()).map_err(|_| Damaged)?;
        let is_possible = !record.is_empty()
            && record.failure_policy != Some(FailurePolicy::Ignore)
            && record.timeout_seconds.is_none_or(|seconds| Self::OLD_TIMEOUTS.contains(&seconds));
        is_possible.then_some(record).ok_or(Damaged)
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// The record after a second bypass on top of this one. The oldest values are kept.
    pub fn followed_by(self, later: Self) -> Self {
        Self {
            failure_policy: self.failure_policy.or(later.failure_policy),
            timeout_seconds: self.timeout_seconds.or(later.timeout_seconds),
            switched_off: self.switched_off || later.switched_off,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These texts are stored in clusters, so every later release has to read them.
    #[test]
    fn version_1_is_written_and_read() {
        let failure_policy = Some(FailurePolicy::Fail);
        let empty = BypassRecord::default();
        for (text, record) in [
            (r#"{"failurePolicy":"Fail","version":1}"#, BypassRecord { failure_policy, ..empty }),
            (
                r#"{"failurePolicy":"Fail","timeoutSeconds":10,"version":1}"#,
                BypassRecord { failure_policy, timeout_seconds: Some(10), ..empty },
            ),
            (r#"{"switchedOff":true,"version":1}"#, BypassRecord { switched_off: true, ..empty }),
        ] {
            assert_eq!(BypassRecord::from_annotation(text), Ok(record));
            assert_eq!(record.to_annotation(), text);
        }
    }

    #[test]
    fn what_no_bypass_wrote_is_not_trusted() {
        for text in [
            "",
            "[1]",
            r#"{"version":1}"#,
            r#"{"failurePolicy":"Fail"}"#,
            r#"{"version":0,"failurePolicy":"Fail"}"#,
            r#"{"version":1,"failurePolicy":"Ignore"}"#,
            r#"{"version":1,"failurePolicy":"Fail'; touch marker"}"#,
            r#"{"version":1,"timeoutSeconds":31}"#,
            r#"{"version":1,"timeoutSeconds":"10"}"#,
            r#"{"version":1,"switchedOff":true,"rules":[]}"#,
        ] {
            assert_eq!(
                BypassRecord::from_annotation(text),
                Err(UnreadableRecord::Damaged),
                "{text}"
            );
        }
        let later = r#"{"version":2,"failurePolicy":"Fail"}"#;
        assert_eq!(BypassRecord::from_annotation(later), Err(UnreadableRecord::LaterVersion(2)));
    }
}
