//! Whether the gate is open, and why not.

use std::sync::Arc;

use serde::Serialize;

use super::filter::{Filter, FilteredWrites, Strictness};
use crate::model::{
    Code, Finding, Gate, Origin, PolicyReport, Report, Severity, Status, WebhookReport, text,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GateDecision {
    pub gate: Gate,
    pub reason: String,
    pub blocking: Vec<String>,
}

pub fn decide<'a>(report: &'a Report, filter: &Filter) -> GateDecision {
    let strict = filter.strictness == Strictness::Strict;
    let closed = |reason| GateDecision { gate: Gate::Closed, reason, blocking: Vec::new() };
    if let Some(stale) = &report.stale {
        return closed(stale.clone());
    }
    let wanted = filter.webhook.as_deref();
    let named = |entry: &WebhookReport| wanted.is_none_or(|name| entry.id.is_named(name));
    let is_named_policy =
        |entry: &&PolicyReport| wanted.is_none_or(|name| entry.bound.binding.is_named(name));
    // A mistyped name matches no webhook, which must not open the gate.
    if let Some(name) = wanted
        && !report.webhooks.iter().chain(&report.api_services).any(|entry| named(entry))
        && !report.policies.iter().any(|entry| is_named_policy(&entry))
    {
        return closed(format!(
            "No webhook or configuration is named {}.",
            text::excerpt(name, 253)
        ));
    }
    let writes = match FilteredWrites::new(
        filter,
        &report.namespaces,
        &report.resources,
        &report.short_names,
    ) {
        Ok(writes) => writes,
        Err(unknown) => return closed(unknown.to_string()),
    };
    let closing = |entry: &&Arc<WebhookReport>| {
        closes_gate(entry, filter, report.origin) && named(entry) && writes.may_call(&entry.webhook)
    };
    let policies = report.policies.iter().filter(is_named_policy).filter(|entry| {
        let is_clean = entry.status == Status::Healthy && entry.findings.is_empty();
        (entry.refuses_writes() || (strict && !is_clean))
            && writes.may_meet(&entry.bound, &entry.reach)
    });
    let policies = policies
        .map(|entry| Blocker::new("Policy binding ", &entry.name, entry.status, &entry.findings));
    let of_entries = |noun, entries: &'a [Arc<WebhookReport>]| {
        entries.iter().filter(closing).map(move |entry| Blocker {
            // The reason names the webhook that the report says to fix first.
            rank: (report
                .causes
                .iter()
                .position(|cause| cause.webhooks.iter().any(|own| own.id == entry.id)))
            .unwrap_or(usize::MAX),
            ..Blocker::new(noun, &entry.id.name, entry.status, &entry.findings)
        })
    };
    // An aggregated API that is down refuses only the writes of its own resources.
    let api_services = of_entries("APIService ", &report.api_services)
        .filter(|_| strict || filter.resource.is_some());
    let blocking: Vec<_> =
        of_entries("", &report.webhooks).chain(policies).chain(api_services).collect();
    if let Some(reason) = report.could_not_check.as_ref().filter(|_| blocking.is_empty()) {
        return closed(reason.clone());
    }
    if blocking.is_empty() && strict && report.incomplete {
        return closed("Not every webhook could be listed.".into());
    }
    let Some(worst) = blocking.iter().min_by_key(|blocker| (blocker.rank, blocker.status)) else {
        let reason = if strict {
            "No webhook is broken, unknown or has a warning."
        } else {
            "No fail-closed webhook is known to be broken."
        };
        return GateDecision { gate: Gate::Open, reason: reason.into(), blocking: Vec::new() };
    };
    let cause = worst.code.map(|code| format!(" ({})", code.as_str())).unwrap_or_default();
    let state = match worst.status {
        Status::Healthy => "has a warning".into(),
        _ if worst.code == Some(Code::DrainTakesDown) => "would be down".into(),
        status => format!("is {}", status.as_str()),
    };
    let others = match blocking.len() - 1 {
        0 => String::new(),
        more => format!(", and the gate is also closed by {more} more"),
    };
    GateDecision {
        gate: Gate::Closed,
        reason: format!("{}{} {state}{cause}{others}.", worst.noun, worst.name),
        blocking: blocking.iter().map(|blocker| blocker.name.into()).collect(),
    }
}

/// A webhook, a policy's binding or an aggregated API that closes the gate.
struct Blocker<'a> {
    /// The prefix for the name in the gate's reason, such as "APIService ". It is empty for a webhook.
    noun: &'static str,
    name: &'a str,
    status: Status,
    code: Option<Code>,
    /// The position of its cause in the report.
    rank: usize,
}

impl<'a> Blocker<'a> {
    fn new(noun: &'static str, name: &'a str, status: Status, findings: &[Finding]) -> Self {
        Self {
            noun,
            name,
            status,
            code: findings.first().map(|finding| finding.code),
            rank: usize::MAX,
        }
    }
}

fn closes_gate(entry: &WebhookReport, filter: &Filter, origin: Origin) -> bool {
    let strict = filter.strictness == Strictness::Strict;
    match entry.status {
        Status::Failing | Status::Degraded => strict || entry.fails_closed(),
        // A caller who names a webhook wants to know that it works, so the gate stays closed until
        // it has been probed.
        Status::Unknown if filter.webhook.is_some() && entry.awaits_probe() => true,
        Status::Unknown if origin == Origin::Cluster => strict,
        Status::Unknown | Status::Healthy => strict && entry.has(Severity::Warning),
    }
}
