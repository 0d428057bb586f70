//! Names the webhook whose patch is behind a pasted refusal.
//!
//! An error does not include the refused object. So the objects that it may be about are traced, the
//! likeliest first, until one is refused in the same way.

use std::sync::Arc;

use serde_json::Value;

use super::cause::{Basis, Cause, Explanation};
use crate::{
    admission::sample,
    check::Checker,
    client::{Client, ObjectPath},
    fields::workload,
    gate,
    model::{
        ApiResource, Code, Kind, Labels, Snapshot, WorkloadState, json::text_at, without_repeats,
    },
    preflight::Release,
    rejection::{self, Rejection, RejectionKind},
    replay::CAUSE_IS_A_PATCH,
    source::files::PackedManifest,
    trace::{self, StoredWrite, Trace, TraceResult, Traces},
};

/// Each trace costs several dry runs, and an error has only one object.
const MAX_CANDIDATES: usize = 3;
const MAX_EVENTS: usize = 1000;

/// What the user has given, from which the refused object may be found.
pub struct Leads<'a> {
    pub pasted: &'a str,
    pub manifests: Vec<PackedManifest>,
    /// The workloads whose controllers have recorded the error, if those are known.
    pub workloads: Vec<Arc<WorkloadState>>,
    pub namespace: Option<&'a str>,
}

/// An object that may be the refused one.
struct Candidate {
    resource: ApiResource,
    object: Value,
    write: StoredWrite,
    /// `Possible` unless the error names it.
    basis: Basis,
}

pub fn may_come_from_a_patch(explanation: &Explanation) -> bool {
    explanation.causes.iter().any(|cause| cause.refusal.is_some())
}

pub async fn name_mutators(
    checker: &Checker,
    cluster: &Snapshot,
    leads: Leads<'_>,
    explanation: &mut Explanation,
) -> anyhow::Result<()> {
    let refusals =
        without_repeats(explanation.causes.iter().filter_map(|cause| cause.refusal.clone()));
    let Some(first) = refusals.first() else { return Ok(()) };
    if leads.workloads.is_empty()
        && !cluster.webhooks.iter().any(|webhook| webhook.id.kind == Kind::Mutating)
    {
        return Ok(());
    }
    let is_alike = |trace: &&Trace| {
        trace
            .rejection
            .as_ref()
            .is_some_and(|own| refusals.iter().any(|pasted| own.resembles(pasted)))
    };
    let namespace = leads.namespace.unwrap_or(checker.client.default_namespace());
    if !leads.manifests.is_empty() {
        let release = Release::of_manifests(leads.manifests, namespace.into());
        let Traces { traces, .. } = trace::of_manifests(checker, cluster.clone(), release).await?;
        let alike: Vec<_> = traces.iter().filter(is_alike).collect();
        if alike.is_empty() {
            let note = if traces.iter().all(|trace| trace.result == TraceResult::Admitted) {
                "No object in the manifests is refused in this way now."
            } else {
                "Some objects in the manifests could not be tried, or are refused in another way now, so a \
                 mutating webhook is not ruled out. admitwatch trace -f shows why."
            };
            explanation.notes.push(note.into());
        }
        for trace in alike.into_iter().take(MAX_CANDIDATES) {
            add(trace, Basis::Cluster, explanation);
        }
        return Ok(());
    }

    if !leads.workloads.is_empty() {
        for state in leads.workloads.iter().take(MAX_CANDIDATES) {
            let workload = &state.own.workload;
            let (resource, object) =
                trace::read_workload(&checker.client, cluster, workload, &state.namespace).await?;
            let (resource, object) =
                with_deployment_first(&checker.client, cluster, resource, object).await;
            let Traces { traces, .. } =
                trace::of_stored(checker, cluster.clone(), resource, object, StoredWrite::Update)
                    .await?;
            if let Some(trace) = traces.iter().find(is_alike) {
                add(trace, Basis::Cluster, explanation);
            } else if traces.iter().any(|trace| trace.kind == "Pod")
                && traces.iter().all(|trace| trace.result == TraceResult::Admitted)
            {
                explanation.notes.push(format!("A dry run of a new pod of {workload} is admitted now, so the cause has probably been fixed."));
            }
        }
        return Ok(());
    }
    let mut candidates = owners_that_fail_to_create(&checker.client, cluster, &leads, first).await;
    candidates
        .extend(stored_with_same_name(&checker.client, cluster, leads.namespace, first).await);
    candidates.truncate(MAX_CANDIDATES);
    candidates.extend(made_up(cluster, namespace, first));
    for Candidate { resource, object, write, basis } in candidates {
        let Traces { traces, .. } =
            trace::of_stored(checker, cluster.clone(), resource, object, write).await?;
        if traces.iter().find(is_alike).is_some_and(|trace| add(trace, basis, explanation)) {
            return Ok(());
        }
    }
    let note = "If the manifest does not hold what this error objects to, a mutating webhook may add it. \
                To test that, pass the manifest with -f.";
    explanation.notes.push(note.into());
    Ok(())
}

