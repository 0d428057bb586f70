//! Validating and mutating admission policies, which the API server evaluates by itself.

use std::{collections::BTreeSet, fmt, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    failure_policy::FailurePolicy,
    lists::without_repeats,
    names::ObjectName,
    selector::Selector,
    webhook::{Admission, Rule, Scope},
};

/// The variants are in the order in which the API server applies them to a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PolicyKind {
    Mutating,
    Validating,
}

impl PolicyKind {
    pub const ALL: [Self; 2] = [Self::Mutating, Self::Validating];
    pub const GROUP: &str = "admissionregistration.k8s.io";

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Mutating => "mutating",
            Self::Validating => "validating",
        }
    }

    pub fn of_policy(self) -> &'static str {
        match self {
            Self::Mutating => "MutatingAdmissionPolicy",
            Self::Validating => "ValidatingAdmissionPolicy",
        }
    }

    pub fn of_binding(self) -> &'static str {
        match self {
            Self::Mutating => "MutatingAdmissionPolicyBinding",
            Self::Validating => "ValidatingAdmissionPolicyBinding",
        }
    }
}

/// A policy as the API server's errors name it.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyName {
    pub kind: PolicyKind,
    pub policy: String,
    /// `None` if the fault lies in the policy itself.
    pub binding: Option<String>,
}

impl PolicyName {
    pub fn covers(&self, binding: &PolicyBinding) -> bool {
        (self.kind, &self.policy) == (binding.kind, &binding.policy)
            && self.binding.as_ref().is_none_or(|name| *name == binding.name)
    }
}

impl fmt::Display for PolicyName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.of_policy(), self.policy)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct AdmissionPolicy {
    pub failure_policy: FailurePolicy,
    /// The policy's `matchConstraints`, together with its `matchConditions`.
    pub constraints: MatchResources,
    pub parameter_kind: Option<ParameterKind>,
    /// An expression reads `params`, and none tests first whether it is null.
    pub needs_parameters: bool,
    /// What kube-controller-manager has found wrong with the types in its expressions.
    pub type_warnings: Vec<String>,
    pub changed_at: Option<Timestamp>,
}

/// The writes that a policy or a binding applies to.
#[derive(Clone, Debug, PartialEq)]
pub struct MatchResources {
    /// A policy selects writes as a webhook does, so this reuses a webhook's settings. Only the fields
    /// that select writes are meaningful.
    pub included: Admission,
    pub excluded: Vec<Rule>,
}

impl MatchResources {
    /// The settings of a webhook that would get the writes which both this binding and its `policy`
    /// include.
    pub fn narrowing(&self, policy: &Self) -> Admission {
        let (own, of_policy) = (&self.included, &policy.included);
        let pairs = of_policy
            .rules
            .iter()
            .flat_map(|rule| own.rules.iter().map(move |other| (rule, other)));
        Admission {
            rules: pairs.filter_map(|(rule, other)| in_both_rules(rule, other)).collect(),
            namespace_selector: of_policy.namespace_selector.and(&own.namespace_selector),
            object_selector: of_policy.object_selector.and(&own.object_selector),
            ..of_policy.clone()
        }
    }
}

fn in_both_rules(first: &Rule, second: &Rule) -> Option<Rule> {
    let in_both = |first: &[String],
                   second: &[String],
                   of_pair: fn(&str, &str) -> Option<String>| {
        let pairs =
            first.iter().flat_map(|one| second.iter().filter_map(move |other| of_pair(one, other)));
        Some(without_repeats(pairs)).filter(|both| !both.is_empty())
    };
    let common = |first, second| in_both(first, second, narrower_name);
    Some(Rule {
        operations: common(&first.operations, &second.operations)?,
        api_groups: common(&first.api_groups, &second.api_groups)?,
        // Under matchPolicy Equivalent, two rules with different versions still cover the same objects.
        api_versions: common(&first.api_versions, &second.api_versions)
            .unwrap_or_else(|| first.api_versions.clone()),
        resources: in_both(&first.resources, &second.resources, narrower_resource)?,
        resource_names: [&first.resource_names[..], &second.resource_names].concat(),
        scope: if first.scope == Scope::Any { second.scope } else { first.scope },
    })
}

