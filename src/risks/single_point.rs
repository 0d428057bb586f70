//! A fail-closed webhook on core resources that one restart or one drain takes down.

use std::sync::Arc;

use crate::model::{
    AdmissionWebhook, Code, Command, Finding, Fix, ObjectRef, Origin, Pod, Snapshot, text,
};

pub fn find(webhook: AdmissionWebhook<'_>, snapshot: &Snapshot) -> Option<Finding> {
    let on_core = webhook.admission.rules.iter().filter(|rule| rule.covers_group(""));
    let mut resources: Vec<_> = on_core.flat_map(|rule| &rule.resources).collect();
    let service = webhook.service().filter(|_| webhook.fails_closed() && !resources.is_empty())?;
    let (weakness, fix) =
        weakness(service, snapshot.services.get(service)?.known_pods(), snapshot.origin)?;
    resources.sort_by_key(|name| {
        (!name.starts_with('*'), !["pods", "nodes"].contains(&name.as_str()), *name)
    });
    resources.dedup();
    let covers_all = resources.iter().any(|name| ["*", "*/*"].contains(&name.as_str()));
    let resources = if covers_all { "all core resources".into() } else { text::list(resources, 4) };
    let message = format!("It fails closed on {resources}, and Service {service} has {weakness}.");
    Some(Finding::new(Code::SinglePointOfFailure, message, fix))
}

fn weakness(service: &ObjectRef, pods: &[Arc<Pod>], origin: Origin) -> Option<(String, Fix)> {
    let (first, others) = pods.split_first()?;
    let scalable =
        first.workload.as_ref().filter(|w| w.is_built_in(&["Deployment", "StatefulSet"]));
    if !others.is_empty() {
        let node =
            first.node.as_ref().filter(|_| others.iter().all(|pod| pod.node == first.node))?;
        let fix = "Spread the pods with topologySpreadConstraints on kubernetes.io/hostname.";
        return Some((format!("all its {} pods on node {node}", pods.len()), fix.into()));
    }
    let fix = match (origin, scalable) {
        (Origin::Files, Some(workload)) if first.replicas.unwrap_or(1) == 1 => {
            format!("Set replicas: 2 in {workload}, and add a PodDisruptionBudget.").into()
        }
        (Origin::Files, _) => return None,
        (Origin::Cluster, Some(workload)) => {
            Fix::say("If it supports that, run two replicas, and add a PodDisruptionBudget:")
                .then_run(Command::scale(&workload.object_name(&service.namespace), 1, 2))
        }
        (Origin::Cluster, None) => Code::SinglePointOfFailure.advice().into(),
    };
    Some(("one pod".into(), fix))
}
