//! Which webhooks, aggregated APIs and policies a check is about. The others are sent no probe, and are
//! not in the report.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::bail;

use crate::{
    gate::{Filter, FilteredWrites},
    model::{
        ApiResource, BlockedWorkload, BoundPolicy, FaultReach, Parameters, Report, Snapshot,
        Webhook, text,
    },
};

pub struct Selection {
    /// Names of webhooks, configurations, APIServices, policies or their bindings, or the namespaces of
    /// Services. If there are none, everything is meant.
    pub names: Vec<String>,
    /// The names that `--ignore` leaves out.
    pub ignored: Vec<String>,
    pub filter: Filter,
}

/// A selection, applied to one snapshot.
pub struct Selected<'a> {
    selection: &'a Selection,
    snapshot: &'a Snapshot,
    pub writes: FilteredWrites<'a>,
}

impl Selection {
    /// A mistyped name or resource is an error, because it would match nothing and so open the gate.
    pub fn apply_to<'a>(&'a self, snapshot: &'a Snapshot) -> anyhow::Result<Selected<'a>> {
        self.require_names(snapshot)?;
        let writes = FilteredWrites::new(
            &self.filter,
            &snapshot.namespaces,
            &snapshot.resources,
            &snapshot.short_names,
        )?;
        let selected = Selected { selection: self, snapshot, writes };
        selected.require_named_webhooks()?;
        selected.require_resource_of_served_group()?;
        Ok(selected)
    }

    fn require_names(&self, snapshot: &Snapshot) -> anyhow::Result<()> {
        let exists = |name: &&String| {
            snapshot.callees().any(|webhook| answers_to(webhook, name, snapshot))
                || snapshot.policies.iter().any(|bound| bound.binding.is_named(name))
        };
        let Some(unknown) = self.names.iter().find(|name| !exists(name)) else { return Ok(()) };
        let configurations = snapshot.callees().map(|webhook| &webhook.id.configuration);
        let mut known: Vec<_> = configurations
            .chain(snapshot.policies.iter().map(|bound| &bound.binding.name))
            .collect();
        known.sort_by_key(|name| (!name.contains(unknown), *name));
        known.dedup();
        let known = if known.is_empty() { "none".into() } else { text::list(known, 8) };
        let unlisted = text::list(snapshot.unlisted.iter().map(|unlisted| &unlisted.resource), 3);
        let unlisted = if unlisted.is_empty() {
            unlisted
        } else {
            format!(". {unlisted} could not be listed")
        };
        bail!("no webhook or configuration is named {unknown}; there are {known}{unlisted}")
    }
}

/// A name stands for a namespace only if nothing has that name, because a configuration is often named
/// like the namespace of its product.
fn answers_to(webhook: &Webhook, name: &str, snapshot: &Snapshot) -> bool {
    webhook.id.is_named(name)
        || (webhook.service().is_some_and(|service| service.namespace == name)
            && !snapshot.callees().any(|other| other.id.is_named(name))
            && !snapshot.policies.iter().any(|bound| bound.binding.is_named(name)))
}

