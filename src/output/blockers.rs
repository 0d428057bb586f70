//! Admission policies, aggregated APIs and blocked workloads in the text report.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    layout::Detail,
    layout::{BOLD, DIM, GREEN, Layout, RED, YELLOW},
    webhooks,
};
use crate::model::{
    AggregatedApi, BlockedWorkload, Code, Finding, Origin, PolicyReport, Report, Severity, Status,
    Step, WebhookReport,
    text::{self, one_line},
};

const WORKLOADS_SHOWN: usize = 5;
const GROUPS_SHOWN: usize = 5;

/// The policy bindings and aggregated APIs that are broken, unknown or have a warning, and then the blocked
/// workloads. `Detail::Verbose` shows the healthy ones too.
pub fn blocks(report: &Report, detail: Detail, layout: Layout) -> String {
    let is_shown = |status: Status, findings: &[Finding]| {
        detail == Detail::Verbose
            || (status != Status::Healthy && report.origin == Origin::Cluster)
            || findings.iter().any(|finding| finding.severity != Severity::Info)
    };
    let mut policies: Vec<_> =
        report.policies.iter().filter(|entry| is_shown(entry.status, &entry.findings)).collect();
    policies.sort_by_key(|entry| (!entry.refuses_writes(), entry.status));
    let api_services =
        report.api_services.iter().filter(|entry| is_shown(entry.status, &entry.findings));
    // A fault of the policy itself is the same for each of its bindings.
    let mut groups: Vec<Vec<&PolicyReport>> = Vec::new();
    for entry in policies {
        let is_alike = |first: &&PolicyReport| {
            detail == Detail::Normal
                && (&first.policy, &first.findings, &first.intercepts)
                    == (&entry.policy, &entry.findings, &entry.intercepts)
        };
        match groups.iter_mut().find(|group| group.first().is_some_and(is_alike)) {
            Some(group) => group.push(entry),
            None => groups.push(vec![entry]),
        }
    }
    (groups.iter().map(|group| policy(group, detail, layout)))
        .chain(api_services.map(|entry| api_service(entry, detail, report.generated_at, layout)))
        .chain([workloads(&report.blocked, detail, report.generated_at, layout)])
        .collect()
}

fn heading(
    status: Status,
    findings: &[Finding],
    title: &str,
    effect: &str,
    layout: Layout,
) -> String {
    let (style, mark) = match status {
        Status::Failing | Status::Degraded => (RED, "✗"),
        Status::Unknown => (YELLOW, "?"),
        Status::Healthy if findings.iter().any(|f| f.severity == Severity::Warning) => {
            (YELLOW, "!")
        }
        Status::Healthy => (GREEN, "✓"),
    };
    let lead = format!("{style}{mark}{style:#} {BOLD}{}{BOLD:#}  ", one_line(title));
    layout.prose(&lead, "    ", &format!("{} · {effect}", status.as_str()))
}

fn policy(alike: &[&PolicyReport], detail: Detail, layout: Layout) -> String {
    let Some(entry) = alike.first() else { return String::new() };
    let names = text::list(alike.iter().map(|entry| &entry.name), 3);
    let basis = (detail == Detail::Verbose).then(|| Step::Say(entry.rests_on.clone()));
    heading(
        entry.status,
        &entry.findings,
        &format!("Policy binding {names}"),
        &entry.effect(),
        layout,
    ) + &webhooks::findings(entry.findings.iter(), layout)
        + &layout.labelled("basis", basis)
        + "\n"
}

fn api_service(entry: &WebhookReport, detail: Detail, now: Timestamp, layout: Layout) -> String {
    let effect = match entry.faults().next() {
        Some(fault) if fault.code == Code::DrainTakesDown => "would be down after the drain",
        Some(_) if entry.status == Status::Failing => AggregatedApi::EFFECT,
        Some(_) => "fails some requests, which at times breaks discovery",
        None => &entry.destination,
    };
    let mut out = heading(
        entry.status,
        &entry.findings,
        &format!("APIService {}", entry.id.name),
        effect,
        layout,
    );
    if entry.status.is_broken() {
        out += &webhooks::links(entry);
    }
    let shown = entry.findings.iter().filter(|finding| {
        detail == Detail::Verbose || finding.severity != Severity::Info || finding.is_unknown()
    });
    out += &webhooks::findings(shown, layout);
    let onset = entry.faults().find_map(|fault| fault.onset.as_deref());
    let since = onset.map(|onset| {
        format!(
            "at least {} ({} ago), when {}.",
            onset.at,
            text::age(onset.at, now),
            onset.what_changed
        )
    });
    out += &layout.labelled("since", since.map(Step::Say));
    if detail == Detail::Verbose {
        out += &webhooks::observations(&[entry], layout);
    }
    out + "\n"
}

