//! The parts of a report that are not about webhooks. Their JSON form is a released interface.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::{
    admission_policy::{BoundPolicy, PolicyKind},
    failure_policy::FailurePolicy,
    finding::Finding,
    status::Status,
    webhook_report::{BackendReport, ConfirmedBy, UnreadyPod, WebhookReport},
};

/// The verdict on one binding of an admission policy.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyReport {
    pub name: String,
    pub policy: String,
    pub kind: PolicyKind,
    /// This is `Ignore` if the policy does not exist, because the API server then ignores the binding.
    pub failure_policy: FailurePolicy,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed_by: Option<ConfirmedBy>,
    pub rests_on: String,
    /// The writes that it applies to, or those that its fault affects.
    pub intercepts: String,
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub reach: FaultReach,
    #[serde(skip)]
    pub bound: Arc<BoundPolicy>,
}

impl PolicyReport {
    pub fn refuses_writes(&self) -> bool {
        self.status.is_broken() && self.failure_policy == FailurePolicy::Fail
    }

    /// "blocks CREATE of services", and so on.
    pub fn effect(&self) -> String {
        let verb = match (self.status, self.failure_policy) {
            (Status::Failing, FailurePolicy::Fail) => "blocks",
            (Status::Degraded, FailurePolicy::Fail) => "blocks some",
            (Status::Failing | Status::Degraded, FailurePolicy::Ignore) => "fails open for",
            (Status::Unknown | Status::Healthy, _) => "applies to",
        };
        format!("{verb} {}", self.intercepts)
    }
}

/// Which writes a policy's fault affects. The API server notices some faults before it has narrowed
/// the writes down.
#[derive(Clone, Debug, PartialEq)]
pub enum FaultReach {
    /// All that the policy's `matchConstraints` cover, whatever the binding says.
    Policy,
    /// Those that the binding covers too, whatever the match conditions say.
    Binding,
    /// Like `Binding`, in every namespace but these.
    BindingExceptIn(Vec<String>),
    /// Like `Binding`, for cluster-scoped resources only.
    ClusterScoped,
    /// Those for which the expressions are evaluated.
    Evaluation,
}

/// A workload that lacks pods because admission refuses them.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BlockedWorkload {
    /// The kind and the name are those of its top owner.
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub webhook: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    #[serde(flatten)]
    pub finding: Finding,
    pub since: Option<Timestamp>,
    /// The report already shows the webhook or the policy as broken, and gives the fix there.
    #[serde(skip)]
    pub is_explained: bool,
}

impl BlockedWorkload {
    /// `Deployment shop/web`
    pub fn title(&self) -> String {
        format!("{} {}/{}", self.kind, self.namespace, self.name)
    }

    pub fn refused_by(&self) -> String {
        let webhook = self.webhook.as_ref().map(|name| format!("webhook {name}"));
        let policy = self.policy.as_ref().map(|name| format!("policy {name}"));
        webhook.or(policy).unwrap_or_else(|| "the API server".into())
    }
}

/// An aggregated API shares the report type of a webhook. This serializes only the fields that apply to it.
pub fn as_api_services<S: Serializer>(
    all: &[Arc<WebhookReport>],
    to: S,
) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Entry<'a> {
        name: &'a str,
        status: Status,
        rests_on: &'a str,
        destination: &'a str,
        findings: &'a [Finding],
        backends: &'a [BackendReport],
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        unready_pods: &'a [UnreadyPod],
    }
    to.collect_seq(all.iter().map(|report| Entry {
        name: &report.id.name,
        status: report.status,
        rests_on: &report.rests_on,
        destination: &report.destination,
        findings: &report.findings,
        backends: &report.backends,
        unready_pods: &report.unready_pods,
    }))
}
