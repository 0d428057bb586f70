//! Builds forecasts for tests, from writes and results that the test supplies.

use kube::core::Status;
use serde_json::Value;

use super::{
    attempts::{Attempts, DryRuns, SentAs},
    caused::WriteRole,
    forecast::Forecast,
    helm::Phase,
    judge,
    mutations::Harm,
    object::ReleaseObject,
    placement::Placement,
    plan::ReleasePlan,
    planned_write::{Intent, PlannedWrite},
    tried_object::{AttemptedWrite, TriedObject},
};
use crate::{
    client::{AttemptResult, Wait},
    gate::Strictness,
    model::{ApiResource, Location},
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
    let all: Vec<_> = staged.into_iter().map(attempted).collect();
    let mut plan = ReleasePlan::default();
    all.iter()
        .enumerate()
        .for_each(|(position, own)| plan.placements.add(Placement::of(&own.write, position)));
    let judged = all.into_iter().enumerate().map(|(position, own)| {
        judge::object(
            &TriedObject {
                plan: &plan,
                position,
                own,
                caused: Vec::new(),
                read_rights: Vec::new(),
            },
            &[Harm::default()],
        )
    });
    judge::release(&plan, judged.collect(), Vec::new(), Strictness::Normal)
}

fn attempted(StagedWrite { object, stored, result }: StagedWrite) -> AttemptedWrite {
    let location = Some(Location { file: "shop.yaml".into(), line: 1 });
    let object =
        ReleaseObject { phase: Phase::of_template(&object, None), value: object, location };
    let plural = object.kind().to_lowercase() + "s";
    let resource = ApiResource::new(object.group(), "v1", &plural, object.kind(), true);
    let write = PlannedWrite::new(object, resource, stored, Intent::Apply);
    let attempts = Attempts::Made(DryRuns::new(result, SentAs::Create, Wait::Full).into());
    AttemptedWrite {
        role: WriteRole::Own,
        write,
        as_written: None,
        is_due: true,
        chain: Vec::new(),
        attempts,
    }
}
