//! The change to a webhook that ends a risk: a command for a cluster, an instruction for a file.

use serde_json::{Value, json};

use crate::model::{Namespace, Origin, Webhook, text};

pub enum Edit<'a> {
    ExemptNamespaces(Vec<&'a str>),
    /// By plural name. No selector can exempt a cluster-scoped resource, so this takes a condition.
    ExemptResources(Vec<&'a str>),
    Timeout(u64),
}

/// The fix for one webhook: `advice`, the edits, and a word on who would undo them.
pub fn fix(advice: &str, webhook: &Webhook, edits: &[Edit<'_>], origin: Origin) -> String {
    let mut lines = vec![advice.to_owned(), spell(webhook, edits, origin)];
    if origin == Origin::Cluster && webhook.configuration.keeper.is_some() {
        lines.push("Change its chart or operator too, or that will undo the patch.".into());
    }
    lines.join("\n")
}

pub fn spell(webhook: &Webhook, edits: &[Edit<'_>], origin: Origin) -> String {
    match origin {
        Origin::Cluster => {
            // The test makes the patch fail, and not hit a neighbour, if the list has changed.
            let path = format!("/webhooks/{}/name", webhook.position);
            let test = json!({"op": "test", "path": path, "value": webhook.id.name});
            let patch: Value =
                [test].into_iter().chain(edits.iter().map(|e| e.patch(webhook))).collect();
            let (object, patch) =
                (webhook.id.kubectl_object(), text::shell_word(&patch.to_string()));
            format!("  kubectl patch {object} --type=json -p {patch}")
        }
        Origin::Files => {
            let steps: Vec<_> = edits.iter().map(Edit::instruction).collect();
            format!("In webhook {}, {}", webhook.id.name, steps.join(", and "))
        }
    }
}

impl Edit<'_> {
    fn field_and_value(&self) -> (&'static str, Value) {
        match self {
            Self::ExemptNamespaces(names) => (
                "namespaceSelector.matchExpressions",
                json!({"key": Namespace::NAME_LABEL, "operator": "NotIn", "values": names}),
            ),
            Self::ExemptResources(plurals) => {
                let expression = format!("!(request.resource.resource in {})", json!(plurals));
                (
                    "matchConditions",
                    json!({"name": "spare-control-plane", "expression": expression}),
                )
            }
            Self::Timeout(seconds) => ("timeoutSeconds", json!(seconds)),
        }
    }

    fn instruction(&self) -> String {
        match (self, self.field_and_value()) {
            (Self::Timeout(_), (field, value)) => format!("set {field}: {value}"),
            (_, (field, value)) => format!("add to {field}: {value}"),
        }
    }

    fn patch(&self, webhook: &Webhook) -> Value {
        let (field, value) = self.field_and_value();
        // The API server stores no empty list, so there may be none to append to.
        let (end, value) = match self {
            Self::Timeout(_) => ("", value),
            Self::ExemptNamespaces(_)
                if webhook.namespace_selector.match_expressions.is_empty() =>
            {
                ("", json!([value]))
            }
            Self::ExemptResources(_) if webhook.match_conditions.is_empty() => ("", json!([value])),
            _ => ("/-", value),
        };
        let path = format!("/webhooks/{}/{}{end}", webhook.position, field.replace('.', "/"));
        json!({"op": "add", "path": path, "value": value})
    }
}
