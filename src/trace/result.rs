//! What `trace` answers. Its JSON form is a released interface. It holds no value of a Secret.

use serde::Serialize;
use serde_json::Value;

use crate::{
    fields::Change,
    matching::{Decision, SkipReason},
    model::{BoundPolicy, Kind, PolicyBinding, PolicyKind, WebhookId},
    rejection::Rejection,
    replay::{Censor, ChainStep, StepOutcome, WebhookFinding},
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Traces {
    pub schema_version: u32,
    pub traces: Vec<Trace>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Trace {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    /// The prefix, if the API server generates the name.
    pub name: String,
    pub operation: &'static str,
    /// From the API server's own dry run.
    pub result: TraceResult,
    /// `None` if that dry run returned no object.
    pub matches_api_server: Option<bool>,
    pub steps: Vec<TraceStep>,
    /// The admission policies whose rules cover the write.
    pub policies: Vec<TracedPolicy>,
    /// The differences in the API server's result that no step explains.
    pub unexplained: Vec<ShownChange>,
    /// What may have made the unexplained changes, likeliest first.
    pub possible_causes: Vec<String>,
    /// Worst first.
    pub findings: Vec<WebhookFinding>,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub rejection: Option<Rejection>,
    /// Set if a patch may be behind the refusal, and that could not be tested. It is among the notes too.
    #[serde(skip)]
    pub why_blame_is_unknown: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TraceResult {
    Admitted,
    Refused,
    Unknown,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TraceStep {
    pub kind: Kind,
    pub configuration: String,
    pub webhook: String,
    /// 1 for a reinvocation.
    pub round: u8,
    pub outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// `None` if no answer came, or no review was sent.
    pub seconds: Option<f64>,
    /// As the webhook sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<Value>,
    /// What the patch does to the object.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<ShownChange>,
    pub warnings: Vec<String>,
    /// It is skipped because none of its rules covers this kind and operation.
    #[serde(skip)]
    pub is_unrelated: bool,
}

#[derive(Debug, Serialize)]
pub struct TracedPolicy {
    pub kind: PolicyKind,
    pub policy: String,
    pub binding: String,
    /// `matches`, `may-match` or `skipped`; or `denied` or `failed` if it refused the API server's own
    /// dry run.
    pub outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl TracedPolicy {
    /// `None` if the policy has no rule for the write.
    pub(super) fn new(
        bound: &BoundPolicy,
        decision: Decision,
        rejection: Option<&Rejection>,
    ) -> Option<Self> {
        let own = rejection
            .filter(|rejection| rejection.policy().is_some_and(|name| name.covers(&bound.binding)));
        let (outcome, reason) = match (own, decision) {
            (Some(own), _) if own.policy_failure().is_some() => {
                ("failed", Some("it could not be evaluated".into()))
            }
            (Some(_), _) => ("denied", None),
            (None, Decision::Skip(SkipReason::Rules | SkipReason::ExemptResource)) => return None,
            (None, Decision::Skip(reason)) => ("skipped", Some(reason.to_string())),
            (None, Decision::Call) => {
                ("matches", (!bound.binding.enforces).then(|| "it only warns or audits".into()))
            }
            (None, Decision::Error(_) | Decision::Unknown) => ("may-match", None),
        };
        let PolicyBinding { kind, name, policy, .. } = &*bound.binding;
        Some(Self { kind: *kind, policy: policy.clone(), binding: name.clone(), outcome, reason })
    }
}

#[derive(Debug, Serialize)]
pub struct ShownChange {
    pub path: String,
    pub old: Option<Value>,
    pub new: Option<Value>,
}

impl ShownChange {
    pub(super) fn new(change: &Change, censor: &Censor) -> Self {
        let [old, new] = [&change.old, &change.new]
            .map(|value| Some(censor.value(&change.path, value.as_ref()?)));
        Self { path: censor.path(&change.path), old, new }
    }
}

impl TraceStep {
    pub(super) fn new(step: &ChainStep, censor: &Censor) -> Self {
        let WebhookId { kind, configuration, name } = step.webhook.id.clone();
        let patch = match &step.outcome {
            StepOutcome::Patched { patch, .. } => Some(censor.patch(patch)),
            _ => None,
        };
        Self {
            kind,
            configuration,
            webhook: name,
            round: step.round,
            outcome: step.outcome.name(),
            reason: step.outcome.reason().map(|reason| censor.text(reason)),
            seconds: step.took.map(|took| took.as_micros() as f64 / 1e6),
            patch,
            changes: step.changes().iter().map(|change| ShownChange::new(change, censor)).collect(),
            warnings: step.warnings.iter().map(|warning| censor.text(warning)).collect(),
            is_unrelated: matches!(step.outcome, StepOutcome::Skipped { by_rules: true, .. }),
        }
    }
}
