//! Tests one webhook's rules, selectors and match conditions, in the same order as the API server.

use super::{
    conditions,
    decision::{Decision, SkipReason},
    request::Request,
    rules::{self, RuleMatch},
    selectors,
};
use crate::model::{Admission, AdmissionWebhook, Snapshot};

const EXEMPT_GROUP: &str = "admissionregistration.k8s.io";

pub fn decide<'a>(
    webhook: AdmissionWebhook<'a>,
    request: &Request,
    snapshot: &Snapshot,
) -> Decision<'a> {
    decide_by_settings(webhook.admission, request, snapshot)
}

pub fn decide_by_settings<'a>(
    admission: &'a Admission,
    request: &Request,
    snapshot: &Snapshot,
) -> Decision<'a> {
    if request.resource.group == EXEMPT_GROUP {
        return Decision::Skip(SkipReason::ExemptResource);
    }
    let (so_far, by_rules) = before_conditions(admission, request, snapshot);
    so_far.and(|| conditions::evaluate_all(&admission.match_conditions, request, by_rules))
}

pub(super) fn before_conditions<'a>(
    admission: &'a Admission,
    request: &Request,
    snapshot: &Snapshot,
) -> (Decision<'a>, RuleMatch) {
    let by_rules = rules::find(&admission.rules, admission, request, snapshot);
    let so_far = match by_rules {
        RuleMatch::None => Decision::Skip(SkipReason::Rules),
        RuleMatch::Possible => Decision::Unknown,
        RuleMatch::OtherVersion | RuleMatch::Exact => Decision::Call,
    };
    let decision = so_far
        .and(|| selectors::namespace(&admission.namespace_selector, request, snapshot))
        .and(|| selectors::object(&admission.object_selector, request));
    (decision, by_rules)
}
