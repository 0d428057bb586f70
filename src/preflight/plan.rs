//! Works out the writes that a release will make, and probes the webhooks that they may call.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    bounded::{self, Pace},
    chain::{self, ChainEntry},
    dropped::{self, PreviousManifests},
    effects::{self, Limit, NodePorts},
    health::Health,
    helm::{self, Action, CommandFacts, Method, Phase, ReleaseId},
    history::{HISTORY_MAX, ReleaseHistory},
    intent::{self, HelmHabits},
    lookup::{self, ServedKinds},
    object::ReleaseObject,
    passwords::Passwords,
    placement::{Placement, PlacementKey, Placements},
    planned_write::{Intent, Lookup, PackedWrite, PlannedWrite},
    release::{Release, ReleaseContents},
};
use crate::{
    check::Checker,
    client::ClientError,
    fields::{Packed, pattern},
    model::{ApiResource, Severity, Snapshot, Webhook, json::text_at},
    progress::Progress,
    replay::UserInput,
    source::files::PackedManifest,
};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Forecast,
    /// A trace calls each webhook itself, so none is probed first. Of the writes that an object causes
    /// it shows only the pod, but also that of a workload which is scaled to zero.
    TraceOfManifests,
    TraceOfStoredObject,
}

#[derive(Default)]
pub struct ReleasePlan {
    pub(super) purpose: Purpose,
    /// The input in its order, then what only Helm writes, and last Helm's record of the release.
    pub(super) writes: Vec<PlanEntry>,
    pub(super) health: Health,
    pub(super) contents: ReleaseContents,
    pub(super) placements: Placements,
    /// `None` unless Helm is known to apply the release.
    pub(super) history: Option<ReleaseHistory>,
    pub(super) command: Option<CommandFacts>,
    /// `None` if neither Helm's command nor an earlier revision tells it.
    pub(super) helm_method: Option<Method>,
    /// The kinds that the last revision holds and the cluster no longer serves.
    pub(super) removed_kinds: BTreeSet<String>,
    /// The group and the kind of each CRD whose schema the release changes.
    changed_schemas: HashSet<(String, String)>,
    pub(super) node_ports: NodePorts,
    pub(super) changed_limits: HashSet<Limit>,
    pub(super) passwords: Passwords,
    /// The cluster, plus the namespaces that the release will create.
    pub cluster: Snapshot,
}

pub(super) struct PlanEntry {
    pub write: PackedWrite,
    /// The webhooks that it, and the writes which it causes, are expected to call.
    pub chain: Vec<ChainEntry>,
}

/// What is kept of one object, once it has been looked up.
struct Planned {
    entry: PlanEntry,
    placement: (PlacementKey, Placement),
    changed_schema: Option<(String, String)>,
    changed_limit: Option<Limit>,
    node_ports: Vec<u64>,
}

pub async fn of_release(
    checker: &Checker,
    cluster: Snapshot,
    release: Release,
    purpose: Purpose,
) -> Result<ReleasePlan, ClientError> {
    let Release { manifests, namespace, name, creates_namespace, command, mut passwords } = release;
    let history = match name {
        Some(name) => {
            let release = ReleaseId { name, namespace: namespace.clone() };
            let (in_config_maps, history_max) =
                command.as_ref().map_or((false, HISTORY_MAX), |facts| {
                    (facts.stores_in_config_maps, facts.history_max)
                });
            Some(ReleaseHistory::read(&checker.client, release, in_config_maps, history_max).await?)
        }
        None => None,
    };
    let action = command.as_ref().map(|facts| facts.action).or_else(|| history.as_ref()?.action());
    let current = history
        .as_ref()
        .filter(|_| action == Some(Action::Upgrade))
        .and_then(ReleaseHistory::current_release);
    let helm_method =
        command.as_ref().map(|facts| facts.method).or_else(|| Some(current.as_ref()?.method()));
    if let Some(current) = current.as_ref().filter(|_| command.is_some()) {
        // A finding can quote the value that a field has now.
        passwords.add_chart_values(Passwords::of(&current.config));
    }
    let mut previous = current
        .and_then(|current| PreviousManifests::read(&current, &namespace))
        .unwrap_or_default();

    let versions =
        manifests.iter().chain(previous.all()).map(|manifest| manifest.api_version.as_str());
    let served = ServedKinds::discover(&checker.client, versions.chain(["v1"]).collect()).await?;
    let removed = previous
        .all()
        .filter(|manifest| served.is_known_to_lack(&manifest.api_version, &manifest.kind));
    let removed_kinds =
        removed.map(|manifest| format!("{} in {}", manifest.kind, manifest.api_version)).collect();

    let mut earlier_forms = Vec::new();
    let unpacked = manifests.iter().map(PackedManifest::unpack).inspect(|manifest| {
        earlier_forms.push(previous.take(manifest, &namespace).map(|earlier| earlier.object));
        passwords.add_data_of(&manifest.object);
    });
    let applied = unpacked.filter(|manifest| Phase::of(manifest, action) != Phase::Never);
    let creates_namespace = creates_namespace && action != Some(Action::Upgrade);
    let contents =
        ReleaseContents::new(applied, &namespace, creates_namespace.then(|| namespace.clone()));
    let mut plan = ReleasePlan {
        purpose,
        contents,
        history,
        command,
        helm_method,
        removed_kinds,
        passwords,
        cluster,
        ..Default::default()
    };
    plan.contents.add_namespaces_to(&mut plan.cluster);

    // Conversion webhooks are probed first, because a read through a dead one hangs for 30 s.
    let resources = manifests
        .iter()
        .chain(previous.all())
        .filter_map(|own| served.find(&own.api_version, &own.kind));
    let converters: Vec<_> =
        resources.filter_map(|resource| chain::of_conversion(resource, &plan.cluster)).collect();
    plan.health = Health::probe(checker, &plan.cluster, converters.iter()).await;

    let planner = Planner { checker, plan: &plan, served, namespace: &namespace, action };
    let planned =
        planner.all(manifests.into_iter().zip(earlier_forms).collect(), &previous).await?;
    for Planned { entry, placement: (key, placement), changed_schema, changed_limit, node_ports } in
        planned
    {
        [&key.2].into_iter().chain(&key.1).for_each(|name| plan.passwords.allow(name));
        for port in node_ports {
            plan.node_ports.entry(port).or_insert_with(|| key.clone());
        }
        plan.placements.add((key, placement));
        plan.changed_limits.extend(changed_limit);
        plan.changed_schemas.extend(changed_schema);
        plan.writes.push(entry);
    }
    let admission = plan
        .writes
        .iter()
        .flat_map(|entry| &entry.chain)
        .filter(|entry| entry.webhook.converts().is_none());
    let health = Health::probe(checker, &plan.cluster, admission).await;
    Ok(ReleasePlan { health: plan.health.and(health), ..plan })
}

