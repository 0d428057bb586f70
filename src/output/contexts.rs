//! Several clusters for a person at a terminal: a row for each context, and a last line that counts
//! them.

use super::{
    blockers, cause_lines,
    layout::Detail,
    layout::{BOLD, GREEN, Layout, RED, YELLOW},
    report,
};
use crate::{
    check::{
        CheckOutcome,
        contexts::{ContextResult, ContextsReport},
    },
    model::{Command, Gate, Report, Status, text},
};

const CAUSES_SHOWN: usize = 3;
/// One long name, such as the ARN of an EKS cluster, must not push every other row to the right.
const MAX_NAME_COLUMN: usize = 32;

#[derive(Clone, Copy)]
pub struct ContextRows {
    name_column: usize,
    detail: Detail,
    layout: Layout,
}

impl ContextRows {
    pub fn new(contexts: &[String], detail: Detail, layout: Layout) -> Self {
        let widths = contexts.iter().map(|name| name.chars().count());
        let name_column = widths.filter(|width| *width <= MAX_NAME_COLUMN).max().unwrap_or(0);
        Self { name_column, detail, layout }
    }

    /// `check_alone` is the command that checks this context alone.
    pub fn row(self, result: &ContextResult, check_alone: Command) -> String {
        let CheckOutcome { report, interrupted, assumptions } = match result {
            ContextResult::Checked(outcome) => &**outcome,
            ContextResult::Failed { error, .. } => {
                return self.heading(result, true, "") + &self.line(error);
            }
        };
        let needs_a_look = !report.bypasses.is_empty()
            || !assumptions.is_empty()
            || report.incomplete
            || !report.blocked.is_empty()
            || report.policies.iter().any(|policy| policy.status != Status::Healthy)
            || report
                .webhooks
                .iter()
                .chain(&report.api_services)
                .any(|webhook| webhook.status != Status::Healthy);
        let heading = self.heading(result, needs_a_look, &report::counts(report));
        if self.detail == Detail::Verbose {
            let whole = report::text(report, self.detail, self.layout);
            return heading + &textwrap::indent(&whole, "  ") + "\n";
        }
        let unfinished =
            interrupted.as_ref().map(|i| &i.message).or(report.could_not_check.as_ref());
        let notes: String =
            assumptions.iter().chain(unfinished).map(|note| self.line(note)).collect();
        let lines = self.causes(report) + &notes;
        // The command has its line to itself, so that the whole line can be pasted.
        let has_more = needs_a_look || report.gate == Gate::Closed;
        let next = if has_more { format!("    {check_alone}\n") } else { String::new() };
        heading + &lines + &next
    }

    fn heading(self, result: &ContextResult, needs_a_look: bool, counts: &str) -> String {
        let (style, mark, gate) = match result.known_gate() {
            Some(Gate::Closed) => (RED, "✗", "closed"),
            Some(Gate::Open) if needs_a_look => (YELLOW, "!", "open"),
            Some(Gate::Open) => (GREEN, "✓", "open"),
            None => (YELLOW, "?", "could not be checked"),
        };
        let (name, width) = (text::one_line(result.context()), self.name_column);
        let facts = format!("{gate:6}  {counts}");
        format!("{style}{mark}{style:#} {BOLD}{name:width$}{BOLD:#}  {}\n", facts.trim_end())
    }

    fn causes(self, report: &Report) -> String {
        let shown = report.causes.iter().take(CAUSES_SHOWN).map(cause_lines::in_brief);
        let more = report.causes.len().saturating_sub(CAUSES_SHOWN);
        let more = (more > 0).then(|| format!("and {}", text::count(more, "more cause")));
        let bypassed = report.bypasses.first().map(|first| {
            let backends = report.bypasses.iter().map(|bypass| &bypass.backend);
            format!("{}: {}", text::list(backends, CAUSES_SHOWN), first.finding.code.as_str())
        });
        let others = blockers::in_brief(report).into_iter().take(CAUSES_SHOWN);
        shown.chain(more).chain(others).chain(bypassed).map(|line| self.line(&line)).collect()
    }

    fn line(self, words: &str) -> String {
        self.layout.prose("    ", "      ", words)
    }
}

pub fn last_line(report: &ContextsReport) -> String {
    let (style, gate) =
        if report.gate == Gate::Open { (GREEN.bold(), "open") } else { (RED, "closed") };
    format!(
        "{style}Gate {gate}.{style:#} {}: {} open, {} closed, {} could not be checked.\n",
        text::count(report.clusters.len(), "context"),
        report.count(Some(Gate::Open)),
        report.count(Some(Gate::Closed)),
        report.count(None),
    )
}
