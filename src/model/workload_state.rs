//! Whether a workload has the pods that it wants, and what its controller says if it does not.

use jiff::Timestamp;

use super::{names::ApiResource, objects::Workload};

/// Each kind is listed before the kinds that it can own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WorkloadKind {
    Deployment,
    CronJob,
    StatefulSet,
    DaemonSet,
    ReplicationController,
    ReplicaSet,
    Job,
}

impl WorkloadKind {
    pub const ALL: [Self; 7] = [
        Self::Deployment,
        Self::CronJob,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::ReplicationController,
        Self::ReplicaSet,
        Self::Job,
    ];

    pub fn resource(self) -> ApiResource {
        let (group, kind) = match self {
            Self::Deployment => ("apps", "Deployment"),
            Self::CronJob => ("batch", "CronJob"),
            Self::StatefulSet => ("apps", "StatefulSet"),
            Self::DaemonSet => ("apps", "DaemonSet"),
            Self::ReplicationController => ("", "ReplicationController"),
            Self::ReplicaSet => ("apps", "ReplicaSet"),
            Self::Job => ("batch", "Job"),
        };
        ApiResource::new(group, "v1", &format!("{}s", kind.to_lowercase()), kind, true)
    }

    pub fn of(group: &str, kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|own| {
            let resource = own.resource();
            resource.group == group && resource.kind == kind
        })
    }
}

/// A direct or indirect owner of pods. The uid tells it apart from an earlier object of the same name.
#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub workload: Workload,
    pub uid: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadState {
    pub namespace: String,
    pub own: Owner,
    pub owner: Option<Owner>,
    pub need: PodNeed,
    /// How many pods it has, and how many it wants. A CronJob has no such numbers.
    pub pods: Option<(u32, u32)>,
    /// The failure that its status conditions report. Only some kinds have such a condition.
    pub failure: Option<CreateFailure>,
}

/// Whether a controller is trying to create something.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PodNeed {
    /// It has its pods, or it is suspended, finished or being deleted.
    None,
    Now,
    /// It may be waiting on purpose: for a pod to become ready, after a pod has failed, or for its
    /// schedule. Only a refusal after this last change of its status shows that it is trying.
    Unclear {
        status_changed: Option<Timestamp>,
    },
    /// A Job that has failed without ever having had a pod.
    GaveUp,
}

/// What a controller has recorded of a create that failed.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateFailure {
    pub message: String,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
}

/// An Event with the reason `FailedCreate`.
#[derive(Clone, Debug, PartialEq)]
pub struct FailedCreate {
    /// `None` for the controller of a custom kind.
    pub kind: Option<WorkloadKind>,
    pub uid: String,
    pub failure: CreateFailure,
}