/// The plan for one object that comes from the cluster. With `stored` it is an update.
pub fn of_stored(
    cluster: Snapshot,
    resource: ApiResource,
    object: Value,
    stored: Option<Value>,
) -> ReleasePlan {
    let write =
        PlannedWrite::new(ReleaseObject::new(object, Phase::Main), resource, stored, Intent::Apply)
            .pack();
    let writes = vec![PlanEntry { write, chain: Vec::new() }];
    ReleasePlan { purpose: Purpose::TraceOfStoredObject, writes, cluster, ..Default::default() }
}

struct Planner<'a> {
    checker: &'a Checker,
    plan: &'a ReleasePlan,
    served: ServedKinds,
    namespace: &'a str,
    action: Option<Action>,
}

impl Planner<'_> {
    /// Each manifest comes with its form in the last revision. `dropped` holds the rest of that revision.
    async fn all(
        &self,
        manifests: Vec<(PackedManifest, Option<Packed>)>,
        dropped: &PreviousManifests,
    ) -> Result<Vec<Planned>, ClientError> {
        let progress = Progress::new(manifests.len(), "Reading objects: {pos} of {len}");
        let weighed = manifests.into_iter().enumerate().map(|item| {
            let bytes = item.1.0.object.json_bytes();
            (item, bytes)
        });
        let read =
            async |(position, (manifest, earlier)): (usize, (PackedManifest, Option<Packed>))| {
                let mut object =
                    ReleaseObject::from_manifest(manifest.unpack(), self.namespace, self.action);
                // Whoever traces a test hook wants to see it as if it ran.
                if self.plan.purpose != Purpose::Forecast {
                    object.phase = Phase::Main;
                }
                let write = self.with_intent(
                    self.with_helm_metadata(self.look_up(object).await?),
                    earlier.as_ref(),
                );
                progress.step();
                Ok::<_, ClientError>(self.keep(write, position))
            };
        let mut planned = bounded::map(weighed.collect(), Pace::Usual, read).await?;

        let (last, in_chart) =
            (planned.len(), planned.iter().map(|own| &own.placement.0).collect::<HashSet<_>>());
        let read_dropped = async |manifest: &PackedManifest| {
            let write = PlannedWrite {
                intent: Intent::Delete,
                ..self.look_up(dropped::object(manifest.unpack(), self.namespace)).await?
            };
            // A cluster-scoped object is the same whichever namespace its manifest names.
            let is_deleted = write.stored().is_some_and(|stored| !helm::is_kept(stored))
                && !in_chart.contains(&Placement::of(&write, last).0);
            Ok::<_, ClientError>(is_deleted.then(|| self.keep(write, last)))
        };
        let weighed = dropped.all().map(|manifest| (manifest, manifest.object.json_bytes()));
        let deletions = bounded::map(weighed.collect(), Pace::Usual, read_dropped).await?;
        planned.extend(deletions.into_iter().flatten());
        planned.extend(self.created_namespace().await?.map(|write| self.keep(write, last)));
        let labels = self.plan.command.as_ref().map_or(&[][..], |facts| &facts.record_labels);
        planned.extend(
            self.plan.history.as_ref().map(|history| self.keep(history.next_record(labels), last)),
        );
        Ok(planned)
    }

    async fn look_up(&self, object: ReleaseObject) -> Result<PlannedWrite, ClientError> {
        let ReleasePlan { contents, cluster, health, .. } = self.plan;
        let (resource, reason_to_skip) = self.served.kind_of(&object, contents, cluster);
        let converter =
            resource.as_ref().and_then(|resource| chain::of_conversion(resource, cluster));
        let would_hang = converter.is_some_and(|entry| health.blocks(&entry));
        let reason_to_skip =
            reason_to_skip.or(would_hang.then_some(Lookup::ConversionWebhookBroken));
        lookup::read_stored(&self.checker.client, object, resource, reason_to_skip).await
    }

    /// On an install, Helm writes the namespace even if it exists.
    async fn created_namespace(&self) -> Result<Option<PlannedWrite>, ClientError> {
        let Some(name) = &self.plan.contents.created_namespace else { return Ok(None) };
        let value = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"name": name}}});
        let mut write = self.look_up(ReleaseObject::new(value, Phase::CreatedNamespace)).await?;
        // Helm does not read it first.
        if let Lookup::Rejected(_) = write.lookup {
            write.lookup = Lookup::New;
        }
        let is_written = self.action.is_some() || write.stored().is_none();
        Ok(is_written.then(|| self.with_intent(write, None)))
    }

    /// Adds Helm's label and annotations. If no release is given, they name the one that the stored
    /// object belongs to.
    fn with_helm_metadata(&self, mut write: PlannedWrite) -> PlannedWrite {
        let given = self.plan.history.as_ref().map(|history| history.release.clone());
        if let Some(owner) = given
            .or_else(|| helm::release_of(write.stored()?))
            .filter(|_| write.object.belongs_to_release())
        {
            helm::add_release_metadata(&mut write.object.value, &owner);
        }
        write
    }

    fn with_intent(&self, write: PlannedWrite, earlier: Option<&Packed>) -> PlannedWrite {
        let replaces_objects =
            self.plan.command.as_ref().is_some_and(|facts| facts.replaces_objects);
        let habits = HelmHabits { method: self.plan.helm_method, replaces_objects };
        PlannedWrite { intent: intent::of(&write, earlier, &habits), ..write }
    }

    fn keep(&self, write: PlannedWrite, position: usize) -> Planned {
        let cluster = &self.plan.cluster;
        let webhooks = self.plan.webhooks_to_forecast();
        let mut chain = chain::with_caused_writes(&write, webhooks, cluster);
        for history in self.plan.history.iter().filter(|_| write.object.is_release_secret()) {
            let others = history.other_writes(&write.object.value);
            chain.extend(
                others
                    .iter()
                    .flat_map(|(role, other)| chain::of_write(other, *role, webhooks, cluster)),
            );
        }
        chain.extend(
            write.resource.as_ref().and_then(|resource| chain::of_conversion(resource, cluster)),
        );
        let (placement, changed_schema) = (Placement::of(&write, position), changed_schema(&write));
        let (changed_limit, node_ports) =
            (effects::changed_limit(&write), effects::node_ports(&write));
        Planned {
            entry: PlanEntry { write: write.pack(), chain },
            placement,
            changed_schema,
            changed_limit,
            node_ports,
        }
    }
}

