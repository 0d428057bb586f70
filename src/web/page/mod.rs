//! The status page at `/`, which shows an on-call engineer what is broken and how to fix it.
//!
//! In: the latest report or why there is none, the query that names the open rows, and the current
//! time.
//! Out: one HTML document, with the gate, the causes, the active bypasses, every webhook, and
//! what else blocks writes.
//!
//! All HTML is rendered here, so the scripts never have to escape text from the cluster. page.js
//! fetches the page again and applies the differences, which keeps the reader's place.

mod blockers;
mod cause;
mod fix;
mod headline;
mod ids;
mod keywords;
mod latency;
mod plot;
mod row;

use std::collections::HashMap;

use askama::Template;
use jiff::Timestamp;

use crate::{
    model::{ApiServerPath, Code, LinkState, Report, Status, WebhookId, text},
    monitor::NoReport,
};
use cause::{BypassNotice, CauseRow};
use headline::Headline;
use ids::OpenRows;
use latency::format_latency;
use row::Row;

pub const STYLE: &str = include_str!("page.css");
/// The path of each JavaScript module, and its text.
pub const SCRIPTS: [(&str, &str); 5] = [
    ("/page.js", include_str!("page.js")),
    ("/address.js", include_str!("address.js")),
    ("/filter.js", include_str!("filter.js")),
    ("/morph.js", include_str!("morph.js")),
    ("/place.js", include_str!("place.js")),
];
pub const ICON: &str = include_str!("icon.svg");

/// Only this many rows of each list include their details. The others load them when the reader
/// opens them.
const DETAILED_ROWS: usize = 50;

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    report: Option<&'a Report>,
    headline: Headline,
    causes: Vec<CauseRow<'a>>,
    bypasses: Vec<BypassNotice<'a>>,
    blockers: Vec<blockers::Section<'a>>,
    counts: Vec<(Status, usize)>,
    rows: Vec<Row<'a>>,
    open_rows: OpenRows,
    /// For the filter, as JSON.
    served_resources: String,
}

/// `query` may name rows to open: `open=ID&open=ID`.
pub fn render(
    latest: Result<&Report, &NoReport>,
    query: &str,
    now: Timestamp,
) -> askama::Result<String> {
    let report = latest.ok();
    let causes = report.map_or_else(Vec::new, |report| CauseRow::all(&report.causes, now));
    let bypasses = report.iter().flat_map(|report| &report.bypasses);
    let bypasses: Vec<_> = bypasses.map(|bypass| BypassNotice::new(bypass, now)).collect();
    let rows = report.map_or_else(Vec::new, |report| rows(report, &causes, &bypasses, now));
    let count = |status| (status, rows.iter().filter(|row| row.webhook.status == status).count());
    let page = Page {
        report,
        headline: Headline::new(latest),
        counts: Status::ALL.map(count).into_iter().filter(|&(_, count)| count > 0).collect(),
        open_rows: OpenRows::new(query, causes.first().map(|first| first.id.as_str())),
        served_resources: keywords::served_resources(report.map_or(&[], |r| &r.resources)),
        blockers: report.map_or_else(Vec::new, |report| blockers::sections(report, now)),
        causes,
        bypasses,
        rows,
    };
    // The template escapes HTML. This also handles control characters, with which a backend's text
    // could reorder what is shown.
    Ok(text::printable(&page.render()?))
}

/// The webhooks, worst first, each with the causes and the bypass that it is part of.
fn rows<'a>(
    report: &'a Report,
    causes: &[CauseRow],
    bypasses: &[BypassNotice],
    now: Timestamp,
) -> Vec<Row<'a>> {
    let causes = causes.iter().map(|row| (&row.cause.webhooks, row.cause.finding.code, &row.id));
    let bypasses = bypasses.iter().map(|row| (&row.bypass.webhooks, Code::BypassActive, &row.id));
    let mut part_of = HashMap::<&WebhookId, Vec<_>>::new();
    for (webhooks, code, id) in causes.chain(bypasses) {
        for webhook in webhooks {
            part_of.entry(&webhook.id).or_default().push((code, id.clone()));
        }
    }
    let mut rows = Vec::from_iter(report.webhooks.iter().map(|webhook| {
        let part_of = part_of.get(&webhook.id).cloned().unwrap_or_default();
        Row::new(webhook, &report.resources, part_of, now)
    }));
    rows.sort_by_key(Row::rank);
    rows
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
            "untested: a firewall between the API server and the webhook would go unnoticed"
        }
    }
}

fn clock(time: &Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}
