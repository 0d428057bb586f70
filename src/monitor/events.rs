//! What the scheduler tells the state, and what the state asks for in return.

use std::{fmt, sync::Arc};

use super::{
    call_counters::Sampled,
    no_report::NoReport,
    schedule::Probed,
    test_rounds::{RoundRequest, RoundResult},
};
use crate::{
    client::ClientError,
    model::{Report, Status, WebhookReport},
    resolve::Target,
    source::{cluster::ClusterUpdate, refused::RefusedWorkloads},
};

pub enum MonitorEvent {
    Cluster(ClusterUpdate),
    Probed(Probed),
    Sampled(Sampled),
    RefusedWorkloads(RefusedWorkloads),
    TestRound(RoundResult),
    /// The task has panicked. It will be started again.
    TaskDied(Task),
    TimeToPublish {
        running_tasks: usize,
    },
}

pub enum Transition {
    BackendAdded {
        id: u64,
        webhook: String,
        target: Arc<Target>,
    },
    BackendRemoved(u64),
    /// Something has changed that may change the result of its probe.
    BackendChanged(u64),
    ProbeObjectProvedValid(u64),
    ProbesPerPathTest(u64),
    TestRoundDue(Box<RoundRequest>),
    /// The next report should not wait for its usual time.
    VerdictMayHaveChanged,
    StatusChanged {
        report: Arc<WebhookReport>,
        before: Option<Status>,
    },
    ContactLost(ClientError),
    ContactRegained,
    FirstCheckFinished {
        webhooks: usize,
    },
    Report(Result<Arc<Report>, NoReport>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    FollowCluster,
    FollowWorkloads,
    ReadCounters,
    TestRound,
    Probe(u64),
}

impl MonitorEvent {
    /// The task that this event shows to be working.
    pub fn sender(&self) -> Option<Task> {
        match self {
            Self::Cluster(_) => Some(Task::FollowCluster),
            Self::Probed(probed) => Some(Task::Probe(probed.backend)),
            Self::Sampled(_) => Some(Task::ReadCounters),
            Self::RefusedWorkloads(_) => Some(Task::FollowWorkloads),
            Self::TestRound(_) => Some(Task::TestRound),
            Self::TaskDied(_) | Self::TimeToPublish { .. } => None,
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FollowCluster => "the watch of the cluster",
            Self::FollowWorkloads => "the watch of the workloads",
            Self::ReadCounters => "the reader of the API server's metrics",
            Self::TestRound => "a round of test writes",
            Self::Probe(_) => "a probe",
        })
    }
}
