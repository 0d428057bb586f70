//! Chooses the one review that is safe to send to a webhook.

use serde_json::Value;

use super::policy::ProbePolicy;
use crate::{
    admission::{
        review::{AdmissionRequest, Question, Review, ReviewVersion},
        sample::{self, is_kind_of, labels_for},
    },
    model::{
        Admission, ApiResource, ConvertedResource, Labels, Namespace, Operation, Role, Selector,
        Snapshot, Webhook,
    },
};

/// How many namespaces are tried against a selector before "default" is used.
const NAMESPACES_TRIED: usize = 200;

/// Why a webhook gets only a TLS handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoReview {
    #[error("--handshake-only names it")]
    HandshakeOnly,
    #[error("it does not declare itself free of side effects")]
    SideEffects,
    #[error("it lists no known review version")]
    UnknownReviewVersion,
    #[error("it has no rules")]
    NoRules,
    #[error("its rules cover no CREATE or UPDATE of a served kind")]
    NoSafeOperation,
    #[error("its rules do not cover the kind of its --probe-object")]
    ObjectNotCovered,
    #[error("its --probe-object is of another kind")]
    ObjectOfOtherKind,
    #[error("the CRD uses only one version, so there is nothing to convert")]
    NothingToConvert,
    #[error("an aggregated API takes no reviews, and refuses callers that it does not know")]
    AggregatedApi,
}

pub(super) fn choose(
    webhook: &Webhook,
    snapshot: &Snapshot,
    policy: &ProbePolicy,
) -> Result<Review, NoReview> {
    if webhook.id.is_among(&policy.handshake_only) {
        return Err(NoReview::HandshakeOnly);
    }
    if webhook.as_admission().is_some_and(|webhook| !webhook.admission.supports_dry_run) {
        return Err(NoReview::SideEffects);
    }
    let version =
        ReviewVersion::choose(&webhook.review_versions).ok_or(NoReview::UnknownReviewVersion);
    let supplied = policy.supplied_object(&webhook.id);
    let object = |resource: &ApiResource, namespace: &str, labels| {
        sample::or_supplied(sample::object(resource, namespace, labels, snapshot), supplied)
    };
    let (resource, question, sample_is_realistic) = match &webhook.role {
        Role::AggregatedApi(_) => return Err(NoReview::AggregatedApi),
        Role::Conversion(converts) => {
            let (from, to) = conversion(converts, supplied)?;
            let object = object(&from, "default", Labels::new());
            (from, Question::Convert { object, desired_api_version: to.api_version() }, false)
        }
        Role::Admission(admission) => {
            let (resource, operation) = covered_write(admission, snapshot, supplied)?;
            let namespace = namespace(&admission.namespace_selector, snapshot);
            let object = object(&resource, &namespace, labels_for(&admission.object_selector));
            // With match conditions, the API server might never send the webhook an object like
            // ours.
            let sample_is_realistic =
                sample::gets_no_defaults(&resource) && admission.match_conditions.is_empty();
            (
                resource,
                Question::Admit(AdmissionRequest::of_probe(operation, object)),
                sample_is_realistic,
            )
        }
    };
    let realistic = supplied.is_some() || sample_is_realistic;
    Ok(Review {
        kind: webhook.id.kind,
        version: version?,
        resource,
        question,
        realistic,
        padded: policy.pads_reviews,
    })
}

/// The versions to convert from and to.
fn conversion(
    converts: &ConvertedResource,
    supplied: Option<&Value>,
) -> Result<(ApiResource, ApiResource), NoReview> {
    let versions = || {
        converts
            .served_versions
            .iter()
            .chain(&converts.versions_in_use)
            .map(|v| converts.at_version(v))
    };
    let from = match supplied {
        Some(object) => {
            versions().find(|r| is_kind_of(object, r)).ok_or(NoReview::ObjectOfOtherKind)?
        }
        None => converts.at_version(&converts.stored_version),
    };
    let to = versions().find(|other| *other != from).ok_or(NoReview::NothingToConvert)?;
    Ok((from, to))
}

fn covered_write(
    admission: &Admission,
    snapshot: &Snapshot,
    supplied: Option<&Value>,
) -> Result<(ApiResource, Operation), NoReview> {
    let covered = |resource: &ApiResource, operation| {
        admission.rules.iter().any(|rule| rule.covers(resource, operation))
    };
    // A handler for DELETE may clean up real things, so it is sent only the user's own --probe-object.
    let operations = [Operation::Create, Operation::Update]
        .into_iter()
        .chain(supplied.map(|_| Operation::Delete));
    for operation in operations {
        let mut fitting = sample::served_kinds(snapshot)
            .filter(|r| supplied.is_none_or(|object| is_kind_of(object, r)));
        if let Some(resource) = fitting.find(|resource| covered(resource, operation)) {
            return Ok((resource.clone(), operation));
        }
    }
    Err(match (supplied, admission.rules.is_empty()) {
        (_, true) => NoReview::NoRules,
        (Some(_), _) => NoReview::ObjectNotCovered,
        (None, _) => NoReview::NoSafeOperation,
    })
}

/// A namespace that the selector accepts. It has to exist, because some webhooks look it up.
fn namespace(selector: &Selector, snapshot: &Snapshot) -> String {
    let named = labels_for(selector).remove(Namespace::NAME_LABEL);
    let found = snapshot.namespaces.as_ref().and_then(|namespaces| {
        let candidates = ["default"].into_iter().chain(named.as_deref());
        let others = namespaces.keys().take(NAMESPACES_TRIED).map(String::as_str);
        let fits = |name: &&str| namespaces.get(*name).is_some_and(|n| selector.matches(&n.labels));
        candidates.chain(others).find(fits)
    });
    found.unwrap_or("default").to_owned()
}