impl ReleasePlan {
    pub(super) fn webhooks_to_forecast(&self) -> &[Arc<Webhook>] {
        if self.purpose == Purpose::Forecast { &self.cluster.webhooks } else { &[] }
    }

    /// Says where an object of this plan comes from.
    pub(super) fn input<'a>(&self, object: &'a Value) -> UserInput<'a> {
        match self.purpose {
            Purpose::Forecast | Purpose::TraceOfManifests => UserInput::Manifest(object),
            Purpose::TraceOfStoredObject => UserInput::Stored(object),
        }
    }

    pub(super) fn is_helm(&self) -> bool {
        self.history.is_some()
    }

    /// The severity of something that normally makes Helm fail. Without the Helm command it is only a warning,
    /// because a flag may avoid the failure, or another tool may apply the manifests.
    pub(super) fn error_if_command_is_known(&self) -> Severity {
        if self.command.is_some() { Severity::Error } else { Severity::Warning }
    }

    /// Whether the release also changes the schema of the object's CRD.
    pub(super) fn changes_schema_of(&self, object: &ReleaseObject) -> bool {
        self.changed_schemas.contains(&(object.group().to_owned(), object.kind().to_owned()))
    }
}

fn changed_schema(write: &PlannedWrite) -> Option<(String, String)> {
    let (crd, stored) =
        (&write.object.value, write.to_be_updated().filter(|_| write.object.is_crd())?);
    (pattern::all(stored, "spec/versions/*/schema") != pattern::all(crd, "spec/versions/*/schema"))
        .then(|| (text_at(crd, "/spec/group").into(), text_at(crd, "/spec/names/kind").into()))
}
