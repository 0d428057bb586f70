//! The state of the gate, as the top of the page and its title say it.

use crate::{
    model::{Code, Gate, Report},
    monitor::NoReport,
};

pub struct Headline {
    /// The CSS class that gives its colour.
    pub tone: &'static str,
    pub words: &'static str,
    pub reason: String,
    /// The code of what keeps admitwatch from reading the cluster.
    pub code: Option<Code>,
}

impl Headline {
    pub fn new(latest: Result<&Report, &NoReport>) -> Self {
        // An open gate is green only if no write is known to pass without its webhook.
        let (tone, words) = match latest.ok().filter(|report| report.gate == Gate::Open) {
            None => ("failing", "✗ Gate closed"),
            Some(report) if !report.bypasses.is_empty() => {
                ("warning", "▲ Gate open, with a bypass active")
            }
            Some(report) if !report.causes.is_empty() => {
                ("warning", "▲ Gate open, with a broken webhook")
            }
            Some(report) if report.policies.iter().any(|entry| entry.status.is_broken()) => {
                ("warning", "▲ Gate open, with a broken policy")
            }
            Some(report) if report.api_services.iter().any(|entry| entry.status.is_broken()) => {
                ("warning", "▲ Gate open, with a broken aggregated API")
            }
            Some(report) if !report.blocked.is_empty() => {
                ("warning", "▲ Gate open, with blocked workloads")
            }
            Some(_) => ("healthy", "✓ Gate open"),
        };
        Self {
            tone,
            words,
            reason: latest.map_or_else(NoReport::to_string, |report| report.reason.clone()),
            code: latest.err().and_then(NoReport::code),
        }
    }
}
