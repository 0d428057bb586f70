//! The writes that are needed to fix a fault, and whether a broken webhook would refuse them.

use crate::{
    matching::{self, Request},
    model::{
        ApiResource, Code, CommandWrite, Finding, Labels, Link, ObjectName, Operation, Snapshot,
        Webhook,
    },
    risks,
};

/// A write, and how a message describes it, such as "the restart".
pub type NeededWrite = (Request, &'static str);

/// The description of the first of these writes that one of the `broken` webhooks would refuse.
pub fn first_refused(
    writes: &[NeededWrite],
    broken: &[&Webhook],
    snapshot: &Snapshot,
) -> Option<&'static str> {
    let is_refused = |request: &Request| {
        let mut admission = broken.iter().filter_map(|webhook| webhook.as_admission());
        admission.any(|refuser| matching::decide(refuser, request, snapshot).may_call())
    };
    writes.iter().find(|(request, _)| is_refused(request)).map(|&(_, words)| words)
}

/// The writes that are needed to fix this fault of `webhook`.
pub fn writes(webhook: &Webhook, fault: &Finding, snapshot: &Snapshot) -> Vec<NeededWrite> {
    let Some(state) = snapshot.service_of(webhook) else { return Vec::new() };
    let Some(service) = state.known_service() else { return Vec::new() };
    let pod = state.known_pods().first().or(state.workloads_without_pods.first());
    // A product's objects mostly carry the labels of its pods, and a webhook that exempts itself by
    // a label exempts them all.
    let labels: &Labels = pod.map_or(&service.selector, |pod| &pod.labels);
    let request = |resource: ApiResource, operation| Request {
        namespace: resource.namespaced.then(|| service.id.namespace.clone()),
        ..Request::new(resource, operation).with_labels(labels)
    };
    let update = |object: &ObjectName| Request {
        name: object.name.clone(),
        ..request(resource_of(object), Operation::Update)
    };
    let workload = pod.and_then(|pod| pod.workload.as_ref());
    let new_pods = || {
        let user = workload.and_then(risks::pod_creator);
        let mut requests =
            vec![Request { user, ..request(ApiResource::pods(), Operation::Create) }];
        if workload.is_some_and(|workload| workload.is_built_in(&["Deployment"])) {
            let replica_sets = ApiResource::new("apps", "v1", "replicasets", "ReplicaSet", true);
            requests.extend(
                [Operation::Create, Operation::Update].map(|op| request(replica_sets.clone(), op)),
            );
        }
        requests.into_iter().map(|request| (request, "new pods of its own"))
    };
    let mut writes = Vec::new();
    for write in fault.fix.commands().filter_map(|command| command.write()) {
        match write {
            CommandWrite::Update(object) => writes.push((update(object), "this change")),
            CommandWrite::Scale(workload) => {
                let scale = Request { subresource: "scale".into(), ..update(workload) };
                writes.extend([(scale, "scaling it up")].into_iter().chain(new_pods()));
            }
            CommandWrite::Restart(workload) => {
                writes.extend([(update(workload), "the restart")].into_iter().chain(new_pods()));
            }
        }
    }
    let has_pods = !service.selector.is_empty();
    // Even if the fix has no command that writes, fixing a fault of the server takes a rollout of new pods.
    let is_in_server = fault.code.link() >= Some(Link::Tls)
        || fault.code.breaks(Link::Endpoints)
        || fault.code == Code::ConnectionRefused;
    if has_pods && is_in_server && writes.is_empty() {
        writes.extend(new_pods());
    }
    if has_pods && [Code::CertExpired, Code::CertNameMismatch].contains(&fault.code) {
        let secrets = ApiResource::new("", "v1", "secrets", "Secret", true);
        writes.push((request(secrets, Operation::Update), "a new certificate in its Secret"));
    }
    writes
}

/// Printed commands change only built-in kinds, whose plurals follow these two rules.
fn resource_of(object: &ObjectName) -> ApiResource {
    let kind = object.kind.to_lowercase();
    let plural = kind.strip_suffix('y').map_or(format!("{kind}s"), |stem| format!("{stem}ies"));
    ApiResource::new(&object.group, "v1", &plural, &object.kind, object.namespace.is_some())
}
