//! The fix for a firewall between the control plane and a pod.

use crate::{
    model::{Clue, Command, Fault, Fix, Provider, Snapshot, Tunnel},
    resolve::Target,
};

/// The ports that managed clusters open to their control plane by default.
const USUALLY_OPEN: [u16; 2] = [443, 10250];

pub fn fix(snapshot: &Snapshot, target: &Target, fault: &Fault) -> Fix {
    let port = target.address.port;
    let advice = format!(
        "Let the control plane reach TCP port {port}, which is the pod's port and not the Service's, in \
         firewalls and NetworkPolicies."
    );
    // A cloud firewall drops packets instead of refusing connections, and it does not affect calls
    // that go through a tunnel.
    let looks_like_cloud_firewall = fault.clue == Some(Clue::PacketsDropped)
        && snapshot.tunnel == Tunnel::None
        && target.pod.is_some()
        && !USUALLY_OPEN.contains(&port);
    let provider = snapshot.provider.or_else(|| provider_of_node(target.node.as_deref()?));
    let open_port = match provider.filter(|_| looks_like_cloud_firewall) {
        Some(provider) => {
            let (values, command) = firewall_rule(provider, port);
            Fix::say(format!("{advice} {values}")).then_run(command)
        }
        None => Fix::say(advice),
    };
    open_port.then_say(
        "Or move the server to port 10250, which is usually open for the kubelet. Or, where the control \
         plane has no route to pods, run it with hostNetwork: true on a free port. If connections open \
         and then stall, check the MTU of the pod network.",
    )
}

fn provider_of_node(name: &str) -> Option<Provider> {
    let prefixes = [("gke-", Provider::Gke), ("gk3-", Provider::Gke), ("aks-", Provider::Aks)];
    prefixes.into_iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, provider)| provider)
}

/// Returns a sentence that says where to find the values of the command's variables, and the
/// command.
fn firewall_rule(provider: Provider, port: u16) -> (&'static str, Command) {
    match provider {
        Provider::Gke => (
            "On GKE, with the values of the cluster's own gke-…-master rule:",
            Command::cloud("gcloud", &["compute", "firewall-rules", "create"])
                .arg(format!("control-plane-to-webhook-{port}"))
                .flag_from_variable("--network", "NETWORK")
                .flag_from_variable("--source-ranges", "CONTROL_PLANE_CIDR")
                .flag_from_variable("--target-tags", "NODE_TAG")
                .args(&["--allow", &format!("tcp:{port}")]),
        ),
        Provider::Eks => (
            "On EKS, with the security groups of the nodes and the cluster:",
            Command::cloud("aws", &["ec2", "authorize-security-group-ingress"])
                .flag_from_variable("--group-id", "NODE_SG")
                .flag_from_variable("--source-group", "CLUSTER_SG")
                .args(&["--protocol", "tcp", "--port"])
                .arg(port),
        ),
        Provider::Aks => (
            "On AKS, in the network security group of the nodes' subnet:",
            Command::cloud("az", &["network", "nsg", "rule", "create"])
                .flag_from_variable("--resource-group", "GROUP")
                .flag_from_variable("--nsg-name", "NSG")
                .args(&[
                    "--name",
                    &format!("webhook-{port}"),
                    "--priority",
                    "500",
                    "--protocol",
                    "Tcp",
                ])
                .flag_from_variable("--source-address-prefixes", "CONTROL_PLANE_CIDR")
                .arg("--destination-port-ranges")
                .arg(port),
        ),
    }
}
