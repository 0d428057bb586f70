//! What `check` and `preflight` have in common, for a CI system.

use crate::{
    check::contexts::{ContextResult, ContextsReport},
    model::{Finding, Gate, Location, Report, Severity, Status, text},
    output::report::counts,
    preflight::{Forecast, Prediction},
};

/// Only this many blocked workloads get a note. The summary counts them all.
const BLOCKED_WORKLOADS_SHOWN: usize = 20;

pub struct CiReport<'a> {
    /// "check" or "preflight".
    pub command: &'static str,
    pub gate: Gate,
    /// Whole sentences.
    pub summary: String,
    pub notes: Vec<String>,
    pub items: Vec<CiItem<'a>>,
}

/// A webhook, a policy binding or an APIService of `check`, or an object or the release of `preflight`.
pub struct CiItem<'a> {
    pub name: String,
    pub location: Option<&'a Location>,
    pub result: CiResult,
    pub findings: Vec<&'a Finding>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CiResult {
    Passed,
    /// It closes the gate.
    Failed,
    Unknown,
}

impl CiResult {
    fn of(status: Status, refuses_writes: bool) -> Self {
        match status {
            _ if refuses_writes => Self::Failed,
            Status::Unknown => Self::Unknown,
            Status::Failing | Status::Degraded | Status::Healthy => Self::Passed,
        }
    }
}

impl<'a> CiReport<'a> {
    pub fn of_forecast(forecast: &'a Forecast) -> Self {
        let release = (!forecast.findings.is_empty()).then(|| CiItem {
            name: "The release".into(),
            location: None,
            result: if forecast.findings.iter().any(Finding::is_error) {
                CiResult::Failed
            } else {
                CiResult::Passed
            },
            findings: forecast.findings.iter().collect(),
        });
        let objects = forecast.objects.iter().map(|object| CiItem {
            name: object.title(),
            location: object.location.as_ref(),
            result: match object.result {
                Prediction::Ok => CiResult::Passed,
                Prediction::Blocked => CiResult::Failed,
                Prediction::Unknown => CiResult::Unknown,
            },
            findings: object.findings.iter().collect(),
        });
        let summary = format!("{}. Nothing was applied.", forecast.reason);
        Self {
            command: "preflight",
            gate: forecast.gate,
            summary,
            notes: forecast.notes.clone(),
            items: release.into_iter().chain(objects).collect(),
        }
    }

    pub fn of_check(report: &'a Report) -> Self {
        let items = report.webhooks.iter().map(|entry| CiItem {
            name: format!("Webhook {} of {}", entry.id.name, entry.id.configuration),
            location: entry.webhook.configuration.location.as_ref(),
            result: CiResult::of(entry.status, entry.status.is_broken() && entry.fails_closed()),
            findings: entry.findings.iter().collect(),
        });
        let policies = report.policies.iter().map(|entry| CiItem {
            name: format!("Binding {} of policy {}", entry.name, entry.policy),
            location: None,
            result: CiResult::of(entry.status, entry.refuses_writes()),
            findings: entry.findings.iter().collect(),
        });
        let api_services = report.api_services.iter().map(|entry| CiItem {
            name: format!("APIService {}", entry.id.name),
            location: entry.webhook.configuration.location.as_ref(),
            result: CiResult::of(entry.status, false),
            findings: entry.findings.iter().collect(),
        });
        let items = items.chain(policies).chain(api_services);
        let blocked = report.blocked.iter().map(|entry| {
            format!(
                "{} gets no pods, because {} refuses them ({}).",
                entry.title(),
                entry.refused_by(),
                entry.finding.code.as_str()
            )
        });
        let notes = report
            .could_not_check
            .iter()
            .chain(&report.notes)
            .cloned()
            .chain(blocked.take(BLOCKED_WORKLOADS_SHOWN))
            .collect();
        Self {
            command: "check",
            gate: report.gate,
            summary: counts(report) + ".",
            notes,
            items: items.collect(),
        }
    }

    pub fn of_contexts(report: &'a ContextsReport) -> Self {
        let (mut notes, mut items) = (Vec::new(), Vec::new());
        for cluster in &report.clusters {
            let context = cluster.context();
            match cluster {
                ContextResult::Failed { error, .. } => {
                    notes.push(format!("{context} could not be checked: {error}"))
                }
                ContextResult::Checked(outcome) => {
                    let own = Self::of_check(&outcome.report);
                    notes.extend(own.notes.iter().map(|note| format!("{context}: {note}")));
                    items.extend(
                        own.items.into_iter().map(|item| CiItem {
                            name: format!("{context}: {}", item.name),
                            ..item
                        }),
                    );
                }
            }
        }
        let (closed, unchecked) = (report.count(Some(Gate::Closed)), report.count(None));
        let summary = format!(
            "{}: {closed} closed, {unchecked} not checked.",
            text::count(report.clusters.len(), "cluster")
        );
        Self { command: "check", gate: report.gate, summary, notes, items }
    }

    pub fn verdict(&self) -> &'static str {
        if self.gate == Gate::Open { "Gate open." } else { "Gate closed." }
    }
}

impl CiItem<'_> {
    /// The errors, the warnings, and the findings that say why something is unknown.
    pub fn shown(&self) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .copied()
            .filter(|finding| finding.severity != Severity::Info || finding.is_unknown())
    }

    /// `None` for standard input, which no CI system can link to.
    pub fn place_of<'b>(&'b self, finding: Option<&'b Finding>) -> Option<&'b Location> {
        finding
            .and_then(|finding| finding.location.as_ref())
            .or(self.location)
            .filter(|place| place.file != "<stdin>")
    }
}

/// The message, the evidence and the fix as plain lines, with nothing that a terminal would act on.
pub fn details(finding: &Finding) -> String {
    let evidence =
        finding.evidence.iter().map(|line| format!("Evidence: {}", text::one_line(line)));
    let lines: Vec<_> = [text::one_line(&finding.located_message())]
        .into_iter()
        .chain(evidence)
        .chain([format!("Fix: {}", finding.fix)])
        .collect();
    text::printable(&lines.join("\n"))
}