impl Selected<'_> {
    pub fn includes(&self, webhook: &Webhook) -> bool {
        self.names(webhook) && self.writes.may_call(webhook)
    }

    pub fn names(&self, webhook: &Webhook) -> bool {
        let Selection { names, ignored, .. } = self.selection;
        let named =
            names.is_empty() || names.iter().any(|name| answers_to(webhook, name, self.snapshot));
        named && !webhook.id.is_among(ignored)
    }

    /// A policy is in the check if any fault of it could affect one of the writes.
    pub fn bindings(&self) -> Vec<Arc<BoundPolicy>> {
        let Selection { names, ignored, .. } = self.selection;
        let included = self.snapshot.policies.iter().filter(|bound| {
            let reach = if bound.parameters == Parameters::KindNotServed {
                FaultReach::Policy
            } else {
                FaultReach::Binding
            };
            (names.is_empty() || bound.binding.is_among(names))
                && !bound.binding.is_among(ignored)
                && self.writes.may_meet(bound, &reach)
        });
        included.cloned().collect()
    }

    /// A check of only some webhooks lists only the workloads that those refuse.
    pub fn keeps(&self, blocked: &BlockedWorkload, report: &Report) -> bool {
        let is_whole = self.selection.names.is_empty()
            && self.selection.filter.resource.as_deref().is_none_or(|_| {
                self.writes.served_resources().any(|resource| *resource == ApiResource::pods())
            });
        is_whole
            || report.webhooks.iter().any(|entry| Some(&entry.id.name) == blocked.webhook.as_ref())
            || report.policies.iter().any(|entry| Some(&entry.policy) == blocked.policy.as_ref())
    }

    /// `check NAME -n NAMESPACE` is easily typed for a webhook that runs in that namespace, and most
    /// webhooks exempt their own.
    fn require_named_webhooks(&self) -> anyhow::Result<()> {
        for name in &self.selection.names {
            let mut named =
                self.snapshot.callees().filter(|webhook| answers_to(webhook, name, self.snapshot));
            if !named.any(|webhook| self.writes.may_call(webhook))
                && !self.bindings().iter().any(|bound| bound.binding.is_named(name))
            {
                bail!(
                    "{name} matches no write that passes the filters. -n is the namespace of the \
                     write, and not the one in which the webhook runs"
                );
            }
        }
        Ok(())
    }

    /// If the cluster serves the group, an unknown resource is more likely a short name than a CRD that
    /// is yet to be installed.
    fn require_resource_of_served_group(&self) -> anyhow::Result<()> {
        let Some(resource) = self.unserved_resource() else { return Ok(()) };
        let in_group =
            self.snapshot.resources.iter().filter(|other| self.writes.names_group(&other.group));
        let plurals: BTreeSet<_> = in_group.map(|other| &other.plural).collect();
        if !plurals.is_empty() {
            bail!("no resource is named {resource}; its group has {}", text::list(plurals, 8));
        }
        Ok(())
    }

    fn unserved_resource(&self) -> Option<&String> {
        self.selection
            .filter
            .resource
            .as_ref()
            .filter(|_| self.writes.served_resources().next().is_none())
    }

    /// Says what the filters have left out, so that an open gate is not taken for the whole cluster's.
    pub fn notes(&self) -> Vec<String> {
        let Filter { namespace, resource, .. } = &self.selection.filter;
        let of = resource.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
        let place = namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        let named = self.snapshot.webhooks.iter().filter(|webhook| self.names(webhook));
        let left_out = named.filter(|webhook| !self.writes.may_call(webhook)).count();
        let left_out = (left_out > 0).then(|| {
            let webhooks = text::count(left_out, "webhook");
            format!("The check leaves out {webhooks} that cannot match a write{of}{place}.")
        });
        self.assumptions().into_iter().chain(left_out).collect()
    }

    /// What is assumed of a namespace or a resource that does not exist. Either may be a typo.
    pub fn assumptions(&self) -> Vec<String> {
        let is_missing = |name: &&String| {
            self.snapshot.namespaces.as_ref().is_some_and(|all| !all.contains_key(*name))
        };
        let new_namespace =
            self.selection.filter.namespace.as_ref().filter(is_missing).map(|name| {
                format!(
                    "Namespace {name} does not exist. It is taken to be a new one with no labels."
                )
            });
        let is_aggregated = self.snapshot.api_services.iter().any(|api| self.writes.may_call(api));
        let new_resource = self.unserved_resource().filter(|_| !is_aggregated).map(|name| {
            format!(
                "The cluster does not serve {name}. It is taken to be a CRD that is yet to come."
            )
        });
        new_namespace.into_iter().chain(new_resource).collect()
    }
}
