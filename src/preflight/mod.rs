//! Predicts whether applying manifests would succeed now, without changing anything.
//!
//! ```text
//! Release ──plan──▶ PlannedWrite ──send──▶ Attempts ──mutations──▶ Harm ──judge──▶ Forecast
//!           reads the cluster      dry runs           replays             pure
//! ```
//!
//! Between the first two steps, the webhooks that the writes would call are probed. A dry run through
//! a webhook that hangs would otherwise take 30 s, and say only that it timed out.
//!
//! No step changes what an earlier one has made, and only `judge` puts together the findings of an
//! object. `trace` shares the first two steps, as a `Rehearsal`.

mod attempts;
mod chain;
mod forecast;
mod health;
mod helm;
mod history;
mod judge;
mod lookup;
mod mutations;
mod object;
mod order;
mod own_webhooks;
mod ownership;
mod plan;
mod planned_write;
mod pods;
mod rehearsal;
mod release;
mod send;
#[cfg(test)]
pub mod staged;
mod tried_write;
mod unknown_fields;
mod update;

pub use forecast::{Forecast, ObjectForecast, Prediction, WebhookCall};
pub use rehearsal::Rehearsal;
pub use release::Release;
pub use tried_write::TriedWrite;

use crate::{check::Checker, client::DryRunError, gate::Strictness, model::Snapshot};

pub async fn predict(
    checker: &Checker,
    cluster: Snapshot,
    release: Release,
    strictness: Strictness,
) -> Result<Forecast, DryRunError> {
    let plan = plan::make(checker, cluster, release, plan::Purpose::Forecast).await?;
    let rehearsal = Rehearsal::of_plan(checker, plan).await?;
    let mutations = mutations::find(checker, &rehearsal).await;
    Ok(judge::forecast(&rehearsal, &mutations, strictness))
}
