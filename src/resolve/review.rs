//! Chooses the one review that is safe to send to a webhook.

use serde_json::Value;

use super::Policy;
use crate::{
    admission::{
        review::{Question, Review, ReviewVersion},
        sample,
    },
    model::{
        ApiResource, ConvertedResource, Labels, Namespace, Operation, Operator, Selector, Snapshot,
        Webhook,
    },
};

/// How many namespaces are tried against a selector before "default" has to do.
const NAMESPACES_TRIED: usize = 200;

/// The review, or a clause that says why only a handshake may be sent.
pub(super) fn choose(
    webhook: &Webhook,
    snapshot: &Snapshot,
    policy: &Policy,
) -> Result<Review, String> {
    if policy.handshake_only.iter().any(|name| webhook.id.is_named(name)) {
        return Err("--handshake-only names it".into());
    }
    if !webhook.supports_dry_run {
        return Err("it does not declare itself free of side effects".into());
    }
    let version = ReviewVersion::choose(&webhook.review_versions)
        .ok_or("it lists no known review version")?;
    let supplied =
        policy.objects.get(&webhook.id.name).or(policy.objects.get(&webhook.id.configuration));
    let (resource, question) = match &webhook.converts {
        Some(converts) => conversion(converts, supplied)?,
        None => admission(webhook, snapshot, supplied)?,
    };
    let generated = sample::object(
        &resource,
        &namespace(webhook, snapshot),
        labels_for(&webhook.object_selector),
    );
    let realistic = supplied.is_some()
        || (sample::is_complete(&resource) && webhook.match_conditions.is_empty());
    let object = supplied.map_or(generated.clone(), |object| completed(object.clone(), &generated));
    Ok(Review { kind: webhook.id.kind, version, resource, object, question, realistic })
}

fn is_kind_of(object: &Value, resource: &ApiResource) -> bool {
    object.get("kind").is_some_and(|kind| *kind == resource.kind)
        && object.get("apiVersion").is_some_and(|version| *version == resource.api_version())
}

fn conversion(
    converts: &ConvertedResource,
    supplied: Option<&Value>,
) -> Result<(ApiResource, Question), String> {
    let versions = || {
        converts.served_versions.iter().chain(&converts.versions).map(|v| converts.at_version(v))
    };
    let from = match supplied {
        Some(object) => versions()
            .find(|r| is_kind_of(object, r))
            .ok_or("its --probe-object is of another kind")?,
        None => converts.at_version(&converts.stored_version),
    };
    let to = versions()
        .find(|other| *other != from)
        .ok_or("the CRD has one version, so there is nothing to convert")?;
    Ok((from, Question::Convert(to.api_version())))
}

fn admission(
    webhook: &Webhook,
    snapshot: &Snapshot,
    supplied: Option<&Value>,
) -> Result<(ApiResource, Question), String> {
    let served = || snapshot.resources.iter();
    let covered = |resource: &ApiResource, operation| {
        webhook.rules.iter().any(|rule| {
            rule.covers_operation(operation)
                && rule.covers_resource(&resource.plural, "")
                && rule.covers_group(&resource.group)
                && rule.covers_version(&resource.version)
                && rule.covers_scope(resource.namespaced)
        })
    };
    // Clean-up hooks live behind DELETE, so that takes the operator's own object.
    let operations = [Operation::Create, Operation::Update]
        .into_iter()
        .chain(supplied.map(|_| Operation::Delete));
    for operation in operations {
        let preferred = sample::PREFERRED.iter().flat_map(|(group, plural)| {
            served().find(|resource| resource.plural == *plural && resource.group == *group)
        });
        let mut fitting = preferred
            .chain(served())
            .filter(|r| supplied.is_none_or(|object| is_kind_of(object, r)));
        if let Some(resource) = fitting.find(|resource| covered(resource, operation)) {
            return Ok((resource.clone(), Question::Admit(operation)));
        }
    }
    Err(match (supplied, webhook.rules.is_empty()) {
        (_, true) => "it has no rules",
        (Some(_), _) => "its rules do not cover the kind of its --probe-object",
        (None, _) => "its rules cover no CREATE or UPDATE of a served kind",
    }
    .into())
}

/// One that exists, since some webhooks look it up, and that the webhook is meant for.
fn namespace(webhook: &Webhook, snapshot: &Snapshot) -> String {
    let selector = &webhook.namespace_selector;
    let named = labels_for(selector).remove(Namespace::NAME_LABEL);
    let found = snapshot.namespaces.as_ref().and_then(|namespaces| {
        let candidates = ["default"].into_iter().chain(named.as_deref());
        let others = namespaces.keys().take(NAMESPACES_TRIED).map(String::as_str);
        let fits = |name: &&str| namespaces.get(*name).is_some_and(|n| selector.matches(&n.labels));
        candidates.chain(others).find(fits)
    });
    found.unwrap_or("default").to_owned()
}

fn labels_for(selector: &Selector) -> Labels {
    let mut labels = selector.match_labels.clone();
    for requirement in &selector.match_expressions {
        if matches!(requirement.operator, Operator::In | Operator::Exists) {
            let value = requirement.values.first().map_or("true", String::as_str);
            labels.entry(requirement.key.clone()).or_insert_with(|| value.to_owned());
        }
    }
    labels
}

/// The API server names every object, and gives it a namespace, before a webhook sees it.
fn completed(mut object: Value, generated: &Value) -> Value {
    let metadata =
        object.as_object_mut().map(|o| o.entry("metadata").or_insert(serde_json::json!({})));
    if let Some(Value::Object(metadata)) = metadata {
        for field in ["name", "namespace"] {
            if let Some(value) = generated.pointer(&format!("/metadata/{field}")) {
                metadata.entry(field).or_insert_with(|| value.clone());
            }
        }
    }
    object
}
