//! Reduces a Kubernetes object, as JSON, to the few fields that matter.
//!
//! Unknown fields are skipped while parsing, so a CRD's schema is never built in memory.

mod configuration;
mod network;
mod pod;

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, de::DeserializeOwned};

use crate::model::{
    ApiResource, EndpointSlice, Kind, Labels, Location, Namespace, NetworkPolicy, ObjectRef, Pod,
    Service, Webhook,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ObjectKind {
    Mutating,
    Validating,
    Crd,
    Namespace,
    Service,
    Slice,
    Pod,
    /// Anything with a pod template at `spec.template` that keeps pods running.
    Workload,
    Policy,
}

impl ObjectKind {
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        Some(match (group, kind) {
            ("admissionregistration.k8s.io", "MutatingWebhookConfiguration") => Self::Mutating,
            ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration") => Self::Validating,
            ("apiextensions.k8s.io", "CustomResourceDefinition") => Self::Crd,
            ("", "Namespace") => Self::Namespace,
            ("", "Service") => Self::Service,
            ("discovery.k8s.io", "EndpointSlice") => Self::Slice,
            ("", "Pod") => Self::Pod,
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
            | ("", "ReplicationController") => Self::Workload,
            ("networking.k8s.io", "NetworkPolicy") => Self::Policy,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    /// A configuration's webhooks, or a CRD's conversion webhook and the kinds that it serves.
    Webhooks {
        webhooks: Vec<Arc<Webhook>>,
        resources: Vec<ApiResource>,
    },
    Namespace(Arc<Namespace>),
    Service(Arc<Service>),
    Slice(Arc<EndpointSlice>),
    Pod(Arc<Pod>),
    /// `None` for a policy that does not restrict ingress.
    Policy(Option<Arc<NetworkPolicy>>),
}

pub fn reduce(
    kind: ObjectKind,
    json: &str,
    location: Option<Location>,
) -> Result<Object, serde_json::Error> {
    fn parse<T: DeserializeOwned>(json: &str) -> Result<T, serde_json::Error> {
        serde_json::from_str(json)
    }
    Ok(match kind {
        ObjectKind::Mutating => configuration::admission(Kind::Mutating, parse(json)?, location)?,
        ObjectKind::Validating => {
            configuration::admission(Kind::Validating, parse(json)?, location)?
        }
        ObjectKind::Crd => configuration::crd(parse(json)?, location)?,
        ObjectKind::Namespace => Object::Namespace(Arc::new(namespace(parse(json)?))),
        ObjectKind::Service => Object::Service(Arc::new(network::service(parse(json)?, location))),
        ObjectKind::Slice => Object::Slice(Arc::new(network::slice(parse(json)?))),
        ObjectKind::Pod => Object::Pod(Arc::new(pod::pod(parse(json)?, location))),
        ObjectKind::Workload => Object::Pod(Arc::new(pod::template(parse(json)?, location))),
        ObjectKind::Policy => Object::Policy(network::policy(parse(json)?).map(Arc::new)),
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    labels: Labels,
    annotations: BTreeMap<String, String>,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    owner_references: Vec<Owner>,
    managed_fields: Vec<Manager>,
}

impl Metadata {
    fn id(&self) -> ObjectRef {
        ObjectRef::new(&self.namespace, &self.name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    kind: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manager {
    manager: String,
    time: Option<Timestamp>,
}

#[derive(Deserialize)]
struct NamespaceObject {
    metadata: Metadata,
}

fn namespace(NamespaceObject { metadata }: NamespaceObject) -> Namespace {
    let mut labels = metadata.labels;
    labels.extend(Namespace::bare_labels(&metadata.name));
    Namespace { labels, terminating_since: metadata.deletion_timestamp }
}
