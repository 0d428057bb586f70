//! The fix for a pod that the API server cannot reach, by the cause that the cluster shows.

use jiff::SignedDuration;

use super::{
    case::{Case, Replica},
    firewall,
};
use crate::model::{Clue, Code, Command, Fault, Fix, Link, Mesh, Tunnel, text};

/// A server that is still starting after this long has another problem.
const NEWLY_READY: SignedDuration = SignedDuration::from_mins(2);

/// `None` if nothing points to one cause.
pub fn fix(case: &Case, replica: &Replica, fault: &Fault) -> Option<Fix> {
    let port = replica.target.address.port;
    let policy = || {
        let effect = case.policy_effect(replica)?;
        effect.blocks_api_server().then(|| effect.fix())
    };
    match fault.clue {
        Some(Clue::LargePacketsLost) => Some(Fix::say(
            "Lower the MTU of the pod network, so that a full packet and the overlay's or the VPN's \
             header fit on the path to the pod's node.",
        )),
        Some(Clue::OnlyPodAddressWorks) => Some(Fix::say(
            "The API server reaches the pod by its address, but not through the Service's cluster IP. \
             Check kube-proxy on the control plane's nodes, or start the API server with \
             --enable-aggregator-routing.",
        )),
        Some(Clue::AnswersOnLoopback) => policy().or(Some(Fix::say(format!(
            "Have the server listen on all addresses, as 0.0.0.0:{port} or :{port}, and not on 127.0.0.1."
        )))),
        _ if fault.code == Code::ControlPlaneUnreachable => {
            policy().or_else(|| tunnel(case, fault, port)).or(Some(firewall::fix(case.snapshot, replica.target, fault)))
        }
        _ if fault.code == Code::ConnectTimeout => policy(),
        _ if fault.code == Code::TunnelUnavailable => tunnel(case, fault, port),
        _ => None,
    }
}

fn tunnel(case: &Case, fault: &Fault, port: u16) -> Option<Fix> {
    let is_down = fault.code == Code::TunnelUnavailable;
    case.webhook.service()?;
    match &case.snapshot.tunnel {
        Tunnel::None | Tunnel::Unknown => None,
        Tunnel::K3s if is_down => Some(Fix::say(format!(
            "The tunnel of k3s answers 502 whenever it cannot connect. Check that the server listens on \
             port {port}, and then the log of the k3s or rke2 agent on the pod's node."
        ))),
        Tunnel::K3s => Some(Fix::say(format!(
            "Check that the server listens on 0.0.0.0:{port}, and that the pod network works from the \
             server nodes to the pod's node; flannel's VXLAN needs UDP port 8472. Only with \
             --egress-selector-mode=pod or cluster do calls to pods go through the tunnel of k3s."
        ))),
        Tunnel::Konnectivity(agents) => {
            let ready = agents.iter().filter(|agent| agent.ready).count();
            let advice = match is_down || ready == 0 {
                true => "Check their logs, and their connection to the control plane:".into(),
                false => format!(
                    "No cloud firewall rule for the control plane helps. Check that pods on their nodes \
                     can reach port {port} of the webhook's pod:"
                ),
            };
            let agents_state =
                format!("{ready} of {}", text::count(agents.len(), "konnectivity agent"));
            let is_aks = agents.iter().any(|agent| agent.labels.contains_key("app"));
            let label =
                if is_aks { "app=konnectivity-agent" } else { "k8s-app=konnectivity-agent" };
            let list = Command::kubectl(&["get", "pods", "-o", "wide", "-l", label]);
            let explanation = format!(
                "The API server's calls come through konnectivity. Ready: {agents_state}. {advice}"
            );
            Some(Fix::say(explanation).then_run(list.in_namespace("kube-system")))
        }
    }
}

/// Returns the fix for a connection that a service mesh may have closed.
pub fn mesh_fix(replica: &Replica, code: Code) -> Option<Fix> {
    let is_cut = code == Code::ConnectionClosed || (code.breaks(Link::Tls) && code.can_hang());
    let port = replica.target.address.port;
    let permissive =
        format!("a PeerAuthentication whose portLevelMtls makes port {port} PERMISSIVE");
    replica.mesh().filter(|_| is_cut).map(|mesh| {
        Fix::say(match mesh {
            Mesh::Ambient => format!("If the mesh's mutual TLS is STRICT, give the pod {permissive}."),
            Mesh::Sidecar { .. } => format!(
                "Exclude port {port} from the mesh's inbound ports, or with Istio give the pod {permissive}."
            ),
        })
    })
}

/// Without a readiness probe, a pod gets calls as soon as its container has started.
pub fn still_starting(case: &Case, replica: &Replica) -> Option<Fix> {
    let pod = replica.pod?;
    let age = case.now.duration_since(pod.ready_since?);
    let port = replica.target.address.port;
    let why = match pod.has_readiness_probe {
        true => "its readinessProbe may not cover this port",
        false => "it has no readinessProbe",
    };
    (age < NEWLY_READY).then(|| {
        Fix::say(format!(
            "The pod has only just become Ready, and {why}, so it may not listen yet. Give it a \
             readinessProbe on port {port}, and for now check again with --wait 2m."
        ))
    })
}
