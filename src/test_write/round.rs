//! Tests many webhooks concurrently, between two readings of the API server's metrics.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::join_all;
use tracing::Instrument;

use super::{
    record::{ProbeSummary, TestWrites},
    tester::Tester,
};
use crate::{
    client::{Client, ClientError},
    counters::{self, NameSharing, Sample},
    model::{AdmissionWebhook, Role, Snapshot, Webhook, WebhookId},
    resolve::ProbePolicy,
};

/// A check works without the API server's metrics, so a slow download must not hold it up for long.
const METRICS_DEADLINE: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum TestWriteMode {
    /// Where the account may, and it is safe
    Auto,
    /// Send no dry run, and read no stored object for one
    Never,
}

pub struct Round {
    pub test_writes: HashMap<WebhookId, TestWrites>,
    /// What the API server has counted since `before`.
    pub counted: Option<Sample>,
}

pub async fn read_counters(client: &Client) -> Result<Sample, ClientError> {
    let sample = tokio::time::timeout(METRICS_DEADLINE, counters::read(client)).await;
    sample.unwrap_or(Err(ClientError::NoAnswer(METRICS_DEADLINE)))
}

/// Each API server has its own metrics. So `client` should use a single connection, and `before`
/// should have been read over that connection. `on_each` gets each webhook's test writes as they end,
/// still without the counts.
pub async fn round(
    client: &Client,
    snapshot: &Snapshot,
    policy: &ProbePolicy,
    webhooks: Vec<(Arc<Webhook>, ProbeSummary)>,
    before: Option<&Sample>,
    on_each: impl Fn(&WebhookId, &TestWrites),
) -> Round {
    let probed = webhooks.iter().map(|(webhook, probed)| (webhook.id.clone(), *probed)).collect();
    let tester = Tester::new(client, snapshot, policy, &probed);
    let mut tests = Vec::new();
    for (webhook, probed) in webhooks.iter().filter(|(_, probed)| !probed.is_final) {
        let (tester, on_each) = (&tester, &on_each);
        let test = async move {
            let record = match (reason_to_skip(webhook, policy), &webhook.role) {
                (Some(reason), _) => {
                    TestWrites { obstacle: Some(reason.into()), ..TestWrites::default() }
                }
                (None, Role::AggregatedApi(_)) => TestWrites::default(),
                (None, Role::Conversion(crd)) => tester.test_conversion(crd, *probed).await,
                (None, Role::Admission(admission)) => {
                    tester.test(AdmissionWebhook { webhook, admission }, *probed).await
                }
            };
            on_each(&webhook.id, &record);
            (&**webhook, record)
        };
        tests.push(test.instrument(tracing::debug_span!("webhook", webhook = webhook.id.name)));
    }
    let records = join_all(tests).await;

    let counted = match before {
        Some(before) => read_counters(client).await.ok().and_then(|after| after.since(before)),
        None => None,
    };
    let sharing = NameSharing::in_cluster(snapshot);
    let with_counts = records.into_iter().map(|(webhook, record)| {
        let counts_are_attributable =
            !record.tries.is_empty() && sharing.others(webhook).next().is_none();
        let counted = counted
            .as_ref()
            .filter(|_| counts_are_attributable)
            .and_then(|sample| sample.counts_for(webhook));
        (webhook.id.clone(), record.with_counts(counted))
    });
    Round { test_writes: with_counts.collect(), counted }
}

fn reason_to_skip(webhook: &Webhook, policy: &ProbePolicy) -> Option<&'static str> {
    if webhook.why_never_called().is_some() {
        Some("nothing calls it")
    } else if webhook.id.is_among(&policy.handshake_only) {
        Some("--handshake-only names it")
    } else if webhook.as_admission().is_some_and(|webhook| !webhook.admission.supports_dry_run) {
        Some("it does not declare itself free of side effects")
    } else {
        None
    }
}
