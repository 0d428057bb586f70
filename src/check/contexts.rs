//! Runs one check on many contexts at once, so that a dead or slow cluster delays no other.

use std::{pin::pin, time::Duration};

use futures::{StreamExt, stream};
use serde::Serialize;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{checker::Checker, outcome::CheckOutcome, request::CheckRequest};
use crate::{
    model::{Gate, SCHEMA_VERSION, text},
    progress::Progress,
};

/// This bounds the credential plugins that run, and the connections to API servers.
const MAX_CONTEXTS_AT_ONCE: usize = 64;
/// Checks that start together compete for CPU and sockets, and would make each other's webhooks
/// look slow or unreachable.
const BUSY_CONTEXTS: usize = 8;
/// After this long a cluster is assumed to be waiting for something that hangs, so it no longer
/// counts towards `BUSY_CONTEXTS`. Time in which this process is short of CPU is not included.
const BUSY_FOR: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(50);
/// A timer that is later than this shows that the process has no CPU to spare.
const MAX_TIMER_DELAY: Duration = Duration::from_millis(15);

/// Its JSON form is a released interface.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ContextsReport {
    pub schema_version: u32,
    /// Open only if every cluster's is.
    pub gate: Gate,
    /// In the order of the kubeconfig.
    pub clusters: Vec<ContextResult>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum ContextResult {
    Checked(Box<CheckOutcome>),
    Failed { context: String, error: String },
}

impl ContextResult {
    pub fn context(&self) -> &str {
        match self {
            Self::Checked(outcome) => outcome.report.context.as_deref().unwrap_or_default(),
            Self::Failed { context, .. } => context,
        }
    }

    /// `None` if the cluster could not be checked.
    pub fn known_gate(&self) -> Option<Gate> {
        match self {
            Self::Checked(outcome) => outcome.known_gate(),
            Self::Failed { .. } => None,
        }
    }
}

impl ContextsReport {
    /// With `None`, it counts the clusters that could not be checked.
    pub fn count(&self, gate: Option<Gate>) -> usize {
        self.clusters.iter().filter(|cluster| cluster.known_gate() == gate).count()
    }
}

/// `on_result` is called as each cluster ends.
pub async fn check_all(
    contexts: &[String],
    connect: impl AsyncFn(&str) -> anyhow::Result<Checker>,
    request: &CheckRequest,
    ctrl_c: &CancellationToken,
    mut on_result: impl FnMut(&ContextResult),
) -> ContextsReport {
    let busy = Semaphore::new(BUSY_CONTEXTS);
    let check = async |context: &str| {
        let start = async {
            let checker = connect(context).await?;
            // Only a cluster that answers takes one of the `BUSY_CONTEXTS` permits, so a dead one
            // delays no other.
            let turn = match checker.first_contact().await {
                Ok(()) => busy.acquire().await.ok(),
                Err(error) if request.wait.is_zero() => return Err(error.into()),
                Err(_) => None,
            };
            anyhow::Ok((checker, turn))
        };
        let Some((checker, turn)) = ctrl_c.run_until_cancelled(start).await.transpose()? else {
            anyhow::bail!("the check was interrupted before the cluster had been read");
        };
        let mut running = pin!(request.run(&checker, ctrl_c, None));
        tokio::select! {
            outcome = &mut running => outcome,
            () = sleep_with_cpu_to_spare(BUSY_FOR) => {
                drop(turn);
                running.await
            }
        }
    };
    let each = stream::iter(contexts.iter().enumerate()).map(async |(position, context)| {
        let span = tracing::debug_span!("context", context);
        let result = match check(context).instrument(span).await {
            Ok(outcome) => ContextResult::Checked(Box::new(outcome)),
            Err(error) => {
                let error = text::excerpt(&format!("{error:#}"), 2000);
                ContextResult::Failed { context: context.clone(), error }
            }
        };
        (position, result)
    });
    let mut ended = pin!(each.buffer_unordered(MAX_CONTEXTS_AT_ONCE));

    let mut results: Vec<_> = contexts.iter().map(|_| None).collect();
    let progress = Progress::with_message(progress_of(contexts, &results));
    while let Some((position, result)) = ended.next().await {
        on_result(&result);
        results[position] = Some(result);
        progress.set_message(|| progress_of(contexts, &results));
    }
    let clusters: Vec<_> = results.into_iter().flatten().collect();
    let are_open = clusters.iter().all(|cluster| cluster.known_gate() == Some(Gate::Open));
    let gate = if are_open { Gate::Open } else { Gate::Closed };
    ContextsReport { schema_version: SCHEMA_VERSION, gate, clusters }
}

async fn sleep_with_cpu_to_spare(mut left: Duration) {
    while !left.is_zero() {
        let started = Instant::now();
        sleep(TICK).await;
        if started.elapsed() <= TICK + MAX_TIMER_DELAY {
            left = left.saturating_sub(TICK);
        }
    }
}

fn progress_of(contexts: &[String], results: &[Option<ContextResult>]) -> String {
    let left = contexts.iter().zip(results).filter(|(_, result)| result.is_none());
    let (names, ended) = (text::list(left.map(|(name, _)| name), 3), results.iter().flatten());
    let (ended, all) = (ended.count(), contexts.len());
    text::one_line(&format!("Checked {ended} of {all} contexts; waiting for {names}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_turn_does_not_run_out_while_the_process_is_short_of_cpu() {
        let (started, stall) = (Instant::now(), Duration::from_secs(5));
        tokio::join!(biased; sleep_with_cpu_to_spare(BUSY_FOR), tokio::time::advance(stall));
        assert_eq!(started.elapsed(), stall + BUSY_FOR);
    }
}
