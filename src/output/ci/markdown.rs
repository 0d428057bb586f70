//! Markdown, for a comment on a pull request or a job's summary.
//!
//! All text from outside stands in code spans and blocks. Escaping would not do, because it does not keep
//! a URL from becoming a link, or an @name from becoming a mention.

use super::report::{CiReport, CiResult, details};
use crate::model::text::one_line;

pub fn render(report: &CiReport) -> String {
    let mut out = format!("## admitwatch {}: {}\n", report.command, report.verdict());
    let mut items: Vec<_> =
        report.items.iter().filter(|item| item.shown().next().is_some()).collect();
    items.sort_by_key(|item| item.result != CiResult::Failed);
    for item in items {
        let mark = match item.result {
            CiResult::Failed => "✗",
            CiResult::Unknown => "?",
            CiResult::Passed => "!",
        };
        out += &format!("\n### {mark} {}\n", span(&item.name));
        for finding in item.shown() {
            let place = item
                .place_of(Some(finding))
                .map(|place| format!(" in {}", span(&place.to_string())));
            let (severity, code) = (finding.severity.as_str(), finding.code.as_str());
            out += &format!(
                "\n**{severity}** `{code}`{}\n\n{}",
                place.unwrap_or_default(),
                block(&details(finding))
            );
        }
    }
    if !report.notes.is_empty() {
        let notes: Vec<_> = report.notes.iter().map(|note| one_line(note)).collect();
        out += &format!("\n### Notes\n\n{}", block(&notes.join("\n")));
    }
    // The summary needs no code span, because it holds only counts and our own words.
    out + &format!("\n{}\n", report.summary)
}

/// More backticks in a row than `text` has, so that nothing in it can end the span or the block.
fn fence(text: &str, at_least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(at_least.max(longest + 1))
}

fn span(text: &str) -> String {
    let (text, fence) = (one_line(text), fence(text, 1));
    let space = if text.contains('`') { " " } else { "" };
    format!("{fence}{space}{text}{space}{fence}")
}

fn block(text: &str) -> String {
    let fence = fence(text, 3);
    format!("{fence}text\n{text}\n{fence}\n")
}
