//! The fix for a control plane that cannot reach a pod.

use crate::{
    model::{Command, Fix, Provider, Snapshot},
    resolve::Target,
};

pub fn fix(snapshot: &Snapshot, target: &Target) -> Fix {
    let port = target.address.port;
    let advice = format!(
        "Let the control plane reach TCP port {port}, which is the pod's port and not the Service's, in \
         firewalls and NetworkPolicies."
    );
    let open_port = match snapshot.provider.or_else(|| provider_of_node(target.node.as_deref()?)) {
        Some(provider) => {
            let (values, command) = firewall_rule(provider, port);
            Fix::say(format!("{advice} {values}")).then_run(command)
        }
        None => Fix::say(advice),
    };
    open_port.then_say(
        "Or move the webhook to port 10250, which is usually open for the kubelet. Or, where the control \
         plane has no route to pods, run it with hostNetwork: true on a free port.",
    )
}

fn provider_of_node(name: &str) -> Option<Provider> {
    let prefixes = [("gke-", Provider::Gke), ("gk3-", Provider::Gke), ("aks-", Provider::Aks)];
    prefixes.into_iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, provider)| provider)
}

/// Where the user finds the values of the command's variables, and the command.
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
