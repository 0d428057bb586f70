//! The kubectl commands that fixes are made of. They are printed, and never run.

use serde_json::{Value, json};

use super::{Kind, Service, Webhook, WebhookId, text::shell_word};

impl WebhookId {
    /// The configuration as two words of a kubectl command.
    pub fn kubectl_object(&self) -> String {
        format!("{} {}", self.kind.resource(), shell_word(&self.configuration))
    }

    pub fn backup(&self) -> String {
        let file = format!("{}.{}.backup.yaml", self.configuration, self.kind.as_str());
        format!("kubectl get {} -o yaml > {}", self.kubectl_object(), shell_word(&file))
    }
}

impl Webhook {
    /// Merges `fields` into this one webhook. It is addressed by name, so a reordered list does no harm.
    pub fn patch(&self, mut fields: Value) -> String {
        let (style, patch) = match (self.id.kind, &mut fields) {
            (Kind::Mutating | Kind::Validating, Value::Object(entry)) => {
                entry.insert("name".into(), self.id.name.as_str().into());
                ("", json!({"webhooks": [fields]}))
            }
            _ => (" --type=merge", json!({"spec": {"conversion": {"webhook": fields}}})),
        };
        format!(
            "kubectl patch {}{style} -p {}",
            self.id.kubectl_object(),
            shell_word(&patch.to_string())
        )
    }

    pub fn ca_bundle_fix(&self) -> String {
        if let Some(annotation) = &self.configuration.ca_injector {
            return format!(
                "An injector should fill in the caBundle ({annotation}). Check that it runs and that its source \
                 exists, and leave caBundle out of the chart."
            );
        }
        // Leaves the single quotes of the patch for the shell to fill the gap.
        const GAP: &str = "<ca>";
        let patch = self.patch(json!({"clientConfig": {"caBundle": GAP}}));
        let patch = patch.replacen(GAP, r#"'"$(base64 < ca.crt | tr -d '\n')"'"#, 1);
        format!(
            "Save the CA that issued the serving certificate as ca.crt, and put it into the caBundle:\n  {patch}"
        )
    }
}

impl Service {
    pub fn patch(&self, patch: &Value) -> String {
        format!(
            "{} patch service {} -p {}",
            self.id.kubectl(),
            shell_word(&self.id.name),
            shell_word(&patch.to_string())
        )
    }

    pub fn retarget(&self, port: u16, target: u16) -> String {
        self.patch(&json!({"spec": {"ports": [{"port": port, "targetPort": target}]}}))
    }
}
