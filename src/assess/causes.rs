//! Turns the findings of single webhooks into causes: one for each broken backend and code.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::{affected, bypass, bypass_first, ranking};
use crate::model::{
    ActiveBypass, BackendName, Bypass, Code, FailurePolicy, Finding, Fix, Origin, RootCause,
    Snapshot, WebhookReport, text,
};

/// How many other wordings of a cause's message are kept as its evidence.
const OTHER_MESSAGES_SHOWN: usize = 3;

/// The causes, with the one to fix first on top. If a webhook would refuse its own fix, its bypass
/// is put in front of that fix, here and in `webhooks`.
pub fn ranked(snapshot: &Snapshot, webhooks: &mut [Arc<WebhookReport>]) -> Vec<RootCause> {
    bypass_first::amend_fixes(snapshot, webhooks);
    let mut groups = BTreeMap::<(BackendName, Code), Vec<_>>::new();
    for entry in webhooks.iter() {
        for fault in entry.faults() {
            groups.entry((entry.webhook.backend(), fault.code)).or_default().push((entry, fault));
        }
    }
    let causes =
        groups.into_iter().filter_map(|((backend, _), group)| cause(snapshot, backend, &group));
    ranking::sorted(snapshot, causes.collect())
}

fn cause(
    snapshot: &Snapshot,
    backend: BackendName,
    group: &[(&Arc<WebhookReport>, &Finding)],
) -> Option<RootCause> {
    let mut webhooks: Vec<_> = group.iter().map(|&(entry, _)| entry.clone()).collect();
    webhooks.dedup_by(|a, b| Arc::ptr_eq(a, b));
    let faults = || group.iter().map(|&(_, fault)| fault);
    let refuses = |&(entry, fault): &(&Arc<WebhookReport>, &Finding)| {
        fault.blocks_despite_ignore
            || (entry.webhook.fails_closed() && fault.code != Code::AdmittedUnchecked)
    };
    let (refusing, admitting): (Vec<_>, Vec<_>) = group.iter().copied().partition(refuses);
    let resources = |group: &[(&Arc<WebhookReport>, _)]| {
        affected::resources_of(
            &Vec::from_iter(group.iter().map(|(entry, _)| &*entry.webhook)),
            snapshot,
        )
    };
    let onset = faults().filter_map(|fault| fault.onset.as_deref()).min_by_key(|onset| onset.at);
    let deciding = if refusing.is_empty() { &admitting } else { &refusing };
    let in_fix = faults().find_map(|fault| {
        fault.bypass.clone().filter(|bypass| fault.fix.commands().next() == Some(&bypass.patch))
    });
    let bypass = in_fix.or_else(|| bypass_of(snapshot, &webhooks).map(Box::new));
    let mut finding = Finding { bypass, ..combined(faults())? };
    finding.set_context(&snapshot.context);
    Some(RootCause {
        backend,
        finding,
        status: deciding.iter().map(|(entry, _)| entry.status).min()?,
        failure_policy: if refusing.is_empty() {
            FailurePolicy::Ignore
        } else {
            FailurePolicy::Fail
        },
        blocks: resources(&refusing),
        unchecked: resources(&admitting),
        since: onset.map(|onset| onset.at),
        changed: onset.map(|onset| onset.what_changed.clone()),
        after: Vec::new(),
        webhooks,
    })
}

/// One finding that stands for all of these, which have the same code.
fn combined<'a>(findings: impl Iterator<Item = &'a Finding> + Clone) -> Option<Finding> {
    let worst = findings.clone().min_by_key(|finding| finding.severity)?;
    let messages = findings.clone().map(|finding| &finding.message);
    let mut evidence = worst.evidence.clone();
    for other in messages.filter(|message| **message != worst.message) {
        if evidence.len() < worst.evidence.len() + OTHER_MESSAGES_SHOWN && !evidence.contains(other)
        {
            evidence.push(other.clone());
        }
    }
    let fix = Fix::combined(findings.map(|finding| &finding.fix));
    Some(Finding { evidence, fix, ..worst.clone() })
}

fn bypass_of(snapshot: &Snapshot, webhooks: &[Arc<WebhookReport>]) -> Option<Bypass> {
    let needed: Vec<_> = webhooks.iter().filter_map(|entry| bypass::needed_for(entry)).collect();
    bypass::offer(&needed).filter(|_| snapshot.origin == Origin::Cluster)
}

/// The bypasses that are in place, one entry for each backend. One bypass may have covered webhooks
/// that this check leaves out, so the undo covers those too.
pub fn active_bypasses(
    snapshot: &Snapshot,
    webhooks: &[Arc<WebhookReport>],
    now: Timestamp,
) -> Vec<ActiveBypass> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for entry in webhooks {
        if let Some(reminder) = entry.findings.iter().find(|f| f.code == Code::BypassActive) {
            groups.entry(entry.webhook.backend()).or_default().push((entry, reminder));
        }
    }
    let bypassed: Vec<_> =
        snapshot.webhooks.iter().filter(|w| w.applied_bypass().is_some()).collect();
    let bypasses = groups.into_iter().filter_map(|(backend, group)| {
        let unchecked = bypassed.iter().filter(|webhook| {
            webhook.backend() == backend && group.iter().all(|(entry, _)| entry.id != webhook.id)
        });
        let of_unchecked: Vec<_> =
            unchecked.clone().filter_map(|w| bypass::reminder(w, None, now)).collect();
        let names = text::list(unchecked.map(|webhook| &webhook.id.name), 4);
        let mut finding =
            combined(group.iter().map(|&(_, reminder)| reminder).chain(&of_unchecked))?
                .with_evidence(
                    of_unchecked
                        .first()
                        .map(|_| format!("Also bypassed, and not checked: {names}.")),
                );
        finding.fix = finding.fix.with_commands_joined();
        finding.set_context(&snapshot.context);
        let applied = group.iter().filter_map(|(entry, _)| entry.webhook.applied_bypass());
        Some(ActiveBypass {
            backend,
            finding,
            since: applied.filter_map(|applied| applied.since).min(),
            webhooks: group.iter().map(|&(entry, _)| entry.clone()).collect(),
        })
    });
    bypasses.collect()
}
