//! The report for a person at a terminal: problems first, and one line of summary last.

use std::cmp::Reverse;

use anstyle::{AnsiColor, Style};

use crate::model::{
    Finding, Gate, Link, LinkState, Origin, Report, Severity, Status, WayOut, WebhookReport, text,
};

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const RED: Style = AnsiColor::Red.on_default().bold();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub(super) const GREEN: Style = AnsiColor::Green.on_default();
const COMMAND: Style = AnsiColor::Cyan.on_default();
/// More quiet webhooks than this are counted and not listed.
pub(super) const QUIET_LISTED: usize = 20;
/// The width of the column of labels.
const LABEL: usize = 9;

/// With `verbose`, every webhook is shown with its replicas and its notes.
pub fn report(report: &Report, verbose: bool) -> String {
    let mut entries: Vec<&WebhookReport> = report.webhooks.iter().map(|entry| &**entry).collect();
    entries.sort_by_key(|entry| {
        (entry.status, Reverse(entry.status.is_broken() && entry.fails_closed()))
    });
    let (loud, quiet): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| {
        let untested = entry.status == Status::Unknown && report.origin == Origin::Cluster;
        verbose || untested || entry.has(Severity::Error) || entry.has(Severity::Warning)
    });
    let mut out = String::new();
    for group in grouped(loud) {
        out += &block(&group, verbose);
    }
    if quiet.len() <= QUIET_LISTED {
        out.extend(quiet.iter().map(|entry| quiet_line(entry)));
    } else {
        out += &format!(
            "{GREEN}✓{GREEN:#} {} with nothing to report; -v lists them\n",
            text::count(quiet.len(), "webhook")
        );
    }
    out + &notes(&report.notes) + &summary(report)
}

pub(super) fn notes(notes: &[String]) -> String {
    notes.iter().map(|note| format!("{DIM}note: {}{DIM:#}\n", line(note))).collect()
}

/// A finding with its evidence, fix and way out, as indented lines.
pub fn finding(finding: &Finding) -> String {
    statement(finding) + &remedies(&[finding])
}

pub(super) fn line(words: &str) -> String {
    text::excerpt(words, usize::MAX)
}

/// Webhooks whose worst finding is the same stand together.
fn grouped(entries: Vec<&WebhookReport>) -> Vec<Vec<&WebhookReport>> {
    let mut groups: Vec<Vec<&WebhookReport>> = Vec::new();
    for entry in entries {
        let shares_cause = |other: &&WebhookReport| {
            other.status == entry.status
                && other
                    .findings
                    .first()
                    .zip(entry.findings.first())
                    .is_some_and(|(a, b)| is_same(a, b))
        };
        match groups.iter_mut().find(|group| group.first().is_some_and(shares_cause)) {
            Some(group) => group.push(entry),
            None => groups.push(vec![entry]),
        }
    }
    groups
}

fn is_same(a: &Finding, b: &Finding) -> bool {
    a.code == b.code && a.message == b.message
}

fn block(group: &[&WebhookReport], verbose: bool) -> String {
    let mut out: String = group.iter().map(|entry| heading(entry)).collect();
    let Some(first) = group.first() else { return out };
    if first.status != Status::Healthy {
        let links: Vec<_> = first
            .chain
            .iter()
            .map(|(link, state)| format!("{} {}", link.as_str(), state.mark()))
            .collect();
        out += &format!("  {DIM}{}{DIM:#}\n", links.join(" → "));
    }
    let all = || group.iter().flat_map(|entry| &entry.findings);
    let mut shown: Vec<&Finding> = Vec::new();
    for finding in all() {
        let explains_status = first.status == Status::Unknown && shown.is_empty();
        if (verbose || explains_status || finding.severity != Severity::Info)
            && !shown.iter().any(|s| is_same(s, finding))
        {
            out += &statement(finding);
            out += &remedies(&all().filter(|other| is_same(other, finding)).collect::<Vec<_>>());
            shown.push(finding);
        }
    }
    let answer_is_at_fault = first.chain.contains(&(Link::Answer, LinkState::Broken));
    if verbose || answer_is_at_fault || first.status == Status::Degraded {
        out += &labelled("replicas", replicas(first));
    }
    out + "\n"
}

fn mark(entry: &WebhookReport) -> String {
    let (style, mark) = match entry.status {
        Status::Failing | Status::Degraded => (RED, "✗"),
        _ if entry.has(Severity::Warning) => (YELLOW, "!"),
        Status::Unknown => (YELLOW, "?"),
        Status::Healthy => (GREEN, "✓"),
    };
    format!("{style}{mark}{style:#}")
}

