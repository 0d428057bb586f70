//! A webhook as its configuration declares it, with the API server's defaults filled in.

use std::{fmt, ops::Deref, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use super::{
    aggregated_api::AggregatedApi,
    bypass::AppliedBypass,
    failure_policy::FailurePolicy,
    kind::Kind,
    managers::{FieldManager, ManagedBy},
    names::{ApiResource, Location, ObjectName, ObjectRef},
    selector::Selector,
    text,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct WebhookId {
    pub kind: Kind,
    pub configuration: String,
    pub name: String,
}

impl WebhookId {
    /// Users name a webhook by its own name or by its configuration's.
    pub fn is_named(&self, name: &str) -> bool {
        self.name == name || self.configuration == name
    }

    pub fn is_among(&self, names: &[String]) -> bool {
        names.iter().any(|name| self.is_named(name))
    }

    /// The webhook configuration, the CRD or the APIService that declares it.
    pub fn declaring_object(&self) -> ObjectName {
        let (group, kind) = self.kind.declared_by();
        ObjectName::new(group, kind, None, &self.configuration)
    }
}

/// A mutating, validating or conversion webhook, or the server of an aggregated API. The API server
/// connects to all of them in the same way.
#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    pub id: WebhookId,
    pub configuration: Arc<Configuration>,
    pub destination: Destination,
    /// The decoded caBundle, in PEM format. If it is empty, the system's root CAs are used.
    pub ca_bundle: Result<Arc<[u8]>, base64::DecodeError>,
    pub review_versions: Vec<String>,
    pub role: Role,
    pub field_managers: Vec<FieldManager>,
}

/// What the API server calls a webhook for.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Admission(Admission),
    Conversion(ConvertedResource),
    AggregatedApi(AggregatedApi),
}

/// The settings that only a mutating or a validating webhook has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Admission {
    /// The index in its configuration's list of webhooks.
    pub position: usize,
    pub failure_policy: FailurePolicy,
    /// This is not limited to 1 to 30, because a manifest can hold a value that the API server
    /// would refuse.
    pub timeout_seconds: i64,
    /// `sideEffects` is None or NoneOnDryRun.
    pub supports_dry_run: bool,
    pub rules: Vec<Rule>,
    /// `matchPolicy` is Equivalent.
    pub matches_equivalent: bool,
    /// `reinvocationPolicy` is IfNeeded.
    pub reinvoked: bool,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    pub match_conditions: Vec<MatchCondition>,
    pub bypass: Option<AppliedBypass>,
}

/// A webhook that is known to be mutating or validating.
#[derive(Clone, Copy, Debug)]
pub struct AdmissionWebhook<'a> {
    pub webhook: &'a Webhook,
    pub admission: &'a Admission,
}

impl Deref for AdmissionWebhook<'_> {
    type Target = Webhook;

    fn deref(&self) -> &Webhook {
        self.webhook
    }
}

impl Webhook {
    /// The longest timeout that a configuration can set. Conversion webhooks always get this
    /// timeout.
    pub const MAX_TIMEOUT_SECONDS: i64 = 30;

    pub fn as_admission(&self) -> Option<AdmissionWebhook<'_>> {
        match &self.role {
            Role::Admission(admission) => Some(AdmissionWebhook { webhook: self, admission }),
            Role::Conversion(_) | Role::AggregatedApi(_) => None,
        }
    }

    pub fn converts(&self) -> Option<&ConvertedResource> {
        match &self.role {
            Role::Admission(_) | Role::AggregatedApi(_) => None,
            Role::Conversion(resource) => Some(resource),
        }
    }

    pub fn aggregates(&self) -> Option<&AggregatedApi> {
        match &self.role {
            Role::Admission(_) | Role::Conversion(_) => None,
            Role::AggregatedApi(api) => Some(api),
        }
    }

    pub fn timeout_seconds(&self) -> i64 {
        match &self.role {
            Role::Admission(admission) => admission.timeout_seconds,
            Role::Conversion(_) => Self::MAX_TIMEOUT_SECONDS,
            Role::AggregatedApi(_) => AggregatedApi::CHECK_TIMEOUT_SECONDS,
        }
    }

    pub fn timeout(&self) -> Duration {
        let seconds = self.timeout_seconds().clamp(1, Self::MAX_TIMEOUT_SECONDS);
        Duration::from_secs(seconds.unsigned_abs())
    }

    pub fn failure_policy(&self) -> FailurePolicy {
        match &self.role {
            Role::Admission(admission) => admission.failure_policy,
            // The API server cannot serve an object that it has failed to convert.
            Role::Conversion(_) => FailurePolicy::Fail,
            Role::AggregatedApi(_) => FailurePolicy::Fail,
        }
    }

    pub fn fails_closed(&self) -> bool {
        self.failure_policy() == FailurePolicy::Fail
    }

    /// Why the API server never calls this webhook. `None` if it can be called.
    pub fn why_never_called(&self) -> Option<&'static str> {
        match &self.role {
            Role::Admission(_) if self.is_switched_off() => {
                Some("A bypass has switched it off, so nothing calls it.")
            }
            Role::Admission(admission) => {
                admission.rules.is_empty().then_some("It has no rules, so nothing calls it.")
            }
            Role::Conversion(crd) => (crd.versions_in_use.len() < 2)
                .then_some("Its CRD serves and stores only one version, so nothing calls it."),
            Role::AggregatedApi(_) => None,
        }
    }

    pub fn applied_bypass(&self) -> Option<&AppliedBypass> {
        self.as_admission()?.admission.bypass.as_ref()
    }

    pub fn is_switched_off(&self) -> bool {
        self.applied_bypass().is_some_and(|bypass| bypass.changes.switched_off)
    }

    pub fn backend(&self) -> BackendName {
        match &self.destination {
            Destination::Service { service, .. } => BackendName::Service(service.clone()),
            Destination::Url(url) => {
                let host =
                    url.parse::<http::Uri>().ok().and_then(|url| Some(url.host()?.to_owned()));
                BackendName::Host(host.unwrap_or_else(|| "an invalid URL".into()))
            }
        }
    }

    pub fn service(&self) -> Option<&ObjectRef> {
        match &self.destination {
            Destination::Service { service, .. } => Some(service),
            Destination::Url(_) => None,
        }
    }
}

