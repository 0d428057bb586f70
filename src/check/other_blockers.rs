//! Gathers the evidence on admission policies, and on the workloads that get no pods.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use jiff::Timestamp;

use super::api_server_calls::GatherOptions;
use crate::{
    assess::OtherBlockers,
    client::{Client, ClientError},
    model::{BoundPolicy, ListError, Report, Snapshot, Status, UnknownReason, Unlisted, text},
    progress::Progress,
    source::{cluster, refused::RefusedWorkloads},
    test_write::{self, PolicyTests, TestWriteMode},
    verdict::{self, Evidence},
};

/// Listing workloads and Events can be slow in a large cluster. They never close the gate, so the check
/// goes on without them after this long.
const WORKLOADS_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct BlockerEvidence {
    bindings: Vec<Arc<BoundPolicy>>,
    /// Where to look for blocked workloads: `Some(None)` means all namespaces, and `None` skips the search.
    workloads_in: Option<Option<String>>,
    test_writes: OnceLock<Vec<PolicyTests>>,
    refused: OnceLock<RefusedWorkloads>,
}

impl BlockerEvidence {
    pub fn of_policies(bindings: Vec<Arc<BoundPolicy>>) -> Self {
        Self { bindings, ..Self::default() }
    }

    pub fn with_workloads(self, namespace: Option<String>) -> Self {
        Self { workloads_in: Some(namespace), ..self }
    }

    pub fn knowing(self, refused: RefusedWorkloads) -> Self {
        Self { refused: refused.into(), ..self }
    }

    pub async fn read_workloads(&self, client: &Client) {
        let Some(namespace) = &self.workloads_in else { return };
        let read = tokio::time::timeout(
            WORKLOADS_DEADLINE,
            cluster::read_refused(client, namespace.as_ref()),
        );
        let refused = read.await.unwrap_or_else(|_| {
            let error = ListError {
                message: ClientError::NoAnswer(WORKLOADS_DEADLINE).to_string(),
                is_forbidden: false,
            };
            let unlisted = Unlisted {
                subject: Unlisted::WORKLOADS,
                resource: "workloads and events".into(),
                error,
            };
            RefusedWorkloads { workloads: Vec::new(), unlisted: vec![unlisted] }
        });
        self.refused.get_or_init(|| refused);
    }

    /// These test writes call webhooks too. They are sent after the counters were last read, so that
    /// those calls are not taken for real ones.
    pub async fn test_policies(&self, options: GatherOptions<'_>, probed: Vec<Evidence<'_>>) {
        let GatherOptions { client, snapshot, policy, mode } = options;
        if mode == TestWriteMode::Auto && !self.bindings.is_empty() {
            let _progress =
                Progress::with_message("Sending test writes for admission policies…".into());
            let probed = probed.iter().map(|evidence| {
                (evidence.plan.webhook.id.clone(), verdict::summary_of_probes(evidence))
            });
            let tests = test_write::of_policies(
                client,
                snapshot,
                policy,
                &probed.collect(),
                &self.bindings,
            )
            .await;
            self.test_writes.get_or_init(|| tests);
        }
    }

    /// If the pass covers neither policies nor workloads, this adds nothing, not even a note.
    pub fn add_to(&self, report: &mut Report, snapshot: &Snapshot, now: Timestamp) {
        if self.bindings.is_empty() && self.workloads_in.is_none() {
            return;
        }
        let none = RefusedWorkloads::default();
        let blockers = OtherBlockers {
            bindings: &self.bindings,
            test_writes: self.test_writes.get().map_or(&[], Vec::as_slice),
            refused: self.refused.get().unwrap_or(&none),
        };
        blockers.add_to(report, snapshot, now);

        let untested = report.policies.iter().filter(|entry| {
            entry.status == Status::Healthy
                && entry.bound.fails_closed()
                && entry.bound.binding.enforces
                && entry.confirmed_by.is_none()
        });
        let untested = text::list(untested.map(|entry| &entry.name), 3);
        if !untested.is_empty() && self.test_writes.get().is_some() {
            report.notes.push(format!("No test write confirms that the expressions of policy binding {untested} work; -v says why."));
        }
        let unlisted = snapshot.unlisted.iter().find(|unlisted| unlisted.may_hide_a_blocker());
        let unchecked = report
            .policies
            .iter()
            .filter(|entry| entry.status == Status::Unknown && entry.bound.fails_closed());
        let mut findings = unchecked.flat_map(|entry| &entry.findings);
        let unreadable = findings
            .find(|finding| finding.unknown_because == Some(UnknownReason::ApiServerUnavailable));
        let reason =
            unlisted.map(ToString::to_string).or(unreadable.map(|finding| finding.message.clone()));
        report.could_not_check = report.could_not_check.take().or(reason);
    }
}
