//! Pods, their Events, and the pod templates of workloads.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    event_times::EventTimes,
    metadata::{Condition, Metadata},
};
use crate::model::{ApiResource, ContainerPort, Location, Mesh, Pod, PodWarning, Workload, text};

/// A mesh's proxy container, and the annotation that lists the inbound ports which bypass it.
const MESHES: [(&str, &str, PortList); 4] = [
    ("istio-proxy", "traffic.sidecar.istio.io/excludeInboundPorts", PortList::SinglePorts),
    ("linkerd-proxy", "config.linkerd.io/skip-inbound-ports", PortList::PortsAndRanges),
    ("kuma-sidecar", "traffic.kuma.io/exclude-inbound-ports", PortList::SinglePorts),
    (
        "consul-dataplane",
        "consul.hashicorp.com/transparent-proxy-exclude-inbound-ports",
        PortList::SinglePorts,
    ),
];

#[derive(Clone, Copy, PartialEq)]
enum PortList {
    SinglePorts,
    PortsAndRanges,
}

/// Istio's node agent puts this annotation on each pod that it intercepts.
const AMBIENT: &str = "ambient.istio.io/redirection";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PodObject {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    host_network: bool,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    volumes: Vec<Volume>,
}

/// A volume, or one source of a projected volume.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Volume {
    secret: Option<SecretSource>,
    projected: Option<Projected>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SecretSource {
    #[serde(alias = "secretName")]
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Projected {
    sources: Option<Vec<Volume>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    ports: Vec<Port>,
    restart_policy: String,
    readiness_probe: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    name: String,
    container_port: u16,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: String,
    reason: String,
    message: String,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    ready: bool,
    restart_count: u32,
    state: State,
    last_state: State,
}

impl ContainerStatus {
    fn stops(&self) -> u32 {
        let awaits_restart = self.state.terminated.is_some()
            || (self.state.waiting.is_some() && self.last_state.terminated.is_some());
        self.restart_count.saturating_add(awaits_restart.into())
    }
}

#[derive(Default, Deserialize)]
struct State {
    waiting: Option<StateDetails>,
    terminated: Option<StateDetails>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StateDetails {
    reason: String,
    message: String,
    exit_code: i32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WorkloadObject {
    api_version: String,
    kind: String,
    metadata: Metadata,
    spec: WorkloadSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkloadSpec {
    replicas: Option<u32>,
    template: PodObject,
}

/// The items of a list do not say what kind they are.
pub(super) fn template_of_listed(kind: &ApiResource, workload: WorkloadObject) -> Pod {
    let (api_version, kind) = (kind.api_version(), kind.kind.clone());
    template(WorkloadObject { api_version, kind, ..workload }, None)
}

pub(super) fn template(workload: WorkloadObject, location: Option<Location>) -> Pod {
    Pod {
        id: workload.metadata.id(),
        workload: Some(Workload::new(
            &workload.api_version,
            &workload.kind,
            &workload.metadata.name,
        )),
        replicas: workload.spec.replicas,
        why_not_ready: None,
        ..pod(workload.spec.template, location)
    }
}

pub(super) fn pod(
    PodObject { metadata, spec, status }: PodObject,
    location: Option<Location>,
) -> Pod {
    let sidecars = spec.init_containers.iter().filter(|c| c.restart_policy == "Always");
    let long_running: Vec<_> = spec.containers.iter().chain(sidecars).collect();
    let ports = long_running.iter().flat_map(|container| &container.ports);
    let mesh = MESHES.iter().find(|(proxy, ..)| long_running.iter().any(|c| c.name == *proxy));
    let terminating = metadata.deletion_timestamp.is_some();
    let passes_probes =
        status.conditions.iter().find(|c| c.r#type == "Ready" && c.status == "True");
    let ready = !terminating && passes_probes.is_some();
    let sidecar = mesh.map(|&(container, annotation, port_list)| {
        let listed = metadata.annotations.get(annotation).map_or("", String::as_str);
        let ports = |entry: &str| {
            let range = entry.split_once('-').filter(|_| port_list == PortList::PortsAndRanges);
            let (first, last) = range.unwrap_or((entry, entry));
            Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
        };
        let excluded_ports = listed.split(',').filter_map(ports).collect();
        Mesh::Sidecar { container, excluded_ports }
    });
    let is_ambient = metadata.annotations.get(AMBIENT).is_some_and(|value| value == "enabled");
    let projected = spec.volumes.iter().filter_map(|v| v.projected.as_ref()?.sources.as_ref());
    let secrets = spec.volumes.iter().chain(projected.flatten()).filter_map(|v| v.secret.as_ref());
    Pod {
        id: metadata.id(),
        workload: workload(&metadata),
        replicas: None,
        ports: ports
            .map(|p| ContainerPort { name: p.name.clone(), port: p.container_port })
            .collect(),
        mesh: sidecar.or(is_ambient.then_some(Mesh::Ambient)),
        mounted_secrets: secrets.map(|secret| secret.name.clone()).collect(),
        has_readiness_probe: long_running.iter().any(|c| c.readiness_probe.is_some()),
        ready_since: passes_probes
            .and_then(|ready| ready.last_transition_time.or(metadata.creation_timestamp)),
        not_ready_since: (status.conditions.iter())
            .find(|c| c.r#type == "Ready" && c.status != "True")
            .and_then(|unready| unready.last_transition_time),
        node: spec.node_name,
        address: status.pod_ip.parse().ok(),
        host_network: spec.host_network,
        ready,
        has_ended: terminating || ["Failed", "Succeeded"].contains(&status.phase.as_str()),
        why_not_ready: (!ready)
            .then(|| if terminating { "terminating".into() } else { why_not_ready(&status) }),
        restarts: status
            .container_statuses
            .iter()
            .fold(0, |sum, c| sum.saturating_add(c.restart_count)),
        stops: status
            .container_statuses
            .iter()
            .map(ContainerStatus::stops)
            .fold(0, u32::saturating_add),
        labels: metadata.labels,
        location,
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct EventObject {
    involved_object: Metadata,
    reason: String,
    message: String,
    #[serde(flatten)]
    times: EventTimes,
}

pub(super) fn warning(event: EventObject) -> PodWarning {
    PodWarning {
        pod: event.involved_object.name,
        reason: text::excerpt(&event.reason, 100),
        message: text::excerpt(&event.message, 400),
        last_seen: event.times.last(),
    }
}

fn workload(metadata: &Metadata) -> Option<Workload> {
    let owner = metadata.owner_references.first()?;
    // A Deployment names its ReplicaSets after itself and the template's hash.
    let hash = metadata.labels.get("pod-template-hash").filter(|_| owner.kind == "ReplicaSet");
    Some(match hash.and_then(|hash| owner.name.strip_suffix(&format!("-{hash}"))) {
        Some(deployment) => Workload::new(&owner.api_version, "Deployment", deployment),
        None => Workload::new(&owner.api_version, &owner.kind, &owner.name),
    })
}

fn why_not_ready(status: &Status) -> String {
    let failed =
        |kind: &str| status.conditions.iter().find(|c| c.r#type == kind && c.status != "True");
    let sentence = |reason: &str, message: &str| {
        text::excerpt(format!("{reason}: {message}").trim_end_matches([':', ' ']), 300)
    };
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses);
    if let Some(unscheduled) = failed("PodScheduled") {
        sentence(&unscheduled.reason, &unscheduled.message)
    } else if !status.reason.is_empty() {
        sentence(&status.reason, &status.message)
    } else if let Some(container) = containers.filter(|c| !c.ready).find_map(container_state) {
        container
    } else if let Some(unready) = failed("Ready").filter(|c| !c.reason.is_empty()) {
        sentence(&unready.reason, &unready.message)
    } else if status.phase == "Running" {
        "running, but not ready".into()
    } else {
        status.phase.clone()
    }
}

fn container_state(container: &ContainerStatus) -> Option<String> {
    let waiting = container.state.waiting.as_ref().map(|details| {
        // For a crash loop, the message says only how long the back-off is.
        match details.message.is_empty() || details.reason == "CrashLoopBackOff" {
            true => format!("is in {}", details.reason),
            false => format!("is in {} ({})", details.reason, text::excerpt(&details.message, 300)),
        }
    });
    let ended = container.state.terminated.as_ref().or(container.last_state.terminated.as_ref());
    let ended = ended.map(|details| {
        let restarts = text::count(container.restart_count as usize, "restart");
        format!("last ended with {} (exit {}, {restarts})", details.reason, details.exit_code)
    });
    let facts: Vec<_> = waiting.into_iter().chain(ended).collect();
    (!facts.is_empty()).then(|| format!("container {} {}", container.name, facts.join(" and ")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn reduced(object: Value) -> Pod {
        pod(serde_json::from_value(object).unwrap(), None)
    }

    #[test]
    fn says_why_a_pod_is_not_ready() {
        let killed = json!({"name": "hook", "restartCount": 7, "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}});
        let unplaced = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no nodes"});
        let cases = [
            (
                json!({"containerStatuses": [killed]}),
                "container hook is in CrashLoopBackOff and last ended with OOMKilled (exit 137, 7 restarts)",
            ),
            (json!({"conditions": [unplaced]}), "Unschedulable: no nodes"),
            (json!({"phase": "Failed", "reason": "Evicted"}), "Evicted"),
            (json!({"phase": "Running"}), "running, but not ready"),
        ];
        for (status, why_not_ready) in cases {
            assert_eq!(
                reduced(json!({"status": status})).why_not_ready.as_deref(),
                Some(why_not_ready)
            );
        }
    }

    #[test]
    fn sees_the_deployment_and_a_native_mesh_sidecar() {
        let pod = reduced(json!({
            "metadata": {"labels": {"pod-template-hash": "6d5f"},
                "annotations": {"traffic.sidecar.istio.io/excludeInboundPorts": "80, 9443"},
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "hook-6d5f"}]},
            "spec": {"initContainers": [{"name": "istio-proxy", "restartPolicy": "Always"}]}}));
        assert_eq!(pod.workload, Some(Workload::new("apps/v1", "Deployment", "hook")));
        assert_eq!(
            pod.mesh,
            Some(Mesh::Sidecar {
                container: "istio-proxy",
                excluded_ports: vec![80..=80, 9443..=9443]
            })
        );
    }

    #[test]
    fn linkerd_skips_a_range_of_ports() {
        let pod = reduced(
            json!({"metadata": {"annotations": {"config.linkerd.io/skip-inbound-ports": "25,9000-9443"}},
            "spec": {"containers": [{"name": "linkerd-proxy"}]}}),
        );

        assert_eq!(
            [25, 9000, 9443, 9444].map(|port| pod.mesh_on(port).is_some()),
            [false, false, false, true]
        );
    }
}
