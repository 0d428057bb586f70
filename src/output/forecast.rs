//! What `preflight` foresees, for a person at a terminal: problems first, and the summary last.

use std::collections::HashMap;

use super::terminal::{self, BOLD, DIM, GREEN, QUIET_LISTED, RED, YELLOW, line};
use crate::{
    model::{Gate, Severity, text},
    preflight::{Call, Forecast, Outcome, Verdict},
};

/// How many of the objects that share their problems are named.
const GROUP_LISTED: usize = 10;

pub fn text(forecast: &Forecast) -> String {
    let (mut loud, quiet): (Vec<_>, Vec<_>) = forecast
        .objects
        .iter()
        .partition(|object| object.result != Verdict::Ok || is_warned(object));
    loud.sort_by_key(|object| object.result != Verdict::Blocked);
    let mut out: String = grouped(loud).iter().map(|group| block(group)).collect();
    if quiet.len() <= QUIET_LISTED {
        out.extend(quiet.into_iter().map(heading));
    } else {
        let objects = text::count(quiet.len(), "object");
        out += &format!("{GREEN}✓{GREEN:#} {objects} with nothing to report; -o json lists them\n");
    }
    let (style, gate) =
        if forecast.gate == Gate::Open { (GREEN.bold(), "open") } else { (RED, "closed") };
    format!(
        "{out}{}{style}Gate {gate}.{style:#} {}.\n",
        terminal::notes(&forecast.notes),
        forecast.reason
    )
}

fn is_warned(object: &Outcome) -> bool {
    object.findings.iter().any(|finding| finding.severity == Severity::Warning)
}

/// Objects with the same findings stand together, in the order of the first of each group.
fn grouped(objects: Vec<&Outcome>) -> Vec<Vec<&Outcome>> {
    let (mut groups, mut positions) = (Vec::<Vec<_>>::new(), HashMap::new());
    for object in objects {
        let key: Vec<_> = object.findings.iter().map(|f| (f.code, &f.message, &f.fix)).collect();
        let position = *positions.entry(key).or_insert(groups.len());
        match groups.get_mut(position) {
            Some(group) => group.push(object),
            None => groups.push(vec![object]),
        }
    }
    groups
}

fn block(group: &[&Outcome]) -> String {
    let mut out: String = group.iter().take(GROUP_LISTED).map(|object| heading(object)).collect();
    if group.len() > GROUP_LISTED {
        out += &format!("  and {} more\n", group.len() - GROUP_LISTED);
    }
    out.extend(group.iter().take(1).flat_map(|object| &object.findings).map(terminal::finding));
    out + "\n"
}

fn heading(object: &Outcome) -> String {
    let (style, mark, verdict) = match object.result {
        Verdict::Blocked => (RED, "✗", "  blocked"),
        Verdict::Unknown => (YELLOW, "?", "  unknown"),
        Verdict::Ok if is_warned(object) => (YELLOW, "!", ""),
        Verdict::Ok => (GREEN, "✓", ""),
    };
    let namespace = object.namespace.as_ref().map(|name| format!("{name}/")).unwrap_or_default();
    let name = line(&format!("{} {namespace}{}", object.kind, object.name));
    let calls = line(&text::list(object.calls.iter().map(call), 6));
    let meets = if calls.is_empty() { calls } else { format!("  {DIM}meets {calls}{DIM:#}") };
    format!("{style}{mark}{style:#} {BOLD}{name}{BOLD:#}{verdict}{meets}\n")
}

fn call(call: &Call) -> String {
    let pods = if call.for_pods { ", for its pods" } else { "" };
    let perhaps = if call.certain { "" } else { ", perhaps" };
    format!("{} ({}{pods}{perhaps})", call.name, call.status.as_str())
}
