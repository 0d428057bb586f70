//! What `preflight` answers. Its JSON form is a released interface.

use serde::Serialize;

use super::{chain::ChainEntry, object::ReleaseObject};
use crate::gate::Strictness;
use crate::model::{
    Code, FailurePolicy, Finding, Gate, Kind, SCHEMA_VERSION, Severity, Status, WebhookId,
    json::text_at, text, without_repeats,
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    pub schema_version: u32,
    pub gate: Gate,
    pub reason: String,
    /// What was not tested, and why.
    pub notes: Vec<String>,
    /// In the order of the input, then Helm's release Secret.
    pub objects: Vec<ObjectForecast>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectForecast {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub result: Prediction,
    /// The names in `calls`.
    pub webhooks: Vec<String>,
    pub calls: Vec<WebhookCall>,
    /// Worst first.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Prediction {
    Ok,
    Blocked,
    Unknown,
}

/// A webhook that the API server will call for the object, or for its pods.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookCall {
    pub kind: Kind,
    pub configuration: String,
    pub name: String,
    pub failure_policy: FailurePolicy,
    pub status: Status,
    /// False if the call depends on a match condition, or on the version in which the object is
    /// stored.
    pub certain: bool,
    pub for_pods: bool,
}

impl Forecast {
    pub fn new(objects: Vec<ObjectForecast>, notes: Vec<String>, strictness: Strictness) -> Self {
        let count = |result| objects.iter().filter(|object| object.result == result).count();
        let (blocked, unknown) = (count(Prediction::Blocked), count(Prediction::Unknown));
        let findings = objects.iter().flat_map(|object| &object.findings);
        let warnings = findings.filter(|finding| finding.severity == Severity::Warning).count();
        let mut calls = objects.iter().flat_map(|object| &object.calls);
        let untested = calls.any(|call| call.status == Status::Unknown);
        let closed = blocked > 0
            || (strictness == Strictness::Strict && (unknown + warnings > 0 || untested));
        let reason = format!(
            "{}: {} ok, {blocked} blocked, {unknown} unknown; {}{}",
            text::count(objects.len(), "object"),
            count(Prediction::Ok),
            text::count(warnings, "warning"),
            if untested { "; some webhooks could not be probed" } else { "" },
        );
        let gate = if closed { Gate::Closed } else { Gate::Open };
        Self { schema_version: SCHEMA_VERSION, gate, reason, notes, objects }
    }
}

impl ObjectForecast {
    pub fn new(object: &ReleaseObject, calls: Vec<WebhookCall>, found: Vec<Finding>) -> Self {
        let mut findings =
            without_repeats(found.into_iter().map(|finding| finding.at(object.location.clone())));
        findings.sort_by_key(|finding| finding.severity);
        let result = if findings.iter().any(Finding::is_error) {
            Prediction::Blocked
        } else if findings.iter().any(means_untested) {
            Prediction::Unknown
        } else {
            Prediction::Ok
        };
        let name_prefix = text_at(&object.value, "/metadata/generateName");
        Self {
            api_version: object.api_version().into(),
            kind: object.kind().into(),
            namespace: object.namespace().map(Into::into),
            name: if object.name().is_empty() { name_prefix } else { object.name() }.into(),
            result,
            webhooks: without_repeats(calls.iter().map(|call| call.name.clone())),
            calls,
            findings,
        }
    }
}

impl WebhookCall {
    pub fn new(entry: &ChainEntry, status: Status) -> Self {
        let WebhookId { kind, configuration, name } = entry.webhook.id.clone();
        let (failure_policy, ChainEntry { certain, for_pods, .. }) =
            (entry.webhook.failure_policy(), entry);
        Self {
            kind,
            configuration,
            name,
            failure_policy,
            status,
            certain: *certain,
            for_pods: *for_pods,
        }
    }
}

/// Whether the finding means that no dry run has shown what the write will do.
pub fn means_untested(finding: &Finding) -> bool {
    finding.is_unknown() || matches!(finding.code, Code::DryRunUnsupported | Code::RequestTimeout)
}
