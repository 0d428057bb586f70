//! One step of the chain: whether the API server would call the webhook, and what its answer does to the object.

use std::sync::Arc;

use serde_json::Value;

use super::{
    chain::Chain,
    reviewer::Reply,
    step::{ChainStep, StepOutcome},
};
use crate::{
    admission::{
        answer::{Answer, AnswerKind},
        patch,
        review::AdmissionRequest,
    },
    fields::{Change, differences},
    matching::{self, Decision, Request, SkipReason},
    model::{
        AdmissionWebhook, ApiResource, BUILT_IN_GROUPS, Code, Finding, Operation, Webhook, json,
        json::{set, text_at},
    },
};

impl Chain<'_> {
    pub(super) fn operation(&self) -> Operation {
        self.stored.map_or(Operation::Create, |_| Operation::Update)
    }

    /// The request as the real write would make it, without `dryRun`, for matching it against webhooks and
    /// policies.
    pub(super) fn request(&self, object: &Value) -> Request {
        Request {
            namespace: object["metadata"]["namespace"].as_str().map(Into::into),
            name: text_at(object, "/metadata/name").into(),
            object: Some(object.clone()),
            old_object: self.stored.cloned(),
            user: self.user.clone().filter(|_| self.is_real_writer),
            ..Request::new(self.resource.clone(), self.operation())
        }
    }

    /// `None` if the webhook gets the object.
    pub(super) fn outcome_without_call(
        &self,
        webhook: AdmissionWebhook<'_>,
        object: &Value,
    ) -> Option<StepOutcome> {
        let (snapshot, request) = (self.reviewer.snapshot, self.request(object));
        let untried = |reason: &str| Some(StepOutcome::Untried(reason.into()));
        match matching::decide(webhook, &request, snapshot) {
            Decision::Skip(reason) => Some(StepOutcome::Skipped {
                reason: reason.to_string(),
                by_rules: matches!(reason, SkipReason::Rules | SkipReason::ExemptResource),
            }),
            Decision::Unknown => untried(
                "admitwatch cannot tell whether it is called, which may depend on the user who makes the request",
            ),
            Decision::Error(condition) => {
                let message = format!(
                    "Its match condition {} reads a field that the object lacks.",
                    condition.name
                );
                Some(failed(
                    &webhook,
                    vec![Finding::with_advice(Code::MatchConditionFailed, message)],
                ))
            }
            Decision::Call => {
                match matching::decide(webhook, &Request { dry_run: true, ..request }, snapshot) {
                    Decision::Call => None,
                    _ => untried("one of its match conditions excludes dry runs"),
                }
            }
        }
    }

    /// The step, and the object as the webhook's patch leaves it.
    pub(super) async fn call(
        &self,
        webhook: &Arc<Webhook>,
        object: &Value,
    ) -> (ChainStep, Option<Value>) {
        let without_call = |outcome| (ChainStep::without_call(webhook, outcome), None);
        let untried = |reason: &str| without_call(StepOutcome::Untried(reason.into()));
        let Some(admission) = webhook.as_admission() else { return untried("it only converts") };
        if let Some(outcome) = self.outcome_without_call(admission, object) {
            return without_call(outcome);
        }
        let Some(resource) = self.version_for(admission) else {
            return untried(
                "it gets the object in another API version, to which only the API server can convert",
            );
        };
        let in_version = |object: &Value| {
            let mut object = object.clone();
            set(&mut object, &["apiVersion"], resource.api_version());
            object
        };
        let request = AdmissionRequest {
            operation: self.operation(),
            object: Some(in_version(object)),
            old_object: self.stored.map(in_version),
            user: self.user.clone().unwrap_or_else(AdmissionRequest::probe_user),
        };
        // Boxed, because a connection's state is large, and every caller would hold a copy of it.
        let (reply, took) = Box::pin(self.reviewer.ask(admission, resource, request)).await;
        let (outcome, patched, warnings) = match reply {
            Reply::Untried(reason) => (StepOutcome::Untried(reason), None, Vec::new()),
            Reply::Failed(findings) => (failed(webhook, findings), None, Vec::new()),
            Reply::Answered(Answer {
                kind: AnswerKind::Denied { message, .. }, warnings, ..
            }) => (StepOutcome::Denied(message), None, warnings),
            Reply::Answered(Answer { patch, warnings, .. }) => {
                let (outcome, patched) = self.apply(&patch, object);
                (outcome, patched, warnings)
            }
        };
        (ChainStep { took, warnings, ..ChainStep::without_call(webhook, outcome) }, patched)
    }

    /// The API version in which the webhook gets the object. `None` if that needs a real conversion. A custom
    /// resource without a conversion webhook needs none, because only its `apiVersion` differs between versions.
    fn version_for(&self, webhook: AdmissionWebhook<'_>) -> Option<&ApiResource> {
        let (own, snapshot) = (self.resource, self.reviewer.snapshot);
        let is_covered = |resource: &ApiResource| {
            webhook.admission.rules.iter().any(|rule| rule.covers(resource, self.operation()))
        };
        if is_covered(own) {
            return Some(own);
        }
        let mut converted = snapshot.webhooks.iter().filter_map(|other| other.converts());
        if BUILT_IN_GROUPS.contains(&own.group.as_str())
            || converted.any(|crd| crd.group == own.group && crd.plural == own.plural)
        {
            return None;
        }
        let mut served = snapshot.resources.iter();
        served.find(|other| {
            other.group == own.group && other.plural == own.plural && is_covered(other)
        })
    }

    fn apply(&self, patch: &[u8], object: &Value) -> (StepOutcome, Option<Value>) {
        let operations = json::parse_like_go(patch).unwrap_or(Value::Null);
        if operations.as_array().is_none_or(Vec::is_empty) {
            return (StepOutcome::Allowed, None);
        }
        let Ok(Some(mut as_written)) = patch::apply(patch, Some("JSONPatch"), Some(object)) else {
            return (
                StepOutcome::Untried("its patch is too large for admitwatch to apply".into()),
                None,
            );
        };
        self.built_ins.normalize(&mut as_written);
        let mut patched = as_written.clone();
        self.built_ins.fill_defaults(&mut patched);
        // Defaults are not reported as the webhook's changes, whether the API server adds them to an injected
        // container or in place of a value that the webhook has removed.
        let changes = differences(object, &patched).into_iter().filter_map(|change| {
            let written = change.path.get(&as_written).filter(|value| !value.is_null());
            (change.old.is_some() || written.is_some())
                .then(|| Change { new: written.cloned(), ..change })
        });
        (StepOutcome::Patched { patch: operations, changes: changes.collect() }, Some(patched))
    }
}

fn failed(webhook: &Webhook, findings: Vec<Finding>) -> StepOutcome {
    match webhook.fails_closed() || findings.iter().any(|finding| finding.blocks_despite_ignore) {
        true => StepOutcome::Failed(findings),
        false => StepOutcome::FailedOpen(findings),
    }
}
