//! Forecasts for tests, from plans and attempts that are written by hand.

use kube::core::Status;
use serde_json::Value;

use super::{
    attempts::{Attempts, DryRuns, SentAs, WriteAttempts},
    forecast::Forecast,
    health::Health,
    helm::Phase,
    judge,
    mutations::Mutations,
    object::ReleaseObject,
    plan::ReleasePlan,
    planned_write::{Lookup, PlannedWrite},
    rehearsal::Rehearsal,
    release::ReleaseContents,
};
use crate::{
    client::{AttemptResult, Wait},
    gate::Strictness,
    model::{ApiResource, Location, Snapshot},
    rejection::Rejection,
};

pub struct StagedWrite {
    pub object: Value,
    pub stored: Option<Value>,
    pub result: AttemptResult,
}

pub fn rejected(status: Value) -> AttemptResult {
    let status: Status = serde_json::from_value(status).unwrap();
    AttemptResult::Rejected(Rejection::from_status(&status).into())
}

pub fn forecast(staged: Vec<StagedWrite>) -> Forecast {
    let (writes, attempts): (Vec<_>, Vec<_>) = staged.into_iter().map(plan_and_attempt).unzip();
    let (chains, contents) =
        (vec![Vec::new(); writes.len()], ReleaseContents::new([].iter(), "shop", None));
    let plan =
        ReleasePlan::new(writes, chains, Health::default(), contents, None, Snapshot::default());
    let of_writes = attempts.iter().map(|_| Default::default()).collect();
    let mutations = Mutations { of_writes, notes: Vec::new() };
    judge::forecast(&Rehearsal { plan, attempts }, &mutations, Strictness::Normal)
}

fn plan_and_attempt(
    StagedWrite { object, stored, result }: StagedWrite,
) -> (PlannedWrite, WriteAttempts) {
    let location = Some(Location { file: "shop.yaml".into(), line: 1 });
    let object = ReleaseObject { phase: Phase::of(&object, None), value: object, location };
    let plural = object.kind().to_lowercase() + "s";
    let resource = Some(ApiResource::new(object.group(), "v1", &plural, object.kind(), true));
    let write =
        PlannedWrite { object, resource, lookup: stored.map_or(Lookup::New, Lookup::Stored) };
    let of_object = Attempts::Made(DryRuns::new(result, SentAs::Create, Wait::Full).into());
    (write, WriteAttempts { of_object, of_pod: None })
}
