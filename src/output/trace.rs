//! What `trace` saw, for a person at a terminal: a diff for each webhook that changes the object, and
//! a line for each other.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use serde_json::Value;

use super::{
    layout::Detail,
    layout::{BOLD, DIM, GREEN, Layout, RED, YELLOW},
};
use crate::{
    fields::is_empty,
    model::{
        Kind, PolicyKind,
        text::{self, one_line, printable},
    },
    trace::{ShownChange, Trace, TraceResult, TraceStep, TracedPolicy, Traces},
};

const REMOVED: Style = AnsiColor::Red.on_default();
/// An injected container can have hundreds of lines.
const MAX_LINES_PER_VALUE: usize = 12;
const MAX_CHANGES_PER_STEP: usize = 30;
const MAX_LINE_CHARACTERS: usize = 200;

pub fn text(traces: &Traces, detail: Detail, layout: Layout) -> String {
    let blocks: String = traces.traces.iter().map(|trace| block(trace, detail, layout)).collect();
    let count = |result| traces.traces.iter().filter(|trace| trace.result == result).count();
    format!(
        "{blocks}{}{BOLD}{}:{BOLD:#} {} admitted, {} refused, {} unknown.\n",
        layout.notes(&traces.notes),
        text::count(traces.traces.len(), "write"),
        count(TraceResult::Admitted),
        count(TraceResult::Refused),
        count(TraceResult::Unknown),
    )
}

pub fn block(trace: &Trace, detail: Detail, layout: Layout) -> String {
    let (style, mark, result) = match trace.result {
        TraceResult::Admitted => (GREEN, "✓", "admitted"),
        TraceResult::Refused => (RED, "✗", "refused"),
        TraceResult::Unknown => (YELLOW, "?", "no result from the API server"),
    };
    let namespace = trace.namespace.as_ref().map(|name| format!("{name}/")).unwrap_or_default();
    let name = one_line(&format!("{} {} {namespace}{}", trace.operation, trace.kind, trace.name));
    let mut out = format!("{style}{mark}{style:#} {BOLD}{name}{BOLD:#}  {result}\n");
    let (unrelated, shown): (Vec<_>, Vec<_>) =
        trace.steps.iter().partition(|step| step.is_unrelated && matches!(detail, Detail::Normal));
    // In the API server's order: the policies of each kind come before its webhooks.
    for (of_policies, of_webhooks) in
        [(PolicyKind::Mutating, Kind::Mutating), (PolicyKind::Validating, Kind::Validating)]
    {
        let policies = trace.policies.iter().filter(|policy| policy.kind == of_policies);
        let policies =
            policies.filter(|policy| policy.outcome != "skipped" || detail == Detail::Verbose);
        out.extend(policies.map(|policy| policy_line(policy, layout)));
        let steps = shown.iter().filter(|step| step.kind == of_webhooks);
        out.extend(steps.map(|step| step_lines(step, detail, layout)));
    }
    if !unrelated.is_empty() {
        let webhooks = text::count(unrelated.len(), "webhook");
        out += &format!("  {DIM}No rule covers this write in {webhooks}; -v lists them.{DIM:#}\n");
    }
    out += &self_check(trace, detail, layout);
    out.extend(trace.findings.iter().map(|own| format!("\n{}", layout.finding(&own.finding))));
    out + &layout.notes(&trace.notes) + "\n"
}

fn policy_line(policy: &TracedPolicy, layout: Layout) -> String {
    let TracedPolicy { kind, policy, binding, outcome, reason } = policy;
    let style = if matches!(*outcome, "denied" | "failed") { RED } else { DIM };
    let lead = format!("  {DIM}{:10}{DIM:#}  {style}{outcome:11}{style:#}  ", kind.as_str());
    let reason = reason.as_ref().map(|reason| format!("  {reason}")).unwrap_or_default();
    layout.prose(&lead, "      ", &format!("policy {policy}, by binding {binding}{reason}"))
}

