//! Looks for a cause that has left no error on the object. A webhook that refuses pods may refuse
//! Events too, and a controller that cannot remove its finalizer says so only in its own log.

use super::family::Family;
use crate::{
    check::Checker,
    explain::cause::{Basis, Cause},
    fields, gate,
    matching::{self, Request},
    model::{
        ApiResource, Code, Finding, Operation, PodNeed, Snapshot, Status, Webhook, WorkloadState,
        json::text_at, text,
    },
    test_write::TestWriteMode,
    trace::{self, TraceResult},
};

/// Each costs several dry runs.
const MAX_WORKLOADS_TRIED: usize = 3;

/// `doubts` gets a sentence for each thing that could not be ruled out.
pub async fn causes(
    checker: &Checker,
    snapshot: &Snapshot,
    family: &Family,
    doubts: &mut Vec<String>,
) -> Vec<Cause> {
    if family.is_being_deleted() {
        return of_finalizers(checker, snapshot, family, doubts).await;
    }
    let mut causes = Vec::new();
    let lacking = family.workloads.iter().filter(|state| lacks_pods(state));
    for (position, state) in lacking.enumerate() {
        let workload = &state.own.workload;
        let tried = match position < MAX_WORKLOADS_TRIED {
            true => of_dry_run(checker, snapshot, state).await,
            false => Err(anyhow::anyhow!("only {MAX_WORKLOADS_TRIED} workloads are tried")),
        };
        match tried {
            Ok(found) => causes.extend(found),
            Err(error) => doubts.push(format!(
                "No dry run shows whether a pod of {workload} would be admitted: {error:#}"
            )),
        }
    }
    causes
}

/// A Deployment shows no need of its own until its status says that a create has failed.
pub fn lacks_pods(state: &WorkloadState) -> bool {
    let has_none = state.pods.is_some_and(|(has, wants)| has == 0 && wants > 0);
    state.need == PodNeed::Now || (has_none && state.own.workload.is_built_in(&["Deployment"]))
}

async fn of_dry_run(
    checker: &Checker,
    snapshot: &Snapshot,
    state: &WorkloadState,
) -> anyhow::Result<Vec<Cause>> {
    anyhow::ensure!(checker.test_write == TestWriteMode::Auto, "--test-write is never.");
    let workload = &state.own.workload;
    let kind = format!("{}.{}", workload.kind, workload.group);
    let (_, stored) =
        trace::read_named(&checker.client, snapshot, (&kind, &workload.name), &state.namespace)
            .await?;
    let pod = fields::workload::pod_of(&stored)
        .ok_or_else(|| anyhow::anyhow!("it has no pod template."))?;
    let traces = trace::of_new_pod(checker, snapshot.clone(), pod).await?.traces;
    let Some(trace) = traces.first().filter(|trace| trace.result != TraceResult::Admitted) else {
        return Ok(Vec::new());
    };
    let by_admission = trace.rejection.as_ref().is_some_and(|rejection| {
        rejection.is_from_admission() || rejection.may_come_from_a_patch()
    });
    let mut errors = trace
        .findings
        .iter()
        .filter(|own| own.finding.is_error() && own.finding.code != Code::Forbidden)
        .peekable();
    if errors.peek().is_none() || !(by_admission || trace.rejection.is_none()) {
        anyhow::bail!(
            trace
                .findings
                .first()
                .map_or("it gave no result.".into(), |own| own.finding.message.clone())
        );
    }
    let evidence = format!(
        "{} {} lacks pods, and a dry run of one is refused now.",
        workload.kind, workload.name
    );
    let each = errors.map(|own| Cause {
        webhook: own.webhook.clone(),
        basis: Basis::Cluster,
        ..Cause::from_text(own.finding.clone().with_evidence([evidence.clone()]))
    });
    Ok(each.collect())
}

/// Removing a finalizer is an update, which a broken webhook refuses.
async fn of_finalizers(
    checker: &Checker,
    snapshot: &Snapshot,
    family: &Family,
    doubts: &mut Vec<String>,
) -> Vec<Cause> {
    let resources = held_resources(family, snapshot);
    let met = |webhook: &Webhook| {
        resources.iter().find(|resource| match webhook.as_admission() {
            Some(webhook) => {
                let request = Request {
                    namespace: family.namespace().filter(|_| resource.namespaced).map(Into::into),
                    name: if **resource == family.resource {
                        text_at(&family.object, "/metadata/name").into()
                    } else {
                        String::new()
                    },
                    object: (**resource == family.resource).then(|| family.object.clone()),
                    old_object: (**resource == family.resource).then(|| family.object.clone()),
                    ..Request::new((*resource).clone(), Operation::Update)
                };
                matching::decide(webhook, &request, snapshot).may_call()
            }
            None => webhook
                .converts()
                .is_some_and(|crd| crd.group == resource.group && crd.plural == resource.plural),
        })
    };
    if !snapshot.webhooks.iter().any(|webhook| met(webhook).is_some()) {
        return Vec::new();
    }
    let report = checker.check(snapshot, |webhook| met(webhook).is_some()).await;
    let mut causes = Vec::new();
    for entry in report.webhooks.iter().filter(|entry| entry.fails_closed()) {
        let Some(resource) = met(&entry.webhook) else { continue };
        let evidence = format!(
            "{} waits for the finalizers of {}, and removing one is an update that calls this webhook.",
            family.title(),
            resource.plural
        );
        let with_evidence = |fault: &Finding| {
            Cause::in_cluster(entry, fault.clone().with_evidence([evidence.clone()]))
        };
        causes.extend(entry.faults().map(with_evidence));
        if entry.status == Status::Unknown && entry.webhook.why_never_called().is_none() {
            doubts.push(format!(
                "Webhook {} could not be checked. {evidence}",
                text::one_line(&entry.id.name)
            ));
        }
    }
    causes
}

/// The resources of the objects that still have finalizers.
fn held_resources(family: &Family, snapshot: &Snapshot) -> Vec<ApiResource> {
    let has_finalizers =
        family.object["metadata"]["finalizers"].as_array().is_some_and(|all| !all.is_empty());
    let is_true = |name| family.conditions().find(|c| c["type"] == name && c["status"] == "True");
    // "Some resources are remaining: pods. has 2 resource instances, widgets.example.com has 1 resource instances"
    let remaining = is_true("NamespaceContentRemaining")
        .filter(|_| is_true("NamespaceFinalizersRemaining").is_some());
    let listed = remaining.and_then(|condition| text_at(condition, "/message").split_once(": "));
    let names = listed
        .into_iter()
        .flat_map(|(_, list)| list.split(", "))
        .filter_map(|entry| entry.split(' ').next());
    let inside = names.filter_map(|name| {
        gate::resources_named(name, &snapshot.resources).into_iter().next().cloned()
    });
    inside.chain(has_finalizers.then(|| family.resource.clone())).collect()
}
