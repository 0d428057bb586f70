//! The kubectl commands that change a webhook, its Service or its pods, which several fixes share.

use serde_json::{Value, json};

use super::{
    command::Command,
    fix::Fix,
    managers::WebhookField,
    objects::{Pod, Service},
    webhook::{Role, Webhook},
};

impl Webhook {
    /// The resourceVersion in the file's name keeps it apart from the backup of an earlier outage, or
    /// of another cluster.
    pub fn backup(&self) -> Command {
        let (name, kind) = (&self.id.configuration, self.id.kind.as_str());
        let file = format!("{name}.{kind}.{}.backup.yaml", self.configuration.resource_version);
        Command::backup(&self.id.declaring_object(), file)
    }

    /// Merges `fields` into this one webhook.
    pub fn patch(&self, fields: Value) -> Command {
        let command = Command::patch(&self.id.declaring_object(), self.patch_body(fields));
        match self.role {
            Role::Admission(_) => command,
            Role::Conversion(_) | Role::AggregatedApi(_) => command.arg("--type=merge"),
        }
    }

    pub fn patch_body(&self, mut fields: Value) -> Value {
        match self.role {
            // The patch finds the webhook by its name, so it still works if the list is reordered.
            Role::Admission(_) => {
                super::json::set(&mut fields, &["name"], self.id.name.as_str());
                json!({"webhooks": [fields]})
            }
            Role::Conversion(_) => json!({"spec": {"conversion": {"webhook": fields}}}),
            Role::AggregatedApi(_) => json!({"spec": fields}),
        }
    }

    /// The patch of one field, and what the tool that manages the configuration will do to it.
    pub fn set_field(&self, field: WebhookField, value: impl Into<Value>) -> Fix {
        let mut fields = json!({});
        super::json::set(&mut fields, field.path(self.id.kind), value);
        let fix = Fix::default().then_run(self.patch(fields));
        self.fate_of_patch(&[field]).into_iter().fold(fix, Fix::then_say)
    }

    /// `restart` restarts the webhook's own pods.
    pub fn ca_bundle_fix(&self, restart: Option<Command>) -> Fix {
        if let Some(annotation) = &self.configuration.ca_injector {
            return Fix::say(format!(
                "An injector should fill in the caBundle ({annotation}). Check that it runs and \
                 that its source exists, and leave caBundle out of the chart."
            ));
        }
        if let Some(operator) = self.operator_that_writes_ca_bundle() {
            return Fix::say(format!(
                "The caBundle is written by {operator}, which would overwrite a patch. Read its log, \
                 and have it write the caBundle again. If it runs in the server's own pods, restart those."
            ))
            .then_run(restart);
        }
        Fix::say(
            "Save the CA that issued the serving certificate as ca.crt, and put it into the caBundle:",
        )
        .then(self.set_field(WebhookField::CaBundle, Command::CA_FILE))
    }
}

impl Service {
    pub fn patch(&self, patch: Value) -> Command {
        Command::patch(&self.id.as_service(), patch)
    }

    /// Suggests sending the Service's `port` to another port of its pods.
    pub fn target_port_fix(&self, port: u16, target_port: u16) -> Fix {
        let patch = json!({"spec": {"ports": [{"port": port, "targetPort": target_port}]}});
        Fix::say(format!("If the server listens on {target_port}, make that the targetPort:"))
            .then_run(self.patch(patch))
    }
}

impl Pod {
    /// Restarts the pod's workload. `None` for any other owner, or for none: only deleting the pod
    /// would restart it, and we do not know that it would come back.
    pub fn restart(&self) -> Option<Command> {
        let workload = self.workload.as_ref()?;
        let can_restart = workload.is_built_in(&["Deployment", "StatefulSet", "DaemonSet"]);
        can_restart.then(|| Command::restart(&workload.object_name(&self.id.namespace)))
    }
}
