//! The writes that controllers must make before an object can move on, apart from creating pods.
//! Most of them leave no Event when they are refused.

use super::family::Family;
use crate::{
    gate,
    matching::Request,
    model::{ApiResource, Operation, Snapshot, WorkloadKind, json::text_at, without_repeats},
};

#[derive(Clone, PartialEq)]
pub struct ControllerWrite {
    pub request: Request,
    /// A sentence that says who needs the write.
    pub why: String,
    /// Nothing else is known to hold the object up, and a denial of this write would leave no trace.
    pub may_be_denied_unseen: bool,
}

pub fn of(family: &Family, snapshot: &Snapshot) -> Vec<ControllerWrite> {
    let request = |resource: &ApiResource, operation| Request {
        namespace: family.namespace().filter(|_| resource.namespaced).map(Into::into),
        ..Request::new(resource.clone(), operation)
    };
    let mut writes = Vec::new();
    if family.is_being_deleted() {
        for resource in held_resources(family, snapshot) {
            let own = Some(&family.object).filter(|_| resource == family.resource);
            writes.push(ControllerWrite {
                request: Request {
                    name: own.map(|own| text_at(own, "/metadata/name").into()).unwrap_or_default(),
                    object: own.cloned(),
                    old_object: own.cloned(),
                    ..request(&resource, Operation::Update)
                },
                why: format!(
                    "{} waits for the finalizers of {}, and removing one is an update.",
                    family.title(),
                    resource.plural
                ),
                may_be_denied_unseen: true,
            });
        }
        let of_workloads = family.workloads.iter().skip(usize::from(family.own_kind().is_some()));
        let of_workloads = of_workloads.filter_map(|state| {
            WorkloadKind::of(&state.own.workload.group, &state.own.workload.kind)
        });
        let pods = family.pods.first().filter(|_| family.resource != ApiResource::pods());
        for owned in
            of_workloads.map(WorkloadKind::resource).chain(pods.map(|_| ApiResource::pods()))
        {
            writes.push(ControllerWrite {
                request: request(&owned, Operation::Delete),
                why: format!("{} waits until its {} are deleted.", family.title(), owned.plural),
                may_be_denied_unseen: false,
            });
        }
        return without_repeats(writes);
    }
    for (kind, workload) in &family.unsettled {
        let has_claims = workload["spec"]["volumeClaimTemplates"][0].is_object();
        for (resource, operation) in of_controller(*kind, has_claims) {
            let why = format!(
                "The controller of {} {} has work left, which may take {} of {}.",
                kind.resource().kind,
                text_at(workload, "/metadata/name"),
                operation.as_str(),
                resource.plural
            );
            let is_scaling = *kind == WorkloadKind::Deployment && operation == Operation::Update;
            let may_be_denied_unseen = is_scaling && family.pods.iter().all(|pod| pod.ready);
            let request = request(&resource, operation);
            if !writes.iter().any(|known| known.request == request) {
                writes.push(ControllerWrite { request, why, may_be_denied_unseen });
            }
        }
    }
    writes
}

fn of_controller(kind: WorkloadKind, has_claims: bool) -> Vec<(ApiResource, Operation)> {
    use Operation::{Create, Delete, Update};
    let (pods, replica_sets) = (ApiResource::pods(), WorkloadKind::ReplicaSet.resource());
    let revisions =
        ApiResource::new("apps", "v1", "controllerrevisions", "ControllerRevision", true);
    let claims =
        ApiResource::new("", "v1", "persistentvolumeclaims", "PersistentVolumeClaim", true);
    match kind {
        WorkloadKind::Deployment => {
            vec![(replica_sets.clone(), Create), (replica_sets, Update), (pods, Delete)]
        }
        WorkloadKind::StatefulSet if has_claims => {
            vec![(claims, Create), (revisions, Create), (pods, Delete)]
        }
        WorkloadKind::StatefulSet | WorkloadKind::DaemonSet => {
            vec![(revisions, Create), (pods, Delete)]
        }
        WorkloadKind::ReplicaSet | WorkloadKind::ReplicationController => vec![(pods, Delete)],
        // A Job counts a pod as finished by removing a finalizer from it.
        WorkloadKind::Job => vec![(pods, Update)],
        WorkloadKind::CronJob => vec![(WorkloadKind::Job.resource(), Create)],
    }
}

/// The resources of the objects that still have finalizers.
fn held_resources(family: &Family, snapshot: &Snapshot) -> Vec<ApiResource> {
    let has_finalizers =
        family.object["metadata"]["finalizers"].as_array().is_some_and(|all| !all.is_empty());
    let is_true = |name| family.conditions().find(|c| c["type"] == name && c["status"] == "True");
    // "Some resources are remaining: pods. has 2 resource instances, widgets.example.com has 1 resource instances"
    let remaining = is_true("NamespaceContentRemaining")
        .filter(|_| is_true("NamespaceFinalizersRemaining").is_some());
    let listed = remaining.and_then(|condition| text_at(condition, "/message").split_once(": "));
    let names = listed
        .into_iter()
        .flat_map(|(_, list)| list.split(", "))
        .filter_map(|entry| entry.split(' ').next());
    let inside = names.filter_map(|name| {
        gate::resources_named(name, &snapshot.resources).into_iter().next().cloned()
    });
    inside.chain(has_finalizers.then(|| family.resource.clone())).collect()
}
