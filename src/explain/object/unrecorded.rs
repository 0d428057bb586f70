//! Looks for a cause that has left no error on the object. A webhook that refuses pods may refuse
//! Events too, and a controller that cannot remove its finalizer says so only in its own log.

use super::{
    family::Family,
    needed_writes::{self, ControllerWrite},
};
use crate::{
    check::{BlockerEvidence, Checker},
    explain::cause::{Basis, Cause},
    fields,
    matching::{self, Request},
    model::{
        BoundPolicy, Code, FaultReach, Finding, Link, LinkState, PodNeed, PolicyName, Snapshot,
        Status, Unlisted, Webhook, WorkloadState, text,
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
    let mut causes = Vec::new();
    let lacking =
        family.workloads.iter().filter(|state| lacks_pods(state) && !family.is_being_deleted());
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
    if causes.is_empty() {
        causes =
            of_needed_writes(checker, snapshot, &needed_writes::of(family, snapshot), doubts).await;
    }
    causes
}

/// A Deployment's `need` is not `Now` until its status says that a create has failed, so one with no pods at
/// all counts too.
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
    let (_, stored) =
        trace::read_workload(&checker.client, snapshot, workload, &state.namespace).await?;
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

/// The broken webhooks and policies that match one of these writes.
async fn of_needed_writes(
    checker: &Checker,
    snapshot: &Snapshot,
    writes: &[ControllerWrite],
    doubts: &mut Vec<String>,
) -> Vec<Cause> {
    let calling = |webhook: &Webhook| -> Vec<&ControllerWrite> {
        let calls = |request: &Request| match (webhook.as_admission(), webhook.converts()) {
            (Some(webhook), _) => matching::decide(webhook, request, snapshot).may_call(),
            (None, crd) => crd.is_some_and(|crd| {
                crd.group == request.resource.group && crd.plural == request.resource.plural
            }),
        };
        writes.iter().filter(|write| calls(&write.request)).collect()
    };
    let meeting = |bound: &BoundPolicy, reach: &FaultReach| -> Vec<&ControllerWrite> {
        writes
            .iter()
            .filter(|write| {
                matching::decide_for_policy(bound, reach, &write.request, snapshot).may_call()
            })
            .collect()
    };
    let bindings: Vec<_> = snapshot
        .policies
        .iter()
        .filter(|bound| !meeting(bound, &FaultReach::Policy).is_empty())
        .cloned()
        .collect();
    if !writes.is_empty() {
        let policies = snapshot.unlisted.iter().filter(|list| list.subject == Unlisted::POLICIES);
        doubts.extend(policies.map(ToString::to_string));
        doubts.extend(snapshot.webhook_list_errors.iter().map(ToString::to_string));
    }
    if bindings.is_empty() && snapshot.webhooks.iter().all(|webhook| calling(webhook).is_empty()) {
        return Vec::new();
    }
    let report = checker
        .check_with(
            snapshot,
            |webhook| !calling(webhook).is_empty(),
            BlockerEvidence::of_policies(bindings),
        )
        .await;
    let matching = snapshot.webhooks.iter().filter(|webhook| !calling(webhook).is_empty());
    if matching.count() > report.webhooks.len() {
        doubts.push("A webhook that --ignore names is not ruled out.".into());
    }
    let may_deny = |who: String, met: &[&ControllerWrite]| {
        let write = met.iter().find(|write| write.may_be_denied_unseen)?;
        Some(format!(
            "{} {who} may deny that write, which only the controller's log would show.",
            write.why
        ))
    };
    let mut causes = Vec::new();
    for entry in &report.webhooks {
        let (met, who) =
            (calling(&entry.webhook), format!("Webhook {}", text::one_line(&entry.id.name)));
        let Some(first) = met.first() else { continue };
        let with_evidence = |fault: &Finding| {
            Cause::in_cluster(entry, fault.clone().with_evidence([first.why.clone()]))
        };
        causes.extend(entry.faults().filter(|_| entry.fails_closed()).map(with_evidence));
        // A webhook that gets only deletes is sent no review, so its handler is not seen to work.
        let is_handler_untested = entry.status == Status::Healthy
            && entry.links.contains(&(Link::Answer, LinkState::Untested));
        if (entry.status == Status::Unknown || is_handler_untested) && entry.fails_closed() {
            doubts.push(format!("{} {who} gets that write, and could not be checked.", first.why));
        } else if entry.status == Status::Healthy && entry.webhook.as_admission().is_some() {
            doubts.extend(may_deny(who, &met));
        }
    }
    for entry in &report.policies {
        let met = meeting(&entry.bound, &entry.reach);
        let Some(first) = met.first() else { continue };
        if entry.refuses_writes() {
            causes.extend(entry.findings.iter().map(|finding| Cause {
                policy: Some(PolicyName {
                    kind: entry.kind,
                    policy: entry.policy.clone(),
                    binding: Some(entry.name.clone()),
                }),
                basis: Basis::Cluster,
                ..Cause::from_text(finding.clone().with_evidence([first.why.clone()]))
            }));
        } else if entry.bound.binding.enforces {
            doubts.extend(may_deny(format!("Policy {}", text::one_line(&entry.policy)), &met));
        }
    }
    causes
}
