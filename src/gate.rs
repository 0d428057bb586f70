//! Decides from a report, with no I/O, whether a deployment should go ahead.

use std::sync::Arc;

use serde::Serialize;

use crate::{
    matching::{self, Request},
    model::{
        AdmissionWebhook, ApiResource, BUILT_IN_GROUPS, Gate, Namespaces, Operation, Origin,
        Report, Role, Severity, Snapshot, Status, Webhook, WebhookReport, text,
    },
};

const BUILT_IN_SUBRESOURCES: [&str; 14] = [
    "approval",
    "attach",
    "binding",
    "ephemeralcontainers",
    "eviction",
    "exec",
    "finalize",
    "log",
    "portforward",
    "proxy",
    "resize",
    "scale",
    "status",
    "token",
];

/// Which writes the caller is about to make. A field that is `None` matches everything.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub namespace: Option<String>,
    /// As kubectl takes it: `deployments.apps`, `pods`, `pods/exec`.
    pub resource: Option<String>,
    pub operation: Option<Operation>,
    /// A webhook's or a configuration's name.
    pub webhook: Option<String>,
    pub strictness: Strictness,
}

/// Checks the text of a filter's namespace. One that no namespace can have, such as an unset
/// variable leaves, would match few webhooks and so open the gate.
pub fn parse_namespace(text: &str) -> Result<String, &'static str> {
    checked_name(text, "-").ok_or("expected a namespace's name")
}

pub fn parse_resource(text: &str) -> Result<String, &'static str> {
    checked_name(&text.to_ascii_lowercase(), "-./")
        .ok_or("expected a resource such as deployments.apps")
}

