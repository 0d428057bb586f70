//! Webhook configurations, and the conversion webhooks of CRDs.

use std::{cmp::Reverse, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{error::ReduceError, metadata::Metadata, object::Object};
use crate::admission::schema;
use crate::model::{
    Admission, Configuration, ConvertedResource, Destination, FailurePolicy, Kind, Location,
    ManagedBy, MatchCondition, ObjectRef, Role, Rule, SchemaSample, Selector, Webhook, WebhookId,
};

const DEFAULT_PORT: u16 = 443;
const DEFAULT_TIMEOUT_SECONDS: i64 = 10;

#[derive(Deserialize)]
pub(super) struct AdmissionObject {
    metadata: Metadata,
    #[serde(default)]
    webhooks: Vec<WebhookEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WebhookEntry {
    name: String,
    client_config: ClientConfig,
    failure_policy: FailurePolicy,
    timeout_seconds: Option<i64>,
    side_effects: String,
    admission_review_versions: Vec<String>,
    rules: Vec<Rule>,
    match_policy: String,
    reinvocation_policy: String,
    namespace_selector: Selector,
    object_selector: Selector,
    match_conditions: Vec<MatchCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClientConfig {
    url: Option<String>,
    service: Option<ServiceReference>,
    ca_bundle: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceReference {
    namespace: String,
    name: String,
    port: Option<u16>,
    path: String,
}

#[derive(Deserialize)]
pub(super) struct CrdObject<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    spec: CrdSpec<'a>,
    #[serde(default)]
    status: CrdStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CrdStatus {
    stored_versions: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CrdSpec<'a> {
    group: String,
    scope: String,
    names: Names,
    #[serde(borrow)]
    versions: Vec<Version<'a>>,
    conversion: Conversion,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Names {
    plural: String,
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version<'a> {
    name: String,
    served: bool,
    storage: bool,
    #[serde(borrow)]
    schema: Option<VersionSchema<'a>>,
}

#[derive(Deserialize)]
struct VersionSchema<'a> {
    #[serde(borrow, rename = "openAPIV3Schema")]
    root: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Conversion {
    strategy: String,
    webhook: Option<ConversionEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConversionEntry {
    client_config: ClientConfig,
    conversion_review_versions: Vec<String>,
}

pub(super) fn admission(
    kind: Kind,
    object: AdmissionObject,
    location: Option<Location>,
) -> Result<Object, ReduceError> {
    let shared = configuration(&object.metadata, location);
    let webhooks = object.webhooks.into_iter().enumerate().map(|(position, entry)| {
        let admission = Admission {
            position,
            failure_policy: entry.failure_policy,
            timeout_seconds: entry.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
            supports_dry_run: matches!(entry.side_effects.as_str(), "None" | "NoneOnDryRun"),
            rules: entry.rules,
            matches_equivalent: entry.match_policy != "Exact",
            reinvoked: entry.reinvocation_policy == "IfNeeded",
            namespace_selector: entry.namespace_selector,
            object_selector: entry.object_selector,
            match_conditions: entry.match_conditions,
        };
        let id = WebhookId { kind, configuration: object.metadata.name.clone(), name: entry.name };
        Ok(Arc::new(Webhook {
            destination: entry.client_config.destination(&id)?,
            ca_bundle: entry.client_config.ca_bundle(),
            id,
            configuration: shared.clone(),
            review_versions: entry.admission_review_versions,
            role: Role::Admission(admission),
        }))
    });
    Ok(Object::Webhooks {
        webhooks: webhooks.collect::<Result<_, ReduceError>>()?,
        resources: Vec::new(),
        samples: Vec::new(),
    })
}

pub(super) fn crd(
    CrdObject { metadata, spec, status }: CrdObject<'_>,
    location: Option<Location>,
) -> Result<Object, ReduceError> {
    let stored = status.stored_versions.unwrap_or_default();
    let names = |wanted: &dyn Fn(&Version) -> bool| -> Vec<String> {
        spec.versions.iter().filter(|v| wanted(v)).map(|v| v.name.clone()).collect()
    };
    let converts = ConvertedResource {
        stored_version: names(&|v| v.storage).pop().unwrap_or_default(),
        served_versions: names(&|v| v.served),
        versions_in_use: names(&|v| v.served || v.storage || stored.contains(&v.name)),
        group: spec.group,
        plural: spec.names.plural,
        kind: spec.names.kind,
        namespaced: spec.scope != "Cluster",
    };
    let resources = converts.served_versions.iter().map(|v| converts.at_version(v)).collect();
    let samples = spec.versions.iter().filter(|v| v.served || v.storage).filter_map(|version| {
        let content = schema::smallest_object(version.schema.as_ref()?.root?)?.to_string();
        Some(Arc::new(SchemaSample { resource: converts.at_version(&version.name), content }))
    });
    let samples = samples.collect();
    let mut webhooks = Vec::new();
    if let (Some(entry), "Webhook") = (spec.conversion.webhook, spec.conversion.strategy.as_str()) {
        let name = metadata.name.clone();
        let id = WebhookId { kind: Kind::Conversion, configuration: name.clone(), name };
        // For a conversion webhook only, the API server treats a caBundle of whitespace as unset.
        let empty_if_blank =
            |pem: Arc<[u8]>| if pem.trim_ascii().is_empty() { Arc::default() } else { pem };
        webhooks.push(Arc::new(Webhook {
            destination: entry.client_config.destination(&id)?,
            ca_bundle: entry.client_config.ca_bundle().map(empty_if_blank),
            id,
            configuration: configuration(&metadata, location),
            review_versions: entry.conversion_review_versions,
            role: Role::Conversion(converts),
        }));
    }
    Ok(Object::Webhooks { webhooks, resources, samples })
}

impl ClientConfig {
    fn destination(&self, id: &WebhookId) -> Result<Destination, ReduceError> {
        match (&self.service, &self.url) {
            (Some(to), None) => Ok(Destination::Service {
                service: ObjectRef::new(&to.namespace, &to.name),
                port: to.port.unwrap_or(DEFAULT_PORT),
                path: to.path.clone(),
            }),
            (None, Some(url)) => Ok(Destination::Url(url.clone())),
            _ => Err(ReduceError::Destination(id.name.clone())),
        }
    }

    /// Go's decoder skips line breaks, which a YAML block leaves in the text.
    fn ca_bundle(&self) -> Result<Arc<[u8]>, base64::DecodeError> {
        BASE64_STANDARD.decode(self.ca_bundle.replace(['\r', '\n'], "")).map(Arc::from)
    }
}

fn configuration(metadata: &Metadata, location: Option<Location>) -> Arc<Configuration> {
    let mut writes: Vec<_> = metadata.managed_fields.iter().collect();
    writes.sort_by_key(|write| Reverse(write.time));
    let mut managers: Vec<String> = Vec::new();
    for write in writes {
        if !managers.contains(&write.manager) {
            managers.push(write.manager.clone());
        }
    }
    let injects = |key: &str| key.contains("/inject-ca") || key.ends_with("/inject-apiserver-ca");
    let injector = metadata.annotations.iter().find(|(key, _)| injects(key));
    Arc::new(Configuration {
        created: metadata.creation_timestamp,
        managed_by: managed_by(metadata, &managers),
        managers,
        ca_injector: injector.map(|(key, value)| format!("{key}: {value}")),
        location,
    })
}

/// Several tools can manage one object. This gives the one that would revert an edit soonest: an
/// owning operator, then Argo CD or Flux, then Helm.
fn managed_by(metadata: &Metadata, managers: &[String]) -> Option<ManagedBy> {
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
    let reverts_nothing =
        |manager: &&String| manager.starts_with("kubectl") || manager.contains("cainjector");
    managers.iter().find(|manager| !reverts_nothing(manager)).cloned().map(ManagedBy::Manager)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::source::reduce::{ObjectKind, reduce};

    fn only_webhook(metadata: Value) -> Arc<Webhook> {
        let entry = json!({"name": "a.example.com", "clientConfig": {"service": {"namespace": "n", "name": "s"}}});
        let json = json!({"metadata": metadata, "webhooks": [entry]}).to_string();
        match reduce(ObjectKind::Validating, &json, None).unwrap() {
            Object::Webhooks { mut webhooks, .. } => webhooks.remove(0),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn fills_in_the_api_servers_defaults() {
        let webhook = only_webhook(json!({"name": "a"}));
        assert_eq!(webhook.destination.to_string(), "Service n/s:443");
        assert_eq!((webhook.timeout_seconds(), webhook.fails_closed()), (10, true));
        let admission = webhook.as_admission().unwrap().admission;
        assert!(admission.matches_equivalent && !admission.supports_dry_run);
    }

    #[test]
    fn finds_the_tool_that_manages_a_configuration() {
        let helm = json!({"meta.helm.sh/release-name": "mon"});
        let cases = [
            (
                json!({"annotations": helm}),
                Some(ManagedBy::Helm { release: "mon".into(), namespace: None }),
            ),
            (
                json!({"annotations": helm, "labels": {"helm.toolkit.fluxcd.io/name": "mon"}}),
                Some(ManagedBy::Flux { name: "mon".into() }),
            ),
            (
                json!({"annotations": {"argocd.argoproj.io/tracking-id": "shop:g/K:n/a"}}),
                Some(ManagedBy::ArgoCd { application: Some("shop".into()) }),
            ),
            (
                json!({"ownerReferences": [{"kind": "Policy", "name": "p"}]}),
                Some(ManagedBy::Owner { kind: "Policy".into(), name: "p".into() }),
            ),
            (
                json!({"managedFields": [{"manager": "kyverno"}]}),
                Some(ManagedBy::Manager("kyverno".into())),
            ),
            (json!({"managedFields": [{"manager": "kubectl-create"}]}), None),
        ];
        for (metadata, managed_by) in cases {
            assert_eq!(only_webhook(metadata).configuration.managed_by, managed_by);
        }
    }
}
