//! The kubectl commands that change a webhook or its Service, which several fixes share.

use serde_json::{Value, json};

use super::{
    command::Command,
    fix::Fix,
    objects::Service,
    webhook::{Role, Webhook},
};

impl Webhook {
    pub fn backup(&self) -> Command {
        let file = format!("{}.{}.backup.yaml", self.id.configuration, self.id.kind.as_str());
        Command::kubectl_on(&["get"], &self.id.declaring_object())
            .args(&["-o", "yaml"])
            .saved_to(file)
    }

    /// Merges `fields` into this one webhook.
    pub fn patch(&self, fields: Value) -> Command {
        let (command, patch) = self.patch_parts(fields);
        command.arg(patch)
    }

    /// The command up to `-p`, and the patch that follows it.
    fn patch_parts(&self, mut fields: Value) -> (Command, Value) {
        let command = Command::kubectl_on(&["patch"], &self.id.declaring_object());
        match self.role {
            // The patch finds the webhook by its name, so it still works if the list is reordered.
            Role::Admission(_) => {
                if let Some(entry) = fields.as_object_mut() {
                    entry.insert("name".into(), self.id.name.as_str().into());
                }
                (command.arg("-p"), json!({"webhooks": [fields]}))
            }
            Role::Conversion(_) => (
                command.args(&["--type=merge", "-p"]),
                json!({"spec": {"conversion": {"webhook": fields}}}),
            ),
        }
    }

    pub fn ca_bundle_fix(&self) -> Fix {
        if let Some(annotation) = &self.configuration.ca_injector {
            return Fix::say(format!(
                "An injector should fill in the caBundle ({annotation}). Check that it runs and \
                 that its source exists, and leave caBundle out of the chart."
            ));
        }
        const PLACEHOLDER: &str = "<ca>";
        let (command, patch) = self.patch_parts(json!({"clientConfig": {"caBundle": PLACEHOLDER}}));
        let patch = patch.to_string();
        let command = (patch.split_once(PLACEHOLDER))
            .map(|(before, after)| command.arg_around_file(before, "ca.crt", after));
        Fix::say(
            "Save the CA that issued the serving certificate as ca.crt, and put it into the caBundle:",
        )
        .then_run(command)
    }
}

impl Service {
    pub fn patch(&self, patch: &Value) -> Command {
        Command::kubectl_on(&["patch"], &self.id.as_service()).arg("-p").arg(patch)
    }

    /// Suggests sending the Service's `port` to another port of its pods.
    pub fn target_port_fix(&self, port: u16, target_port: u16) -> Fix {
        let patch = json!({"spec": {"ports": [{"port": port, "targetPort": target_port}]}});
        Fix::say(format!(
            "If the webhook server listens on {target_port}, make that the targetPort:"
        ))
        .then_run(self.patch(&patch))
    }
}
