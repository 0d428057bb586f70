//! Predicts whether applying manifests would succeed now, without changing anything.
//!
//! ```text
//! Release ──plan──▶ PlannedWrite ──send──▶ Attempts ──judge──▶ Forecast
//!           reads the cluster      dry runs            pure
//! ```
//!
//! Between the first two steps, the webhooks that the writes would call are probed. A dry run through
//! a webhook that hangs would otherwise take 30 s, and say only that it timed out.
//!
//! No step changes what an earlier one has made, and only `judge` makes the findings of an object.

mod attempts;
mod chain;
mod forecast;
mod health;
mod helm;
mod history;
mod judge;
mod lookup;
mod object;
mod order;
mod own_webhooks;
mod ownership;
mod plan;
mod planned_write;
mod pods;
mod release;
mod send;
#[cfg(test)]
pub mod staged;
mod unknown_fields;
mod update;

pub use forecast::{Forecast, ObjectForecast, Prediction, WebhookCall};
pub use release::Release;

use crate::{
    check::Checker,
    client::{DryRunError, DryRunner},
    gate::Strictness,
    model::Snapshot,
};

pub async fn predict(
    checker: &Checker,
    cluster: Snapshot,
    release: Release,
    strictness: Strictness,
) -> Result<Forecast, DryRunError> {
    let plan = plan::make(checker, cluster, release).await?;
    let runner =
        DryRunner::new(&checker.client, &plan.cluster, checker.policy.excluded_from_reviews());
    let attempts = send::all(&checker.client, &runner, &plan).await?;
    Ok(judge::forecast(&plan, &attempts, strictness))
}
