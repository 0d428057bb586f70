//! The status page at `/`, which shows an on-call engineer what is broken and how to fix it.
//!
//! In: the latest report if there is one, the query that names the open rows, and the current time.
//! Out: one HTML document, with the worst webhooks first.
//!
//! All HTML is rendered here, so the script never has to escape text from the cluster. page.js only
//! fetches the page again and applies the differences, which keeps the reader's scroll position and
//! open rows.

mod fix;
mod latency;
mod plot;
mod row;

use std::collections::HashSet;

use askama::Template;
use jiff::Timestamp;

use super::listener_state::NO_REPORT;
use crate::model::{ApiServerPath, Gate, LinkState, Report, Status, text};
use latency::format_latency;
use row::Row;

pub const STYLE: &str = include_str!("page.css");
pub const SCRIPT: &str = include_str!("page.js");
pub const ICON: &str = include_str!("icon.svg");

/// Only this many rows include their details. The others load them when the reader opens them.
const DETAILED_ROWS: usize = 50;
/// How many rows of broken webhooks are expanded when the page loads.
const OPEN_ROWS: usize = 1;

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    report: Option<&'a Report>,
    open: bool,
    reason: &'a str,
    counts: Vec<(Status, usize)>,
    rows: Vec<Row<'a>>,
}

/// `query` may name rows to open: `open=ID&open=ID`.
pub fn render(report: Option<&Report>, query: &str, now: Timestamp) -> askama::Result<String> {
    let parameters = form_urlencoded::parse(query.as_bytes());
    let wanted: HashSet<_> =
        parameters.filter(|(key, _)| key == "open").map(|(_, id)| id).collect();

    let webhooks = report.iter().flat_map(|report| &report.webhooks);
    let mut rows: Vec<_> = webhooks.map(|webhook| Row::new(webhook, now)).collect();
    rows.sort_by_key(Row::rank);
    for (position, row) in rows.iter_mut().enumerate() {
        let first = position < OPEN_ROWS && row.webhook.status.is_broken();
        row.open = first || wanted.contains(row.id.as_str());
        row.detailed = row.open || position < DETAILED_ROWS;
    }

    let count = |status| (status, rows.iter().filter(|row| row.webhook.status == status).count());
    let page = Page {
        report,
        open: report.is_some_and(|report| report.gate == Gate::Open),
        reason: report.map_or(NO_REPORT, |report| &report.reason),
        counts: Status::ALL.map(count).into_iter().filter(|&(_, count)| count > 0).collect(),
        rows,
    };
    // The template escapes HTML. This also handles control characters, with which a backend's text
    // could reorder what is shown.
    Ok(text::printable(&page.render()?))
}

/// A symbol for each status, so that the page can be read without colour.
fn mark(status: &Status) -> &'static str {
    match status {
        Status::Failing => "✗",
        Status::Degraded => "▲",
        Status::Unknown => "?",
        Status::Healthy => "✓",
    }
}

fn link_state(state: &LinkState) -> &'static str {
    match state {
        LinkState::Works => "works",
        LinkState::Broken => "broken",
        LinkState::Untested => "untested",
    }
}

fn path_test(test: &ApiServerPath) -> &'static str {
    match test {
        ApiServerPath::Works => "✓ tested, and works",
        ApiServerPath::Broken => "✗ tested, and broken",
        ApiServerPath::Untested => {
            "untested: a firewall in front of the control plane would not show"
        }
    }
}

fn clock(time: &Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}
