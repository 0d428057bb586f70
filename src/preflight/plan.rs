//! Works out the writes that a release will make, and the webhooks that those writes will call.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::{
    chain::{self, ChainEntry},
    health::Health,
    helm::{self, Method, Phase, ReleaseId},
    history::ReleaseHistory,
    lookup::{self, MAX_CONCURRENT_REQUESTS, ServedKinds},
    object::ReleaseObject,
    planned_write::{Lookup, PlannedWrite},
    release::{Release, ReleaseContents},
};
use crate::{
    check::Checker,
    client::ClientError,
    model::{ApiResource, Snapshot, json::text_at},
    progress::Progress,
    replay::UserInput,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Forecast,
    /// A trace calls each webhook itself, so none is probed first. It also shows the pod of a
    /// workload that is scaled to zero.
    TraceOfManifests,
    TraceOfStoredObject,
}

pub struct ReleasePlan {
    pub purpose: Purpose,
    /// In the order of the input, and then Helm's release Secret.
    pub writes: Vec<PlannedWrite>,
    /// For each write, the webhooks that it and its pods will call.
    pub chains: Vec<Vec<ChainEntry>>,
    pub health: Health,
    pub contents: ReleaseContents,
    /// `None` unless Helm is known to apply the release.
    pub history: Option<ReleaseHistory>,
    /// Whether Helm writes client-side or server-side. `None` on an install, where that depends on
    /// the version of Helm.
    pub helm_method: Option<Method>,
    /// The group and the kind of each CRD whose schema the release changes.
    changed_schemas: HashSet<(String, String)>,
    /// The cluster, plus the namespaces that the release will create.
    pub cluster: Snapshot,
}

pub async fn make(
    checker: &Checker,
    mut cluster: Snapshot,
    release: Release,
    purpose: Purpose,
) -> Result<ReleasePlan, ClientError> {
    let Release { manifests, namespace, name, creates_namespace } = release;
    let history = match name {
        Some(name) => Some(
            ReleaseHistory::read(&checker.client, ReleaseId { name, namespace: namespace.clone() })
                .await?,
        ),
        None => None,
    };
    let action = history.as_ref().and_then(ReleaseHistory::action);
    let applied =
        manifests.iter().filter(|manifest| Phase::of(&manifest.object, action) != Phase::Never);
    let contents =
        ReleaseContents::new(applied, &namespace, creates_namespace.then(|| namespace.clone()));
    contents.add_namespaces_to(&mut cluster);

    let objects = manifests.into_iter().map(|manifest| {
        let object = ReleaseObject::from_manifest(manifest, &namespace, action);
        // Whoever traces a test hook wants to see it as if it ran.
        if purpose == Purpose::Forecast {
            object
        } else {
            ReleaseObject { phase: Phase::Main, ..object }
        }
    });
    let (mut writes, conversion_health) =
        look_up(checker, &cluster, &contents, objects.collect()).await?;
    let release = history.as_ref().map(|history| &history.release);
    writes = writes.into_iter().map(|write| with_helm_metadata(write, release)).collect();
    writes.extend(history.as_ref().map(ReleaseHistory::next_secret));

    let to_probe: &[_] = if purpose == Purpose::Forecast { &cluster.webhooks } else { &[] };
    let mut chains: Vec<_> =
        writes.iter().map(|write| chain::of_admission(write, to_probe, &cluster)).collect();
    let health =
        conversion_health.and(Health::probe(checker, &cluster, chains.iter().flatten()).await);
    for (write, chain) in writes.iter().zip(&mut chains) {
        chain.extend(
            write.resource.as_ref().and_then(|resource| chain::of_conversion(resource, &cluster)),
        );
    }
    Ok(ReleasePlan {
        purpose,
        ..ReleasePlan::new(writes, chains, health, contents, history, cluster)
    })
}

/// The plan for one object that comes from the cluster. With `stored` it is an update.
pub fn of_stored(
    cluster: Snapshot,
    resource: ApiResource,
    object: Value,
    stored: Option<Value>,
) -> ReleasePlan {
    let object = ReleaseObject { value: object, location: None, phase: Phase::Main };
    let write = PlannedWrite {
        object,
        resource: Some(resource),
        lookup: stored.map_or(Lookup::New, Lookup::Stored),
    };
    let contents = ReleaseContents::new([].iter(), "", None);
    let plan =
        ReleasePlan::new(vec![write], vec![Vec::new()], Health::default(), contents, None, cluster);
    ReleasePlan { purpose: Purpose::TraceOfStoredObject, ..plan }
}

