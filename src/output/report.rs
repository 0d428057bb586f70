//! The report for a person at a terminal: problems first, and one line of summary last.

use std::cmp::Reverse;

use super::layout::{BOLD, DIM, GREEN, Layout, MAX_LISTED_WITHOUT_PROBLEMS, RED, YELLOW};
use crate::model::{
    ConfirmedBy, Finding, Gate, Link, LinkState, Origin, Report, Severity, Status, Step,
    WebhookReport,
    text::{self, one_line},
    without_repeats,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// A webhook with nothing to report takes one line.
    Normal,
    /// Every webhook is shown with its replicas and its notes.
    Verbose,
}

impl Detail {
    pub fn from_flag(verbose: bool) -> Self {
        if verbose { Self::Verbose } else { Self::Normal }
    }
}

pub fn text(report: &Report, detail: Detail, layout: Layout) -> String {
    let verbose = detail == Detail::Verbose;
    let mut entries: Vec<&WebhookReport> = report.webhooks.iter().map(|entry| &**entry).collect();
    entries.sort_by_key(|entry| {
        (entry.status, Reverse(entry.status.is_broken() && entry.fails_closed()))
    });
    let (shown_in_full, without_problems): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| {
            let untested = entry.status == Status::Unknown && report.origin == Origin::Cluster;
            verbose || untested || entry.has(Severity::Error) || entry.has(Severity::Warning)
        });
    let mut out = String::new();
    for group in grouped(shown_in_full) {
        out += &block(&group, detail, layout);
    }
    if without_problems.len() <= MAX_LISTED_WITHOUT_PROBLEMS {
        out.extend(without_problems.iter().map(|entry| one_line_summary(entry)));
    } else {
        out += &format!(
            "{GREEN}✓{GREEN:#} {} with nothing to report; -v lists them\n",
            text::count(without_problems.len(), "webhook")
        );
    }
    out + &layout.notes(&report.notes) + &summary(report)
}

/// Groups the webhooks that have the same status and the same most severe finding.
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

fn block(group: &[&WebhookReport], detail: Detail, layout: Layout) -> String {
    let verbose = detail == Detail::Verbose;
    let mut out: String = group.iter().map(|entry| heading(entry, layout)).collect();
    let Some(first) = group.first() else { return out };
    if first.status != Status::Healthy {
        let links: Vec<_> = first
            .links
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
            out += &layout.statement(finding);
            out +=
                &layout.fixes(&all().filter(|other| is_same(other, finding)).collect::<Vec<_>>());
            shown.push(finding);
        }
    }
    let answer_is_at_fault = first.links.contains(&(Link::Answer, LinkState::Broken));
    if verbose || answer_is_at_fault || first.status == Status::Degraded {
        out += &layout.labelled("replicas", replicas(first).map(Step::Say));
    }
    if first.status != Status::Healthy || verbose {
        let basis = without_repeats(group.iter().map(|entry| Step::Say(entry.rests_on.clone())));
        out += &layout.labelled("basis", basis.into_iter().take(3));
    }
    if let ([only], Some(calls)) = (group, &first.real_calls) {
        out += &layout.labelled("calls", [Step::Say(calls.described(only.webhook.timeout()))]);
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

fn heading(entry: &WebhookReport, layout: Layout) -> String {
    let effect = match (entry.status.is_broken(), entry.fails_closed()) {
        (true, true) if entry.status == Status::Degraded => "fails closed · at times blocks",
        (true, true) => "fails closed · blocks",
        (true, false) if entry.status == Status::Degraded => "fails open · at times skipped for",
        (true, false) => "fails open · skipped for",
        (false, true) => "fails closed · intercepts",
        (false, false) => "fails open · intercepts",
    };
    format!(
        "{} {BOLD}{}{BOLD:#}  {} · {} {}\n{}",
        mark(entry),
        one_line(&entry.id.name),
        entry.status.as_str(),
        entry.id.kind.as_str(),
        one_line(&format!("in {}", entry.id.configuration)),
        layout.prose("  ", "  ", &format!("{effect} {}", entry.intercepts))
    )
}

fn one_line_summary(entry: &WebhookReport) -> String {
    let slowest = entry.backends.iter().map(|backend| backend.seconds.total()).max();
    let probed = slowest.map(|took| {
        format!("{} · {}", text::count(entry.backends.len(), "replica"), text::duration(took))
    });
    let codes = entry.findings.iter().map(|finding| finding.code.as_str().to_owned());
    let basis = match entry.confirmed_by {
        Some(ConfirmedBy::TestWrite) => Some("test write".into()),
        Some(ConfirmedBy::Counters) => Some("real calls work".into()),
        None => slowest.map(|_| "probe only".into()),
    };
    let real_latency = entry.real_calls.as_ref().and_then(|calls| {
        let within = text::duration(calls.p99_at_most_seconds?);
        Some(format!("99% of real calls within {within} of {} s", entry.timeout_seconds))
    });
    let facts: Vec<_> = probed.into_iter().chain(basis).chain(real_latency).chain(codes).collect();
    format!("{} {}  {DIM}{}{DIM:#}\n", mark(entry), one_line(&entry.id.name), facts.join(" · "))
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
            .chain([backend.address.clone(), backend.result.as_str().into()])
            .chain(times)
            .collect();
        facts.join(" · ")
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
    let why_closed = if report.could_not_check.is_some() {
        " The cluster could not be read in full."
    } else {
        ""
    };
    format!(
        "{style}Gate {gate}.{style:#} {}{details}.{why_open}{why_closed}\n",
        text::count(report.webhooks.len(), "webhook")
    )
}
