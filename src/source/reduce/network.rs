//! Services, EndpointSlices and NetworkPolicies.

use serde::{Deserialize, de::IgnoredAny};

use super::{managers, metadata::Metadata};
use crate::model::{
    AllowedIngress, ContainerPort, Endpoint, EndpointSlice, Labels, Location, ManagedBy,
    NetworkPolicy, ObjectRef, PodPeer, PortRef, Selector, Service, ServicePort, ServiceType,
    Sources,
};

#[derive(Deserialize)]
pub(super) struct WithSpec<Spec: Default> {
    metadata: Metadata<OwnedParts>,
    #[serde(default)]
    spec: Spec,
}

/// Which top-level parts of an object a field manager owns something of.
#[derive(Default, Deserialize)]
struct OwnedParts {
    #[serde(rename = "f:spec")]
    spec: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ServiceSpec {
    r#type: String,
    #[serde(rename = "clusterIP")]
    cluster_ip: String,
    external_name: String,
    internal_traffic_policy: String,
    ip_families: Vec<String>,
    ports: Vec<Port<u16>>,
    selector: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port<Number> {
    name: String,
    port: Option<Number>,
    protocol: Option<String>,
    target_port: Option<PortRef>,
}

pub(super) fn service(object: WithSpec<ServiceSpec>, location: Option<Location>) -> Service {
    let spec = object.spec;
    let ports = spec.ports.into_iter().filter_map(|entry| {
        let port = entry.port?;
        let unset = [PortRef::Number(0), PortRef::Name(String::new())];
        let target = entry.target_port.filter(|target| !unset.contains(target));
        Some(ServicePort {
            name: entry.name,
            port,
            target: target.unwrap_or(PortRef::Number(port)),
            is_tcp: entry.protocol.is_none_or(|protocol| matches!(&*protocol, "" | "TCP")),
        })
    });
    Service {
        id: object.metadata.id(),
        kind: match (spec.r#type.as_str(), spec.cluster_ip.as_str()) {
            ("ExternalName", _) => ServiceType::ExternalName(spec.external_name),
            (_, "None") => ServiceType::Headless,
            _ => ServiceType::ClusterIp,
        },
        ports: ports.collect(),
        selector: spec.selector,
        ipv6_first: spec.ip_families.first().map(|family| family == "IPv6"),
        only_node_local: spec.internal_traffic_policy == "Local",
        managed_by: managers::managed_by(&object.metadata).filter(ManagedBy::names_one_release),
        last_write: object.metadata.last_write(|owned| owned.spec.is_some()),
        location,
    }
}

#[derive(Deserialize)]
pub(super) struct SliceObject {
    metadata: Metadata,
    /// Unlike for a Service, the API server stores port numbers here that do not fit into a `u16`.
    ports: Option<Vec<Port<i64>>>,
    endpoints: Option<Vec<EndpointEntry>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EndpointEntry {
    addresses: Vec<String>,
    conditions: Conditions,
    target_ref: Option<TargetRef>,
    node_name: Option<String>,
}

#[derive(Default, Deserialize)]
struct Conditions {
    ready: Option<bool>,
    serving: Option<bool>,
    terminating: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TargetRef {
    kind: String,
    namespace: Option<String>,
    name: String,
}

pub(super) fn slice(object: SliceObject) -> EndpointSlice {
    let SliceObject { mut metadata, ports, endpoints } = object;
    let ports = ports.into_iter().flatten();
    let endpoints = endpoints.into_iter().flatten().filter_map(|entry| {
        let pod = entry.target_ref.filter(|target| target.kind == "Pod");
        Some(Endpoint {
            address: entry.addresses.first()?.parse().ok()?,
            ready: entry.conditions.ready.unwrap_or(true),
            serves_while_terminating: entry.conditions.serving.unwrap_or(true)
                && entry.conditions.terminating.unwrap_or(false),
            pod: pod.map(|pod| {
                ObjectRef::new(
                    pod.namespace.unwrap_or_else(|| metadata.namespace.clone()),
                    pod.name,
                )
            }),
            node: entry.node_name,
        })
    });
    EndpointSlice {
        endpoints: endpoints.collect(),
        ports: ports
            .filter_map(|p| Some(ContainerPort { port: p.port?.try_into().ok()?, name: p.name }))
            .collect(),
        last_written: metadata.last_write(|_| true).and_then(|write| write.at),
        service: metadata.labels.remove(EndpointSlice::SERVICE_LABEL).unwrap_or_default(),
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PolicySpec {
    pod_selector: Selector,
    policy_types: Vec<String>,
    ingress: Vec<IngressRule>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct IngressRule {
    ports: Vec<PolicyPort>,
    from: Vec<Peer>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PolicyPort {
    protocol: Option<String>,
    port: Option<PortRef>,
    end_port: Option<u16>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Peer {
    ip_block: Option<IgnoredAny>,
    namespace_selector: Option<Selector>,
    pod_selector: Option<Selector>,
}

pub(super) fn policy(WithSpec { metadata, spec }: WithSpec<PolicySpec>) -> Option<NetworkPolicy> {
    if !spec.policy_types.is_empty() && !spec.policy_types.iter().any(|kind| kind == "Ingress") {
        return None;
    }
    let allowed_ingress = spec.ingress.into_iter().flat_map(|mut rule| {
        let kinds = rule
            .from
            .iter()
            .map(|peer| if peer.ip_block.is_some() { Sources::Addresses } else { Sources::Pods });
        let admits = kinds.max().unwrap_or(Sources::Anyone);
        let of_pods = rule.from.into_iter().filter(|peer| peer.ip_block.is_none());
        let from_pods: Vec<_> = of_pods
            .map(|peer| PodPeer {
                namespaces: peer.namespace_selector,
                pods: peer.pod_selector.unwrap_or_default(),
            })
            .collect();
        if rule.ports.is_empty() {
            rule.ports.push(PolicyPort::default());
        }
        let tcp = rule.ports.into_iter().filter(|p| p.protocol.as_ref().is_none_or(|p| p == "TCP"));
        tcp.map(move |p| AllowedIngress {
            port: p.port,
            end_port: p.end_port,
            admits,
            from_pods: from_pods.clone(),
        })
    });
    Some(NetworkPolicy {
        name: metadata.name,
        pods: spec.pod_selector,
        allowed_ingress: allowed_ingress.collect(),
        location: None,
    })
}
