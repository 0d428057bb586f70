//! Joins the reports on webhooks into a report, and adds what only the whole can show.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use crate::{
    gate::{self, Filter},
    model::{
        ApiServerPath, Gate, Link, Report, SCHEMA_VERSION, Snapshot, Via, WebhookReport, text,
    },
};

const REASONS_SHOWN: usize = 3;

/// `amend` sets what only the caller knows, before the gate is decided.
pub fn report(
    snapshot: &Snapshot,
    mut webhooks: Vec<Arc<WebhookReport>>,
    via: Option<Via>,
    filter: &Filter,
    now: Timestamp,
    amend: impl FnOnce(&mut Report),
) -> Report {
    point_at_shared_path(&mut webhooks);
    let mut report = Report {
        schema_version: SCHEMA_VERSION,
        generated_at: Timestamp::from_second(now.as_second()).unwrap_or(now),
        gate: Gate::Closed,
        reason: String::new(),
        via,
        stale: None,
        could_not_check: None,
        notes: (snapshot.unlisted.iter().map(ToString::to_string))
            .chain(untested_paths(&webhooks))
            .chain(missing_test_writes(&webhooks))
            .collect(),
        webhooks,
        origin: snapshot.origin,
        incomplete: !snapshot.unlisted.is_empty(),
        tasks: 0,
        namespaces: snapshot.namespaces.clone(),
        resources: snapshot.resources.clone(),
    };
    amend(&mut report);
    let decision = gate::decide(&report, filter);
    report.could_not_check.take_if(|_| !decision.blocking.is_empty());
    Report { gate: decision.gate, reason: decision.reason, ..report }
}

/// Where the API server's own path was not tested, and why.
fn untested_paths(webhooks: &[Arc<WebhookReport>]) -> Vec<String> {
    let backends = webhooks.iter().flat_map(|webhook| &webhook.backends);
    let reasons = backends.filter_map(|backend| backend.why_path_is_untested.as_ref());
    let notes = commonest(reasons).map(|(reason, backends)| {
        format!(
            "The API server's own path to {} is untested. {reason}",
            text::count(backends, "backend")
        )
    });
    notes.collect()
}

fn missing_test_writes(webhooks: &[Arc<WebhookReport>]) -> impl Iterator<Item = String> {
    let reasons = webhooks.iter().filter_map(|webhook| webhook.why_no_test_write.as_ref());
    commonest(reasons).map(|(reason, count)| {
        format!("No test write confirms {}: {reason}.", text::count(count, "webhook"))
    })
}

fn commonest<'a>(
    reasons: impl Iterator<Item = &'a String>,
) -> impl Iterator<Item = (&'a String, usize)> {
    let mut counts = BTreeMap::<_, usize>::new();
    reasons.for_each(|reason| *counts.entry(reason).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts.into_iter().take(REASONS_SHOWN)
}

/// If the API server reaches none of several Services, the cause is likely one that they share.
fn point_at_shared_path(webhooks: &mut [Arc<WebhookReport>]) {
    if webhooks.iter().any(|webhook| webhook.api_server_path == ApiServerPath::Works) {
        return;
    }
    let cut_off = |webhook: &WebhookReport| webhook.api_server_path == ApiServerPath::Broken;
    let services: BTreeSet<_> =
        webhooks.iter().filter(|w| cut_off(w)).filter_map(|w| w.webhook.service()).collect();
    if services.len() < 2 {
        return;
    }
    let evidence = format!(
        "The API server reaches none of the {} Services that were tested. Suspect its tunnel (konnectivity), its routes or \
         one firewall, and not this webhook.",
        services.len()
    );
    for webhook in webhooks.iter_mut().filter(|webhook| cut_off(webhook)) {
        let findings = &mut Arc::make_mut(webhook).findings;
        if let Some(finding) =
            findings.iter_mut().find(|finding| finding.code.breaks(Link::Network))
        {
            finding.evidence.insert(0, evidence.clone());
        }
    }
}