/// Accepts lower-case letters and digits, and `punctuation` anywhere but at the start or end.
fn checked_name(value: &str, punctuation: &str) -> Option<String> {
    let alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let inner = value.chars().all(|c| alphanumeric(c) || punctuation.contains(c));
    let is_valid = inner && value.starts_with(alphanumeric) && value.ends_with(alphanumeric);
    is_valid.then(|| value.to_owned())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strictness {
    /// Only what is known to block a write closes the gate.
    #[default]
    Normal,
    /// Warnings, unknowns and webhooks that fail open close it too.
    Strict,
}

impl Strictness {
    pub fn from_flag(strict: bool) -> Self {
        if strict { Self::Strict } else { Self::Normal }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GateDecision {
    pub gate: Gate,
    pub reason: String,
    pub blocking: Vec<String>,
}

pub fn decide(report: &Report, filter: &Filter) -> GateDecision {
    let strict = filter.strictness == Strictness::Strict;
    let closed = |reason| GateDecision { gate: Gate::Closed, reason, blocking: Vec::new() };
    if let Some(stale) = &report.stale {
        return closed(stale.clone());
    }
    let named =
        |entry: &WebhookReport| filter.webhook.as_ref().is_none_or(|name| entry.id.is_named(name));
    // A mistyped name matches no webhook, which must not open the gate.
    if let Some(name) =
        filter.webhook.as_ref().filter(|_| !report.webhooks.iter().any(|entry| named(entry)))
    {
        return closed(format!(
            "No webhook or configuration is named {}.",
            text::excerpt(name, 253)
        ));
    }
    let writes = match FilteredWrites::new(filter, &report.namespaces, &report.resources) {
        Ok(writes) => writes,
        Err(unknown) => return closed(unknown.to_string()),
    };
    let blocking: Vec<_> = (report.webhooks.iter())
        .filter(|entry| closes_gate(entry, filter, report.origin) && named(entry))
        .filter(|entry| writes.may_call(&entry.webhook))
        .collect();
    if let Some(reason) = report.could_not_check.as_ref().filter(|_| blocking.is_empty()) {
        return closed(reason.clone());
    }
    if blocking.is_empty() && strict && report.incomplete {
        return closed("Not every webhook could be listed.".into());
    }
    // The reason names the webhook that the report says to fix first.
    let mut ranked = report.causes.iter().flat_map(|cause| &cause.webhooks);
    let first_to_fix =
        ranked.find_map(|broken| blocking.iter().find(|entry| entry.id == broken.id));
    let Some(worst) = first_to_fix.or_else(|| blocking.iter().min_by_key(|entry| entry.status))
    else {
        let reason = if strict {
            "No webhook is broken, unknown or has a warning."
        } else {
            "No fail-closed webhook is known to be broken."
        };
        return GateDecision { gate: Gate::Open, reason: reason.into(), blocking: Vec::new() };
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
    GateDecision {
        gate: Gate::Closed,
        reason: format!("{} {state}{cause}{others}.", worst.id.name),
        blocking: blocking.iter().map(|entry| entry.id.name.clone()).collect(),
    }
}

fn closes_gate(entry: &WebhookReport, filter: &Filter, origin: Origin) -> bool {
    let strict = filter.strictness == Strictness::Strict;
    match entry.status {
        Status::Failing | Status::Degraded => strict || entry.fails_closed(),
        // A caller who names a webhook wants to know that it works, so the gate stays closed until
        // it has been probed.
        Status::Unknown if filter.webhook.is_some() && entry.awaits_probe() => true,
        Status::Unknown if origin == Origin::Cluster => strict,
        Status::Unknown | Status::Healthy => strict && entry.has(Severity::Warning),
    }
}

/// The filter's resource, looked up among the resources that the cluster serves.
struct ResourceFilter<'a> {
    /// Empty for a resource that is not served: its CRD may come with the release.
    served: Vec<&'a ApiResource>,
    name: &'a str,
    /// `None` where the filter gives no group.
    group: Option<&'a str>,
    subresource: &'a str,
}

impl<'a> ResourceFilter<'a> {
    fn parse(text: &'a str, served: &'a [ApiResource]) -> Self {
        let (main, subresource) = text.split_once('/').unwrap_or((text, ""));
        let (name, group) =
            main.split_once('.').map_or((main, None), |(name, group)| (name, Some(group)));
        let served = served.iter().filter(|resource| {
            let is_version_and_group = |group: &str| {
                group.split_once('.').unwrap_or((group, "")) == (&resource.version, &resource.group)
            };
            (resource.plural.eq_ignore_ascii_case(name) || resource.kind.eq_ignore_ascii_case(name))
                && group.is_none_or(|group| group == resource.group || is_version_and_group(group))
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

/// The served resources that a name such as `deployment` or `deployments.apps` can mean, with the
/// one that kubectl would choose first.
pub fn resources_named<'a>(name: &'a str, served: &'a [ApiResource]) -> Vec<&'a ApiResource> {
    ResourceFilter::parse(name, served).served
}

#[derive(Debug, thiserror::Error)]
#[error("No resource is named {}; write it as deployments.apps.", text::excerpt(.0, 253))]
pub struct UnknownResource(String);

/// The writes that pass a filter, in one cluster.
pub struct FilteredWrites<'a> {
    filter: &'a Filter,
    resource: Option<ResourceFilter<'a>>,
    /// It has only namespaces and resources, which is all that matching needs.
    cluster: Snapshot,
}

impl<'a> FilteredWrites<'a> {
    /// A mistyped resource or a short name must not open the gate. So a resource that the cluster
    /// does not serve is accepted only in a group that a CRD can have, because the release may then install
    /// its CRD.
    pub fn new(
        filter: &'a Filter,
        namespaces: &Option<Arc<Namespaces>>,
        resources: &'a Arc<Vec<ApiResource>>,
    ) -> Result<Self, UnknownResource> {
        let resource =
            filter.resource.as_deref().map(|text| ResourceFilter::parse(text, resources));
        if let Some(ResourceFilter { served, name, group, subresource }) = &resource {
            let is_built_in =
                |group: &str| !group.contains('.') || BUILT_IN_GROUPS.contains(&group);
            if served.is_empty() && group.is_none_or(is_built_in) {
                return Err(UnknownResource((*name).into()));
            }
            let is_known = subresource.is_empty() || BUILT_IN_SUBRESOURCES.contains(subresource);
            if !is_known && served.iter().any(|served| is_built_in(&served.group)) {
                return Err(UnknownResource(format!("{name}/{subresource}")));
            }
        }
        let (namespaces, resources) = (namespaces.clone(), resources.clone());
        let cluster = Snapshot { namespaces, resources, ..Snapshot::default() };
        Ok(Self { filter, resource, cluster })
    }

    /// What the filter's resource stands for. There are none if it names no resource.
    pub fn served_resources(&self) -> impl Iterator<Item = &ApiResource> {
        self.resource.iter().flat_map(|resource| resource.served.iter().copied())
    }

    /// Whether the API server could call the webhook for one of these writes.
    pub fn may_call(&self, webhook: &Webhook) -> bool {
        let (filter, resource) = (self.filter, self.resource.as_ref());
        let admission = match &webhook.role {
            Role::Conversion(crd) => return resource.is_none_or(|r| r.is(&crd.group, &crd.plural)),
            Role::Admission(_)
                if resource.is_none()
                    && filter.namespace.is_none()
                    && filter.operation.is_none() =>
            {
                return true;
            }
            Role::Admission(admission) => AdmissionWebhook { webhook, admission },
        };
        let operations =
            Operation::ALL.into_iter().filter(|op| filter.operation.is_none_or(|o| o == *op));
        operations.flat_map(|operation| requests(resource, operation)).any(|request| {
            let namespace_name =
                filter.namespace.clone().filter(|_| request.resource.plural == "namespaces");
            let request = Request {
                subresource: resource.map_or("", |resource| resource.subresource).into(),
                namespace: filter.namespace.clone(),
                name: namespace_name.unwrap_or_default(),
                ..request
            };
            matching::decide(admission, &request, &self.cluster).may_call()
        })
    }
}

fn requests(resource: Option<&ResourceFilter>, operation: Operation) -> Vec<Request> {
    match resource {
        None => vec![Request::for_any_resource(operation)],
        Some(ResourceFilter { served, name, group, .. }) if served.is_empty() => {
            vec![Request::for_unserved(group.unwrap_or_default(), name, operation)]
        }
        Some(ResourceFilter { served, .. }) => {
            served.iter().map(|&served| Request::new(served.clone(), operation)).collect()
        }
    }
}
