//! One round of the test writes of `serve`.

use std::{collections::HashMap, sync::Arc};

use tokio::time::Instant;

use crate::{
    check::Checker,
    model::{Snapshot, Webhook, WebhookId},
    test_write::{self, ProbeSummary, TestWrites},
};

pub struct RoundRequest {
    pub snapshot: Arc<Snapshot>,
    pub webhooks: Vec<(Arc<Webhook>, ProbeSummary)>,
}

pub struct RoundResult {
    pub started: Instant,
    /// `None` for a webhook in which the probes found a fault that no test write could change.
    pub test_writes: HashMap<WebhookId, Option<TestWrites>>,
}

pub async fn run(
    checker: &Checker,
    RoundRequest { snapshot, webhooks }: RoundRequest,
) -> RoundResult {
    let (started, client) = (Instant::now(), checker.client.on_one_connection());
    let mut test_writes: HashMap<_, _> =
        webhooks.iter().map(|(w, _)| (w.id.clone(), None)).collect();
    let before = test_write::read_counters(&client).await.ok();
    let round = test_write::round(
        &client,
        &snapshot,
        &checker.policy,
        webhooks,
        before.as_ref(),
        |_, _| (),
    )
    .await;
    test_writes.extend(round.test_writes.into_iter().map(|(id, writes)| (id, Some(writes))));
    RoundResult { started, test_writes }
}
