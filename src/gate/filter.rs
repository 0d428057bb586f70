//! Which writes a caller asks about, and which webhooks and policies match those writes.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    matching::{self, Request},
    model::{
        AdmissionWebhook, ApiResource, BUILT_IN_GROUPS, BoundPolicy, FaultReach, Namespaces,
        Operation, Role, ShortName, Snapshot, Webhook, group_of, text,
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

/// Validates a filter's namespace. An invalid name, such as the empty string from an unset shell
/// variable, would match few webhooks and so open the gate.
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

/// The filter's resource, looked up among the resources that the cluster serves.
struct ResourceFilter<'a> {
    /// Empty for a resource that is not served: its CRD may come with the release.
    served: Vec<&'a ApiResource>,
    name: &'a str,
    /// The groups that the filter can mean. `v1.example.com` is a group, or a version and a group.
    groups: Vec<&'a str>,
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
        let after_version =
            group.and_then(|group| group.split_once('.')).filter(|(first, _)| is_version(first));
        let groups = group.into_iter().chain(after_version.map(|(_, group)| group)).collect();
        Self { served: served.collect(), name, groups, subresource }
    }

    fn is(&self, group: &str, plural: &str) -> bool {
        self.served.iter().any(|served| served.group == group && served.plural == plural)
            || (self.served.is_empty() && self.name == plural && self.groups.contains(&group))
    }
}

/// Whether it has the form of `v1` or `v2beta1`.
fn is_version(text: &str) -> bool {
    let is_number =
        |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    text.strip_prefix('v').is_some_and(|rest| {
        match rest.split_once("alpha").or_else(|| rest.split_once("beta")) {
            Some((major, level)) => is_number(major) && is_number(level),
            None => is_number(rest),
        }
    })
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
    /// A mistyped resource or a short name must not open the gate. So a resource that the cluster does
    /// not serve is accepted only in a group that a CRD can have, because the release may then install
    /// its CRD.
    pub fn new(
        filter: &'a Filter,
        namespaces: &Option<Arc<Namespaces>>,
        resources: &'a Arc<Vec<ApiResource>>,
        short_names: &BTreeSet<ShortName>,
    ) -> Result<Self, UnknownResource> {
        let resource =
            filter.resource.as_deref().map(|text| ResourceFilter::parse(text, resources));
        if let Some(ResourceFilter { served, name, groups, subresource }) = &resource {
            let may_be_new = |group: &&str| {
                let is_built_in = !group.contains('.') || BUILT_IN_GROUPS.contains(group);
                let ends_in_version = group.rsplit('.').next().is_some_and(is_version);
                !is_built_in
                    && !ends_in_version
                    && !short_names.contains(&ShortName::new(name, group))
            };
            if served.is_empty() && (groups.is_empty() || !groups.iter().all(may_be_new)) {
                return Err(UnknownResource((*name).into()));
            }
            let is_known = subresource.is_empty() || BUILT_IN_SUBRESOURCES.contains(subresource);
            // In kubectl, what follows the slash is the name of an object.
            if !is_known {
                return Err(UnknownResource(format!("{name}/{subresource}")));
            }
        }
        let (namespaces, resources) = (namespaces.clone(), resources.clone());
        let cluster = Snapshot { namespaces, resources, ..Snapshot::default() };
        Ok(Self { filter, resource, cluster })
    }

    /// The served resources that the filter's resource can mean. There are none if the filter has no
    /// resource, or if the cluster does not serve it.
    pub fn served_resources(&self) -> impl Iterator<Item = &ApiResource> {
        self.resource.iter().flat_map(|resource| resource.served.iter().copied())
    }

    /// Whether the filter's resource names this group.
    pub fn names_group(&self, group: &str) -> bool {
        self.resource.as_ref().is_some_and(|resource| resource.groups.contains(&group))
    }

    /// Whether the API server could call the webhook for one of these writes.
    pub fn may_call(&self, webhook: &Webhook) -> bool {
        let resource = self.resource.as_ref();
        match &webhook.role {
            Role::Conversion(crd) => resource.is_none_or(|r| r.is(&crd.group, &crd.plural)),
            // While an aggregated API is down, discovery lists none of its resources, so only the group
            // is compared.
            Role::AggregatedApi(api) => resource.is_none_or(|r| {
                let group = group_of(&api.api_version);
                r.groups.contains(&group) || r.served.iter().any(|served| served.group == group)
            }),
            Role::Admission(admission) => self.any(|request| {
                matching::decide(AdmissionWebhook { webhook, admission }, request, &self.cluster)
                    .may_call()
            }),
        }
    }

    /// Whether a fault of this `reach` could affect one of these writes.
    pub fn may_meet(&self, bound: &BoundPolicy, reach: &FaultReach) -> bool {
        self.any(|request| {
            matching::decide_for_policy(bound, reach, request, &self.cluster).may_call()
        })
    }

    /// Whether `meets` holds for any of these writes. Without a filter the answer is yes, even for a
    /// webhook or a policy that matches no write.
    fn any(&self, meets: impl Fn(&Request) -> bool) -> bool {
        let (filter, resource) = (self.filter, self.resource.as_ref());
        if resource.is_none() && filter.namespace.is_none() && filter.operation.is_none() {
            return true;
        }
        let operations =
            Operation::ALL.into_iter().filter(|op| filter.operation.is_none_or(|o| o == *op));
        operations.flat_map(|operation| requests(resource, operation)).any(|request| {
            let namespace_name =
                filter.namespace.clone().filter(|_| request.resource.plural == "namespaces");
            meets(&Request {
                subresource: resource.map_or("", |resource| resource.subresource).into(),
                namespace: filter.namespace.clone(),
                name: namespace_name.unwrap_or_default(),
                ..request
            })
        })
    }
}

fn requests(resource: Option<&ResourceFilter>, operation: Operation) -> Vec<Request> {
    match resource {
        None => vec![Request::for_any_resource(operation)],
        Some(ResourceFilter { served, name, groups, .. }) if served.is_empty() => {
            groups.iter().map(|group| Request::for_unserved(group, name, operation)).collect()
        }
        Some(ResourceFilter { served, .. }) => {
            served.iter().map(|&served| Request::new(served.clone(), operation)).collect()
        }
    }
}
