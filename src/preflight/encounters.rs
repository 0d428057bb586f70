//! Which webhooks an object will meet, and what is known of their health.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{forecast::Call, helm, pods, target::Target};
use crate::{
    inspect::Inspector,
    matching::{self, Match, Request},
    model::{
        Code, Finding, Kind, Link, Operation, Severity, Snapshot, Status, Webhook, WebhookId,
        WebhookReport,
    },
};

#[derive(Clone)]
pub struct Encounter {
    pub webhook: Arc<Webhook>,
    pub certain: bool,
    pub for_pods: bool,
}

/// The conversion webhook of the object's kind. Only another version than the stored one is sure
/// to need it.
pub fn conversion(target: &Target, snapshot: &Snapshot) -> Option<Encounter> {
    let resource = target.resource.as_ref()?;
    snapshot.webhooks.iter().find_map(|webhook| {
        let crd = webhook.converts.as_ref()?;
        let certain = crd.stored_version != resource.version;
        (crd.group == resource.group && crd.kind == resource.kind).then(|| Encounter {
            webhook: webhook.clone(),
            certain,
            for_pods: false,
        })
    })
}

/// Those of `webhooks` that the object's writes, and then its pods, will meet.
pub fn admission(
    target: &Target,
    webhooks: &[Arc<Webhook>],
    snapshot: &Snapshot,
) -> Vec<Encounter> {
    let mut met = Vec::new();
    if helm::is_left_out(target) {
        return met;
    }
    let pod = pods::of(target);
    for (written, for_pods) in
        [(target, false)].into_iter().chain(pod.iter().map(|pod| (pod, true)))
    {
        let requests = requests(written);
        for webhook in webhooks.iter().filter(|webhook| webhook.id.kind != Kind::Conversion) {
            let matched =
                requests.iter().map(|request| matching::matches(webhook, request, snapshot));
            if let Some(matched) = matched.max().filter(|matched| *matched != Match::No) {
                let certain = matched == Match::Yes;
                met.push(Encounter { webhook: webhook.clone(), certain, for_pods });
            }
        }
    }
    met
}

fn requests(target: &Target) -> Vec<Request> {
    use Operation::*;
    let operations: &[_] = match &target.live {
        // Helm rewrites it with the release's final status.
        None if helm::is_release_secret(target) => &[Create, Update],
        None => &[Create],
        Some(_) if helm::is_recreated(target) => &[Delete, Create],
        Some(_) => &[Update],
    };
    let Some(resource) = &target.resource else { return Vec::new() };
    let request = |operation: &Operation| Request {
        namespace: target.namespace().map(Into::into),
        name: target.name().into(),
        object: Some(target.object.clone()),
        old_object: Some(target.live.as_ref().unwrap_or(&target.object).clone()),
        ..Request::new(resource.clone(), *operation)
    };
    operations.iter().map(request).collect()
}

#[derive(Default)]
pub struct Health {
    reports: HashMap<WebhookId, Arc<WebhookReport>>,
    /// Webhooks that no probe found broken, and that a dry run could not reach.
    unreachable: RefCell<HashMap<WebhookId, Finding>>,
    pub notes: Vec<String>,
}

impl Health {
    /// Probes each webhook once, however many objects meet it.
    pub async fn probe<'a>(
        &mut self,
        inspector: &Inspector,
        snapshot: &Snapshot,
        encounters: impl Iterator<Item = &'a Encounter>,
    ) {
        let wanted: HashSet<_> = encounters.map(|met| &met.webhook.id).collect();
        if wanted.is_empty() {
            return;
        }
        let report =
            inspector.report(snapshot, |webhook| wanted.contains(&webhook.id), false).await;
        self.reports.extend(report.webhooks.into_iter().map(|report| (report.id.clone(), report)));
        self.notes.extend(report.notes);
    }

    pub fn status(&self, met: &Encounter) -> Status {
        match self.unreachable.borrow().contains_key(&met.webhook.id) {
            true => Status::Failing,
            false => {
                self.reports.get(&met.webhook.id).map_or(Status::Unknown, |report| report.status)
            }
        }
    }

    pub fn blocks(&self, met: &Encounter) -> bool {
        met.certain && met.webhook.fails_closed() && self.status(met).is_broken()
    }

    /// True also of a webhook that fails open, and whose patch cannot be applied.
    fn fails_closed(&self, met: &Encounter) -> bool {
        self.reports.get(&met.webhook.id).is_some_and(|report| report.fails_closed())
    }

    /// Why the webhook is broken; nothing if it is not.
    pub fn faults(&self, met: &Encounter) -> Vec<Finding> {
        let id = &met.webhook.id;
        let report = self.reports.get(id).filter(|report| report.status.is_broken());
        let errors = report.iter().flat_map(|report| &report.findings);
        let errors = errors.filter(|finding| finding.severity == Severity::Error).cloned();
        let named = errors.chain(self.unreachable.borrow().get(id).cloned()).map(|finding| {
            let message = format!("Webhook {} is broken. {}", id.name, finding.message);
            Finding { message, ..finding }
        });
        named.collect()
    }

    /// What a broken webhook means for an object, before any dry run.
    pub fn forecast(&self, met: &Encounter) -> Vec<Finding> {
        let mut faults = self.faults(met);
        for fault in faults.iter_mut().filter(|_| !self.blocks(met)) {
            (fault.severity, fault.way_out) = (Severity::Warning, None);
            fault.message.push_str(match (met.webhook.fails_closed(), self.fails_closed(met)) {
                (true, _) => " Only the API server can tell whether it is called for this object.",
                (_, true) => " Failing open does not cover that, so the object's dry run decides.",
                _ => " It fails open, so the write goes through without it.",
            });
        }
        faults
    }

    /// Spares later objects the wait for a call that fails whatever the object is.
    pub fn learn(&self, met: &Encounter, finding: &Finding) {
        if finding.code == Code::CallTimeout || finding.code.link() == Link::Network {
            let message = format!("A dry run could not call it. {}.", finding.code.title());
            let finding = Finding::generic(finding.code, message);
            self.unreachable.borrow_mut().insert(met.webhook.id.clone(), finding);
        }
    }

    pub fn learned(&self, met: &Encounter) -> bool {
        self.unreachable.borrow().contains_key(&met.webhook.id)
    }

    pub fn call(&self, met: &Encounter) -> Call {
        let WebhookId { kind, configuration, name } = met.webhook.id.clone();
        let (failure_policy, status) = (met.webhook.failure_policy, self.status(met));
        let Encounter { certain, for_pods, .. } = *met;
        Call { kind, configuration, name, failure_policy, status, certain, for_pods }
    }
}
