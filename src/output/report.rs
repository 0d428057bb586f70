//! The report for a person at a terminal: the causes in the order in which to fix them, then what
//! matters less, and at the end a summary that stays on the screen.

use super::{
    blockers,
    causes::{self, Length},
    layout::{DIM, Detail, GREEN, Layout, MAX_LISTED_WITHOUT_PROBLEMS, RED, YELLOW},
    warnings::{self, LinePer},
    webhooks,
};
use crate::model::{Gate, Origin, Report, Severity, Status, WebhookReport, text};

/// Past this many lines, the less urgent causes are shortened, and warnings lose their messages.
const WANTED_LINES: usize = 80;
/// What every terminal shows without scrolling.
const SCREEN_LINES: usize = 20;

pub fn text(report: &Report, detail: Detail, layout: Layout) -> String {
    let body = match detail {
        Detail::Normal => normal_body(report, layout),
        Detail::Verbose => verbose_body(report, layout),
    };
    body.clone() + &end(report, &body, layout)
}

fn cause_blocks(report: &Report, length: Length, layout: Layout) -> Vec<String> {
    let ranked = (1..).zip(&report.causes);
    ranked
        .map(|(rank, cause)| causes::block(rank, cause, length, report.generated_at, layout))
        .collect()
}

fn not_broken(report: &Report) -> Vec<&WebhookReport> {
    let entries = report.webhooks.iter().map(|entry| &**entry);
    let mut entries: Vec<_> = entries.filter(|entry| entry.faults().next().is_none()).collect();
    entries.sort_by_key(|entry| entry.status);
    entries
}

fn verbose_body(report: &Report, layout: Layout) -> String {
    let groups = webhooks::grouped(not_broken(report));
    let others = groups.iter().map(|group| webhooks::in_full(group, layout));
    let blockers = blockers::blocks(report, Detail::Verbose, layout);
    cause_blocks(report, Length::Verbose, layout)
        .into_iter()
        .chain([blockers])
        .chain(others)
        .collect()
}

/// Leaves out details, the least important first, until the report fits `WANTED_LINES`. The first cause is
/// always shown in full.
fn normal_body(report: &Report, layout: Layout) -> String {
    let mut blocks = cause_blocks(report, Length::Full, layout);
    let mut rest = after_causes(report, LinePer::Message, layout);
    let count = |text: &str| text.lines().count();
    let end_lines = count(&end(report, &(blocks.concat() + &rest), layout));
    for length in [Length::Brief, Length::Shortest] {
        let mut lines = count(&blocks.concat()) + count(&rest) + end_lines;
        if lines <= WANTED_LINES || report.causes.is_empty() {
            break;
        }
        if length == Length::Shortest {
            lines -= count(&rest);
            let hint =
                format!("{DIM}Some details and bypasses are left out; -v shows them.{DIM:#}\n");
            rest = after_causes(report, LinePer::Code, layout) + &hint;
            lines += count(&rest);
        }
        let shorter = cause_blocks(report, length, layout);
        for (block, shorter) in blocks.iter_mut().zip(shorter).skip(1).rev() {
            if lines > WANTED_LINES {
                lines = lines + count(&shorter) - count(block);
                *block = shorter;
            }
        }
    }
    blocks.concat() + &rest
}

/// The other blockers, the bypasses, the webhooks whose status is unknown, the warnings, and the webhooks that work.
fn after_causes(report: &Report, line_per: LinePer, layout: Layout) -> String {
    let mut out = blockers::blocks(report, Detail::Normal, layout);
    out.extend(report.bypasses.iter().map(|bypass| causes::active_bypass(bypass, layout)));
    let (unknown, others): (Vec<_>, Vec<_>) = not_broken(report)
        .into_iter()
        .partition(|entry| entry.status == Status::Unknown && report.origin == Origin::Cluster);
    // If a webhook is switched off, its bypass above is the whole reason why its status is unknown.
    let unknown = unknown
        .into_iter()
        .filter(|entry| report.bypasses.is_empty() || !entry.webhook.is_switched_off());
    let unknown = unknown.collect();
    out.extend(webhooks::grouped(unknown).iter().map(|group| unknown_block(group, layout)));
    let warnings = match report.origin {
        Origin::Cluster => warnings::lines(report, line_per, layout),
        Origin::Files => warnings_in_manifests(report, layout),
    };
    out += &warnings;
    if !warnings.is_empty() && report.origin == Origin::Cluster {
        out += &format!("  {DIM}-v shows each warning in full, with its fix.{DIM:#}\n");
    }
    let fine: Vec<_> = others.into_iter().filter(|entry| !entry.has(Severity::Warning)).collect();
    let listed = if report.causes.len() > 1 { 0 } else { MAX_LISTED_WITHOUT_PROBLEMS };
    if fine.len() <= listed {
        out.extend(fine.iter().map(|entry| webhooks::one_line_summary(entry)));
    } else {
        let fine = text::count(fine.len(), "webhook");
        out += &format!("{GREEN}✓{GREEN:#} {fine} with nothing to report; -v lists them\n");
    }
    out
}

