//! Decides from a report, with no I/O, whether a deployment should go ahead.

use serde::Serialize;

use crate::{
    matching::{self, Match, Request},
    model::{
        ApiResource, Gate, Namespace, Operation, Origin, Report, Rule, Severity, Snapshot, Status,
        Webhook, WebhookReport, text,
    },
};

/// Which writes the caller is about to make. What it leaves open may be anything.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub namespace: Option<String>,
    /// As kubectl takes it: `deployments.apps`, `pods`, `pods/exec`.
    pub resource: Option<String>,
    pub operation: Option<Operation>,
    /// A webhook's or a configuration's name.
    pub webhook: Option<String>,
    pub strict: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Decision {
    pub gate: Gate,
    pub reason: String,
    pub blocking: Vec<String>,
}

pub fn decide(report: &Report, filter: &Filter) -> Decision {
    let closed = |reason| Decision { gate: Gate::Closed, reason, blocking: Vec::new() };
    if let Some(stale) = &report.stale {
        return closed(stale.clone());
    }
    let named =
        |entry: &WebhookReport| filter.webhook.as_ref().is_none_or(|name| entry.id.is_named(name));
    // A mistyped name must not read as all clear.
    if let Some(name) =
        filter.webhook.as_ref().filter(|_| !report.webhooks.iter().any(|entry| named(entry)))
    {
        return closed(format!(
            "No webhook or configuration is named {}.",
            text::excerpt(name, 253)
        ));
    }
    let resource =
        filter.resource.as_deref().map(|resource| Resource::parse(resource, &report.resources));
    // Nor a short or mistyped resource. Only a CRD can be yet to come, and its group has a dot.
    if let Some(Resource { name, .. }) = resource
        .as_ref()
        .filter(|r| r.served.is_empty() && !r.group.is_some_and(|g| g.contains('.')))
    {
        return closed(format!(
            "No resource is named {}; write it as deployments.apps.",
            text::excerpt(name, 253)
        ));
    }
    let blocking: Vec<_> = (report.webhooks.iter())
        .filter(|entry| closes(entry, filter, report.origin) && named(entry))
        .filter(|entry| meets(&entry.webhook, filter, resource.as_ref(), report))
        .collect();
    if blocking.is_empty() && filter.strict && report.incomplete {
        return closed("Not every webhook could be listed.".into());
    }
    let Some(worst) = blocking.iter().min_by_key(|entry| entry.status) else {
        let reason = if filter.strict {
            "No webhook is broken, unknown or warned of."
        } else {
            "No fail-closed webhook is known to be broken."
        };
        return Decision { gate: Gate::Open, reason: reason.into(), blocking: Vec::new() };
    };
    let cause = worst
        .findings
        .first()
        .map(|finding| format!(" ({})", finding.code.as_str()))
        .unwrap_or_default();
    let state = if worst.status == Status::Healthy {
        "has a warning".into()
    } else {
        format!("is {}", worst.status.as_str())
    };
    let others = match blocking.len() - 1 {
        0 => String::new(),
        more => format!(", and {more} more close the gate"),
    };
    Decision {
        gate: Gate::Closed,
        reason: format!("{} {state}{cause}{others}.", worst.id.name),
        blocking: blocking.iter().map(|entry| entry.id.name.clone()).collect(),
    }
}

fn closes(entry: &WebhookReport, filter: &Filter, origin: Origin) -> bool {
    let strict = filter.strict;
    match entry.status {
        Status::Failing | Status::Degraded => strict || entry.fails_closed(),
        // Whoever names a webhook that was just installed wants its verdict.
        Status::Unknown if filter.webhook.is_some() && entry.awaits_probe() => true,
        Status::Unknown if origin == Origin::Cluster => strict,
        Status::Unknown | Status::Healthy => strict && entry.has(Severity::Warning),
    }
}

/// A resource filter, made as exact as discovery allows.
struct Resource<'a> {
    /// Empty for a resource that is not served: its CRD may come with the release.
    served: Vec<&'a ApiResource>,
    name: &'a str,
    /// `None` for any.
    group: Option<&'a str>,
    subresource: &'a str,
}

impl<'a> Resource<'a> {
    fn parse(text: &'a str, served: &'a [ApiResource]) -> Self {
        let (main, subresource) = text.split_once('/').unwrap_or((text, ""));
        let (name, group) =
            main.split_once('.').map_or((main, None), |(name, group)| (name, Some(group)));
        let served = served.iter().filter(|resource| {
            let versioned = |group: &str| {
                group.split_once('.').unwrap_or((group, "")) == (&resource.version, &resource.group)
            };
            (resource.plural.eq_ignore_ascii_case(name) || resource.kind.eq_ignore_ascii_case(name))
                && group.is_none_or(|group| group == resource.group || versioned(group))
        });
        Self { served: served.collect(), name, group, subresource }
    }

    fn is(&self, group: &str, plural: &str) -> bool {
        self.served.iter().any(|served| served.group == group && served.plural == plural)
            || (self.served.is_empty()
                && self.name == plural
                && self.group.is_none_or(|g| g == group))
    }
}

/// Whether some write that passes the filter could meet the webhook.
fn meets(webhook: &Webhook, filter: &Filter, resource: Option<&Resource>, report: &Report) -> bool {
    if let Some(crd) = &webhook.converts {
        return resource.is_none_or(|resource| resource.is(&crd.group, &crd.plural));
    }
    match resource {
        None if filter.namespace.is_none() && filter.operation.is_none() => true,
        Some(resource) if !resource.served.is_empty() => {
            meets_served(webhook, filter, resource, report)
        }
        _ => meets_unknown(webhook, filter, resource, report),
    }
}

fn meets_served(webhook: &Webhook, filter: &Filter, resource: &Resource, report: &Report) -> bool {
    let (namespaces, resources) = (report.namespaces.clone(), report.resources.clone());
    let cluster = Snapshot { namespaces, resources, ..Snapshot::default() };
    let operations =
        Operation::ALL.into_iter().filter(|op| filter.operation.is_none_or(|o| o == *op));
    operations.flat_map(|op| resource.served.iter().map(move |served| (*served, op))).any(
        |(served, op)| {
            let name = filter.namespace.clone().filter(|_| served.plural == "namespaces");
            let request = Request {
                subresource: resource.subresource.into(),
                namespace: filter.namespace.clone(),
                name: name.unwrap_or_default(),
                ..Request::new(served.clone(), op)
            };
            matching::matches(webhook, &request, &cluster) != Match::No
        },
    )
}

/// With no version or scope to go by, only the rules' names and the namespace can rule a webhook out.
fn meets_unknown(
    webhook: &Webhook,
    filter: &Filter,
    resource: Option<&Resource>,
    report: &Report,
) -> bool {
    let selected =
        filter.namespace.as_ref().zip(report.namespaces.as_ref()).is_none_or(|(name, known)| {
            match known.get(name) {
                Some(namespace) => webhook.namespace_selector.matches(&namespace.labels),
                None => webhook.namespace_selector.matches(&Namespace::bare_labels(name)),
            }
        });
    let covers = |rule: &Rule| {
        filter.operation.is_none_or(|op| rule.covers_operation(op))
            && resource.is_none_or(|Resource { name, group, subresource, .. }| {
                group.is_none_or(|group| rule.covers_group(group))
                    && rule.covers_resource(name, subresource)
            })
    };
    selected && webhook.rules.iter().any(covers)
}