/// Conversion webhooks are probed first, because a read through a dead one hangs for 30 s.
async fn look_up(
    checker: &Checker,
    cluster: &Snapshot,
    contents: &ReleaseContents,
    objects: Vec<ReleaseObject>,
) -> Result<(Vec<PlannedWrite>, Health), ClientError> {
    let served = ServedKinds::discover(&checker.client, &objects).await?;
    let kinds: Vec<_> =
        objects.iter().map(|object| served.kind_of(object, contents, cluster)).collect();
    let conversion_webhook =
        |resource: &Option<ApiResource>| chain::of_conversion(resource.as_ref()?, cluster);
    let conversion_webhooks: Vec<_> =
        kinds.iter().filter_map(|(resource, _)| conversion_webhook(resource)).collect();
    let health = Health::probe(checker, cluster, conversion_webhooks.iter()).await;

    let progress = Progress::new(objects.len(), "Reading objects: {pos} of {len}");
    let reads = objects.into_iter().zip(kinds).map(|(object, (resource, reason_to_skip))| {
        let would_hang = conversion_webhook(&resource).is_some_and(|entry| health.blocks(&entry));
        let reason_to_skip =
            reason_to_skip.or(would_hang.then_some(Lookup::ConversionWebhookBroken));
        lookup::read_stored(&checker.client, object, resource, reason_to_skip)
    });
    let writes = stream::iter(reads)
        .buffered(MAX_CONCURRENT_REQUESTS)
        .inspect(|_| progress.step())
        .try_collect()
        .await?;
    Ok((writes, health))
}

/// Adds Helm's label and annotations. If `release` is not given, they name the release that the
/// stored object belongs to.
fn with_helm_metadata(mut write: PlannedWrite, release: Option<&ReleaseId>) -> PlannedWrite {
    let owner = release.cloned().or_else(|| helm::release_of(write.stored()?));
    if let Some(owner) = owner.filter(|_| !write.object.is_hook()) {
        helm::add_release_metadata(&mut write.object.value, &owner);
    }
    write
}

impl ReleasePlan {
    pub fn new(
        writes: Vec<PlannedWrite>,
        chains: Vec<Vec<ChainEntry>>,
        health: Health,
        contents: ReleaseContents,
        history: Option<ReleaseHistory>,
        cluster: Snapshot,
    ) -> Self {
        // Hooks and CRDs can be left over from an earlier release, so they do not show the method.
        let ordinary =
            writes.iter().filter(|write| !write.object.is_hook() && !write.object.is_crd());
        let helm_method = ordinary.filter_map(PlannedWrite::stored).find_map(Method::of);
        let helm_method = helm_method.filter(|_| history.is_some());
        let changed_schemas = writes.iter().filter_map(changed_schema).collect();
        let purpose = Purpose::Forecast;
        Self {
            purpose,
            writes,
            chains,
            health,
            contents,
            history,
            helm_method,
            changed_schemas,
            cluster,
        }
    }

    /// Says where an object of this plan comes from.
    pub fn input<'a>(&self, object: &'a Value) -> UserInput<'a> {
        match self.purpose {
            Purpose::Forecast | Purpose::TraceOfManifests => UserInput::Manifest(object),
            Purpose::TraceOfStoredObject => UserInput::Stored(object),
        }
    }

    pub fn is_helm(&self) -> bool {
        self.history.is_some()
    }

    /// Whether the release also changes the schema of the object's CRD.
    pub fn changes_schema_of(&self, object: &ReleaseObject) -> bool {
        self.changed_schemas.contains(&(object.group().to_owned(), object.kind().to_owned()))
    }
}

fn changed_schema(write: &PlannedWrite) -> Option<(String, String)> {
    fn schemas(crd: &Value) -> Vec<Option<&Value>> {
        let versions =
            crd.pointer("/spec/versions").and_then(Value::as_array).into_iter().flatten();
        versions.map(|version| version.get("schema")).collect()
    }
    let crd = &write.object.value;
    (write.object.is_crd() && schemas(write.stored()?) != schemas(crd))
        .then(|| (text_at(crd, "/spec/group").into(), text_at(crd, "/spec/names/kind").into()))
}
