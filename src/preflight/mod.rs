//! Foresees whether applying manifests would succeed now, by probes and dry runs.

mod api;
mod change;
mod encounters;
mod forecast;
pub mod helm;
mod history;
mod incoming;
mod lookup;
pub mod order;
mod ownership;
mod pods;
pub mod refusal;
mod rehearsal;
mod secrecy;
pub mod target;
mod unknown_fields;
mod update;

use futures::{StreamExt, TryStreamExt, stream};

pub use api::Unanswered;
pub use forecast::{Call, Forecast, Outcome, Verdict};

use self::{
    api::Api,
    encounters::{Encounter, Health},
    helm::{Method, Phase},
    incoming::Incoming,
    rehearsal::Rehearsal,
    target::Target,
};
use crate::{
    inspect::{Inspector, Progress},
    model::Snapshot,
    source::files::Manifest,
};

/// Requests in flight: few enough not to slow down the webhooks that they call.
const AT_ONCE: usize = 16;
/// Behind a broken webhook requests only wait, so many can wait together.
const WAITING_AT_ONCE: usize = 128;

pub struct Release {
    pub manifests: Vec<Manifest>,
    /// For the objects that name none.
    pub namespace: String,
    /// Helm's name for it.
    pub name: Option<String>,
    pub creates_namespace: bool,
}

pub async fn foresee(
    inspector: &Inspector,
    mut cluster: Snapshot,
    release: Release,
    strict: bool,
) -> Result<Forecast, Unanswered> {
    let Release { manifests, namespace, name, creates_namespace } = release;
    let api = Api(&inspector.client);
    let revision = match &name {
        Some(name) => Some(history::next_revision(&api, name, &namespace).await?),
        None => None,
    };
    let (is_helm, action) = (revision.is_some(), revision.as_ref().and_then(|next| next.action));
    let applied = manifests.iter().filter(|m| Phase::of(&m.object, action) != Phase::Never);
    let incoming = Incoming::new(applied, &namespace, creates_namespace);
    incoming.add_namespaces_to(&mut cluster);

    let mut health = Health::default();
    let mut targets: Vec<_> =
        manifests.into_iter().map(|m| Target::from_manifest(m, &namespace, action)).collect();
    lookup::kinds(&api, &mut targets, &incoming, &cluster).await?;
    read_live(inspector, &cluster, &mut targets, &mut health).await?;
    targets.extend(revision.map(|next| next.secret));
    for target in &mut targets {
        helm::mark(target, name.as_deref().map(|name| (name, namespace.as_str())));
        incoming.check_webhooks(target);
    }
    incoming.check_order(&mut targets, &cluster);
    order::check(&mut targets, creates_namespace.then_some(&namespace), is_helm);

    let admission = |target| encounters::admission(target, &cluster.webhooks, &cluster);
    let mut met: Vec<_> = targets.iter().map(admission).collect();
    health.probe(inspector, &cluster, met.iter().flatten()).await;
    for (target, met) in targets.iter().zip(&mut met) {
        met.extend(encounters::conversion(target, &cluster));
    }

    let rehearsal = Rehearsal {
        api: &api,
        incoming: &incoming,
        health: &health,
        changed_schemas: lookup::changed_schemas(&targets),
        is_helm,
        method: Method::of_release(&targets).filter(|_| is_helm),
    };
    rehearse(&rehearsal, &mut targets, &met).await?;

    let calls = |met: &Vec<Encounter>| met.iter().map(|met| health.call(met)).collect();
    let outcomes = targets.into_iter().zip(&met).map(|(target, met)| target.outcome(calls(met)));
    let outcomes = outcomes.collect();
    let mut notes = [cluster.gaps, health.notes].concat();
    notes.sort();
    notes.dedup();
    Ok(Forecast::new(outcomes, notes, strict))
}

/// Conversion webhooks are probed first, since a read through a dead one hangs for 30 s.
async fn read_live(
    inspector: &Inspector,
    cluster: &Snapshot,
    targets: &mut [Target],
    health: &mut Health,
) -> Result<(), Unanswered> {
    let conversions: Vec<_> =
        targets.iter().map(|target| encounters::conversion(target, cluster)).collect();
    health.probe(inspector, cluster, conversions.iter().flatten()).await;
    for (target, conversion) in targets.iter_mut().zip(&conversions) {
        target.stopped |= conversion.as_ref().is_some_and(|met| health.blocks(met));
    }
    let api = Api(&inspector.client);
    let progress = Progress::new(targets.len(), "Reading objects: {pos} of {len}");
    let reads = stream::iter(targets).map(|target| lookup::live_object(&api, target));
    reads.buffer_unordered(AT_ONCE).inspect(|_| progress.step()).try_collect().await
}

async fn rehearse(
    rehearsal: &Rehearsal<'_>,
    targets: &mut [Target],
    met: &[Vec<Encounter>],
) -> Result<(), Unanswered> {
    let progress = Progress::new(targets.len(), "Dry runs: {pos} of {len}");
    let (waiting, working): (Vec<_>, Vec<_>) = targets
        .iter_mut()
        .zip(met)
        .partition(|(_, met)| met.iter().any(|met| rehearsal.health.status(met).is_broken()));
    let lane = |objects: Vec<_>, width| {
        let runs =
            stream::iter(objects).map(|(target, met): (_, &Vec<_>)| rehearsal.run(target, met));
        runs.buffer_unordered(width).inspect(|_| progress.step()).try_collect::<()>()
    };
    futures::try_join!(lane(working, AT_ONCE), lane(waiting, WAITING_AT_ONCE)).map(|_| ())
}
