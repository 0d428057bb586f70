//! Combines per-webhook reports into the overall report, and adds cluster-wide notes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::causes;
use crate::{
    gate::{self, Filter},
    matching,
    model::{
        ApiServerPath, Code, Gate, Link, Report, SCHEMA_VERSION, Snapshot, Status, Via,
        WebhookReport, text,
    },
};

const REASONS_SHOWN: usize = 3;

/// `webhooks` includes the aggregated APIs. `amend` sets what only the caller knows, before the causes
/// and the gate are derived.
pub fn report(
    snapshot: &Snapshot,
    mut webhooks: Vec<Arc<WebhookReport>>,
    via: Option<Via>,
    filter: &Filter,
    now: Timestamp,
    amend: impl FnOnce(&mut Report),
) -> Report {
    add_shared_network_failure_hint(&mut webhooks);
    let api_services =
        webhooks.extract_if(.., |entry| entry.webhook.aggregates().is_some()).collect();
    let mut report = Report {
        schema_version: SCHEMA_VERSION,
        generated_at: Timestamp::from_second(now.as_second()).unwrap_or(now),
        context: snapshot.context.name.clone(),
        gate: Gate::Closed,
        reason: String::new(),
        via,
        stale: None,
        could_not_check: None,
        notes: (snapshot.webhook_list_errors.iter().map(ToString::to_string))
            .chain(untested_network_route_notes(&webhooks))
            .chain(missing_test_writes(&webhooks))
            .chain(costly_conditions(&webhooks))
            .collect(),
        causes: Vec::new(),
        bypasses: Vec::new(),
        webhooks,
        api_services,
        policies: Vec::new(),
        blocked: Vec::new(),
        origin: snapshot.origin,
        incomplete: !snapshot.webhook_list_errors.is_empty(),
        tasks: 0,
        namespaces: snapshot.namespaces.clone(),
        resources: snapshot.resources.clone(),
        short_names: snapshot.short_names.clone(),
    };
    amend(&mut report);
    report.causes = causes::ranked(snapshot, &mut report.webhooks);
    report.bypasses = causes::active_bypasses(snapshot, &report.webhooks, now);
    let decision = gate::decide(&report, filter);
    // A warning alone does not settle the gate, because `--ignore-code` may still drop it.
    let callees = report
        .webhooks
        .iter()
        .chain(&report.api_services)
        .map(|entry| (&entry.id.name, entry.status));
    let is_settled = callees
        .chain(report.policies.iter().map(|entry| (&entry.name, entry.status)))
        .any(|(name, status)| status != Status::Healthy && decision.blocking.contains(name));
    report.could_not_check.take_if(|_| is_settled);
    Report { gate: decision.gate, reason: decision.reason, ..report }
}

/// Returns notes that say why the network route from the API server to some backends was not
/// tested.
fn untested_network_route_notes(webhooks: &[Arc<WebhookReport>]) -> Vec<String> {
    let backends = webhooks.iter().flat_map(|webhook| &webhook.backends);
    let reasons = backends.filter_map(|backend| backend.why_path_is_untested.as_ref());
    let notes = most_common_reasons(reasons).map(|(reason, backends)| {
        format!(
            "The network route from the API server to {} is untested. {reason}",
            text::count(backends, "backend")
        )
    });
    notes.collect()
}

fn missing_test_writes(webhooks: &[Arc<WebhookReport>]) -> impl Iterator<Item = String> {
    let reasons = webhooks.iter().filter_map(|webhook| webhook.why_no_test_write.as_ref());
    most_common_reasons(reasons).map(|(reason, count)| {
        format!("No test write confirms {}: {reason}.", text::count(count, "webhook"))
    })
}

fn costly_conditions(webhooks: &[Arc<WebhookReport>]) -> Option<String> {
    let each = webhooks.iter().filter_map(|entry| entry.webhook.as_admission());
    let costly = each.filter(|webhook| {
        webhook.admission.match_conditions.iter().any(matching::has_run_out_of_budget)
    });
    let names = text::list(costly.map(|webhook| &webhook.webhook.id.name), REASONS_SHOWN);
    (!names.is_empty()).then(|| format!("A match condition of {names} is too costly to evaluate, so admitwatch assumes that it may be true."))
}

fn most_common_reasons<'a>(
    reasons: impl Iterator<Item = &'a String>,
) -> impl Iterator<Item = (&'a String, usize)> {
    let mut counts = BTreeMap::<_, usize>::new();
    reasons.for_each(|reason| *counts.entry(reason).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts.into_iter().take(REASONS_SHOWN)
}

/// If the API server reaches none of several Services, the cause is likely one that they share.
fn add_shared_network_failure_hint(webhooks: &mut [Arc<WebhookReport>]) {
    if webhooks.iter().any(|webhook| webhook.api_server_path == ApiServerPath::Works) {
        return;
    }
    // A connection that is refused has arrived, so no tunnel or route is to blame for it.
    let is_unreachable = |webhook: &WebhookReport| {
        webhook.api_server_path == ApiServerPath::Broken
            && webhook.faults().all(|fault| fault.code != Code::ConnectionRefused)
    };
    let services: BTreeSet<_> =
        webhooks.iter().filter(|w| is_unreachable(w)).filter_map(|w| w.webhook.service()).collect();
    if services.len() < 2 {
        return;
    }
    let evidence = format!(
        "The API server reaches none of the {} Services that were tested. Suspect its tunnel (konnectivity), its routes or \
         one firewall, and not this webhook.",
        services.len()
    );
    for webhook in webhooks.iter_mut().filter(|webhook| is_unreachable(webhook)) {
        let findings = &mut Arc::make_mut(webhook).findings;
        if let Some(finding) =
            findings.iter_mut().find(|finding| finding.code.breaks(Link::Network))
        {
            finding.evidence.insert(0, evidence.clone());
        }
    }
}
