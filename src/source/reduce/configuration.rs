//! Webhook configurations, and the conversion webhooks of CRDs.

use std::{cmp::Reverse, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, de::Error as _};

use super::{Metadata, Object};
use crate::model::{
    Configuration, ConvertedResource, Destination, FailurePolicy, Keeper, Kind, Location,
    MatchCondition, ObjectRef, Rule, Selector, Webhook, WebhookId,
};

const DEFAULT_PORT: u16 = 443;
const DEFAULT_TIMEOUT_SECONDS: i64 = 10;

#[derive(Deserialize)]
pub(super) struct AdmissionObject {
    metadata: Metadata,
    #[serde(default)]
    webhooks: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    name: String,
    client_config: ClientConfig,
    failure_policy: FailurePolicy,
    timeout_seconds: Option<i64>,
    side_effects: String,
    #[serde(alias = "conversionReviewVersions")]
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
pub(super) struct CrdObject {
    metadata: Metadata,
    spec: CrdSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CrdSpec {
    group: String,
    scope: String,
    names: Names,
    versions: Vec<Version>,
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
struct Version {
    name: String,
    served: bool,
    storage: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Conversion {
    strategy: String,
    webhook: Option<Entry>,
}

pub(super) fn admission(
    kind: Kind,
    object: AdmissionObject,
    location: Option<Location>,
) -> Result<Object, serde_json::Error> {
    let shared = configuration(&object.metadata, location);
    let webhooks = object.webhooks.into_iter().enumerate().map(|(position, entry)| {
        Ok(Arc::new(Webhook { position, ..webhook(kind, &object.metadata.name, &shared, entry)? }))
    });
    Ok(Object::Webhooks { webhooks: webhooks.collect::<Result<_, _>>()?, resources: Vec::new() })
}

pub(super) fn crd(
    CrdObject { metadata, spec }: CrdObject,
    location: Option<Location>,
) -> Result<Object, serde_json::Error> {
    let names = |wanted: fn(&Version) -> bool| -> Vec<String> {
        spec.versions.iter().filter(|v| wanted(v)).map(|v| v.name.clone()).collect()
    };
    let converts = ConvertedResource {
        stored_version: names(|v| v.storage).pop().unwrap_or_default(),
        served_versions: names(|v| v.served),
        versions: names(|_| true),
        group: spec.group,
        plural: spec.names.plural,
        kind: spec.names.kind,
        namespaced: spec.scope != "Cluster",
    };
    let resources = converts.served_versions.iter().map(|v| converts.at_version(v)).collect();
    let mut webhooks = Vec::new();
    if let (Some(entry), "Webhook") = (spec.conversion.webhook, spec.conversion.strategy.as_str()) {
        let entry = Entry { name: metadata.name.clone(), ..entry };
        let shared = configuration(&metadata, location);
        let mut webhook = webhook(Kind::Conversion, &metadata.name, &shared, entry)?;
        webhook.timeout_seconds = Webhook::MAX_TIMEOUT_SECONDS;
        webhook.supports_dry_run = true;
        webhook.converts = Some(converts);
        // Only for conversion does the API server take a blank bundle as none.
        if webhook.ca_bundle.as_ref().is_ok_and(|pem| pem.trim_ascii().is_empty()) {
            webhook.ca_bundle = Ok(Arc::default());
        }
        webhooks.push(Arc::new(webhook));
    }
    Ok(Object::Webhooks { webhooks, resources })
}

fn webhook(
    kind: Kind,
    configuration: &str,
    shared: &Arc<Configuration>,
    entry: Entry,
) -> Result<Webhook, serde_json::Error> {
    let ClientConfig { url, service, ca_bundle } = entry.client_config;
    let destination = match (service, url) {
        (Some(to), None) => Destination::Service {
            service: ObjectRef::new(to.namespace, to.name),
            port: to.port.unwrap_or(DEFAULT_PORT),
            path: to.path,
        },
        (None, Some(url)) => Destination::Url(url),
        _ => {
            return Err(serde_json::Error::custom(format!(
                "the clientConfig of webhook {} needs exactly one of service and url",
                entry.name
            )));
        }
    };
    // Go's decoder passes over line breaks, which folded YAML leaves in.
    let ca_bundle = BASE64_STANDARD.decode(ca_bundle.replace(['\r', '\n'], ""));
    Ok(Webhook {
        id: WebhookId { kind, configuration: configuration.to_owned(), name: entry.name },
        position: 0,
        configuration: shared.clone(),
        destination,
        ca_bundle: ca_bundle.map(Arc::from).map_err(|error| error.to_string()),
        failure_policy: entry.failure_policy,
        timeout_seconds: entry.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
        supports_dry_run: matches!(entry.side_effects.as_str(), "None" | "NoneOnDryRun"),
        review_versions: entry.admission_review_versions,
        rules: entry.rules,
        matches_equivalent: entry.match_policy != "Exact",
        reinvoked: entry.reinvocation_policy == "IfNeeded",
        namespace_selector: entry.namespace_selector,
        object_selector: entry.object_selector,
        match_conditions: entry.match_conditions,
        converts: None,
    })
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
        keeper: keeper(metadata, &managers),
        managers,
        ca_injector: injector.map(|(key, value)| format!("{key}: {value}")),
        location,
    })
}

/// Whoever reconciles soonest comes first: an owning operator, then GitOps, then Helm.
fn keeper(metadata: &Metadata, managers: &[String]) -> Option<Keeper> {
    let marked = |key: &str| metadata.annotations.get(key).or(metadata.labels.get(key)).cloned();
    // Knative and Tekton make a Namespace the owner, only to be deleted with it.
    if let Some(owner) = metadata.owner_references.iter().find(|owner| owner.kind != "Namespace") {
        return Some(Keeper::Owner { kind: owner.kind.clone(), name: owner.name.clone() });
    }
    let tracked = marked("argocd.argoproj.io/tracking-id")
        .and_then(|id| id.split(':').next().map(str::to_owned))
        .or_else(|| marked("argocd.argoproj.io/instance"));
    if tracked.is_some() || managers.iter().any(|manager| manager.starts_with("argocd")) {
        let application = tracked.or_else(|| marked("app.kubernetes.io/instance"));
        return Some(Keeper::ArgoCd { application });
    }
    let flux = ["helm.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/name"];
    if let Some(name) = flux.into_iter().find_map(marked) {
        return Some(Keeper::Flux { name });
    }
    let by_helm = marked("app.kubernetes.io/managed-by").is_some_and(|tool| tool == "Helm");
    let release = marked("meta.helm.sh/release-name")
        .or_else(|| marked("app.kubernetes.io/instance").filter(|_| by_helm));
    if let Some(release) = release {
        return Some(Keeper::Helm { release, namespace: marked("meta.helm.sh/release-namespace") });
    }
    let by_hand =
        |manager: &&String| manager.starts_with("kubectl") || manager.contains("cainjector");
    managers.iter().find(|manager| !by_hand(manager)).cloned().map(Keeper::Manager)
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
        assert_eq!((webhook.timeout_seconds, webhook.fails_closed()), (10, true));
        assert!(webhook.matches_equivalent && !webhook.supports_dry_run);
    }

    #[test]
    fn finds_who_puts_a_configuration_back() {
        let helm = json!({"meta.helm.sh/release-name": "mon"});
        let cases = [
            (
                json!({"annotations": helm}),
                Some(Keeper::Helm { release: "mon".into(), namespace: None }),
            ),
            (
                json!({"annotations": helm, "labels": {"helm.toolkit.fluxcd.io/name": "mon"}}),
                Some(Keeper::Flux { name: "mon".into() }),
            ),
            (
                json!({"annotations": {"argocd.argoproj.io/tracking-id": "shop:g/K:n/a"}}),
                Some(Keeper::ArgoCd { application: Some("shop".into()) }),
            ),
            (
                json!({"ownerReferences": [{"kind": "Policy", "name": "p"}]}),
                Some(Keeper::Owner { kind: "Policy".into(), name: "p".into() }),
            ),
            (
                json!({"managedFields": [{"manager": "kyverno"}]}),
                Some(Keeper::Manager("kyverno".into())),
            ),
            (json!({"managedFields": [{"manager": "kubectl-create"}]}), None),
        ];
        for (metadata, keeper) in cases {
            assert_eq!(only_webhook(metadata).configuration.keeper, keeper);
        }
    }
}
