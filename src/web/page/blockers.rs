//! Blocked workloads, admission policies and aggregated APIs, as the page shows them.

use jiff::Timestamp;

use super::ids;
use crate::model::{
    AggregatedApi, BlockedWorkload, Finding, Link, LinkState, PolicyReport, Report, Status,
    WebhookReport, text,
};

/// An outage can block every workload of a cluster, so the page shows only this many. The JSON report
/// has them all.
const MAX_WORKLOAD_ROWS: usize = 200;

pub struct Section<'a> {
    pub id: &'static str,
    pub title: String,
    /// The worst first.
    pub rows: Vec<BlockerRow<'a>>,
}

pub struct BlockerRow<'a> {
    pub id: String,
    pub name: String,
    pub status: Status,
    /// The word for the status.
    pub badge: &'static str,
    pub effect: String,
    pub age: Option<String>,
    pub links: &'a [(Link, LinkState)],
    pub basis: Option<&'a str>,
    pub findings: &'a [Finding],
}

/// The sections that have at least one row.
pub fn sections(report: &Report, now: Timestamp) -> Vec<Section<'_>> {
    let section = |id, title, mut rows: Vec<_>| {
        rows.sort_by_key(|row: &BlockerRow| row.status);
        (!rows.is_empty()).then_some(Section { id, title, rows })
    };
    let blocked =
        report.blocked.iter().take(MAX_WORKLOAD_ROWS).map(|entry| of_workload(entry, now));
    let left_out = if report.blocked.len() > MAX_WORKLOAD_ROWS {
        format!("; the first {MAX_WORKLOAD_ROWS} are shown")
    } else {
        String::new()
    };
    let all = [
        section(
            "blocked",
            format!(
                "Admission refuses the pods of {}{left_out}",
                text::count(report.blocked.len(), "workload")
            ),
            blocked.collect(),
        ),
        section(
            "policies",
            text::count(report.policies.len(), "policy binding"),
            report.policies.iter().map(of_policy).collect(),
        ),
        section(
            "api-services",
            text::count(report.api_services.len(), "aggregated API"),
            report.api_services.iter().map(|entry| of_api_service(entry, now)).collect(),
        ),
    ];
    all.into_iter().flatten().collect()
}

impl Section<'_> {
    /// An urgent section is shown above the webhooks. The others are shown below them, so that they
    /// push nothing urgent off the screen.
    pub fn is_urgent(&self) -> bool {
        self.rows.iter().any(|row| row.status.is_broken())
    }
}

fn of_workload(entry: &BlockedWorkload, now: Timestamp) -> BlockerRow<'_> {
    BlockerRow {
        id: ids::joined(["blocked", &entry.kind, &entry.namespace, &entry.name]),
        name: entry.title(),
        status: Status::Failing,
        badge: "blocked",
        effect: format!("refused by {}", entry.refused_by()),
        age: entry.since.map(|since| text::age(since, now)),
        links: &[],
        basis: None,
        findings: std::slice::from_ref(&entry.finding),
    }
}

fn of_policy(entry: &PolicyReport) -> BlockerRow<'_> {
    BlockerRow {
        id: ids::joined(["policy", entry.kind.as_str(), &entry.name]),
        name: entry.name.clone(),
        status: entry.status,
        badge: entry.status.as_str(),
        effect: format!("{} policy {} {}", entry.kind.as_str(), entry.policy, entry.effect()),
        age: None,
        links: &[],
        basis: Some(&entry.rests_on),
        findings: &entry.findings,
    }
}

fn of_api_service(entry: &WebhookReport, now: Timestamp) -> BlockerRow<'_> {
    BlockerRow {
        id: ids::joined(["apiservice", &entry.id.name]),
        name: entry.id.name.clone(),
        status: entry.status,
        badge: entry.status.as_str(),
        effect: if entry.status == Status::Failing {
            AggregatedApi::EFFECT.into()
        } else {
            entry.destination.clone()
        },
        age: entry.faults().find_map(|fault| Some(text::age(fault.onset.as_ref()?.at, now))),
        links: &entry.links,
        basis: Some(&entry.rests_on),
        findings: &entry.findings,
    }
}