/// What the webhooks of one configuration, or one CRD, have in common.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Configuration {
    pub created: Option<Timestamp>,
    /// `uid` and `resource_version` are empty for a manifest.
    pub uid: String,
    pub resource_version: String,
    pub managed_by: Option<ManagedBy>,
    /// Field managers, the latest writer first.
    pub managers: Vec<String>,
    /// The annotation by which another controller fills in the caBundle.
    pub ca_injector: Option<String>,
    pub location: Option<Location>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    Service { service: ObjectRef, port: u16, path: String },
    Url(String),
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service { service, port, path } => {
                write!(f, "Service {service}:{port}{}", text::without_tokens(path))
            }
            Self::Url(url) => f.write_str(&text::without_tokens(url)),
        }
    }
}

/// What serves a webhook. All the webhooks of one backend usually break together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BackendName {
    Service(ObjectRef),
    /// The host of a `clientConfig.url`.
    Host(String),
}

impl fmt::Display for BackendName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service(service) => service.fmt(f),
            Self::Host(host) => f.write_str(host),
        }
    }
}

impl Serialize for BackendName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    pub operations: Vec<String>,
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    pub resources: Vec<String>,
    /// Only the rule of an admission policy can have these. Without any, it covers every name.
    pub resource_names: Vec<String>,
    pub scope: Scope,
}

fn lists(values: &[String], wanted: &str) -> bool {
    values.iter().any(|value| value == "*" || value == wanted)
}

impl Rule {
    /// Whether the rule matches this operation on exactly this version of the resource. A rule for
    /// only a subresource does not match.
    pub fn covers(&self, resource: &ApiResource, operation: Operation) -> bool {
        self.covers_operation(operation)
            && self.covers_resource(&resource.plural, "")
            && self.covers_group(&resource.group)
            && self.covers_version(&resource.version)
            && self.covers_scope(resource.namespaced)
    }

    pub fn covers_operation(&self, operation: Operation) -> bool {
        lists(&self.operations, operation.as_str())
    }

    pub fn covers_group(&self, group: &str) -> bool {
        lists(&self.api_groups, group)
    }

    pub fn covers_version(&self, version: &str) -> bool {
        lists(&self.api_versions, version)
    }

    /// `subresource` is empty for the resource itself, which `pods/*` covers and `*/status` does not.
    pub fn covers_resource(&self, resource: &str, subresource: &str) -> bool {
        self.resources.iter().any(|entry| {
            let (main, sub) = entry.split_once('/').unwrap_or((entry, ""));
            (main == "*" || main == resource) && (sub == "*" || sub == subresource)
        })
    }

    pub fn covers_scope(&self, namespaced: bool) -> bool {
        match self.scope {
            Scope::Any => true,
            Scope::Namespaced => namespaced,
            Scope::Cluster => !namespaced,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Scope {
    #[default]
    #[serde(rename = "*")]
    Any,
    Cluster,
    Namespaced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

impl Operation {
    pub const ALL: [Self; 4] = [Self::Create, Self::Update, Self::Delete, Self::Connect];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct MatchCondition {
    pub name: String,
    pub expression: String,
}

/// The custom resource whose versions a conversion webhook converts between.
#[derive(Clone, Debug, PartialEq)]
pub struct ConvertedResource {
    pub group: String,
    pub plural: String,
    pub kind: String,
    pub namespaced: bool,
    pub stored_version: String,
    pub served_versions: Vec<String>,
    /// The versions that are served, or in which objects may be stored. No other version is ever
    /// converted.
    pub versions_in_use: Vec<String>,
}

impl ConvertedResource {
    pub fn at_version(&self, version: &str) -> ApiResource {
        ApiResource::new(&self.group, version, &self.plural, &self.kind, self.namespaced)
    }
}
