//! Whether a workload lacks pods, and the Events of its controller.

use serde::Deserialize;
use serde_json::Value;

use super::{
    event_times::EventTimes,
    metadata::{Condition, Metadata, OwnerReference},
};
use crate::model::{
    CreateFailure, FailedCreate, Owner, PodNeed, Workload, WorkloadKind, WorkloadState, group_of,
    text,
};

/// Messages are cut to this length, because a denial can be of any length. The webhook's name and the
/// cause come near the start, so they are kept.
const LONGEST_MESSAGE: usize = 1500;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ObservedWorkload {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

/// The fields of all kinds of workload. Each has some of them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Option<u32>,
    pod_management_policy: String,
    parallelism: Option<u32>,
    completions: Option<u32>,
    suspend: bool,
    paused: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    replicas: u32,
    available_replicas: u32,
    current_number_scheduled: u32,
    desired_number_scheduled: u32,
    /// A number in a Job, and a list in a CronJob.
    active: Value,
    succeeded: u32,
    failed: u32,
    conditions: Vec<Condition>,
}

impl Status {
    fn has(&self, condition: &str) -> bool {
        self.conditions.iter().any(|own| own.r#type == condition && own.status == "True")
    }
}

pub(super) fn state(kind: WorkloadKind, object: ObservedWorkload) -> WorkloadState {
    let ObservedWorkload { metadata, spec, status } = &object;
    let failure = status.conditions.iter().find(|condition| {
        matches!(
            (condition.status.as_str(), condition.reason.as_str()),
            ("True", "FailedCreate") | ("False", "ReplicaSetCreateError")
        )
    });
    let pods = pods(kind, spec, status);
    let lacks_pods = match kind {
        // During a rollout, its old pods still count. While it is paused, its conditions are not updated.
        WorkloadKind::Deployment if !spec.paused => failure.is_some(),
        _ => pods.is_none_or(|(has, wants)| has < wants),
    };
    let is_idle = spec.suspend || metadata.deletion_timestamp.is_some();
    let resource = kind.resource();
    WorkloadState {
        namespace: metadata.namespace.clone(),
        own: Owner {
            workload: Workload::new(&resource.api_version(), &resource.kind, &metadata.name),
            uid: metadata.uid.clone(),
        },
        owner: (metadata.owner_references.iter())
            .min_by_key(|reference| !reference.controller)
            .filter(|reference| reference.kind != "Namespace")
            .map(owner),
        need: if lacks_pods && !is_idle { need(kind, &object) } else { PodNeed::None },
        pods,
        failure: failure.map(|condition| CreateFailure {
            message: text::excerpt(&condition.message, LONGEST_MESSAGE),
            first: condition.last_transition_time,
            last: None,
        }),
    }
}

fn owner(reference: &OwnerReference) -> Owner {
    let OwnerReference { api_version, kind, name, uid, .. } = reference;
    Owner { workload: Workload::new(api_version, kind, name), uid: uid.clone() }
}

fn pods(kind: WorkloadKind, spec: &Spec, status: &Status) -> Option<(u32, u32)> {
    Some(match kind {
        WorkloadKind::CronJob => return None,
        WorkloadKind::DaemonSet => {
            (status.current_number_scheduled, status.desired_number_scheduled)
        }
        WorkloadKind::Job => {
            let active = status.active.as_u64().and_then(|n| n.try_into().ok()).unwrap_or(0);
            // Without `completions`, the first success ends the need for new pods.
            let left = match (spec.completions, status.succeeded) {
                (Some(completions), succeeded) => completions.saturating_sub(succeeded),
                (None, 0) => u32::MAX,
                (None, _) => 0,
            };
            (active, spec.parallelism.unwrap_or(1).min(left))
        }
        WorkloadKind::Deployment
        | WorkloadKind::StatefulSet
        | WorkloadKind::ReplicationController
        | WorkloadKind::ReplicaSet => (status.replicas, spec.replicas.unwrap_or(1)),
    })
}

/// For a workload that has fewer pods than it wants.
fn need(
    kind: WorkloadKind,
    ObservedWorkload { metadata, spec, status }: &ObservedWorkload,
) -> PodNeed {
    let unclear = PodNeed::Unclear { status_changed: metadata.last_write_to("status") };
    let has_had_pods = status.succeeded > 0 || status.failed > 0;
    let has_ended = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"]
        .iter()
        .any(|name| status.has(name));
    let waits_for_a_pod =
        spec.pod_management_policy != "Parallel" && status.available_replicas < status.replicas;
    match kind {
        WorkloadKind::Job if status.has("Failed") && !has_had_pods => PodNeed::GaveUp,
        WorkloadKind::Job if has_ended => PodNeed::None,
        WorkloadKind::Job if status.failed > 0 => unclear,
        WorkloadKind::StatefulSet if waits_for_a_pod => unclear,
        WorkloadKind::CronJob => unclear,
        _ => PodNeed::Now,
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ControllerEvent {
    involved_object: OwnerReference,
    message: String,
    #[serde(flatten)]
    times: EventTimes,
}

pub(super) fn failed_create(event: ControllerEvent) -> FailedCreate {
    let about = event.involved_object;
    FailedCreate {
        kind: WorkloadKind::of(group_of(&about.api_version), &about.kind),
        uid: about.uid,
        failure: CreateFailure {
            message: text::excerpt(&event.message, LONGEST_MESSAGE),
            first: event.times.first(),
            last: event.times.last(),
        },
    }
}
