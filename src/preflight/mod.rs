//! Predicts whether applying manifests, or running a Helm command, would succeed now. It changes nothing.
//!
//! ```text
//! Helm's dry run ─┐
//! manifests ──────┴▶ Release ──plan──▶ PlannedWrite ──send──▶ TriedObject ──mutations──▶ Harm ──judge──▶ Forecast
//!                              reads the cluster      dry runs            replays             pure
//! ```
//!
//! Between `plan` and `send`, the webhooks that the writes may call are probed. A dry run through a
//! webhook that hangs would otherwise take 30 s, and say only that it timed out.
//!
//! A plan holds its objects compressed. Each is unpacked only from `send` to `judge`, so that few are in memory in
//! full at a time. `trace` shares `plan` and `send`.

mod after_dry_run;
mod attempts;
mod before_dry_run;
mod bounded;
mod caused;
mod chain;
mod dropped;
mod effects;
mod forecast;
mod health;
mod helm;
mod helm_command;
mod history;
mod intent;
mod judge;
mod lookup;
mod mutations;
mod object;
mod obstacles;
mod order;
mod own_webhooks;
mod ownership;
mod passwords;
mod placement;
pub mod plan;
mod planned_write;
mod predict;
mod record;
mod release;
mod send;
#[cfg(test)]
pub mod staged;
mod stand_in;
mod together;
mod tried_object;
mod tried_write;
mod try_read;
mod try_write;
mod unknown_fields;
mod update;
mod waiting;

pub use forecast::{Forecast, ObjectForecast, Prediction, WebhookCall};
pub use helm_command::{HelmCommand, predict_command};
pub use predict::predict;
pub use release::Release;
pub use send::try_each;
pub use tried_write::TriedWrite;
