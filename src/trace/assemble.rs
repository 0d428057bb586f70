//! Makes the trace of one write from its dry run and its replay.

use serde_json::Value;

use super::result::{ShownChange, Trace, TraceResult, TraceStep, TracedPolicy};
use crate::{
    fields::workload,
    model::{Code, Finding, Operation, Severity, json::text_at, text, without_repeats},
    preflight::TriedWrite,
    replay::{
        ChainStep, Loss, Replay, Replayer, SelfCheck, ServerOutcome, StepOutcome, WebhookFinding,
        without_quotation,
    },
};

pub async fn trace(replayer: &Replayer<'_>, write: TriedWrite<'_>) -> Trace {
    let TriedWrite { object, is_update, sent, workload, findings, notes } = write;
    let names =
        ["/metadata/name", "/metadata/generateName"].map(|pointer| text_at(object, pointer));
    let rejection = sent.and_then(|sent| sent.outcome.rejection());
    let webhook = rejection.and_then(|rejection| rejection.webhook()).map(String::from);
    let mut trace = Trace {
        api_version: text_at(object, "/apiVersion").into(),
        kind: text_at(object, "/kind").into(),
        namespace: object["metadata"]["namespace"].as_str().map(Into::into),
        name: names.into_iter().find(|name| !name.is_empty()).unwrap_or_default().into(),
        operation: if is_update { Operation::Update } else { Operation::Create }.as_str(),
        result: match sent.map(|sent| sent.outcome) {
            Some(ServerOutcome::Admitted(_)) => TraceResult::Admitted,
            Some(ServerOutcome::Refused(_)) => TraceResult::Refused,
            Some(ServerOutcome::Unknown | ServerOutcome::Stored(_)) | None => TraceResult::Unknown,
        },
        matches_api_server: None,
        steps: Vec::new(),
        policies: Vec::new(),
        unexplained: Vec::new(),
        possible_causes: Vec::new(),
        findings: findings
            .into_iter()
            .map(|finding| WebhookFinding { finding, webhook: webhook.clone() })
            .collect(),
        notes,
        rejection: rejection.cloned(),
        why_blame_is_unknown: None,
    };
    let Some(sent) = sent else { return trace };
    let mut replay = replayer.replay(sent).await;
    replay.ask_validating_webhooks().await;
    trace.steps = replay.steps.iter().map(|step| TraceStep::new(step, &replay.censor)).collect();

    let policies = replay.policies().into_iter();
    trace.policies = policies
        .filter_map(|(bound, decision)| TracedPolicy::new(bound, decision, rejection))
        .collect();
    if replay.refusal_may_quote_unknown_secret() {
        trace
            .findings
            .iter_mut()
            .for_each(|own| own.finding = without_quotation(own.finding.clone()));
    }
    let blame = replay.blame(workload).await;
    let mut findings =
        blame.amend(with_findings_of_steps(std::mem::take(&mut trace.findings), &replay));
    trace.notes.extend(blame.note.clone());
    trace.why_blame_is_unknown = blame.note;
    findings.extend(replay.overwritten(Loss::Any));
    if must_end(workload.map_or(object, |workload| workload.object)) {
        findings.extend(replay.injected_containers());
    }
    if let Some(check) = replay.self_check().await {
        findings.extend(replay.dropped_by_api_server(&check));
        add_self_check(&mut trace, check, &replay);
    }
    let censored = findings
        .into_iter()
        .map(|own| WebhookFinding { finding: replay.censor.finding(own.finding), ..own });
    trace.findings = without_repeats(censored);
    trace.findings.sort_by_key(|own| own.finding.severity);
    trace
}

fn must_end(object: &Value) -> bool {
    let restart_policy = workload::pod_spec(object).and_then(|spec| spec["restartPolicy"].as_str());
    matches!(restart_policy, Some("Never" | "OnFailure"))
}

/// For a failed call, our own probe's cause takes the place of the API server's vaguer error.
fn with_findings_of_steps(
    mut findings: Vec<WebhookFinding>,
    replay: &Replay,
) -> Vec<WebhookFinding> {
    for step in &replay.steps {
        let name = &step.webhook.id.name;
        let is_about_step = |own: &WebhookFinding| own.webhook.as_ref() == Some(name);
        match step.outcome {
            StepOutcome::Failed(_) => findings.retain(|own| !is_about_step(own)),
            StepOutcome::Denied(_) if findings.iter().any(is_about_step) => continue,
            _ => {}
        }
        findings.extend(
            of_step(step, replay)
                .into_iter()
                .map(|finding| WebhookFinding::new(&step.webhook, finding)),
        );
    }
    findings
}

fn of_step(step: &ChainStep, replay: &Replay) -> Vec<Finding> {
    let name = &step.webhook.id.name;
    match &step.outcome {
        StepOutcome::Failed(findings) => (findings.iter().cloned())
            .map(|finding| Finding {
                message: format!("The call to webhook {name} fails. {}", finding.message),
                ..finding
            })
            .collect(),
        StepOutcome::FailedOpen(findings) => (findings.iter().cloned())
            .map(|finding| {
                let message = format!(
                    "Webhook {name} fails open, so the write goes on without it. {}",
                    finding.message
                );
                Finding { message, severity: Severity::Warning, bypass: None, ..finding }
            })
            .collect(),
        StepOutcome::Denied(_) => {
            let reason = replay.censor.text(step.outcome.reason().unwrap_or_default());
            vec![Finding::with_advice(
                Code::Denied,
                format!("Webhook {name} denies the object: {reason}"),
            )]
        }
        _ => Vec::new(),
    }
}

fn add_self_check(trace: &mut Trace, check: SelfCheck, replay: &Replay) {
    let SelfCheck { unexplained, suspects, varying } = check;
    trace.matches_api_server = Some(unexplained.is_empty());
    trace.unexplained =
        unexplained.iter().map(|change| ShownChange::new(change, &replay.censor)).collect();
    trace.possible_causes = suspects;
    if !varying.is_empty() {
        let paths = text::list(varying.iter().map(|path| replay.censor.path(path)), 5);
        trace.notes.push(format!("These differ at each call, so they were not compared: {paths}."));
    }
}