fn step_lines(step: &TraceStep, detail: Detail, layout: Layout) -> String {
    let style = match step.outcome {
        "patched" | "allowed" => GREEN,
        "denied" | "failed" => RED,
        "failed-open" | "untried" => YELLOW,
        _ => DIM,
    };
    let called_as = match (step.kind, step.round) {
        (Kind::Mutating, 1..) => "reinvoked",
        (kind, _) => kind.as_str(),
    };
    let took = step.seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let took = took.map(|took| format!("  {}", text::duration(took))).unwrap_or_default();
    let without_effect =
        (step.patch.is_some() && step.changes.is_empty()).then_some("its patch changes nothing");
    let reason = step.reason.as_deref().or(without_effect).map(|reason| format!("  {reason}"));
    let lead = format!("  {DIM}{called_as:10}{DIM:#}  {style}{:11}{style:#}  ", step.outcome);
    let mut out = layout.prose(
        &lead,
        "      ",
        &format!("{}{took}{}", step.webhook, reason.unwrap_or_default()),
    );
    out += &diff(&step.changes, detail);
    let warning = format!("      {YELLOW}warning:{YELLOW:#} ");
    out.extend(step.warnings.iter().map(|words| layout.prose(&warning, "        ", words)));
    out
}

fn self_check(trace: &Trace, detail: Detail, layout: Layout) -> String {
    let say = |words: &str| layout.prose("  ", "  ", words);
    match trace.matches_api_server {
        Some(true) => say("These steps add up to the object of the API server's own dry run."),
        Some(false) => {
            let lead = format!("  {YELLOW}Unexplained.{YELLOW:#} ");
            layout.prose(&lead, "  ", "The API server's own dry run also has these changes:")
                + &diff(&trace.unexplained, detail)
                + &say(&format!("They may come from {}.", trace.possible_causes.join("; or from ")))
        }
        None if trace.result == TraceResult::Admitted => say(
            "An object of this name already exists, so the dry run returned no object to compare these steps with.",
        ),
        None => String::new(),
    }
}

fn diff(changes: &[ShownChange], detail: Detail) -> String {
    let (most_changes, most_lines) = match detail {
        Detail::Normal => (MAX_CHANGES_PER_STEP, MAX_LINES_PER_VALUE),
        Detail::Verbose => (usize::MAX, usize::MAX),
    };
    let more = |left: usize, noun| match left {
        0 => String::new(),
        _ => format!("      {DIM}… {}; -v shows all{DIM:#}\n", text::count(left, noun)),
    };
    let mut out = String::new();
    for change in changes.iter().take(most_changes) {
        for (style, sign, value) in [(REMOVED, '-', &change.old), (GREEN, '+', &change.new)] {
            let lines =
                value.as_ref().map(|value| lines(&change.path, value, detail)).unwrap_or_default();
            out.extend(
                lines
                    .iter()
                    .take(most_lines)
                    .map(|line| format!("      {style}{sign} {line}{style:#}\n")),
            );
            out += &more(lines.len().saturating_sub(most_lines), "more line");
        }
    }
    out + &more(changes.len().saturating_sub(most_changes), "more change")
}

/// `path: value`, in YAML.
fn lines(path: &str, value: &Value, detail: Detail) -> Vec<String> {
    let yaml = serde_saphyr::to_string(value).unwrap_or_else(|_| value.to_string());
    let is_nested = !is_empty(value) && (value.is_object() || value.is_array());
    let lines: Vec<_> = match yaml.trim_end() {
        yaml if is_nested => [format!("{path}:")]
            .into_iter()
            .chain(yaml.lines().map(|line| format!("  {line}")))
            .collect(),
        // JSON keeps a text with line breaks on one line.
        yaml if yaml.contains('\n') => vec![format!("{path}: {value}")],
        yaml => vec![format!("{path}: {yaml}")],
    };
    let cut = |line: &str| match line.char_indices().nth(MAX_LINE_CHARACTERS) {
        Some((end, _)) if matches!(detail, Detail::Normal) => format!("{}…", line.split_at(end).0),
        _ => line.into(),
    };
    lines.iter().map(|line| printable(&cut(line))).collect()
}
