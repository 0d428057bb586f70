//! Traces an object that is in the cluster.

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::{result::Traces, run::of_plan};
use crate::{
    check::Checker,
    client::{Client, ObjectPath},
    fields::{pattern, workload},
    gate,
    model::{ApiResource, Snapshot, Workload, text},
    preflight::plan,
    replay,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StoredWrite {
    /// An update that changes nothing. A pod is traced as a create all the same, because that is when
    /// webhooks change it.
    Update,
    Create,
}

/// Reads the object that `KIND/NAME` names, where the kind is written as for kubectl.
pub async fn read_named(
    client: &Client,
    cluster: &Snapshot,
    (kind, name): (&str, &str),
    namespace: &str,
) -> anyhow::Result<(ApiResource, Value)> {
    let resource = match gate::resources_named(kind, &cluster.resources).first() {
        Some(&resource) => Some(resource.clone()),
        None => client.find_short_name(kind).await?,
    };
    let resource = resource
        .with_context(|| format!("the cluster has no kind named {}", text::excerpt(kind, 253)))?;
    let namespace = Some(namespace).filter(|_| resource.namespaced);
    let Some(object) = client.get_object(&ObjectPath::new(&resource, namespace, name)?).await?
    else {
        let place =
            namespace.map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
        bail!("there is no {} named {name}{place}", resource.kind);
    };
    Ok((resource, object))
}

/// The group is part of the lookup, because a custom kind can have the name of a built-in one.
pub async fn read_workload(
    client: &Client,
    cluster: &Snapshot,
    workload: &Workload,
    namespace: &str,
) -> anyhow::Result<(ApiResource, Value)> {
    let kind = format!("{}.{}", workload.kind, workload.group);
    read_named(client, cluster, (&kind, &workload.name), namespace).await
}

pub async fn of_stored(
    checker: &Checker,
    cluster: Snapshot,
    resource: ApiResource,
    stored: Value,
    write: StoredWrite,
) -> anyhow::Result<Traces> {
    let (plan, note) = if write == StoredWrite::Update && !workload::is_pod(&stored) {
        let note = "The first trace is of an update that changes nothing. --create shows the webhooks that match only new objects.";
        (plan::of_stored(cluster, resource, stored.clone(), Some(stored)), note.into())
    } else {
        ensure!(
            !resource.is_secrets(),
            "--create would copy the Secret into the API server's audit log. Pass its manifest with -f instead"
        );
        let (object, note) = as_it_was_created(&checker.client, &cluster, &stored).await;
        (plan::of_stored(cluster, resource, object, None), note)
    };
    let mut traces = of_plan(checker, &plan).await?;
    traces.notes.insert(0, note);
    Ok(traces)
}

/// `pod` is made from a workload's template.
pub async fn of_new_pod(
    checker: &Checker,
    cluster: Snapshot,
    pod: Value,
) -> anyhow::Result<Traces> {
    Ok(of_plan(checker, &plan::of_stored(cluster, ApiResource::pods(), pod, None)).await?)
}

/// The object, and a note on where it comes from.
async fn as_it_was_created(client: &Client, cluster: &Snapshot, stored: &Value) -> (Value, String) {
    if let Some((owner, _)) = workload::controller_of(stored).filter(|_| workload::is_pod(stored)) {
        let namespace = stored["metadata"]["namespace"].as_str().unwrap_or_default();
        let read = read_workload(client, cluster, &owner, namespace).await;
        if let Some(pod) = read.ok().and_then(|(_, owner)| workload::pod_of(&owner)) {
            return (pod, format!("The trace is of a new pod from the template of {owner}."));
        }
    }
    let mut object = replay::original(stored);
    // With a name that is taken, the API server's dry run would return no object to compare with.
    if object["metadata"].get("generateName").is_some() {
        pattern::remove(&mut object, "metadata/name");
    }
    let note = "The input was rebuilt from the stored object's managedFields. A value that a webhook \
                overwrote or dropped back then is not in it; -f with the manifest shows those too.";
    (object, note.into())
}
