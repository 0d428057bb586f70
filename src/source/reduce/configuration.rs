//! Webhook configurations, the conversion webhooks of CRDs, and APIServices.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    bypass,
    error::ReduceError,
    managers,
    metadata::{Condition, Metadata},
    object::Object,
};
use crate::admission::schema;
use crate::model::{
    Admission, AggregatedApi, Availability, Configuration, ConvertedResource, Destination,
    FailurePolicy, Kind, Location, MatchCondition, ObjectRef, Role, Rule, SchemaSample, Selector,
    ShortName, Webhook, WebhookId, text,
};

const DEFAULT_PORT: u16 = 443;
const DEFAULT_TIMEOUT_SECONDS: i64 = 10;

#[derive(Deserialize)]
pub(super) struct AdmissionObject {
    metadata: Metadata<Value>,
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
    metadata: Metadata<Value>,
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
#[serde(default, rename_all = "camelCase")]
struct Names {
    plural: String,
    kind: String,
    short_names: Option<Vec<String>>,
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

#[derive(Deserialize)]
pub(super) struct ApiServiceObject {
    metadata: Metadata<Value>,
    #[serde(default)]
    spec: ApiServiceSpec,
    #[serde(default)]
    status: ApiServiceStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApiServiceSpec {
    group: String,
    version: String,
    service: Option<ServiceReference>,
    ca_bundle: String,
    #[serde(rename = "insecureSkipTLSVerify")]
    skips_tls_verification: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiServiceStatus {
    conditions: Vec<Condition>,
}

pub(super) fn admission(
    kind: Kind,
    object: AdmissionObject,
    location: Option<Location>,
) -> Result<Object, ReduceError> {
    let shared = configuration(&object.metadata, location);
    let webhooks = object.webhooks.into_iter().enumerate().map(|(position, entry)| {
        let mut admission = Admission {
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
            bypass: None,
        };
        let id = WebhookId { kind, configuration: object.metadata.name.clone(), name: entry.name };
        let field_managers = managers::of_webhook(&object.metadata, &id);
        admission.bypass = bypass::applied(&object.metadata, &id.name, &admission, &field_managers);
        Ok(Arc::new(Webhook {
            destination: entry.client_config.destination(&id)?,
            ca_bundle: entry.client_config.ca_bundle(),
            id,
            configuration: shared.clone(),
            review_versions: entry.admission_review_versions,
            role: Role::Admission(admission),
            field_managers,
        }))
    });
    let mut webhooks: Vec<_> = webhooks.collect::<Result<_, ReduceError>>()?;
    // `collect` reuses the allocation of the parsed entries, each of which is about fifty times as
    // large as an `Arc`.
    webhooks.shrink_to_fit();
    Ok(Object::Webhooks {
        webhooks,
        resources: Vec::new(),
        short_names: Vec::new(),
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
    let short_names = spec.names.short_names.into_iter().flatten();
    let short_names = short_names.map(|name| ShortName::new(&name, &converts.group)).collect();
    let samples = spec.versions.iter().filter(|v| v.served || v.storage).filter_map(|version| {
        let content = schema::smallest_object(version.schema.as_ref()?.root?)?.to_string();
        Some(Arc::new(SchemaSample { resource: converts.at_version(&version.name), content }))
    });
    let samples = samples.collect();
    let mut webhooks = Vec::new();
    if let (Some(entry), "Webhook") = (spec.conversion.webhook, spec.conversion.strategy.as_str()) {
        let name = metadata.name.clone();
        let id = WebhookId { kind: Kind::Conversion, configuration: name.clone(), name };
        // When it calls a conversion webhook, the API server treats a caBundle of whitespace as unset.
        // It does not when it validates a manifest.
        let is_stored = location.is_none();
        let empty_if_blank = |pem: Arc<[u8]>| {
            if is_stored && pem.trim_ascii().is_empty() { Arc::default() } else { pem }
        };
        webhooks.push(Arc::new(Webhook {
            destination: entry.client_config.destination(&id)?,
            ca_bundle: entry.client_config.ca_bundle().map(empty_if_blank),
            field_managers: managers::of_webhook(&metadata, &id),
            id,
            configuration: configuration(&metadata, location),
            review_versions: entry.conversion_review_versions,
            role: Role::Conversion(converts),
        }));
    }
    Ok(Object::Webhooks { webhooks, resources, short_names, samples })
}

pub(super) fn api_service(
    ApiServiceObject { metadata, spec, status }: ApiServiceObject,
    location: Option<Location>,
) -> Option<Arc<Webhook>> {
    let api_version = format!("{}/{}", spec.group, spec.version);
    let service = ServiceReference { path: format!("/apis/{api_version}"), ..spec.service? };
    let client_config =
        ClientConfig { url: None, service: Some(service), ca_bundle: spec.ca_bundle };
    // The status in a saved manifest says nothing of any cluster.
    let condition =
        status.conditions.into_iter().find(|c| c.r#type == "Available" && location.is_none());
    let availability = condition.map(|condition| Availability {
        is_available: condition.status == "True",
        message: text::excerpt(&condition.message, 500),
        since: condition.last_transition_time,
    });
    let name = metadata.name.clone();
    let id = WebhookId { kind: Kind::ApiService, configuration: name.clone(), name };
    let skips_tls_verification = spec.skips_tls_verification;
    Some(Arc::new(Webhook {
        destination: client_config.destination(&id).ok()?,
        ca_bundle: client_config.ca_bundle(),
        field_managers: managers::of_webhook(&metadata, &id),
        id,
        configuration: configuration(&metadata, location),
        review_versions: Vec::new(),
        role: Role::AggregatedApi(AggregatedApi {
            api_version,
            skips_tls_verification,
            availability,
        }),
    }))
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

fn configuration(metadata: &Metadata<Value>, location: Option<Location>) -> Arc<Configuration> {
    let injects = |key: &str| key.contains("/inject-ca") || key.ends_with("/inject-apiserver-ca");
    let injector = metadata.annotations.iter().find(|(key, _)| injects(key));
    Arc::new(Configuration {
        created: metadata.creation_timestamp,
        uid: metadata.uid.clone(),
        resource_version: metadata.resource_version.clone(),
        managed_by: managers::managed_by(metadata),
        managers: managers::names(metadata),
        ca_injector: injector.map(|(key, value)| format!("{key}: {value}")),
        location,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        model::ManagedBy,
        source::reduce::{ObjectKind, reduce},
    };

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
