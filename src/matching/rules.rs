//! A webhook's `rules` and `matchPolicy`.

use super::request::Request;
use crate::model::{Admission, ApiResource, Rule, Snapshot};

/// How a webhook's rules cover a request. Ordered weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RuleMatch {
    None,
    /// It depends on which versions the cluster serves, or the request's resource is not fully
    /// known.
    Possible,
    /// A rule names the same stored objects under another version or group. The webhook gets the
    /// object converted to that version.
    OtherVersion,
    Exact,
}

/// `admission` gives the `matchPolicy`.
pub fn find(
    rules: &[Rule],
    admission: &Admission,
    request: &Request,
    snapshot: &Snapshot,
) -> RuleMatch {
    let resource = &request.resource;
    let rules = rules.iter().filter(|rule| rule.covers_operation(request.operation));
    let covers_name = |rule: &&Rule| rule.covers_resource(&resource.plural, &request.subresource);
    let by_resource = |rule| {
        if !request.knows_resource() {
            let fits = resource.plural.is_empty()
                || (covers_name(&rule) && rule.covers_group(&resource.group));
            if fits { RuleMatch::Possible } else { RuleMatch::None }
        } else if !covers_name(&rule) || !rule.covers_scope(resource.namespaced) {
            RuleMatch::None
        } else if covers_version(rule, resource) {
            RuleMatch::Exact
        } else if admission.matches_equivalent {
            equivalent(rule, resource, snapshot)
        } else {
            RuleMatch::None
        }
    };
    let each = rules.map(|rule| by_resource(rule).min(by_object_name(rule, request)));
    each.max().unwrap_or(RuleMatch::None)
}

fn by_object_name(rule: &Rule, request: &Request) -> RuleMatch {
    if rule.resource_names.is_empty() || rule.resource_names.contains(&request.name) {
        RuleMatch::Exact
    } else if request.name.is_empty() {
        RuleMatch::Possible
    } else {
        RuleMatch::None
    }
}

fn equivalent(rule: &Rule, resource: &ApiResource, snapshot: &Snapshot) -> RuleMatch {
    // Events are the only objects that are still served under two groups.
    let groups: &[&str] = match (resource.group.as_str(), resource.plural.as_str()) {
        ("" | "events.k8s.io", "events") => &["", "events.k8s.io"],
        (group, _) => &[group],
    };
    if !groups.iter().any(|group| rule.covers_group(group)) {
        return RuleMatch::None;
    }
    let mut served = (snapshot.resources.iter())
        .filter(|other| other.plural == resource.plural && groups.contains(&other.group.as_str()))
        .peekable();
    if served.peek().is_none() {
        RuleMatch::Possible
    } else if served.any(|other| covers_version(rule, other)) {
        RuleMatch::OtherVersion
    } else {
        RuleMatch::None
    }
}

fn covers_version(rule: &Rule, resource: &ApiResource) -> bool {
    rule.covers_group(&resource.group) && rule.covers_version(&resource.version)
}
