//! The fix for a control plane that cannot reach a pod.

use crate::{
    model::{Provider, Snapshot},
    resolve::Target,
};

pub(super) fn fix(snapshot: &Snapshot, target: &Target) -> String {
    let port = target.address.port;
    let node = target.node.as_deref().unwrap_or_default();
    let by_node_name = [("gke-", Provider::Gke), ("gk3-", Provider::Gke), ("aks-", Provider::Aks)];
    let named = by_node_name
        .into_iter()
        .find(|(prefix, _)| node.starts_with(prefix))
        .map(|(_, provider)| provider);
    let rule = match snapshot.environment.provider.or(named) {
        Some(Provider::Gke) => format!(
            " On GKE, with the values of the cluster's own gke-…-master rule:\n  gcloud compute firewall-rules create \
             control-plane-to-webhook-{port} --network \"$NETWORK\" --source-ranges \"$CONTROL_PLANE_CIDR\" \
             --target-tags \"$NODE_TAG\" --allow tcp:{port}"
        ),
        Some(Provider::Eks) => format!(
            " On EKS, with the security groups of the nodes and the cluster:\n  aws ec2 authorize-security-group-ingress \
             --group-id \"$NODE_SG\" --source-group \"$CLUSTER_SG\" --protocol tcp --port {port}"
        ),
        Some(Provider::Aks) => format!(
            " On AKS, in the network security group of the nodes' subnet:\n  az network nsg rule create --resource-group \
             \"$GROUP\" --nsg-name \"$NSG\" --name webhook-{port} --priority 500 --protocol Tcp --source-address-prefixes \
             \"$CONTROL_PLANE_CIDR\" --destination-port-ranges {port}"
        ),
        None => String::new(),
    };
    format!(
        "Let the control plane reach TCP port {port}, which is the pod's port and not the Service's, in firewalls and \
         NetworkPolicies.{rule}\nOr move the webhook to port 10250, which is usually open for the kubelet. Or, where the control \
         plane has no route to pods, run it with hostNetwork: true on a free port."
    )
}