/// Adds what the trace shows to the explanation. Returns true if no further candidate needs to be traced.
fn add(trace: &Trace, basis: Basis, explanation: &mut Explanation) -> bool {
    let namespace =
        trace.namespace.as_ref().map(|name| format!(" in namespace {name}")).unwrap_or_default();
    let object = match trace.name.trim_end_matches('-') {
        sample::PROBE_NAME => format!("A made-up {}{namespace}", trace.kind),
        name if name != trace.name => format!("A new {} of {name}{namespace}", trace.kind),
        name => format!("{} {name}{namespace}", trace.kind),
    };
    let is_blame = |code| [Code::MutationRefused, Code::ResponseInvalid].contains(&code);
    let blamed =
        trace.findings.iter().filter(|own| own.webhook.is_some() && is_blame(own.finding.code));
    let blamed = blamed.map(|own| {
        let finding = own
            .finding
            .clone()
            .with_evidence([format!("{object} is refused in the same way now.")]);
        Cause { webhook: own.webhook.clone(), basis, ..Cause::from_text(finding) }
    });
    let blamed: Vec<_> = blamed.collect();
    if blamed.is_empty() {
        if basis == Basis::Cluster {
            let own_sake = format!(
                "{object} is refused in the same way now, and no webhook's patch is the cause."
            );
            explanation.notes.push(trace.why_blame_is_unknown.clone().unwrap_or(own_sake));
        }
        return basis == Basis::Cluster;
    }
    let is_traced = |cause: &&mut Cause| {
        let both = trace.rejection.as_ref().zip(cause.refusal.as_ref());
        basis == Basis::Cluster && both.is_some_and(|(traced, pasted)| traced.resembles(pasted))
    };
    for cause in explanation.causes.iter_mut().filter(is_traced) {
        cause.finding.fix = CAUSE_IS_A_PATCH.into();
    }
    explanation.causes.extend(blamed);
    explanation.causes.sort_by_key(|cause| cause.basis);
    true
}

/// A controller records the refusal of its pod in a FailedCreate event.
async fn owners_that_fail_to_create(
    client: &Client,
    cluster: &Snapshot,
    leads: &Leads<'_>,
    pasted: &Rejection,
) -> Vec<Candidate> {
    let events = ApiResource::new("", "v1", "events", "Event", true);
    let events = list(client, &events, leads.namespace, "reason=FailedCreate", MAX_EVENTS).await;
    let alike = events.iter().filter(|event| {
        let message = text_at(event, "/message");
        rejection::find_all(message, |_| message.len())
            .iter()
            .any(|found| found.rejection.resembles(pasted))
    });
    let owners = alike.map(|event| {
        let [kind, name, namespace] = ["kind", "name", "namespace"]
            .map(|field| event["involvedObject"][field].as_str().unwrap_or_default());
        let is_named = leads.pasted.contains(&format!("\"{name}-"))
            || leads.pasted.contains(&format!("/{name} "));
        (if is_named { Basis::Cluster } else { Basis::Possible }, kind, name, namespace)
    });
    let mut owners = without_repeats(owners);
    owners.sort();
    let mut candidates = Vec::new();
    for (basis, kind, name, namespace) in owners.into_iter().take(MAX_CANDIDATES) {
        if let Ok((resource, object)) =
            trace::read_named(client, cluster, (kind, name), namespace).await
        {
            let (resource, object) = with_deployment_first(client, cluster, resource, object).await;
            candidates.push(Candidate { resource, object, write: StoredWrite::Update, basis });
        }
    }
    candidates
}

/// A webhook may have patched the Deployment, from which its ReplicaSet only copies the template.
async fn with_deployment_first(
    client: &Client,
    cluster: &Snapshot,
    resource: ApiResource,
    object: Value,
) -> (ApiResource, Value) {
    let owner =
        workload::controller_of(&object).filter(|(owner, _)| owner.is_built_in(&["Deployment"]));
    let Some((owner, _)) = owner else { return (resource, object) };
    let read = trace::read_named(
        client,
        cluster,
        ("deployments.apps", &owner.name),
        text_at(&object, "/metadata/namespace"),
    );
    read.await.unwrap_or((resource, object))
}

/// The stored objects with the kind and name in the error. There can be several, because a validation error
/// does not name the namespace.
async fn stored_with_same_name(
    client: &Client,
    cluster: &Snapshot,
    namespace: Option<&str>,
    pasted: &Rejection,
) -> Vec<Candidate> {
    let RejectionKind::Invalid { kind: Some(kind), name: Some(name), .. } = &pasted.kind else {
        return Vec::new();
    };
    let Some(&resource) =
        gate::resources_named(kind, &cluster.resources).first().filter(|r| !r.is_secrets())
    else {
        return Vec::new();
    };
    let namespace = namespace.filter(|_| resource.namespaced);
    let stored =
        list(client, resource, namespace, &format!("metadata.name={name}"), MAX_CANDIDATES).await;
    let basis = if stored.len() == 1 { Basis::Cluster } else { Basis::Possible };
    stored
        .into_iter()
        .map(|object| Candidate {
            resource: resource.clone(),
            object,
            write: StoredWrite::Update,
            basis,
        })
        .collect()
}

/// A made-up object can be refused in the same way, because an injector often patches every pod of a
/// namespace alike.
fn made_up(cluster: &Snapshot, namespace: &str, pasted: &Rejection) -> Option<Candidate> {
    let kind = match &pasted.kind {
        RejectionKind::Invalid { kind, .. } => kind.as_deref()?,
        _ => "pods",
    };
    let resource = gate::resources_named(kind, &cluster.resources)
        .into_iter()
        .next()
        .filter(|r| !r.is_secrets())?;
    let object = sample::object(resource, namespace, Labels::new(), cluster);
    Some(Candidate {
        resource: resource.clone(),
        object,
        write: StoredWrite::Create,
        basis: Basis::Possible,
    })
}

/// A list that fails gives no candidate, and the note on -f then says what to do.
async fn list(
    client: &Client,
    resource: &ApiResource,
    namespace: Option<&str>,
    fields: &str,
    limit: usize,
) -> Vec<Value> {
    let Ok(path) = ObjectPath::new(resource, namespace, "") else { return Vec::new() };
    client.pages(path, fields).up_to(limit).await.unwrap_or_default()
}
