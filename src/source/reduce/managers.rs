//! Who manages an object and its fields, read from its metadata.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::metadata::Metadata;
use crate::model::{
    FieldManager, Kind, LastWrite, ManagedBy, WebhookField, WebhookId, without_repeats,
};

/// The names of the field managers, the latest writer first. One that only writes the status is left out.
pub fn names<Fields: Default>(metadata: &Metadata<Fields>) -> Vec<String> {
    let mut writes: Vec<_> =
        metadata.managed_fields.iter().filter(|write| write.subresource != "status").collect();
    writes.sort_by_key(|write| Reverse(write.time));
    without_repeats(writes.into_iter().map(|write| write.manager.clone()))
}

/// The managers that own some part of this webhook.
pub fn of_webhook(metadata: &Metadata<Value>, id: &WebhookId) -> Vec<FieldManager> {
    let entry_key = format!("k:{}", json!({"name": id.name}));
    let path_to_entry: &[&str] = match id.kind {
        Kind::ApiService => &["f:spec"],
        Kind::Conversion => &["f:spec", "f:conversion", "f:webhook"],
        Kind::Mutating | Kind::Validating => &["f:webhooks", &entry_key],
    };
    let managers = metadata.managed_fields.iter().filter_map(|write| {
        let entry = path_to_entry.iter().try_fold(&write.fields_v1, |set, key| set.get(key))?;
        let owns = |field: &WebhookField| {
            // A conversion webhook and an APIService have no webhook name field. A required field
            // stands in for it, since its manager is the one that added them.
            let path = match (field, id.kind) {
                (WebhookField::Name, Kind::Conversion) => &["conversionReviewVersions"],
                (WebhookField::Name, Kind::ApiService) => &["group"],
                _ => field.path(id.kind),
            };
            path.iter().try_fold(entry, |set, key| set.get(format!("f:{key}"))).is_some()
        };
        Some(FieldManager {
            last_write: write.last_write(),
            applies_server_side: write.operation == "Apply",
            fields: WebhookField::ALL.into_iter().filter(owns).collect(),
        })
    });
    managers.collect()
}

/// Several tools can manage one object. This gives the one that would revert an edit soonest: an
/// owning operator, then Argo CD or Flux, then Helm.
pub fn managed_by<Fields: Default>(metadata: &Metadata<Fields>) -> Option<ManagedBy> {
    let managers = names(metadata);
    let annotation_or_label =
        |key: &str| metadata.annotations.get(key).or(metadata.labels.get(key)).cloned();
    // Knative and Tekton make a Namespace the owner, only so that the configuration is deleted with it.
    if let Some(owner) = metadata.owner_references.iter().find(|owner| owner.kind != "Namespace") {
        return Some(ManagedBy::Owner { kind: owner.kind.clone(), name: owner.name.clone() });
    }
    let tracked = annotation_or_label("argocd.argoproj.io/tracking-id")
        .and_then(|id| id.split(':').next().map(str::to_owned))
        .or_else(|| annotation_or_label("argocd.argoproj.io/instance"));
    if tracked.is_some() || managers.iter().any(|manager| manager.starts_with("argocd")) {
        let application = tracked.or_else(|| annotation_or_label("app.kubernetes.io/instance"));
        return Some(ManagedBy::ArgoCd { application });
    }
    let flux = ["helm.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/name"];
    if let Some(name) = flux.into_iter().find_map(annotation_or_label) {
        return Some(ManagedBy::Flux { name });
    }
    let by_helm =
        annotation_or_label("app.kubernetes.io/managed-by").is_some_and(|tool| tool == "Helm");
    let release = annotation_or_label("meta.helm.sh/release-name")
        .or_else(|| annotation_or_label("app.kubernetes.io/instance").filter(|_| by_helm));
    if let Some(release) = release {
        return Some(ManagedBy::Helm {
            release,
            namespace: annotation_or_label("meta.helm.sh/release-namespace"),
        });
    }
    let reverts_nothing = |manager: &&String| {
        manager.starts_with("kubectl")
            || manager.contains("cainjector")
            || manager.starts_with("admitwatch-")
            || *manager == LastWrite::UNNAMED_MANAGER
    };
    managers.iter().find(|manager| !reverts_nothing(manager)).cloned().map(ManagedBy::Manager)
}
