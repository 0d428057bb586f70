//! What `preflight` answers. Its JSON form is a released interface.

use serde::Serialize;

use super::{caused::WriteRole, chain::ChainEntry, planned_write::PlannedWrite};
use crate::gate::Strictness;
use crate::model::{
    Code, FailurePolicy, Finding, Gate, Kind, Location, Operation, SCHEMA_VERSION, Severity,
    Status, WebhookId, json::text_at, text, without_repeats,
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    pub schema_version: u32,
    pub gate: Gate,
    pub reason: String,
    /// What was not tested, and why.
    pub notes: Vec<String>,
    /// About the release as a whole.
    pub findings: Vec<Finding>,
    /// In the order of the input, then what only Helm writes, and last Helm's release Secret.
    pub objects: Vec<ObjectForecast>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectForecast {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    /// `None` if the object is not sent.
    pub operation: Option<&'static str>,
    #[serde(skip)]
    pub location: Option<Location>,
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

/// A webhook that the API server will call for the object, or for a write that it causes.
#[derive(Debug, PartialEq, Serialize)]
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
    /// The write that it is called for, such as "its ReplicaSet". `None` for the object's own.
    #[serde(skip)]
    pub for_write: Option<String>,
}

impl Forecast {
    pub fn new(
        objects: Vec<ObjectForecast>,
        findings: Vec<Finding>,
        notes: Vec<String>,
        strictness: Strictness,
    ) -> Self {
        let count = |result| objects.iter().filter(|object| object.result == result).count();
        let (blocked, unknown) = (count(Prediction::Blocked), count(Prediction::Unknown));
        let all = objects.iter().flat_map(|object| &object.findings).chain(&findings);
        let is_refused = findings.iter().any(Finding::is_error);
        let warnings = all.filter(|finding| finding.severity == Severity::Warning).count();
        let mut calls = objects.iter().flat_map(|object| &object.calls);
        let untested = calls.any(|call| call.status == Status::Unknown);
        let closed = is_refused
            || blocked > 0
            || (strictness == Strictness::Strict && (unknown + warnings > 0 || untested));
        let reason = format!(
            "{}: {} ok, {blocked} blocked, {unknown} unknown; {}{}",
            text::count(objects.len(), "object"),
            count(Prediction::Ok),
            text::count(warnings, "warning"),
            if untested { "; some webhooks could not be probed" } else { "" },
        );
        let reason = match (is_refused, objects.is_empty()) {
            (false, _) => reason,
            (true, true) => "Helm stops before it writes any object".into(),
            (true, false) => format!("Helm would fail on the release as a whole; {reason}"),
        };
        let gate = if closed { Gate::Closed } else { Gate::Open };
        Self { schema_version: SCHEMA_VERSION, gate, reason, notes, findings, objects }
    }
}

impl ObjectForecast {
    /// "Deployment shop/web".
    pub fn title(&self) -> String {
        let namespace = self.namespace.as_ref().map(|name| format!("{name}/")).unwrap_or_default();
        format!("{} {namespace}{}", self.kind, self.name)
    }

    pub(super) fn new(
        write: &PlannedWrite,
        calls: impl Iterator<Item = WebhookCall>,
        found: Vec<Finding>,
    ) -> Self {
        let (object, calls) = (&write.object, without_repeats(calls));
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
            operation: write.resource.as_ref().and(write.operation()).map(Operation::as_str),
            location: object.location.clone(),
            result,
            webhooks: without_repeats(calls.iter().map(|call| call.name.clone())),
            calls,
            findings,
        }
    }
}

impl WebhookCall {
    pub(super) fn new(entry: &ChainEntry, status: Status) -> Self {
        let WebhookId { kind, configuration, name } = entry.webhook.id.clone();
        Self {
            kind,
            configuration,
            name,
            failure_policy: entry.webhook.failure_policy(),
            status,
            certain: entry.certain,
            for_pods: entry.role == WriteRole::Pod,
            for_write: (entry.role != WriteRole::Own).then(|| entry.role.as_object()),
        }
    }

    pub(super) fn id(&self) -> WebhookId {
        WebhookId {
            kind: self.kind,
            configuration: self.configuration.clone(),
            name: self.name.clone(),
        }
    }
}

/// Whether the finding means that no dry run has shown what the write will do.
pub fn means_untested(finding: &Finding) -> bool {
    finding.is_unknown() || matches!(finding.code, Code::DryRunUnsupported | Code::RequestTimeout)
}
