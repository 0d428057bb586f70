//! JUnit XML, with a test case for each webhook or object.
//!
//! A last case stands for the gate, so that the report fails whenever the command does.

use super::report::{CiItem, CiReport, CiResult, details};
use crate::model::{
    Gate,
    text::{one_line, printable},
};

pub fn render(report: &CiReport) -> String {
    let suite = format!("admitwatch {}", report.command);
    let count = |result| report.items.iter().filter(|item| item.result == result).count();
    let is_closed = report.gate == Gate::Closed;
    let counts = format!(
        r#"tests="{}" failures="{}" errors="0" skipped="{}""#,
        report.items.len() + 1,
        count(CiResult::Failed) + usize::from(is_closed),
        count(CiResult::Unknown)
    );
    let cases: String = report.items.iter().map(|item| case(&suite, item)).collect();
    let summary = escaped(&one_line(&format!("{} {}", report.verdict(), report.summary)));
    let failure =
        if is_closed { format!(r#"<failure message="{summary}"/>"#) } else { String::new() };
    let notes: String =
        report.notes.iter().map(|note| format!("\n{}", escaped(&one_line(note)))).collect();
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites {counts}>
  <testsuite name="{suite}" {counts}>
{cases}    <testcase classname="{suite}" name="gate">{failure}<system-out>{summary}{notes}</system-out></testcase>
  </testsuite>
</testsuites>
"#
    )
}

fn case(suite: &str, item: &CiItem) -> String {
    let first = item.shown().next();
    let place = item.place_of(first).map(|place| {
        format!(r#" file="{}" line="{}""#, escaped(&one_line(&place.file)), place.line)
    });
    let all: Vec<_> = item
        .shown()
        .map(|finding| format!("{}: {}", finding.code.as_str(), details(finding)))
        .collect();
    let (all, code) =
        (escaped(&all.join("\n\n")), first.map_or("", |finding| finding.code.as_str()));
    let message = escaped(&one_line(
        first.or(item.findings.first().copied()).map_or("", |finding| &finding.message),
    ));
    let output =
        if all.is_empty() { String::new() } else { format!("<system-out>{all}</system-out>") };
    let body = match item.result {
        CiResult::Failed => {
            format!(r#"<failure type="{code}" message="{message}">{all}</failure>"#)
        }
        CiResult::Unknown => format!(r#"<skipped message="{message}"/>{output}"#),
        CiResult::Passed => output,
    };
    let name = escaped(&one_line(&item.name));
    format!(
        "    <testcase classname=\"{suite}\" name=\"{name}\"{}>{body}</testcase>\n",
        place.unwrap_or_default()
    )
}

fn escaped(text: &str) -> String {
    // XML has no way at all to write control characters, or the last two of these.
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
