//! What `preflight` answers. Its JSON form is a released interface.

use serde::Serialize;

use crate::model::{FailurePolicy, Finding, Gate, Kind, SCHEMA_VERSION, Severity, Status, text};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    pub schema_version: u32,
    pub gate: Gate,
    pub reason: String,
    /// What was not tested, and why.
    pub notes: Vec<String>,
    /// In the order of the input, then Helm's release Secret.
    pub objects: Vec<Outcome>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub result: Verdict,
    /// The names in `calls`.
    pub webhooks: Vec<String>,
    pub calls: Vec<Call>,
    /// Worst first.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Blocked,
    Unknown,
}

/// A webhook that the object, or its pods, will meet.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    pub kind: Kind,
    pub configuration: String,
    pub name: String,
    pub failure_policy: FailurePolicy,
    pub status: Status,
    /// False where a match condition or a stored version decides.
    pub certain: bool,
    pub for_pods: bool,
}

impl Forecast {
    pub fn new(objects: Vec<Outcome>, notes: Vec<String>, strict: bool) -> Self {
        let count = |verdict| objects.iter().filter(|object| object.result == verdict).count();
        let (blocked, unknown) = (count(Verdict::Blocked), count(Verdict::Unknown));
        let findings = objects.iter().flat_map(|object| &object.findings);
        let warnings = findings.filter(|finding| finding.severity == Severity::Warning).count();
        let mut calls = objects.iter().flat_map(|object| &object.calls);
        let untested = calls.any(|call| call.status == Status::Unknown);
        let closed = blocked > 0 || (strict && (unknown + warnings > 0 || untested));
        let reason = format!(
            "{}: {} ok, {blocked} blocked, {unknown} unknown; {}{}",
            text::count(objects.len(), "object"),
            count(Verdict::Ok),
            text::count(warnings, "warning"),
            if untested { "; some webhooks could not be probed" } else { "" },
        );
        let gate = if closed { Gate::Closed } else { Gate::Open };
        Self { schema_version: SCHEMA_VERSION, gate, reason, notes, objects }
    }
}
