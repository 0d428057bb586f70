//! Gathers what the API server's own calls show during one check: test writes, and its counters.

use std::{collections::BTreeMap, sync::OnceLock, time::Duration};

use tokio::time::Instant;

use crate::{
    client::{Client, ClientError},
    counters::{NameSharing, Sample},
    model::{Snapshot, WebhookId, text},
    progress::Progress,
    resolve::{Plan, ProbePolicy},
    test_write::{self, Round, TestWriteMode, TestWrites},
    verdict::{self, CountedCalls, Evidence, LastWorked},
};

/// The metrics are megabytes. Without test writes, they are read twice only if this much time has passed.
const MIN_TIME_BETWEEN_SAMPLES: Duration = Duration::from_secs(2);

struct FirstSample {
    taken: Instant,
    sample: Result<Sample, ClientError>,
}

#[derive(Clone, Copy)]
pub struct GatherOptions<'a> {
    pub client: &'a Client,
    pub snapshot: &'a Snapshot,
    pub policy: &'a ProbePolicy,
    pub mode: TestWriteMode,
}

/// Each field is set when its step has ended.
#[derive(Default)]
pub struct ApiServerCalls {
    since_start: OnceLock<FirstSample>,
    /// The webhooks that get test writes. Each entry is set when its writes have ended, so that its
    /// results can be used before the whole round has.
    under_way: OnceLock<BTreeMap<WebhookId, OnceLock<TestWrites>>>,
    round: OnceLock<Round>,
}

impl ApiServerCalls {
    /// Reads nothing if there are no webhooks, because the metrics are then not needed.
    pub async fn read_counters(&self, client: &Client, plans: &[Plan]) {
        if plans.iter().any(|plan| plan.webhook.aggregates().is_none()) {
            let sample = test_write::read_counters(client).await;
            self.since_start.get_or_init(|| FirstSample { taken: Instant::now(), sample });
        }
    }

    pub async fn gather(&self, options: GatherOptions<'_>, probed: Vec<Evidence<'_>>) {
        let GatherOptions { client, snapshot, policy, mode } = options;
        let sends_test_writes = mode == TestWriteMode::Auto;
        let webhooks: Vec<_> = (probed.iter().filter(|_| sends_test_writes))
            .map(|evidence| (evidence.plan.webhook.clone(), verdict::summary_of_probes(evidence)))
            .collect();
        let under_way = self.under_way.get_or_init(|| {
            let tested = webhooks.iter().filter(|(_, probed)| !probed.is_final);
            tested.map(|(webhook, _)| (webhook.id.clone(), OnceLock::new())).collect()
        });
        let progress = Progress::with_message(self.progress());
        let on_each = |webhook: &WebhookId, writes: &TestWrites| {
            under_way.get(webhook).map(|ended| ended.get_or_init(|| writes.clone()));
            progress.set_message(|| self.progress());
        };
        let before = (self.since_start.get())
            .filter(|first| sends_test_writes || first.taken.elapsed() >= MIN_TIME_BETWEEN_SAMPLES)
            .and_then(|first| first.sample.as_ref().ok());
        let round = test_write::round(client, snapshot, policy, webhooks, before, on_each).await;
        self.round.get_or_init(|| round);
    }

    fn progress(&self) -> String {
        match text::list(self.awaiting_test_writes().map(|webhook| &webhook.name), 3).as_str() {
            "" => "Reading the API server's counters…".into(),
            names => text::one_line(&format!("Sending test writes; waiting for {names}")),
        }
    }

    pub fn awaiting_test_writes(&self) -> impl Iterator<Item = &WebhookId> {
        let each = self.under_way.get().into_iter().flatten();
        each.filter(|(_, writes)| writes.get().is_none()).map(|(webhook, _)| webhook)
    }

    fn test_writes(&self, webhook: &WebhookId) -> Option<&TestWrites> {
        match self.round.get() {
            Some(round) => round.test_writes.get(webhook),
            None => self.under_way.get()?.get(webhook)?.get(),
        }
    }

    pub fn add_to<'a>(
        &'a self,
        probed: Vec<Evidence<'a>>,
        snapshot: &Snapshot,
    ) -> Vec<Evidence<'a>> {
        let sharing = NameSharing::in_cluster(snapshot);
        let since_start = self.since_start.get().and_then(|first| first.sample.as_ref().ok());
        let during_check = self.round.get().and_then(|round| round.counted.as_ref());
        let with_calls = probed.into_iter().map(|evidence| {
            let webhook = &*evidence.plan.webhook;
            let test_writes = self.test_writes(&webhook.id);
            let [recent, since_start] = [during_check, since_start].map(|s| s?.counts_for(webhook));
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
        let error = self
            .since_start
            .get()?
            .sample
            .as_ref()
            .err()
            .filter(|error| !error.is_access_denied())?;
        Some(format!(
            "Real calls are not shown, as the API server's /metrics could not be read: {error}"
        ))
    }
}
