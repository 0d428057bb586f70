//! Gathers what the API server's own calls show during one check: test writes, and its counters.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use crate::{
    client::{Client, ClientError},
    counters::{NameSharing, Sample},
    model::{Snapshot, WebhookId},
    progress::Progress,
    resolve::{Plan, ProbePolicy},
    test_write::{self, TestWriteMode, TestWrites},
    verdict::{self, CountedCalls, Evidence, LastWorked},
};

/// The metrics are megabytes. Without test writes, they are read twice only if this much time has passed.
const MIN_TIME_BETWEEN_SAMPLES: Duration = Duration::from_secs(2);

pub struct FirstSample {
    taken: Instant,
    sample: Result<Sample, ClientError>,
}

/// Returns `None` if there are no webhooks, because the metrics are then not needed.
pub async fn read_counters(client: &Client, plans: &[Plan]) -> Option<FirstSample> {
    plans.first()?;
    let sample = test_write::read_counters(client).await;
    Some(FirstSample { taken: Instant::now(), sample })
}

pub struct GatherOptions<'a> {
    pub client: &'a Client,
    pub snapshot: &'a Snapshot,
    pub policy: &'a ProbePolicy,
    pub mode: TestWriteMode,
}

#[derive(Default)]
pub struct ApiServerCalls {
    test_writes: HashMap<WebhookId, TestWrites>,
    since_start: Option<Result<Sample, ClientError>>,
    during_check: Option<Sample>,
}

impl ApiServerCalls {
    pub async fn gather(
        options: GatherOptions<'_>,
        probed: Vec<Evidence<'_>>,
        first: Option<FirstSample>,
    ) -> Self {
        let _progress = Progress::with_message("Sending test writes…".into());
        let sends_test_writes = options.mode == TestWriteMode::Auto;
        let webhooks = probed
            .iter()
            .filter(|_| sends_test_writes)
            .map(|evidence| (evidence.plan.webhook.clone(), verdict::summary_of_probes(evidence)));
        let before = first
            .as_ref()
            .filter(|first| sends_test_writes || first.taken.elapsed() >= MIN_TIME_BETWEEN_SAMPLES);
        let before = before.and_then(|first| first.sample.as_ref().ok());
        let round = test_write::round(
            options.client,
            options.snapshot,
            options.policy,
            webhooks.collect(),
            before,
        )
        .await;
        let since_start = first.map(|first| first.sample);
        Self { test_writes: round.test_writes, since_start, during_check: round.counted }
    }

    pub fn add_to<'a>(
        &'a self,
        probed: Vec<Evidence<'a>>,
        snapshot: &Snapshot,
    ) -> Vec<Evidence<'a>> {
        let sharing = NameSharing::in_cluster(snapshot);
        let since_start = self.since_start.as_ref().and_then(|sample| sample.as_ref().ok());
        let with_calls = probed.into_iter().map(|evidence| {
            let webhook = &*evidence.plan.webhook;
            let test_writes = self.test_writes.get(&webhook.id);
            let [recent, since_start] =
                [self.during_check.as_ref(), since_start].map(|s| s?.counts_for(webhook));
            // If a test write has reached it, the calls that were counted meanwhile include that one.
            let was_tested = test_writes.is_some_and(|writes| !writes.tries.is_empty());
            let last_worked =
                (recent.as_ref().filter(|_| !was_tested).and_then(LastWorked::in_recent))
                    .or(since_start.as_ref().and_then(LastWorked::since_start))
                    .filter(|_| sharing.others(webhook).next().is_none());
            let may_belong_to_another_webhook =
                sharing.others_with_same_failure_policy(webhook).next().is_some();
            let counted =
                CountedCalls { recent, since_start, last_worked, may_belong_to_another_webhook };
            Evidence { test_writes, counted, ..evidence }
        });
        with_calls.collect()
    }

    /// Most people's accounts may not read the metrics, so that alone is not worth a note.
    pub fn metrics_error_note(&self) -> Option<String> {
        let error =
            self.since_start.as_ref()?.as_ref().err().filter(|error| !error.is_access_denied())?;
        Some(format!(
            "Real calls are not shown, as the API server's /metrics could not be read: {error}"
        ))
    }
}
