//! What the cluster shows of a fault's likely cause. Each hint is a sentence of evidence.

use super::case::{Case, Replica};
use crate::{
    model::{Code, Link, Mesh, Status, text},
    tls::CertInfo,
};

const KUBELET_PORT: u16 = 10250;

pub fn for_replica(case: &Case, replica: &Replica, code: Code) -> Vec<String> {
    // Some network plugins reject what a policy does not allow, and others drop it.
    let may_be_blocked = code.is_failure_to_connect() || code == Code::ControlPlaneUnreachable;
    let some_server_answers = code.link() >= Some(Link::Tls);
    let hints = [
        may_be_blocked.then(|| case.policy_effect(replica).map(|e| e.described())).flatten(),
        may_come_from_mesh(code).then(|| mesh(replica)).flatten(),
        some_server_answers.then(|| kubelet(replica)).flatten(),
        (code == Code::CertUntrusted).then(|| bundle_age(case, replica)).flatten(),
        (code == Code::ConnectionRefused).then(|| undeclared_port(replica)).flatten(),
        other_workload(replica, &case.replicas),
        restarts(replica),
    ];
    hints.into_iter().flatten().collect()
}

/// A service mesh may close a connection that has no mesh certificate, or present its own
/// certificate instead of the webhook's.
pub fn may_come_from_mesh(code: Code) -> bool {
    code.breaks(Link::Tls) || code == Code::ConnectionClosed
}

fn mesh(replica: &Replica) -> Option<String> {
    let proxy = match replica.mesh()? {
        Mesh::Sidecar { container, .. } => format!("The mesh sidecar {container}"),
        Mesh::Ambient => "Istio's ambient mesh".into(),
    };
    let port = replica.target.address.port;
    Some(format!("{proxy} intercepts port {port}, and the API server is not a member of the mesh."))
}

fn kubelet(replica: &Replica) -> Option<String> {
    let node = replica.target.node.as_deref().unwrap_or_default();
    let names_node = replica.refused_certificate().is_some_and(|leaf| {
        leaf.subject.contains("system:node:") || leaf.names.iter().any(|name| name == node)
    });
    let on_node = replica.pod.is_some_and(|pod| pod.host_network);
    (replica.target.address.port == KUBELET_PORT && (names_node || on_node))
        .then(|| "The kubelet answers on port 10250 of this address, not the webhook. Move the webhook to another port.".into())
}

/// The newest CA of the bundle, and the refused certificate.
fn ca_and_leaf<'a>(replica: &Replica<'a>) -> Option<(CertInfo, &'a CertInfo)> {
    let newest = replica.target.call.trust.anchors().into_iter().max_by_key(|ca| ca.not_before)?;
    Some((newest, replica.refused_certificate()?))
}

/// The pod serves a certificate from before the CA was replaced.
pub fn serves_outdated_certificate(replica: &Replica) -> bool {
    replica.pod.is_some()
        && ca_and_leaf(replica).is_some_and(|(ca, leaf)| leaf.not_before < ca.not_before)
}

fn bundle_age(case: &Case, replica: &Replica) -> Option<String> {
    let (ca, leaf) = ca_and_leaf(replica)?;
    let dates = format!(
        "The served certificate dates from {} and the caBundle's CA from {}",
        leaf.not_before, ca.not_before
    );
    Some(match case.webhook.configuration.managers.first() {
        _ if serves_outdated_certificate(replica) => {
            format!("{dates}: the certificate is older, so the pod has not reloaded it.")
        }
        Some(manager) => format!("{dates}. The configuration was last written by {manager}."),
        None => format!("{dates}."),
    })
}

fn undeclared_port(replica: &Replica) -> Option<String> {
    let (ports, port) = (replica.pod?.named_ports(), replica.target.address.port);
    (!ports.has(port)).then(|| {
        format!("The Service targets port {port}, and the pod declares {}.", ports.described())
    })
}

fn other_workload(replica: &Replica, all: &[Replica]) -> Option<String> {
    let working = all.iter().filter(|other| other.status() == Status::Healthy);
    let healthy_workloads: Vec<_> =
        working.filter_map(|other| other.pod?.workload.as_ref()).collect();
    let this_workload = replica
        .pod?
        .workload
        .as_ref()
        .filter(|this_workload| !healthy_workloads.contains(this_workload))?;
    Some(format!(
        "This pod belongs to {this_workload} and the working ones to {}: the Service's selector catches another workload.",
        healthy_workloads.first()?
    ))
}

fn restarts(replica: &Replica) -> Option<String> {
    let pod = replica.pod.filter(|pod| pod.restarts > 0)?;
    Some(format!("Pod {} has had {}.", pod.id.name, text::count(pod.restarts as usize, "restart")))
}