/// Workloads with the same cause stand together, and the largest group comes first.
fn workloads(
    blocked: &[BlockedWorkload],
    detail: Detail,
    now: Timestamp,
    layout: Layout,
) -> String {
    if blocked.is_empty() {
        return String::new();
    }
    let (most_groups, most_workloads) = match detail {
        Detail::Normal => (GROUPS_SHOWN, WORKLOADS_SHOWN),
        Detail::Verbose => (usize::MAX, usize::MAX),
    };
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for entry in blocked {
        // The API server has many plugins, and only the message tells them apart.
        let message = (!entry.is_explained).then_some(&entry.finding.message);
        groups.entry((entry.refused_by(), entry.finding.code, message)).or_default().push(entry);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, group)| std::cmp::Reverse(group.len()));
    let mut out = format!(
        "{BOLD}Admission refuses the pods of {}:{BOLD:#}\n",
        text::count(blocked.len(), "workload")
    );
    for ((refuser, code, _), group) in groups.iter().take(most_groups) {
        let names = group.iter().map(|entry| match entry.since {
            Some(since) => format!("{} (for {})", entry.title(), text::age(since, now)),
            None => entry.title(),
        });
        let lead = format!("  {RED}{}{RED:#}  ", code.as_str());
        out += &layout.prose(
            &lead,
            "    ",
            &format!("{refuser} refuses {}", text::list(names, most_workloads)),
        );
        if let Some(first) = group.first().filter(|first| !first.is_explained) {
            out += &(layout.prose("    ", "    ", &first.finding.message)
                + &layout.fix(&first.finding.fix));
        }
    }
    let left_out: usize = groups.iter().skip(most_groups).map(|(_, group)| group.len()).sum();
    if left_out > 0 {
        out += &format!("  {DIM}-v lists {left_out} more.{DIM:#}\n");
    }
    out + "\n"
}

/// A line for each broken policy binding or aggregated API, for the end of the report or a context's row.
pub fn in_brief(report: &Report) -> Vec<String> {
    let policies = report.policies.iter().filter(|entry| entry.status.is_broken());
    let policies = policies.map(|entry| {
        format!(
            "Policy binding {}: {}, {}",
            entry.name,
            Code::PolicyBroken.as_str(),
            entry.effect()
        )
    });
    let api_services = report.api_services.iter().filter_map(|entry| {
        Some(format!("APIService {}: {}", entry.id.name, entry.faults().next()?.code.as_str()))
    });
    let mut lines: Vec<_> = policies.chain(api_services).collect();
    let left_out = lines.drain(GROUPS_SHOWN.min(lines.len())..).count();
    lines.extend((left_out > 0).then(|| format!("{left_out} more")));
    lines
}

/// "3 policy bindings: 1 failing, 2 healthy", and the like for the others, where there are any.
pub fn counts(report: &Report) -> Vec<String> {
    let count = |noun, statuses: Vec<Status>| {
        let each = Status::ALL.into_iter().filter_map(|status| {
            let number = statuses.iter().filter(|own| **own == status).count();
            let word = if (status, report.origin) == (Status::Unknown, Origin::Files) {
                "not called"
            } else {
                status.as_str()
            };
            (number > 0).then(|| format!("{number} {word}"))
        });
        statuses.first().map(|_| {
            format!("{}: {}", text::count(statuses.len(), noun), text::list(each, usize::MAX))
        })
    };
    let blocked = report
        .blocked
        .first()
        .map(|_| format!("{} blocked", text::count(report.blocked.len(), "workload")));
    [
        count("policy binding", report.policies.iter().map(|entry| entry.status).collect()),
        count("aggregated API", report.api_services.iter().map(|entry| entry.status).collect()),
        blocked,
    ]
    .into_iter()
    .flatten()
    .collect()
}