fn narrower_name(one: &str, other: &str) -> Option<String> {
    match (one, other) {
        ("*", name) | (name, "*") => Some(name.into()),
        _ => (one == other).then(|| one.into()),
    }
}

/// The resource and the subresource can each be a wildcard, so `pods/*` and `*/status` share `pods/status`.
fn narrower_resource(one: &str, other: &str) -> Option<String> {
    let [one, other] = [one, other].map(|entry| entry.split_once('/').unwrap_or((entry, "")));
    let (resource, subresource) = (narrower_name(one.0, other.0)?, narrower_name(one.1, other.1)?);
    Some(if subresource.is_empty() { resource } else { format!("{resource}/{subresource}") })
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ParameterKind {
    pub api_version: String,
    pub kind: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PolicyBinding {
    pub kind: PolicyKind,
    pub name: String,
    pub policy: String,
    pub resources: MatchResources,
    pub parameter_ref: Option<ParameterRef>,
    /// False if its `validationActions` only warn or audit. A fault of its parameters refuses writes
    /// even then.
    pub enforces: bool,
    pub changed_at: Option<Timestamp>,
}

impl PolicyBinding {
    /// Users name a binding by its own name or by its policy's.
    pub fn is_among(&self, names: &[String]) -> bool {
        names.iter().any(|name| self.is_named(name))
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name == name || self.policy == name
    }

    pub fn object(&self) -> ObjectName {
        ObjectName::new(PolicyKind::GROUP, self.kind.of_binding(), None, &self.name)
    }

    pub fn policy_object(&self) -> ObjectName {
        ObjectName::new(PolicyKind::GROUP, self.kind.of_policy(), None, &self.policy)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ParameterRef {
    /// Without it, `selector` chooses the parameters.
    pub name: Option<String>,
    pub selector: Selector,
    /// Without it, parameters of a namespaced kind come from the namespace of each write.
    pub namespace: Option<String>,
    /// `parameterNotFoundAction` is Deny.
    pub is_required: bool,
}

/// A binding, with all that it refers to.
#[derive(Clone, Debug, PartialEq)]
pub struct BoundPolicy {
    pub binding: Arc<PolicyBinding>,
    /// `None` if it does not exist. The API server then ignores the binding.
    pub policy: Option<Arc<AdmissionPolicy>>,
    pub parameters: Parameters,
}

impl BoundPolicy {
    /// The last change to the policy or the binding.
    pub fn changed_at(&self) -> Option<Timestamp> {
        self.binding.changed_at.max(self.policy.as_ref().and_then(|policy| policy.changed_at))
    }

    pub fn fails_closed(&self) -> bool {
        self.policy.as_ref().is_some_and(|policy| policy.failure_policy == FailurePolicy::Fail)
    }
}

/// What the cluster holds of a binding's parameters.
#[derive(Clone, Debug, PartialEq)]
pub enum Parameters {
    /// The binding has none, or lets writes pass without them.
    NotRequired,
    KindNotServed,
    /// `paramRef` has a namespace, and the kind is cluster-scoped.
    NamespaceOfClusterScopedKind,
    /// The parameters come from the namespace of each write, and the write is allowed if there are none.
    OptionalInEachNamespace,
    /// The parameters could not be read. `why` is a clause to put after "because".
    Unreadable {
        why: String,
        is_permanent: bool,
    },
    Missing,
    Present,
    /// Each write needs them in its own namespace, and these namespaces have them.
    PresentIn(BTreeSet<String>),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_entries_of_resources_share_what_both_cover() {
        for (one, other, shared) in [
            ("deployments/scale", "*/scale", Some("deployments/scale")),
            ("pods/*", "*/status", Some("pods/status")),
            ("pods/*", "*", Some("pods")),
            ("*/*", "pods/exec", Some("pods/exec")),
            ("*", "pods/exec", None),
            ("pods", "secrets", None),
        ] {
            assert_eq!(narrower_resource(one, other).as_deref(), shared, "{one} {other}");
        }
    }
}