fn heading(entry: &WebhookReport) -> String {
    let effect = match (entry.status.is_broken(), entry.fails_closed()) {
        (true, true) if entry.status == Status::Degraded => "fails closed · at times blocks",
        (true, true) => "fails closed · blocks",
        (true, false) if entry.status == Status::Degraded => "fails open · at times skipped for",
        (true, false) => "fails open · skipped for",
        (false, true) => "fails closed · intercepts",
        (false, false) => "fails open · intercepts",
    };
    format!(
        "{} {BOLD}{}{BOLD:#}  {} · {} {}\n  {effect} {}\n",
        mark(entry),
        line(&entry.id.name),
        entry.status.as_str(),
        entry.id.kind.as_str(),
        line(&format!("in {}", entry.id.configuration)),
        line(&entry.intercepts)
    )
}

fn quiet_line(entry: &WebhookReport) -> String {
    let slowest = entry.backends.iter().map(|backend| backend.seconds.total()).max();
    let probed = slowest.map(|took| {
        format!("{} · {}", text::count(entry.backends.len(), "replica"), text::duration(took))
    });
    let codes = entry.findings.iter().map(|finding| finding.code.as_str().to_owned());
    let facts: Vec<_> = probed.into_iter().chain(codes).collect();
    format!("{} {}  {DIM}{}{DIM:#}\n", mark(entry), line(&entry.id.name), facts.join(" · "))
}

fn statement(finding: &Finding) -> String {
    let style = match finding.severity {
        Severity::Error => RED,
        Severity::Warning => YELLOW,
        Severity::Info => BOLD,
    };
    let place =
        finding.location.as_ref().map(|location| format!("{location}: ")).unwrap_or_default();
    let said = format!(
        "  {style}{}{style:#}  {}\n",
        finding.code.as_str(),
        line(&format!("{place}{}", finding.message))
    );
    said + &labelled("evidence", finding.evidence.iter().map(|evidence| line(evidence)))
}

/// The fixes of findings with one cause. They differ only where a command names its own webhook.
fn remedies(findings: &[&Finding]) -> String {
    let mut steps: Vec<(usize, &str)> =
        findings.iter().flat_map(|finding| finding.fix.lines().enumerate()).collect();
    steps.sort_by_key(|(position, _)| *position);
    let steps = distinct(steps.into_iter().map(|(_, step)| step));
    let fix =
        steps.into_iter().map(|step| step.strip_prefix("  ").map_or_else(|| line(step), command));
    let ways: Vec<&WayOut> =
        findings.iter().filter_map(|finding| finding.way_out.as_deref()).collect();
    let each = |field: fn(&WayOut) -> Option<&String>| {
        distinct(ways.iter().filter_map(|way| field(way)).map(String::as_str)).into_iter()
    };
    let commands = each(|way| Some(&way.backup)).chain(each(|way| Some(&way.patch))).map(command);
    let costs = each(|way| Some(&way.protection_lost))
        .chain(each(|way| way.restored_by.as_ref()))
        .map(line);
    labelled("fix", fix)
        + &labelled("way out", costs.chain(commands))
        + &labelled("undo", each(|way| Some(&way.undo)).map(command))
}

fn distinct<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    lines.filter(|line| seen.insert(*line)).collect()
}

fn command(words: &str) -> String {
    format!("  {COMMAND}{}{COMMAND:#}", line(words))
}

fn labelled(label: &str, lines: impl Iterator<Item = String>) -> String {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    labels
        .zip(lines)
        .map(|(label, line)| format!("    {DIM}{label:LABEL$}{DIM:#}{line}\n"))
        .collect()
}

fn replicas(entry: &WebhookReport) -> impl Iterator<Item = String> {
    entry.backends.iter().map(|backend| {
        let phases = [
            ("connect", backend.seconds.connect),
            ("TLS", backend.seconds.tls),
            ("answer", backend.seconds.answer),
        ];
        let times = phases
            .into_iter()
            .filter_map(|(phase, took)| Some(format!("{phase} {}", text::duration(took?))));
        let facts: Vec<_> = backend
            .pod
            .iter()
            .cloned()
            .chain([backend.address.clone(), backend.result.into()])
            .chain(times)
            .collect();
        line(&facts.join(" · "))
    })
}

fn summary(report: &Report) -> String {
    let (style, gate) =
        if report.gate == Gate::Open { (GREEN.bold(), "open") } else { (RED, "closed") };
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
    let broken = report.webhooks.iter().any(|entry| entry.status.is_broken());
    let why_open =
        if broken && report.gate == Gate::Open { " What is broken fails open." } else { "" };
    format!(
        "{style}Gate {gate}.{style:#} {}{details}.{why_open}\n",
        text::count(report.webhooks.len(), "webhook")
    )
}
