//! Detects the cluster's provider, and the tunnel through which the API server reaches pods.

use super::{query::Query, watch::Watches};
use crate::{
    model::{Namespaces, Provider, Tunnel},
    source::reduce::Object,
};

pub fn provider(version: &str, namespaces: Option<&Namespaces>) -> Option<Provider> {
    let system = namespaces.and_then(|namespaces| namespaces.get("kube-system"));
    if version.contains("-gke.") {
        Some(Provider::Gke)
    } else if version.contains("-eks-") {
        Some(Provider::Eks)
    } else {
        system?.labels.contains_key("kubernetes.azure.com/managedby").then_some(Provider::Aks)
    }
}

pub fn tunnel(version: &str, watches: &Watches) -> Tunnel {
    if version.contains("+k3s") || version.contains("+rke2") {
        return Tunnel::K3s;
    }
    let mut agents = Vec::new();
    for query in Query::konnectivity_agents() {
        let Ok(objects) = watches.read(&query, Clone::clone) else {
            return Tunnel::Unknown;
        };
        for object in objects.into_values() {
            if let Object::Pod(pod) = object
                && !agents.contains(&pod)
            {
                agents.push(pod);
            }
        }
    }
    if agents.is_empty() { Tunnel::None } else { Tunnel::Konnectivity(agents) }
}
