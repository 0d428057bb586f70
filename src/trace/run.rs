//! Traces every write of a plan.

use super::{assemble::trace, result::Traces};
use crate::{
    check::Checker,
    client::DryRunError,
    model::{SCHEMA_VERSION, Snapshot, Unlisted},
    preflight::{
        self, Release,
        plan::{self, Purpose, ReleasePlan},
    },
    replay::{DEFAULT_REVIEWS_PER_SECOND, Replayer},
};

pub async fn of_manifests(
    checker: &Checker,
    cluster: Snapshot,
    release: Release,
) -> Result<Traces, DryRunError> {
    of_plan(checker, &plan::of_release(checker, cluster, release, Purpose::TraceOfManifests).await?)
        .await
}

pub(super) async fn of_plan(checker: &Checker, plan: &ReleasePlan) -> Result<Traces, DryRunError> {
    let cluster = &plan.cluster;
    let replayer = Replayer::new(checker, cluster, DEFAULT_REVIEWS_PER_SECOND).await;
    let of_objects = preflight::try_each(checker, plan, async |tried_object| {
        let mut traces = Vec::new();
        for write in tried_object.writes() {
            traces.push(trace(&replayer, write).await);
        }
        traces
    });
    let of_objects = of_objects.await?;
    let for_pods = match of_objects.iter().any(|traces| traces.len() > 1) {
        true => {
            " A workload's real pods are created under its controller's account, which a webhook may treat differently."
        }
        false => "",
    };
    let user = replayer.own_user_name();
    let mut notes = vec![format!("Every review was a dry run in the name of {user}.{for_pods}")];
    notes.extend(cluster.webhook_list_errors.iter().map(ToString::to_string));
    let of_policies =
        cluster.unlisted.iter().find(|unlisted| unlisted.subject == Unlisted::POLICIES);
    notes.extend(of_policies.map(|unlisted| {
        format!(
            "Admission policies may be missing, because {} could not be listed.",
            unlisted.resource
        )
    }));
    notes.extend(checker.policy.notes(cluster));
    let mut traces: Vec<_> = of_objects.into_iter().flatten().collect();
    for own in traces.iter_mut().flat_map(|trace| &mut trace.findings) {
        own.finding.set_context(&cluster.context);
    }
    Ok(Traces { schema_version: SCHEMA_VERSION, traces, notes })
}
