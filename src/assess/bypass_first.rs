//! A broken webhook may refuse its own fix, such as its restart. That fix has to start with the bypass.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use super::{bypass, recovery};
use crate::model::{
    Bypass, BypassRecord, Code, Destination, Fix, Link, Origin, Snapshot, Webhook, WebhookId,
    WebhookReport,
};

/// The bypass for all the webhooks of a Service is repeated in the fix of each, so the report grows
/// with the square of their number. Past this many, the fix only refers to it.
const MAX_WEBHOOKS_REPEATED: usize = 64;

pub fn amend_fixes(snapshot: &Snapshot, webhooks: &mut [Arc<WebhookReport>]) {
    if snapshot.origin == Origin::Files {
        return;
    }
    let checked: HashSet<&WebhookId> = webhooks.iter().map(|entry| &entry.id).collect();
    let unchecked: Vec<_> = snapshot.webhooks.iter().filter(|w| !checked.contains(&w.id)).collect();
    let mut by_backend = BTreeMap::<_, Vec<_>>::new();
    for entry in webhooks.iter_mut().filter(|entry| entry.status.is_broken()) {
        by_backend.entry(entry.webhook.backend()).or_default().push(entry);
    }
    for entries in by_backend.into_values() {
        let broken: Vec<_> = entries.iter().map(|entry| Arc::clone(entry)).collect();
        let mut needed: Vec<_> =
            broken.iter().filter_map(|entry| bypass::needed_for(entry)).collect();
        needed.extend(unchecked.iter().filter_map(|other| needed_for_unchecked(other, &broken)));
        // A patch puts the webhooks that it lists into its own order, which is the order of mutation.
        needed.sort_by_key(|&(webhook, _)| {
            let position = webhook.as_admission().map(|webhook| webhook.admission.position);
            (webhook.id.kind, &webhook.id.configuration, position)
        });
        let refusers: Vec<_> = needed.iter().map(|&(webhook, _)| webhook).collect();
        let bypass = LazyCell::new(|| {
            Some(needed.as_slice())
                .filter(|all| all.len() <= MAX_WEBHOOKS_REPEATED)
                .and_then(bypass::offer)
        });
        entries
            .into_iter()
            .for_each(|entry| amend(entry, &refusers, || (*bypass).clone(), snapshot));
    }
}

/// The user may have checked only some of a Service's webhooks. A fault of the pods themselves breaks
/// the others on that port too.
fn needed_for_unchecked<'a>(
    webhook: &'a Webhook,
    broken: &[Arc<WebhookReport>],
) -> Option<(&'a Webhook, BypassRecord)> {
    let service_and_port = |webhook: &Webhook| match &webhook.destination {
        Destination::Service { service, port, .. } => Some((service.clone(), *port)),
        Destination::Url(_) => None,
    };
    let own = service_and_port(webhook)?;
    let siblings =
        broken.iter().filter(|entry| service_and_port(&entry.webhook).as_ref() == Some(&own));
    let shared = siblings.flat_map(|entry| entry.faults()).filter(|fault| {
        fault.code.breaks(Link::Endpoints)
            || [Code::ConnectionRefused, Code::CertExpired].contains(&fault.code)
    });
    Some((webhook, bypass::changes_needed(webhook, shared)?))
}

/// `bypass_of_all` gives the one bypass for all the `refusers`.
fn amend(
    entry: &mut Arc<WebhookReport>,
    refusers: &[&Webhook],
    bypass_of_all: impl Fn() -> Option<Bypass>,
    snapshot: &Snapshot,
) {
    let first_steps = entry.faults().map(|fault| {
        let writes = recovery::writes(&entry.webhook, fault, snapshot);
        let what = recovery::first_refused(&writes, refusers, snapshot)?;
        let refusal = format!("The broken webhook refuses {what}");
        let bypass = bypass_of_all();
        let first = match (&bypass, refusers.len()) {
            (None, _) => format!("{refusal}, so first apply the bypass of its cause."),
            (Some(_), 1) => format!("{refusal}, so bypass it first:"),
            (Some(_), all) => {
                format!("{refusal}, so first bypass these {all} webhooks of its Service:")
            }
        };
        Some((Fix::say(first).then_run(bypass.as_ref().map(|bypass| bypass.patch.clone())), bypass))
    });
    // The faults are the first of a webhook's findings.
    for (position, first) in first_steps.collect::<Vec<_>>().into_iter().enumerate() {
        if let Some((first, bypass)) = first
            && let Some(fault) = Arc::make_mut(entry).findings.get_mut(position)
        {
            fault.fix = first.then(fault.fix.clone());
            // The undo has to cover all that this bypass changes.
            fault.bypass = bypass.map(Box::new).or(fault.bypass.take());
            fault.set_context(&snapshot.context);
        }
    }
}
