//! Whether the API server would apply an admission policy to a request.

use super::{
    conditions,
    decide::before_conditions,
    decision::{Decision, SkipReason},
    request::Request,
    rules::{self, RuleMatch},
};
use crate::model::{BoundPolicy, FaultReach, MatchResources, PolicyKind, Snapshot};

/// Whether a fault of this `reach` affects the request. With `FaultReach::Evaluation`, that is whether the
/// policy's expressions are evaluated for it.
pub fn decide_for_policy<'a>(
    bound: &'a BoundPolicy,
    reach: &FaultReach,
    request: &Request,
    snapshot: &Snapshot,
) -> Decision<'a> {
    let Some(policy) = &bound.policy else { return Decision::Skip(SkipReason::Rules) };
    // Unlike a webhook, a policy does apply to webhook configurations, and not to token and access reviews.
    let (group, plural) = (request.resource.group.as_str(), &request.resource.plural);
    let is_policy = group == PolicyKind::GROUP && plural.contains("admissionpolic");
    let is_review = ["authentication.k8s.io", "authorization.k8s.io"].contains(&group);
    if is_policy || is_review {
        return Decision::Skip(SkipReason::ExemptResource);
    }
    let (by_policy, by_rules) = by_resources(&policy.constraints, request, snapshot);
    let by_binding = || by_resources(&bound.binding.resources, request, snapshot).0;
    let is_namespaced = if request.knows_resource() {
        request.resource.namespaced
    } else {
        request.namespace.is_some()
    };
    match reach {
        FaultReach::Policy => by_policy,
        FaultReach::BindingExceptIn(spared)
            if request.namespace.as_ref().is_some_and(|name| spared.contains(name)) =>
        {
            Decision::Skip(SkipReason::Rules)
        }
        FaultReach::ClusterScoped if is_namespaced => Decision::Skip(SkipReason::Rules),
        FaultReach::Binding | FaultReach::BindingExceptIn(_) | FaultReach::ClusterScoped => {
            by_policy.and(by_binding)
        }
        FaultReach::Evaluation => by_policy.and(by_binding).and(|| {
            conditions::evaluate_all(
                &policy.constraints.included.match_conditions,
                request,
                by_rules,
            )
        }),
    }
}

fn by_resources<'a>(
    MatchResources { included, excluded }: &'a MatchResources,
    request: &Request,
    snapshot: &Snapshot,
) -> (Decision<'a>, RuleMatch) {
    let (decision, by_rules) = before_conditions(included, request, snapshot);
    let unless_excluded = || match rules::find(excluded, included, request, snapshot) {
        RuleMatch::None => Decision::Call,
        RuleMatch::Possible => Decision::Unknown,
        RuleMatch::OtherVersion | RuleMatch::Exact => Decision::Skip(SkipReason::Rules),
    };
    (decision.and(unless_excluded), by_rules)
}
