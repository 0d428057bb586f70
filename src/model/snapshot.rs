//! What a source knows at one moment: the webhooks, and only those objects that they refer to.

use std::{collections::BTreeMap, fmt, net::IpAddr, sync::Arc};

use jiff::Timestamp;
use serde::Deserialize;

use super::{Labels, Location, Selector, Webhook, text};

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub origin: Origin,
    /// Sorted by kind, configuration and position, which is also the order of mutating calls.
    pub webhooks: Vec<Arc<Webhook>>,
    /// An entry for every Service that a webhook names, whether or not it exists.
    pub backings: BTreeMap<ObjectRef, Backing>,
    /// `None` where they could not be read. Files hold only some of a cluster's namespaces.
    pub namespaces: Option<Arc<Namespaces>>,
    /// The served kinds, a group's preferred version first. Files give only those of their CRDs.
    pub resources: Arc<Vec<ApiResource>>,
    pub environment: Environment,
    /// Why the list of webhooks may be incomplete.
    pub gaps: Vec<String>,
}

impl Snapshot {
    pub fn backing(&self, webhook: &Webhook) -> Option<&Backing> {
        self.backings.get(webhook.service()?)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Cluster,
    /// Manifests: pods are pod templates, and there are no endpoints.
    Files,
}

/// What the cluster shows of where it runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Environment {
    pub provider: Option<Provider>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Gke,
    Eks,
    Aks,
}

/// The value, or why it could not be read.
pub type Read<T> = Result<T, String>;

/// A Service and what stands behind it.
#[derive(Clone, Debug, PartialEq)]
pub struct Backing {
    pub service: Read<Option<Arc<Service>>>,
    pub slices: Read<Vec<Arc<EndpointSlice>>>,
    /// The pods that the Service selects.
    pub pods: Read<Vec<Arc<Pod>>>,
    /// Where it selects none: some other pods of its namespace.
    pub neighbours: Vec<Arc<Pod>>,
    /// Where it is missing: the other namespaces that have a Service of its name.
    pub namesakes: Vec<String>,
    /// The NetworkPolicies of its namespace that restrict ingress.
    pub policies: Vec<Arc<NetworkPolicy>>,
}

impl Default for Backing {
    fn default() -> Self {
        Self {
            service: Ok(None),
            slices: Ok(Vec::new()),
            pods: Ok(Vec::new()),
            neighbours: Vec::new(),
            namesakes: Vec::new(),
            policies: Vec::new(),
        }
    }
}

impl Backing {
    /// The selected pods, as far as they are known.
    pub fn known_pods(&self) -> &[Arc<Pod>] {
        self.pods.as_deref().unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectRef {
    pub namespace: String,
    pub name: String,
}

impl ObjectRef {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The entries of `all` that lie in this object's namespace.
    pub fn siblings<'a, T>(
        &'a self,
        all: &'a BTreeMap<Self, T>,
    ) -> impl Iterator<Item = (&'a Self, &'a T)> {
        all.range(Self::new(&self.namespace, "")..)
            .take_while(|(id, _)| id.namespace == self.namespace)
    }

    /// The start of a kubectl command in this object's namespace.
    pub fn kubectl(&self) -> String {
        format!("kubectl -n {}", text::shell_word(&self.namespace))
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    pub id: ObjectRef,
    pub kind: ServiceType,
    pub ports: Vec<ServicePort>,
    pub selector: Labels,
    /// Whether the primary IP family is IPv6, where the Service says.
    pub ipv6_first: Option<bool>,
    pub location: Option<Location>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum ServiceType {
    /// ClusterIP, NodePort and LoadBalancer, which the API server treats alike.
    #[default]
    ClusterIp,
    Headless,
    ExternalName(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServicePort {
    pub name: String,
    pub port: u16,
    pub target: PortRef,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "a port number or name")]
pub enum PortRef {
    Number(u16),
    Name(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EndpointSlice {
    pub service: String,
    /// Named as the Service's ports are, numbered as the pods' are.
    pub ports: Vec<ContainerPort>,
    pub endpoints: Vec<Endpoint>,
}

impl EndpointSlice {
    pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";
}

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub address: IpAddr,
    pub ready: bool,
    pub pod: Option<ObjectRef>,
    pub node: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerPort {
    pub name: String,
    pub port: u16,
}

/// A pod, or in files a workload's pod template under the workload's name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub id: ObjectRef,
    pub labels: Labels,
    /// As kubectl names it: `deployment/web`.
    pub workload: Option<String>,
    /// For a template: how many pods it asks for, where it says.
    pub replicas: Option<u32>,
    pub node: Option<String>,
    /// The first of its addresses.
    pub address: Option<IpAddr>,
    pub ports: Vec<ContainerPort>,
    pub host_network: bool,
    pub ready: bool,
    /// Why it is not ready: a crash loop, an OOM kill, no node to run on.
    pub trouble: Option<String>,
    /// Restarts of all its containers.
    pub restarts: u32,
    /// The service mesh's proxy container, and the inbound ports that bypass it.
    pub mesh: Option<(String, Vec<u16>)>,
    pub location: Option<Location>,
}

impl Pod {
    /// Whether a Service with this selector selects it.
    pub fn has_labels(&self, selector: &Labels) -> bool {
        selector.iter().all(|(key, value)| self.labels.get(key) == Some(value))
    }

    /// The number that a Service's or a policy's port stands for on this pod.
    pub fn port(&self, port: &PortRef) -> Option<u16> {
        match port {
            PortRef::Number(number) => Some(*number),
            PortRef::Name(name) => self.ports.iter().find(|p| p.name == *name).map(|p| p.port),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct NetworkPolicy {
    pub name: String,
    pub pods: Selector,
    pub openings: Vec<PolicyOpening>,
}

/// One TCP port, or range of them, in one ingress rule.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyOpening {
    /// `None` opens every port.
    pub port: Option<PortRef>,
    pub end_port: Option<u16>,
    pub admits: Sources,
}

/// Ordered by how likely they are to include the API server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sources {
    Pods,
    Addresses,
    Anyone,
}

pub type Namespaces = BTreeMap<String, Arc<Namespace>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    pub labels: Labels,
    pub terminating_since: Option<Timestamp>,
}

impl Namespace {
    pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

    /// The labels that the API server gives a new namespace.
    pub fn bare_labels(name: &str) -> Labels {
        Labels::from([(Self::NAME_LABEL.to_owned(), name.to_owned())])
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ApiResource {
    pub group: String,
    pub version: String,
    pub plural: String,
    pub kind: String,
    pub namespaced: bool,
}

impl ApiResource {
    pub fn new(group: &str, version: &str, plural: &str, kind: &str, namespaced: bool) -> Self {
        Self {
            group: group.into(),
            version: version.into(),
            plural: plural.into(),
            kind: kind.into(),
            namespaced,
        }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }
}
