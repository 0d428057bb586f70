//! Single webhooks in the text report: in full, or on one line.

use super::layout::{BOLD, DIM, GREEN, Layout, RED, YELLOW};
use crate::model::{
    ConfirmedBy, Finding, Fix, Severity, Status, Step, WebhookReport,
    text::{self, one_line},
    without_repeats,
};

/// Groups the webhooks that have the same status and the same most severe finding.
pub fn grouped(entries: Vec<&WebhookReport>) -> Vec<Vec<&WebhookReport>> {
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

pub fn is_same(a: &Finding, b: &Finding) -> bool {
    a.code == b.code && a.message == b.message
}

/// Everything that is known of a group of webhooks.
pub fn in_full(group: &[&WebhookReport], layout: Layout) -> String {
    let mut out = headings(group, layout);
    let Some(first) = group.first() else { return out };
    if first.status != Status::Healthy {
        out += &links(first);
    }
    out += &findings(group.iter().flat_map(|entry| &entry.findings), layout);
    out + &observations(group, layout) + "\n"
}

pub fn headings(group: &[&WebhookReport], layout: Layout) -> String {
    group.iter().map(|entry| heading(entry, layout)).collect()
}

/// The steps of the call, each marked as working, broken or untested.
pub fn links(entry: &WebhookReport) -> String {
    let links =
        entry.links.iter().map(|(link, state)| format!("{} {}", link.as_str(), state.mark()));
    format!("  {DIM}{}{DIM:#}\n", links.collect::<Vec<_>>().join(" → "))
}

/// Findings that say the same are shown once, with one fix for all their webhooks.
pub fn findings<'a>(all: impl Iterator<Item = &'a Finding> + Clone, layout: Layout) -> String {
    let mut shown: Vec<&Finding> = Vec::new();
    let mut out = String::new();
    for finding in all.clone() {
        if !shown.iter().any(|earlier| is_same(earlier, finding)) {
            let same = all.clone().filter(|other| is_same(other, finding));
            let fix = Fix::combined(same.map(|finding| &finding.fix));
            out += &layout.finding(&Finding { fix, ..finding.clone() });
            shown.push(finding);
        }
    }
    out
}

/// The replicas, what the status rests on, and the real calls.
pub fn observations(group: &[&WebhookReport], layout: Layout) -> String {
    let Some(first) = group.first() else { return String::new() };
    let basis = without_repeats(group.iter().map(|entry| Step::Say(entry.rests_on.clone())));
    let calls = first.real_calls.as_ref().filter(|_| group.len() == 1);
    layout.labelled("replicas", replicas(first).map(Step::Say))
        + &layout.labelled("basis", basis.into_iter().take(3))
        + &layout.labelled(
            "calls",
            calls.map(|calls| Step::Say(calls.described(first.webhook.timeout()))),
        )
}

/// "a.example.com and 2 more".
pub fn names<'a>(group: impl IntoIterator<Item = &'a WebhookReport>, shown: usize) -> String {
    text::list(group.into_iter().map(|entry| &entry.id.name), shown)
}

pub fn mark(entry: &WebhookReport) -> String {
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

pub fn one_line_summary(entry: &WebhookReport) -> String {
    let slowest = entry.backends.iter().map(|backend| backend.seconds.total()).max();
    let probed = slowest.map(|took| {
        format!("{} · {}", text::count(entry.backends.len(), "replica"), text::duration(took))
    });
    let codes = entry.findings.iter().map(|finding| finding.code.as_str().to_owned());
    let basis = match entry.confirmed_by {
        Some(ConfirmedBy::TestWrite) => Some("test write".into()),
        Some(ConfirmedBy::Counters) => Some("real calls work".into()),
        Some(ConfirmedBy::Availability) => Some("available".into()),
        None => slowest.map(|_| "probe only".into()),
    };
    let real_latency = entry.real_calls.as_ref().and_then(|calls| {
        let within = text::duration(calls.p99_at_most_seconds?);
        Some(format!("99% of real calls within {within} of {} s", entry.timeout_seconds))
    });
    let facts: Vec<_> = probed.into_iter().chain(basis).chain(real_latency).chain(codes).collect();
    format!("{} {}  {DIM}{}{DIM:#}\n", mark(entry), one_line(&entry.id.name), facts.join(" · "))
}

pub fn replicas(entry: &WebhookReport) -> impl Iterator<Item = String> {
    let unready =
        entry.unready_pods.iter().map(|pod| format!("{} · not ready: {}", pod.name, pod.reason));
    let probed = entry.backends.iter().map(|backend| {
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
    });
    probed.chain(unready)
}
