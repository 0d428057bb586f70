//! Which webhooks a check is about. The others are sent no probe, and are not in the report.

use std::collections::BTreeSet;

use anyhow::bail;

use crate::{
    gate::{Filter, FilteredWrites},
    model::{Snapshot, Webhook, text},
};

pub struct Selection {
    /// Names of webhooks or configurations. If there are none, every webhook is meant.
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
        let writes = FilteredWrites::new(&self.filter, &snapshot.namespaces, &snapshot.resources)?;
        let selected = Selected { selection: self, snapshot, writes };
        selected.require_named_webhooks()?;
        selected.require_resource_of_served_group()?;
        Ok(selected)
    }

    pub fn names(&self, webhook: &Webhook) -> bool {
        let named = self.names.is_empty() || webhook.id.is_among(&self.names);
        named && !webhook.id.is_among(&self.ignored)
    }

    fn require_names(&self, snapshot: &Snapshot) -> anyhow::Result<()> {
        let exists =
            |name: &&String| snapshot.webhooks.iter().any(|webhook| webhook.id.is_named(name));
        let Some(unknown) = self.names.iter().find(|name| !exists(name)) else { return Ok(()) };
        let mut known: Vec<_> =
            snapshot.webhooks.iter().map(|webhook| &webhook.id.configuration).collect();
        known.sort_by_key(|name| (!name.contains(unknown), *name));
        known.dedup();
        match known.as_slice() {
            [] => bail!("no webhook or configuration is named {unknown}; there are none"),
            _ => bail!(
                "no webhook or configuration is named {unknown}; there are {}",
                text::list(known, 8)
            ),
        }
    }
}

impl Selected<'_> {
    pub fn includes(&self, webhook: &Webhook) -> bool {
        self.selection.names(webhook) && self.writes.may_call(webhook)
    }

    /// `check NAME -n NAMESPACE` is easily typed for a webhook that runs in that namespace, and most
    /// webhooks exempt their own.
    fn require_named_webhooks(&self) -> anyhow::Result<()> {
        for name in &self.selection.names {
            let mut named =
                self.snapshot.webhooks.iter().filter(|webhook| webhook.id.is_named(name));
            if !named.any(|webhook| self.writes.may_call(webhook)) {
                bail!(
                    "no write that passes the filters can meet {name}. -n is the namespace of the \
                     write, and not the one in which the webhook runs"
                );
            }
        }
        Ok(())
    }

    /// In a group that is installed, an unknown name is more likely a short name than a coming CRD.
    fn require_resource_of_served_group(&self) -> anyhow::Result<()> {
        let Some(resource) = self.unserved_resource() else { return Ok(()) };
        let group = resource.split('/').next().and_then(|name| Some(name.split_once('.')?.1));
        let in_group = self.snapshot.resources.iter().filter(|other| Some(&*other.group) == group);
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
        let named = self.snapshot.webhooks.iter().filter(|webhook| self.selection.names(webhook));
        let left_out = named.filter(|webhook| !self.writes.may_call(webhook)).count();
        let left_out = (left_out > 0).then(|| {
            let webhooks = text::count(left_out, "webhook");
            format!("The check leaves out {webhooks} that no write{of}{place} can meet.")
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
        let new_resource = self.unserved_resource().map(|name| {
            format!(
                "The cluster does not serve {name}. It is taken to be a CRD that is yet to come."
            )
        });
        new_namespace.into_iter().chain(new_resource).collect()
    }
}
