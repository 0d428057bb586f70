//! Which webhooks to ask, and about which objects.

use std::sync::Arc;

use anyhow::ensure;
use jiff::Timestamp;
use serde_json::Value;

use crate::{
    check::Selection,
    client::Client,
    fields::workload,
    matching::{self, Request},
    model::{ApiResource, Operation, Snapshot, Webhook, json::text_at},
};

pub struct SearchScope {
    pub selection: Selection,
    /// Objects that were created before this are left out.
    pub since: Option<Timestamp>,
}

#[derive(Default)]
pub struct Coverage {
    /// Each kind to list, with the webhooks that may cover it.
    pub resources: Vec<(ApiResource, Vec<Arc<Webhook>>)>,
    /// The webhooks that the user has named, and that cover none of those kinds.
    pub named_without_objects: Vec<Arc<Webhook>>,
    pub notes: Vec<String>,
}

impl SearchScope {
    /// A mistyped name, namespace or resource is an error, because it would list nothing.
    pub(super) async fn coverage(
        &self,
        client: &Client,
        cluster: &Snapshot,
    ) -> anyhow::Result<Coverage> {
        let filter = &self.selection.filter;
        let selected = self.selection.apply_to(cluster)?;
        let asked_for: Vec<_> = selected.writes.served_resources().collect();
        if let Some(resource) = &filter.resource {
            ensure!(
                !resource.contains('/'),
                "{resource} is a subresource, and so has no stored objects"
            );
            ensure!(!asked_for.is_empty(), "the cluster does not serve {resource}");
        }
        if let Some((name, all)) = filter.namespace.as_ref().zip(cluster.namespaces.as_ref()) {
            ensure!(all.contains_key(name), "there is no namespace named {name}");
        }
        let names_a_webhook = cluster.webhooks.iter().any(|webhook| selected.names(webhook));
        ensure!(
            names_a_webhook || self.selection.names.is_empty(),
            "missed asks only webhooks, and {} leaves none to ask",
            self.selection.names.join(", ")
        );
        let mut coverage = Coverage::default();
        coverage.notes.extend(cluster.webhook_list_errors.iter().map(ToString::to_string));
        let mut has_left_out_secrets = false;
        for resource in cluster.resources.iter() {
            let is_wanted = match filter.resource {
                Some(_) => asked_for.contains(&resource),
                // Events are many and short-lived, and component statuses are never stored.
                None => {
                    !["events", "componentstatuses"].contains(&resource.plural.as_str())
                        && (resource.namespaced || filter.namespace.is_none())
                }
            };
            let webhooks = cluster.webhooks.iter().filter(|webhook| {
                is_wanted
                    && selected.names(webhook)
                    && self.is_version_to_ask_about(webhook, resource, cluster)
            });
            let webhooks: Vec<_> = webhooks.cloned().collect();
            if webhooks.is_empty() || client.is_aggregated(resource).await? {
                continue;
            }
            match resource.is_secrets() && filter.resource.is_none() {
                true => has_left_out_secrets = true,
                false => coverage.resources.push((resource.clone(), webhooks)),
            }
        }
        let note = "Secrets were left out. --resource secrets reads them, and sends them to the webhooks that cover them.";
        coverage.notes.extend(has_left_out_secrets.then(|| note.into()));
        let asked = || {
            coverage
                .resources
                .iter()
                .flat_map(|(resource, all)| all.iter().map(move |one| (resource, one)))
        };
        let named = cluster.webhooks.iter().filter(|_| !self.selection.names.is_empty());
        let without_objects = named.filter(|webhook| {
            selected.includes(webhook) && asked().all(|(_, other)| other != *webhook)
        });
        let named_without_objects = without_objects.cloned().collect();
        let covers_updates =
            asked().any(|(resource, webhook)| covers(webhook, resource, Operation::Update));
        let note = match self.since {
            Some(_) => {
                "--since goes by creation, so an older object that was only updated since then was left out."
            }
            None => {
                "What an update has replaced is not stored, so a rule that compares the old and the new object was not tested."
            }
        };
        coverage.notes.extend(covers_updates.then(|| note.into()));
        Ok(Coverage { named_without_objects, ..coverage })
    }

    /// The same objects are served in several versions. A webhook is asked about the first that its
    /// rules name.
    fn is_version_to_ask_about(
        &self,
        webhook: &Webhook,
        resource: &ApiResource,
        cluster: &Snapshot,
    ) -> bool {
        let Some(admission) = webhook.as_admission() else { return false };
        let mut versions = cluster
            .resources
            .iter()
            .filter(|other| other.group == resource.group && other.plural == resource.plural);
        let Some(operation) = operation_for(webhook, resource) else { return false };
        let request = Request {
            namespace: self.namespace_of(resource).map(Into::into),
            ..Request::new(resource.clone(), operation)
        };
        versions.find(|version| operation_for(webhook, version).is_some()) == Some(resource)
            && (webhook.is_switched_off()
                || matching::decide(admission, &request, cluster).may_call())
    }

    pub(super) fn namespace_of(&self, resource: &ApiResource) -> Option<&str> {
        self.selection.filter.namespace.as_deref().filter(|_| resource.namespaced)
    }

    pub(super) fn includes(&self, object: &Value) -> bool {
        let created = text_at(object, "/metadata/creationTimestamp").parse::<Timestamp>();
        // The time of creation is cut to whole seconds.
        let is_too_old = created
            .is_ok_and(|at| self.since.is_some_and(|since| at.as_second() < since.as_second()));
        let has_ended = matches!(text_at(object, "/status/phase"), "Succeeded" | "Failed");
        // A static pod runs as its file on the node says, whatever a webhook does to its mirror.
        let is_mirror =
            object.pointer("/metadata/annotations/kubernetes.io~1config.mirror").is_some();
        let is_going = object.pointer("/metadata/deletionTimestamp").is_some();
        !(is_too_old || is_going || (workload::is_pod(object) && (has_ended || is_mirror)))
    }
}

/// The operation to ask the webhook about. CREATE is preferred, because every stored object was once created.
pub fn operation_for(webhook: &Webhook, resource: &ApiResource) -> Option<Operation> {
    [Operation::Create, Operation::Update]
        .into_iter()
        .find(|&operation| covers(webhook, resource, operation))
}

fn covers(webhook: &Webhook, resource: &ApiResource, operation: Operation) -> bool {
    webhook
        .as_admission()
        .is_some_and(|own| own.admission.rules.iter().any(|rule| rule.covers(resource, operation)))
}
