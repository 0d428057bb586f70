//! Whether the NetworkPolicies of a pod let the API server's calls in.

use crate::model::{
    AllowedIngress, Code, Command, Finding, Fix, Namespace, ObjectName, Pod, PodPeer, ServicePort,
    ServiceState, Severity, Snapshot, Sources, Tunnel, text,
};

pub struct PolicyEffect<'a> {
    pod: &'a Pod,
    port: u16,
    policies: Vec<&'a str>,
    restriction: Restriction,
}

#[derive(Clone, Copy, PartialEq)]
enum Restriction {
    PortNotOpened,
    OnlyPods,
    NotKonnectivityAgents,
    /// The port is open only to some IP ranges, which may well be those of the control plane.
    OnlySomeAddresses,
}

/// `None` if no policy stands in the way.
pub fn effect<'a>(
    state: &'a ServiceState,
    pod: &'a Pod,
    port: u16,
    snapshot: &Snapshot,
) -> Option<PolicyEffect<'a>> {
    let policies = state.policies.iter().filter(|_| !pod.host_network);
    let selecting: Vec<_> = policies.filter(|policy| policy.pods.matches(&pod.labels)).collect();
    selecting.first()?;
    let rules =
        || selecting.iter().flat_map(|p| &p.allowed_ingress).filter(|rule| opens(rule, pod, port));
    let agents = match &snapshot.tunnel {
        Tunnel::Konnectivity(agents) => agents.iter().filter(|agent| !agent.host_network).collect(),
        Tunnel::None | Tunnel::K3s | Tunnel::Unknown => Vec::new(),
    };
    let is_admitted = |agent: &Pod| {
        rules().flat_map(|rule| &rule.from_pods).any(|peer| selects(peer, agent, pod, snapshot))
    };
    let restriction = match rules().map(|rule| rule.admits).max() {
        None => Restriction::PortNotOpened,
        Some(Sources::Anyone) => return None,
        Some(_) if !agents.is_empty() && agents.iter().all(|agent| is_admitted(agent)) => {
            return None;
        }
        // An ipBlock rule does not help the agents, because many network plugins never match pods
        // by IP address.
        Some(_) if !agents.is_empty() => Restriction::NotKonnectivityAgents,
        Some(Sources::Pods) => Restriction::OnlyPods,
        Some(Sources::Addresses) => Restriction::OnlySomeAddresses,
    };
    Some(PolicyEffect {
        pod,
        port,
        policies: selecting.iter().map(|p| &*p.name).collect(),
        restriction,
    })
}

/// Returns a finding if the NetworkPolicies in the manifests block the API server from every pod
/// template behind this Service port.
pub(super) fn in_manifests(
    state: &ServiceState,
    port: &ServicePort,
    snapshot: &Snapshot,
) -> Option<Finding> {
    let each =
        state.known_pods().iter().map(|pod| effect(state, pod, pod.port(&port.target)?, snapshot));
    let effects: Vec<_> = each.collect::<Option<_>>()?;
    let first = effects.first().filter(|_| effects.iter().all(PolicyEffect::blocks_api_server))?;
    let message = format!(
        "{} Where policies are enforced, the API server cannot call the webhook.",
        first.described()
    );
    // Only a closed port is an error. A port that is open only to pods may still work, because with a
    // tunnel such as konnectivity the API server's calls come from pods.
    let is_shut = effects.iter().all(|effect| effect.restriction == Restriction::PortNotOpened);
    let finding = Finding::new(Code::ControlPlaneUnreachable, message, first.advice() + ".");
    let severity =
        if is_shut && !snapshot.has_plugin_policies { Severity::Error } else { Severity::Warning };
    let of_plugin = snapshot.has_plugin_policies.then(|| {
        "These files also hold a network plugin's own policy, which may open the port.".into()
    });
    let policy = state.policies.iter().find(|policy| policy.name == first.first_policy());
    Some(
        finding
            .with_severity(severity)
            .with_evidence(of_plugin)
            .at(policy.and_then(|policy| policy.location.clone())),
    )
}

fn opens(rule: &AllowedIngress, pod: &Pod, port: u16) -> bool {
    rule.port.as_ref().is_none_or(|first| {
        pod.port(first)
            .is_some_and(|first| (first..=rule.end_port.unwrap_or(first)).contains(&port))
    })
}

fn selects(peer: &PodPeer, caller: &Pod, callee: &Pod, snapshot: &Snapshot) -> bool {
    let name = &caller.id.namespace;
    let in_namespace = peer.namespaces.as_ref().map_or(*name == callee.id.namespace, |selector| {
        match snapshot.namespaces.as_ref().and_then(|all| all.get(name)) {
            Some(namespace) => selector.matches(&namespace.labels),
            None => selector.matches(&Namespace::bare_labels(name)),
        }
    });
    in_namespace && peer.pods.matches(&caller.labels)
}

impl PolicyEffect<'_> {
    pub fn blocks_api_server(&self) -> bool {
        self.restriction != Restriction::OnlySomeAddresses
    }

    pub fn described(&self) -> String {
        let port = self.port;
        let effect = match self.restriction {
            Restriction::PortNotOpened => format!("selects the pod and does not open port {port}"),
            Restriction::OnlyPods => {
                format!("opens port {port} only to pods, and the API server is usually not one")
            }
            Restriction::NotKonnectivityAgents => format!(
                "does not open port {port} to the konnectivity agents in kube-system, from which the API \
                 server's calls come"
            ),
            Restriction::OnlySomeAddresses => format!(
                "opens port {port} only to some addresses. If they are the control plane's and not \
                 admitwatch's, only the probe is shut out"
            ),
        };
        format!("NetworkPolicy {} {effect}.", text::list(&self.policies, 4))
    }

    fn first_policy(&self) -> &str {
        self.policies.first().copied().unwrap_or_default()
    }

    fn advice(&self) -> String {
        let from = match self.restriction {
            Restriction::NotKonnectivityAgents => "from the konnectivity-agent pods of kube-system",
            Restriction::PortNotOpened | Restriction::OnlyPods | Restriction::OnlySomeAddresses => {
                "from the control plane, or from anywhere"
            }
        };
        format!(
            "Add an ingress rule to NetworkPolicy {} that allows TCP port {} {from}",
            self.first_policy(),
            self.port
        )
    }

    pub fn fix(&self) -> Fix {
        let policy = ObjectName::new(
            "networking.k8s.io",
            "NetworkPolicy",
            Some(&self.pod.id.namespace),
            self.first_policy(),
        );
        Fix::say(self.advice() + ":").then_run(Command::edit(&policy))
    }
}
