//! What the tools that write a webhook's configuration will do to an edit by hand.

use super::{
    managers::{FieldManager, ManagedBy, WebhookField},
    webhook::Webhook,
};

/// A field manager is named after its program, and an operator's name usually contains one of these words.
const OPERATOR_WORDS: [&str; 5] = ["manager", "controller", "operator", "webhook", "injector"];

impl Webhook {
    /// The latest writer among the managers that own this field.
    pub fn owner_of(&self, field: WebhookField) -> Option<&FieldManager> {
        let owners = self.field_managers.iter().filter(|manager| manager.fields.contains(&field));
        owners.max_by_key(|manager| manager.last_write.at)
    }

    /// The field manager that has written the caBundle, if it seems to be a running program that
    /// would write it again.
    pub fn operator_that_writes_ca_bundle(&self) -> Option<&str> {
        let owner = self.owner_of(WebhookField::CaBundle)?;
        let name = owner.last_write.manager.to_lowercase();
        let is_named_like_the_service = self.service().is_some_and(|service| {
            name.len() > 3 && (service.name.contains(&name) || service.namespace.contains(&name))
        });
        let is_operator = !owner.fields.contains(&WebhookField::Name)
            || matches!(self.configuration.managed_by, Some(ManagedBy::Owner { .. }))
            || is_named_like_the_service
            || OPERATOR_WORDS.iter().any(|word| name.contains(word));
        let write = &owner.last_write;
        (is_operator && !write.is_by_deployment_tool() && !write.is_by_hand())
            .then_some(&write.manager)
    }

    /// What the tool that manages the configuration will do after a patch of these fields. An empty
    /// `fields` means that the patch only adds the bypass's match condition, which no manifest sets.
    pub fn fate_of_patch(&self, fields: &[WebhookField]) -> Option<String> {
        let names: Vec<_> = fields.iter().map(|field| field.name(self.id.kind)).collect();
        let names = names.join(" or ");
        Some(match self.configuration.managed_by.as_ref()? {
            ManagedBy::Helm { release, .. } => self.fate_under_helm(release, fields, &names),
            ManagedBy::ArgoCd { .. } | ManagedBy::Flux { .. } if fields.is_empty() => {
                "A sync may revert this.".into()
            }
            ManagedBy::ArgoCd { application } => format!(
                "If the manifests of {} set {names}, the next sync reverts this, at once with selfHeal.",
                application.as_ref().map_or("Argo CD".into(), |name| format!("Argo CD's {name}"))
            ),
            ManagedBy::Flux { name } => {
                format!(
                    "If the manifests of {name} set {names}, Flux reverts this unless it is suspended."
                )
            }
            ManagedBy::Owner { kind, name } => {
                format!("The operator behind {kind} {name} may revert this while it runs.")
            }
            ManagedBy::Manager(manager) => {
                format!("The configuration is written by {manager}, which may revert this.")
            }
        })
    }

    fn fate_under_helm(&self, release: &str, fields: &[WebhookField], names: &str) -> String {
        let helm_4 = (self.field_managers.iter())
            .find(|manager| manager.last_write.manager == "helm" && manager.applies_server_side);
        let set_by_chart = helm_4.and_then(|helm| fields.iter().find(|f| helm.fields.contains(f)));
        // A field that has another owner may have been taken from Helm by an earlier patch.
        let none_has_an_owner = fields.iter().all(|&field| self.owner_of(field).is_none());
        if let Some(field) = set_by_chart {
            format!(
                "The chart sets {}, so an upgrade of Helm release {release} fails with a conflict \
                 while the two differ.",
                field.name(self.id.kind)
            )
        } else if fields.is_empty() || (helm_4.is_some() && none_has_an_owner) {
            format!(
                "The chart does not set this, so an upgrade of Helm release {release} keeps it."
            )
        } else if helm_4.is_some() {
            format!(
                "If the chart sets {names}, an upgrade of Helm release {release} fails with a \
                 conflict while the two differ."
            )
        } else {
            format!(
                "If the chart sets {names}, the next upgrade of Helm release {release} reverts this."
            )
        }
    }
}
