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
        notes: [snapshot.unlisted.clone(), untested_paths(&webhooks)].concat(),
        webhooks,
        origin: snapshot.origin,
        incomplete: !snapshot.unlisted.is_empty(),
        tasks: 0,
        namespaces: snapshot.namespaces.clone(),
        resources: snapshot.resources.clone(),
    };
    amend(&mut report);
    let decision = gate::decide(&report, filter);
    Report { gate: decision.gate, reason: decision.reason, ..report }
}

/// Where the API server's own path was not tested, and why.
fn untested_paths(webhooks: &[Arc<WebhookReport>]) -> Vec<String> {
    let mut reasons = BTreeMap::<&str, usize>::new();
    let backends = webhooks.iter().flat_map(|webhook| &webhook.backends);
    for reason in backends.filter_map(|backend| backend.why_path_is_untested.as_ref()) {
        *reasons.entry(reason).or_default() += 1;
    }
    let notes = reasons.into_iter().take(REASONS_SHOWN).map(|(reason, backends)| {
        format!(
            "The API server's own path to {} is untested. {reason}",
            text::count(backends, "backend")
        )
    });
    notes.collect()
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
