//! Workflow commands, which GitHub Actions shows as annotations on the lines of a pull request.
//!
//! Every line is such a command. The runner searches any other line for commands, so text from a cluster or a
//! manifest could inject one there.

use super::report::{CiReport, CiResult, details};
use crate::model::{Gate, Severity, text::one_line};

pub fn render(report: &CiReport) -> String {
    let mut out = String::new();
    for item in &report.items {
        for finding in item.shown() {
            let level = match finding.severity {
                Severity::Error if item.result == CiResult::Failed => "error",
                Severity::Error | Severity::Warning => "warning",
                Severity::Info => "notice",
            };
            let place = item
                .place_of(Some(finding))
                .map(|place| format!("file={},line={},", property(&place.file), place.line));
            let title = property(&format!("{}: {}", finding.code.as_str(), item.name));
            out += &format!(
                "::{level} {}title={title}::{}\n",
                place.unwrap_or_default(),
                data(&details(finding))
            );
        }
    }
    out.extend(
        report
            .notes
            .iter()
            .map(|note| format!("::notice title=admitwatch::{}\n", data(&one_line(note)))),
    );
    let level = if report.gate == Gate::Open { "notice" } else { "error" };
    out + &format!(
        "::{level} title=admitwatch {}::{} {}\n",
        report.command,
        report.verdict(),
        data(&one_line(&report.summary))
    )
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(&one_line(text)).replace(':', "%3A").replace(',', "%2C")
}
