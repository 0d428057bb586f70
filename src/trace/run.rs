//! Traces every write of a rehearsal.

use futures::{StreamExt, stream};

use super::{assemble::trace, result::Traces};
use crate::{
    check::Checker,
    client::DryRunError,
    model::{SCHEMA_VERSION, Snapshot},
    preflight::{Rehearsal, Release},
    progress::Progress,
    replay::{DEFAULT_REVIEWS_PER_SECOND, Replayer},
};

const MAX_CONCURRENT_TRACES: usize = 8;

pub async fn of_manifests(
    checker: &Checker,
    cluster: Snapshot,
    release: Release,
) -> Result<Traces, DryRunError> {
    Ok(of_rehearsal(checker, &Rehearsal::of_manifests(checker, cluster, release).await?).await)
}

pub(super) async fn of_rehearsal(checker: &Checker, rehearsal: &Rehearsal) -> Traces {
    let (cluster, writes) = (rehearsal.cluster(), rehearsal.writes());
    let progress = Progress::new(writes.len(), "Asking the webhooks: {pos} of {len} writes");
    let replayer = Replayer::new(checker, cluster, DEFAULT_REVIEWS_PER_SECOND).await;
    let for_pods = match writes.iter().any(|write| write.workload.is_some()) {
        true => {
            " A workload's real pods are created under its controller's account, which a webhook may treat differently."
        }
        false => "",
    };
    let user = replayer.own_user_name();
    let mut notes = vec![format!("Every review was a dry run in the name of {user}.{for_pods}")];
    notes.extend(cluster.webhook_list_errors.iter().map(ToString::to_string));
    notes.extend(checker.policy.notes(cluster));

    let each =
        stream::iter(writes).map(|write| trace(&replayer, write)).buffered(MAX_CONCURRENT_TRACES);
    let mut traces: Vec<_> = each.inspect(|_| progress.step()).collect().await;
    for own in traces.iter_mut().flat_map(|trace| &mut trace.findings) {
        own.finding.set_context(&cluster.context);
    }
    Traces { schema_version: SCHEMA_VERSION, traces, notes }
}
