//! Services, pods and the other objects behind a webhook, reduced to the fields that we read.

use std::{collections::BTreeMap, fmt, net::IpAddr, sync::Arc};

use jiff::Timestamp;
use serde::Deserialize;

use super::{
    labels::Labels,
    managers::{LastWrite, ManagedBy},
    names::{Location, ObjectName, ObjectRef, group_of},
    selector::Selector,
    text,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    pub id: ObjectRef,
    pub kind: ServiceType,
    pub ports: Vec<ServicePort>,
    pub selector: Labels,
    /// Whether the primary IP family is IPv6. `None` if the Service does not say.
    pub ipv6_first: Option<bool>,
    /// `internalTrafficPolicy` is Local.
    pub only_node_local: bool,
    /// The Helm release or the Argo CD application that it belongs to.
    pub managed_by: Option<ManagedBy>,
    /// The latest write by a manager of its `spec`.
    pub last_write: Option<LastWrite>,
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
    pub is_tcp: bool,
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
    /// Each entry has the name of a port of the Service, and the port number on the pods.
    pub ports: Vec<ContainerPort>,
    pub endpoints: Vec<Endpoint>,
    pub last_written: Option<Timestamp>,
}

impl EndpointSlice {
    pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";
}

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub address: IpAddr,
    pub ready: bool,
    /// Its pod is being deleted, and still passes its readiness probe.
    pub serves_while_terminating: bool,
    pub pod: Option<ObjectRef>,
    pub node: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerPort {
    pub name: String,
    pub port: u16,
}

/// A pod. When manifests are checked, this is a workload's pod template, under the workload's name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub id: ObjectRef,
    pub labels: Labels,
    pub workload: Option<Workload>,
    /// The workload's `replicas`, if this is a pod template and the manifest sets them.
    pub replicas: Option<u32>,
    pub node: Option<String>,
    /// The first of its addresses.
    pub address: Option<IpAddr>,
    pub ports: Vec<ContainerPort>,
    pub host_network: bool,
    pub ready: bool,
    /// It is being deleted, or was evicted, so its workload no longer counts it as a replica.
    pub has_ended: bool,
    pub ready_since: Option<Timestamp>,
    pub not_ready_since: Option<Timestamp>,
    pub has_readiness_probe: bool,
    /// For example a crash loop, an OOM kill or a lack of nodes.
    pub why_not_ready: Option<String>,
    /// Restarts of all its containers.
    pub restarts: u32,
    /// How often its containers have ended. Unlike `restarts`, this does not wait for the back-off.
    pub stops: u32,
    pub mesh: Option<Mesh>,
    /// The names of the Secrets that it mounts as volumes.
    pub mounted_secrets: Vec<String>,
    pub location: Option<Location>,
}

/// How a service mesh intercepts a pod's traffic.
#[derive(Clone, Debug, PartialEq)]
pub enum Mesh {
    Sidecar {
        container: &'static str,
        /// The inbound ports whose traffic bypasses the sidecar.
        excluded_ports: Vec<std::ops::RangeInclusive<u16>>,
    },
    /// Istio's ambient mode, whose proxy runs on the node.
    Ambient,
}

/// An Event of type Warning about a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct PodWarning {
    pub pod: String,
    pub reason: String,
    pub message: String,
    pub last_seen: Option<Timestamp>,
}

/// The controller that makes a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub group: String,
    pub kind: String,
    pub name: String,
}

impl Workload {
    pub fn new(api_version: &str, kind: &str, name: &str) -> Self {
        Self { group: group_of(api_version).into(), kind: kind.into(), name: name.into() }
    }

    /// Operators reuse the names of built-in kinds, so the group must agree too.
    pub fn is_built_in(&self, kinds: &[&str]) -> bool {
        self.group == "apps" && kinds.contains(&self.kind.as_str())
    }

    /// `deployment.apps/web`
    pub fn for_kubectl(&self) -> String {
        let dot = if self.group.is_empty() { "" } else { "." };
        format!("{}{dot}{}/{}", self.kind.to_lowercase(), self.group, self.name)
    }

    pub fn object_name(&self, namespace: &str) -> ObjectName {
        ObjectName::new(&self.group, &self.kind, Some(namespace), &self.name)
    }
}

/// `deployment/web`.
impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.to_lowercase(), self.name)
    }
}

impl Pod {
    /// Whether a Service with this selector selects it.
    pub fn has_labels(&self, selector: &Labels) -> bool {
        selector.iter().all(|(key, value)| self.labels.get(key) == Some(value))
    }

    /// The service mesh that intercepts traffic to this port, if any.
    pub fn mesh_on(&self, port: u16) -> Option<&Mesh> {
        self.mesh.as_ref().filter(|mesh| match mesh {
            Mesh::Sidecar { excluded_ports, .. } => {
                !excluded_ports.iter().any(|ports| ports.contains(&port))
            }
            Mesh::Ambient => true,
        })
    }

    /// Resolves a port name or number from a Service or a NetworkPolicy to a port number of this
    /// pod.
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
    /// The ports that its ingress rules allow, and from where.
    pub allowed_ingress: Vec<AllowedIngress>,
    pub location: Option<Location>,
}

/// One TCP port, or range of them, in one ingress rule.
#[derive(Clone, Debug, PartialEq)]
pub struct AllowedIngress {
    /// `None` opens every port.
    pub port: Option<PortRef>,
    pub end_port: Option<u16>,
    pub admits: Sources,
    /// The pods that the rule allows by their labels.
    pub from_pods: Vec<PodPeer>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodPeer {
    /// `None` for the policy's own namespace.
    pub namespaces: Option<Selector>,
    pub pods: Selector,
}

/// The sources that an ingress rule allows. The later a variant, the likelier it is to include the
/// API server.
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
        Labels::from_iter([(Self::NAME_LABEL.to_owned(), name.to_owned())])
    }
}

/// The names and numbers of a Service's or a pod's ports.
pub struct Ports<'a>(Vec<(&'a str, u16)>);

impl Service {
    pub fn named_ports(&self) -> Ports<'_> {
        Ports(self.ports.iter().map(|port| (port.name.as_str(), port.port)).collect())
    }
}

impl Pod {
    pub fn named_ports(&self) -> Ports<'_> {
        Ports(self.ports.iter().map(|port| (port.name.as_str(), port.port)).collect())
    }
}

impl Ports<'_> {
    /// "only 8080 (http), 9090", or "no ports".
    pub fn described(&self) -> String {
        let each = self.0.iter().map(|&(name, port)| match name {
            "" => port.to_string(),
            name => format!("{port} ({name})"),
        });
        if self.0.is_empty() { "no ports".into() } else { format!("only {}", text::list(each, 8)) }
    }

    pub fn has(&self, number: u16) -> bool {
        self.0.iter().any(|&(_, port)| port == number)
    }

    /// The port that most likely belongs to a webhook server: the one whose name says so, or else
    /// the only one whose name does not speak against it.
    pub fn likeliest(&self) -> Option<u16> {
        let candidates: Vec<_> =
            self.0.iter().filter(|(name, _)| !is_for_monitoring(name)).collect();
        let named = |hint: &str| candidates.iter().find(|(name, _)| name.contains(hint));
        let hinted = ["hook", "admission", "https"].into_iter().find_map(named);
        hinted.or(candidates.first().filter(|_| candidates.len() == 1)).map(|(_, port)| *port)
    }
}

fn is_for_monitoring(port_name: &str) -> bool {
    let words = ["metric", "prom", "monitor", "health", "probe", "ready", "pprof", "debug"];
    words.iter().any(|word| port_name.contains(word))
}
