//! The causes and the active bypasses in the text report.

use jiff::Timestamp;

use super::{
    layout::{BOLD, BypassDetail, Layout, RED, YELLOW},
    webhooks,
};
use crate::model::{
    ActiveBypass, RootCause, Status, Step, WebhookReport,
    text::{self, one_line},
};

const RESOURCES_SHOWN: usize = 4;
const WEBHOOKS_SHOWN: usize = 3;
/// The summary and the gate's line have to fit into the 20 lines that any terminal still shows.
const MAX_SUMMARY_LINES: usize = 18;

/// Ordered shortest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Length {
    /// What is wrong, and the fix.
    Shortest,
    /// With the time and the bypass.
    Brief,
    /// With the webhooks' names, the steps of the call and the evidence.
    Full,
    /// With all else that is known of its webhooks.
    Verbose,
}

/// `rank` counts from 1.
pub fn block(
    rank: usize,
    cause: &RootCause,
    length: Length,
    now: Timestamp,
    layout: Layout,
) -> String {
    let group: Vec<&WebhookReport> = cause.webhooks.iter().map(|entry| &**entry).collect();
    let shown = if length == Length::Verbose { usize::MAX } else { RESOURCES_SHOWN };
    let lead = format!("{RED}✗{RED:#} {}", title(rank, cause));
    let mut out = layout.prose(&lead, "    ", &cause.effect(shown));
    if length == Length::Verbose {
        out += &webhooks::headings(&group, layout);
    }
    out.extend(
        group.first().filter(|_| length >= Length::Full).map(|first| webhooks::links(first)),
    );
    out += &layout.prose("  ", "  ", &cause.finding.located_message());
    let say = |label, words: Option<String>| layout.labelled(label, words.map(Step::Say));
    if length == Length::Full {
        out += &say("webhooks", Some(webhooks::names(group.iter().copied(), WEBHOOKS_SHOWN)));
    }
    if length >= Length::Full {
        out += &layout.evidence(&cause.finding);
    }
    if length == Length::Full && cause.status == Status::Degraded {
        out += &layout.labelled(
            "replicas",
            group.iter().take(1).flat_map(|entry| webhooks::replicas(entry)).map(Step::Say),
        );
    }
    out += &say("since", since(cause, now).filter(|_| length >= Length::Brief));
    out += &say("after", after(cause));
    out += &layout.fix(&cause.finding.fix);
    if let Some(bypass) = cause.finding.bypass.as_ref().filter(|_| length >= Length::Brief) {
        let detail = match length {
            Length::Shortest | Length::Brief => BypassDetail::PatchOnly,
            Length::Full => BypassDetail::WithUndo,
            Length::Verbose => BypassDetail::WithBackup,
        };
        out += &layout.bypass(bypass, &cause.finding.fix, detail);
    }
    if length == Length::Verbose {
        let others = group.iter().flat_map(|entry| entry.other_findings());
        out += &webhooks::findings(others, layout);
        out += &webhooks::observations(&group, layout);
    }
    out + "\n"
}

fn title(rank: usize, cause: &RootCause) -> String {
    let (backend, code) = (one_line(&cause.backend.to_string()), cause.finding.code.as_str());
    format!("{BOLD}{rank}. {backend}{BOLD:#}  {RED}{code}{RED:#}  ")
}

fn since(cause: &RootCause, now: Timestamp) -> Option<String> {
    let since = cause.since?;
    let changed = cause.changed.as_ref().map(|what| format!(", when {what}")).unwrap_or_default();
    Some(format!("at least {since} ({} ago){changed}.", text::age(since, now)))
}

fn after(cause: &RootCause) -> Option<String> {
    let others = cause.after.first().map(|_| text::list(&cause.after, 4))?;
    Some(format!("{others}, which refuses this fix until it is fixed or bypassed."))
}

pub fn active_bypass(bypass: &ActiveBypass, layout: Layout) -> String {
    let (backend, code) = (one_line(&bypass.backend.to_string()), bypass.finding.code.as_str());
    let lead = format!("{YELLOW}!{YELLOW:#} {BOLD}{backend}{BOLD:#}  {YELLOW}{code}{YELLOW:#}  ");
    let names = webhooks::names(bypass.webhooks.iter().map(|entry| &**entry), WEBHOOKS_SHOWN);
    layout.prose(&lead, "    ", &format!("on {names}"))
        + &layout.prose("  ", "  ", &bypass.finding.message)
        + &layout.evidence(&bypass.finding)
        + &layout.fix(&bypass.finding.fix)
        + "\n"
}

/// Every cause and what it blocks, for the end of the report, which is what stays on the screen.
pub fn summary(causes: &[RootCause], layout: Layout) -> String {
    let has_line_each = causes.len() <= MAX_SUMMARY_LINES;
    let own_lines = if has_line_each { causes.len() } else { MAX_SUMMARY_LINES - 1 };
    let mut out = format!("{BOLD}Fix in this order:{BOLD:#}\n");
    for (rank, cause) in (1..).zip(causes).take(own_lines) {
        let lead = format!("  {}", title(rank, cause));
        let mut wordings = (1..=RESOURCES_SHOWN).rev().map(|shown| cause.effect(shown));
        let fitting = wordings.find(|effect| layout.fits(&format!("{lead}{effect}")));
        out +=
            &format!("{lead}{}\n", one_line(&fitting.unwrap_or_else(|| cause.shortest_effect())));
    }
    if !has_line_each {
        let rest = causes.iter().skip(own_lines);
        let rest: Vec<_> =
            rest.map(|cause| format!("{} {}", cause.backend, cause.shortest_effect())).collect();
        out += &format!("  Then: {}\n", one_line(&rest.join("; ")));
    }
    out
}
