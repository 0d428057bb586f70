//! The change to a webhook that fixes a risk: a kubectl patch for a cluster, or an instruction for
//! a manifest.

use serde_json::{Value, json};

use crate::model::{AdmissionWebhook, Command, Fix, Namespace, Origin};

pub enum Edit<'a> {
    ExemptNamespaces(Vec<&'a str>),
    /// The resources are given by their plural names. No selector can exempt a cluster-scoped
    /// resource, so this adds a match condition.
    ExemptResources(Vec<&'a str>),
    Timeout(u64),
}

/// The fix for one webhook: `advice`, the edits, and a warning if a tool would undo them.
pub fn fix(advice: &str, webhook: AdmissionWebhook<'_>, edits: &[Edit<'_>], origin: Origin) -> Fix {
    let fix = Fix::say(advice).then(step(webhook, edits, origin));
    match origin == Origin::Cluster && webhook.configuration.managed_by.is_some() {
        true => fix.then_say("Change its chart or operator too, or that will undo the patch."),
        false => fix,
    }
}

/// One kubectl patch, or one instruction, that makes all of these edits.
pub fn step(webhook: AdmissionWebhook<'_>, edits: &[Edit<'_>], origin: Origin) -> Fix {
    match origin {
        Origin::Cluster => {
            // The patch finds the webhook by its position. If the list has changed since we read
            // it, the `test` operation makes the patch fail, so that it cannot edit the wrong
            // webhook.
            let path = format!("/webhooks/{}/name", webhook.admission.position);
            let test = json!({"op": "test", "path": path, "value": webhook.id.name});
            let patch: Value =
                [test].into_iter().chain(edits.iter().map(|e| e.patch(webhook))).collect();
            let command = Command::kubectl_on(&["patch"], &webhook.id.declaring_object());
            Fix::default().then_run(command.args(&["--type=json", "-p"]).arg(patch))
        }
        Origin::Files => {
            let steps: Vec<_> = edits.iter().map(Edit::instruction).collect();
            Fix::say(format!("In webhook {}, {}", webhook.id.name, steps.join(", and ")))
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

    fn patch(&self, webhook: AdmissionWebhook<'_>) -> Value {
        let (field, value) = self.field_and_value();
        // The API server stores no empty list, so there may be none to append to.
        let (end, value) = match self {
            Self::Timeout(_) => ("", value),
            Self::ExemptNamespaces(_)
                if webhook.admission.namespace_selector.match_expressions.is_empty() =>
            {
                ("", json!([value]))
            }
            Self::ExemptResources(_) if webhook.admission.match_conditions.is_empty() => {
                ("", json!([value]))
            }
            _ => ("/-", value),
        };
        let path =
            format!("/webhooks/{}/{}{end}", webhook.admission.position, field.replace('.', "/"));
        json!({"op": "add", "path": path, "value": value})
    }
}
