//! The change to a webhook that fixes a risk: a kubectl patch for a cluster, or an instruction for
//! a manifest.

use serde_json::{Value, json};

use crate::model::{AdmissionWebhook, Fix, Namespace, Origin, WebhookField, json::set};

pub enum Edit<'a> {
    ExemptNamespaces(Vec<&'a str>),
    /// The resources are given by their plural names. No selector can exempt a cluster-scoped
    /// resource, so this adds a match condition.
    ExemptResources(Vec<&'a str>),
    Timeout(u64),
}

/// The fix for one webhook: `advice`, the edits, and a warning if its chart or operator will revert them.
pub fn fix(advice: &str, webhook: AdmissionWebhook<'_>, edits: &[Edit<'_>], origin: Origin) -> Fix {
    let fix = Fix::say(advice).then(step(webhook, edits, origin));
    let sets_timeout = edits.iter().any(|edit| matches!(edit, Edit::Timeout(_)));
    let fields = Vec::from_iter(sets_timeout.then_some(WebhookField::TimeoutSeconds));
    match webhook.fate_of_patch(&fields).filter(|_| origin == Origin::Cluster) {
        Some(fate) => {
            fix.then_say(format!("{fate} Make the same change where it is installed from."))
        }
        None => fix,
    }
}

/// One kubectl patch, or one instruction, that makes all of these edits.
pub fn step(webhook: AdmissionWebhook<'_>, edits: &[Edit<'_>], origin: Origin) -> Fix {
    match origin {
        Origin::Cluster => Fix::default().then_run(webhook.patch(patched_fields(edits))),
        Origin::Files => {
            let steps: Vec<_> = edits.iter().map(Edit::instruction).collect();
            Fix::say(format!("In webhook {}, {}", webhook.id.name, steps.join(", and ")))
        }
    }
}

/// A patch would replace all the expressions of a namespaceSelector, those of an earlier patch too.
/// Match conditions are merged by name, so each exemption is a condition of its own.
fn patched_fields(edits: &[Edit<'_>]) -> Value {
    let mut fields = json!({});
    let mut conditions = Vec::new();
    for edit in edits {
        match edit {
            Edit::ExemptNamespaces(names) => conditions.extend(names.iter().map(|name| {
                let expression =
                    format!("!has(request.namespace) || request.namespace != {}", json!(name));
                json!({"name": format!("exempt-namespace/{name}"), "expression": expression})
            })),
            Edit::ExemptResources(plurals) => conditions.push(resource_condition(plurals)),
            Edit::Timeout(seconds) => set(&mut fields, &["timeoutSeconds"], *seconds),
        }
    }
    if !conditions.is_empty() {
        set(&mut fields, &["matchConditions"], conditions);
    }
    fields
}

/// The first resource is in the name, so that a later exemption of others does not replace this one.
fn resource_condition(plurals: &[&str]) -> Value {
    let name = format!("exempt-resources/{}", plurals.first().copied().unwrap_or_default());
    json!({"name": name, "expression": format!("!(request.resource.resource in {})", json!(plurals))})
}

impl Edit<'_> {
    fn instruction(&self) -> String {
        match self {
            Self::ExemptNamespaces(names) => {
                let entry =
                    json!({"key": Namespace::NAME_LABEL, "operator": "NotIn", "values": names});
                format!("add to namespaceSelector.matchExpressions: {entry}")
            }
            Self::ExemptResources(plurals) => {
                format!("add to matchConditions: {}", resource_condition(plurals))
            }
            Self::Timeout(seconds) => format!("set timeoutSeconds: {seconds}"),
        }
    }
}
