//! What `missed` found, for a person at a terminal: a line for each workload, and then the commands.

use std::collections::{BTreeMap, BTreeSet};

use super::layout::{BOLD, GREEN, Layout, RED, YELLOW};
use crate::{
    missed::{MissedObject, MissedReport},
    model::{
        Fix,
        text::{self, one_line, printable},
    },
};

/// At most this many workloads and objects are listed under one finding.
const MAX_LISTED: usize = 500;

/// A workload, or an object that has no owner.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Row<'a> {
    namespace: Option<&'a str>,
    name: String,
    /// The kind of the workload's objects.
    counted_kind: Option<&'a str>,
}

impl<'a> Row<'a> {
    fn of(object: &'a MissedObject) -> Self {
        let own = || format!("{}/{}", object.kind.to_lowercase(), object.name);
        let counted_kind = object.owner.as_ref().map(|_| object.kind.as_str());
        Self {
            namespace: object.namespace.as_deref(),
            name: object.owner.clone().unwrap_or_else(own),
            counted_kind,
        }
    }
}

pub fn text(report: &MissedReport, layout: Layout) -> String {
    let mut findings = BTreeMap::<_, BTreeMap<Row, (usize, &Fix)>>::new();
    for object in &report.objects {
        let rows = findings.entry((object.code.as_str(), &*object.message)).or_default();
        rows.entry(Row::of(object)).or_insert((0, &object.fix)).0 += 1;
    }
    let (mut out, mut fixes) = (String::new(), Vec::new());
    for ((code, message), rows) in &findings {
        out += &layout.prose(&format!("{RED}{code}{RED:#}  "), "  ", message);
        for (row, (count, fix)) in rows.iter().take(MAX_LISTED) {
            out += &row_line(row, *count);
            fixes.push(*fix);
        }
        if rows.len() > MAX_LISTED {
            out += &format!("    and {} more; -o json lists them\n", rows.len() - MAX_LISTED);
        }
        out += "\n";
    }
    if !fixes.is_empty() {
        out += &(layout.fix(&Fix::combined(fixes)) + "\n");
    }
    out.extend(
        report
            .unanswered
            .iter()
            .map(|gap| layout.prose(&format!("{YELLOW}?{YELLOW:#} "), "  ", &gap.message)),
    );
    out + &layout.notes(&report.notes) + &summary(report)
}

fn row_line(row: &Row, count: usize) -> String {
    let place = row.namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    let objects =
        row.counted_kind.map(|kind| format!(": {}", text::count(count, &kind.to_lowercase())));
    format!(
        "    {BOLD}{}{BOLD:#}{}\n",
        one_line(&row.name),
        printable(&(place + &objects.unwrap_or_default()))
    )
}

fn summary(report: &MissedReport) -> String {
    let listed: BTreeSet<_> =
        report.objects.iter().map(|o| (&o.api_version, &o.kind, &o.namespace, &o.name)).collect();
    let (style, lead) = match (listed.is_empty(), report.unanswered.is_empty()) {
        (false, _) => (RED, "Some objects got past a webhook."),
        (true, false) => (YELLOW, "admitwatch cannot tell."),
        (true, true) if report.examined == 0 => (BOLD, "No object was examined."),
        (true, true) => (GREEN.bold(), "Nothing was missed."),
    };
    format!(
        "{style}{lead}{style:#} {} of {} listed; {} could not be asked.\n",
        listed.len(),
        text::count(report.examined, "examined object"),
        text::count(report.unanswered.len(), "webhook"),
    )
}