/// Why admitwatch cannot tell, and how to find out.
fn unknown_block(group: &[&WebhookReport], layout: Layout) -> String {
    let lead = group.first().map(|first| webhooks::mark(first) + " ").unwrap_or_default();
    let names = webhooks::names(group.iter().copied(), 3);
    let reasons = group.iter().filter_map(|entry| {
        entry.findings.iter().find(|finding| finding.is_unknown()).or(entry.findings.first())
    });
    layout.prose(&lead, "  ", &format!("{names}  unknown"))
        + &webhooks::findings(reasons, layout)
        + "\n"
}

/// For manifests the warnings are the main result, and no outage competes for the space, so they are shown in
/// full.
fn warnings_in_manifests(report: &Report, layout: Layout) -> String {
    let warned =
        report.webhooks.iter().map(|entry| &**entry).filter(|entry| entry.has(Severity::Warning));
    let groups = webhooks::grouped(warned.collect());
    let blocks = groups.iter().map(|group| {
        let findings = group.iter().flat_map(|entry| entry.other_findings());
        let warnings = findings.filter(|finding| finding.severity != Severity::Info);
        webhooks::headings(group, layout) + &webhooks::findings(warnings, layout) + "\n"
    });
    blocks.collect()
}

/// The notes, a summary of what is broken, and the gate. The summary leaves out a single cause, and the other
/// blockers, if `body` still shows them on the same screen.
fn end(report: &Report, body: &str, layout: Layout) -> String {
    let mut out = layout.notes(&report.notes);
    let fits_screen = body.lines().count() + out.lines().count() < SCREEN_LINES;
    if report.causes.len() > usize::from(fits_screen) {
        let needs_blank_line = !out.is_empty() || !body.ends_with("\n\n");
        out.extend(needs_blank_line.then_some('\n'));
        out += &causes::summary(&report.causes, layout);
    }
    let others = blockers::in_brief(report);
    if !others.is_empty() && !fits_screen {
        out += &layout.cut_to_one_line("Broken besides webhooks: ", &others.join("; "));
    }
    out + &gate_line(report)
}

fn gate_line(report: &Report) -> String {
    let (style, gate) = match report.gate {
        Gate::Open if report.bypasses.is_empty() => (GREEN.bold(), "open"),
        Gate::Open => (YELLOW, "open"),
        Gate::Closed => (RED, "closed"),
    };
    let broken = report.webhooks.iter().any(|entry| entry.status.is_broken())
        || report.policies.iter().any(|entry| entry.status.is_broken() && !entry.refuses_writes());
    let why_open =
        if broken && report.gate == Gate::Open { " What is broken fails open." } else { "" };
    let why_closed = if report.could_not_check.is_some() {
        " The cluster could not be read in full."
    } else {
        ""
    };
    let mut applied =
        report.bypasses.iter().flat_map(|b| &b.webhooks).filter_map(|e| e.webhook.applied_bypass());
    let bypassed = match applied.any(|bypass| !bypass.changes.is_empty()) {
        true => " A bypass is active.",
        false if report.bypasses.is_empty() => "",
        false => " A bypass may be active.",
    };
    format!("{style}Gate {gate}.{style:#} {}.{why_open}{why_closed}{bypassed}\n", counts(report))
}

/// "12 webhooks: 1 failing, 11 healthy, 2 with warnings"
pub(super) fn counts(report: &Report) -> String {
    let counts = Status::ALL.into_iter().filter_map(|status| {
        let number = report.webhooks.iter().filter(|entry| entry.status == status).count();
        let word = if (status, report.origin) == (Status::Unknown, Origin::Files) {
            "not called"
        } else {
            status.as_str()
        };
        (number > 0).then(|| format!("{number} {word}"))
    });
    let warned = report.webhooks.iter().filter(|entry| entry.has(Severity::Warning)).count();
    let facts: Vec<_> =
        counts.chain((warned > 0).then(|| format!("{warned} with warnings"))).collect();
    let details = if facts.is_empty() { String::new() } else { format!(": {}", facts.join(", ")) };
    let webhooks = text::count(report.webhooks.len(), "webhook") + &details;
    [vec![webhooks], blockers::counts(report)].concat().join(". ")
}
