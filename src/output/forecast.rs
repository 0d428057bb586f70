//! What `preflight` predicts, for a person at a terminal: problems first, and the summary last.

use std::collections::HashMap;

use super::layout::{BOLD, DIM, GREEN, Layout, MAX_LISTED_WITHOUT_PROBLEMS, RED, YELLOW};
use crate::{
    model::{
        Gate, Operation, Severity,
        text::{self, one_line},
    },
    preflight::{Forecast, ObjectForecast, Prediction, WebhookCall},
};

/// At most this many objects are listed by name in a group with the same findings.
const MAX_LISTED_PER_GROUP: usize = 10;

pub fn text(forecast: &Forecast, layout: Layout) -> String {
    let (mut shown_in_full, without_problems): (Vec<_>, Vec<_>) = forecast
        .objects
        .iter()
        .partition(|object| object.result != Prediction::Ok || is_warned(object));
    shown_in_full.sort_by_key(|object| object.result != Prediction::Blocked);
    let mut out: String = forecast.findings.iter().map(|finding| layout.finding(finding)).collect();
    if !out.is_empty() {
        out = format!("{BOLD}The release{BOLD:#}\n{out}\n");
    }
    out.extend(grouped(shown_in_full).iter().map(|group| block(group, layout)));
    if without_problems.len() <= MAX_LISTED_WITHOUT_PROBLEMS {
        out.extend(without_problems.into_iter().map(heading));
    } else {
        let objects = text::count(without_problems.len(), "object");
        out += &format!("{GREEN}✓{GREEN:#} {objects} with nothing to report; -o json lists them\n");
    }
    let (style, gate) =
        if forecast.gate == Gate::Open { (GREEN.bold(), "open") } else { (RED, "closed") };
    format!(
        "{out}{}{style}Gate {gate}.{style:#} {}. Nothing was applied.\n",
        layout.notes(&forecast.notes),
        forecast.reason
    )
}

fn is_warned(object: &ObjectForecast) -> bool {
    object.findings.iter().any(|finding| finding.severity == Severity::Warning)
}

/// Groups the objects that have the same findings. The groups keep the order of their first
/// objects.
fn grouped(objects: Vec<&ObjectForecast>) -> Vec<Vec<&ObjectForecast>> {
    let (mut groups, mut positions) = (Vec::<Vec<_>>::new(), HashMap::new());
    for object in objects {
        let key: Vec<_> =
            object.findings.iter().map(|f| (f.code, &f.message, &f.evidence, &f.fix)).collect();
        let position = *positions.entry(key).or_insert(groups.len());
        match groups.get_mut(position) {
            Some(group) => group.push(object),
            None => groups.push(vec![object]),
        }
    }
    groups
}

fn block(group: &[&ObjectForecast], layout: Layout) -> String {
    let mut out: String =
        group.iter().take(MAX_LISTED_PER_GROUP).map(|object| heading(object)).collect();
    if group.len() > MAX_LISTED_PER_GROUP {
        out += &format!("  and {} more\n", group.len() - MAX_LISTED_PER_GROUP);
    }
    out.extend(
        group
            .iter()
            .take(1)
            .flat_map(|object| &object.findings)
            .map(|finding| layout.finding(finding)),
    );
    out + "\n"
}

fn heading(object: &ObjectForecast) -> String {
    let (style, mark, verdict) = match object.result {
        Prediction::Blocked => (RED, "✗", "  blocked"),
        Prediction::Unknown => (YELLOW, "?", "  unknown"),
        Prediction::Ok if is_warned(object) => (YELLOW, "!", ""),
        Prediction::Ok => (GREEN, "✓", ""),
    };
    let remark = match object.operation {
        Some(operation) if operation == Operation::Delete.as_str() => ", to be deleted",
        None if object.result == Prediction::Ok => ", not written",
        _ => "",
    };
    let name = one_line(&(object.title() + remark));
    let calls = one_line(&text::list(object.calls.iter().map(call), 6));
    let matches = if calls.is_empty() { calls } else { format!("  {DIM}matches {calls}{DIM:#}") };
    format!("{style}{mark}{style:#} {BOLD}{name}{BOLD:#}{verdict}{matches}\n")
}

fn call(call: &WebhookCall) -> String {
    let pods = call.for_write.as_ref().map(|write| format!(", for {write}")).unwrap_or_default();
    let perhaps = if call.certain { "" } else { ", perhaps" };
    format!("{} ({}{pods}{perhaps})", call.name, call.status.as_str())
}
