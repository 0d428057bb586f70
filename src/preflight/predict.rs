//! Runs the steps of a forecast.

use super::{
    forecast::Forecast,
    judge,
    mutations::HarmFinder,
    plan::{self, Purpose},
    release::Release,
    send, together,
};
use crate::{check::Checker, client::DryRunError, gate::Strictness, model::Snapshot};

const UNKNOWN_FROM_MANIFESTS: &str = "Rendered manifests do not tell Helm's flags, its version or the size of the release, and \
    helm template renders lookup and .Release.IsUpgrade differently. For a forecast that knows these, run: \
    admitwatch preflight -- helm upgrade …";

pub async fn predict(
    checker: &Checker,
    cluster: Snapshot,
    release: Release,
    strictness: Strictness,
) -> Result<Forecast, DryRunError> {
    let is_from_helm = release.name.is_some()
        || release.manifests.first().is_some_and(|first| first.unpack().helm_source.is_some());
    let mut notes: Vec<String> = (is_from_helm && release.command.is_none())
        .then(|| UNKNOWN_FROM_MANIFESTS.into())
        .into_iter()
        .collect();
    let plan = plan::of_release(checker, cluster, release, Purpose::Forecast).await?;
    let finder = HarmFinder::new(checker, &plan.cluster);
    let judged = send::try_each(checker, &plan, async |tried_object| {
        judge::object(&tried_object, &finder.find(&tried_object).await)
    });
    let objects = judged.await?;
    notes.extend(finder.note());
    notes.extend(together::note_on_quotas(&checker.client, &plan).await);
    Ok(judge::release(&plan, objects, notes, strictness))
}
