//! Checks the aggregated APIs and the admission policies that an error names.

use super::cause::{Basis, Cause, Explanation};
use crate::{
    check::{BlockerEvidence, Checker},
    model::{BoundPolicy, Code, Report, Snapshot, Status, Unlisted, Webhook, text},
    source::refused::RefusedWorkloads,
};

pub fn concerns_other_blockers(explanation: &Explanation) -> bool {
    explanation.causes.iter().any(|cause| is_about_api(cause) || is_about_policy(cause))
}

fn is_about_api(cause: &Cause) -> bool {
    cause.code() == Code::AggregatedApiUnavailable
}

fn is_about_policy(cause: &Cause) -> bool {
    cause.code() == Code::PolicyBroken
}

fn names_api(cause: &Cause, webhook: &Webhook) -> bool {
    is_about_api(cause)
        && webhook.aggregates().is_some()
        && cause.api_service.as_ref().is_none_or(|name| *name == webhook.id.name)
        && cause.api_group.as_ref().is_none_or(|group| {
            webhook.id.name.split_once('.').is_some_and(|(_, own)| own == group)
        })
}

fn names_policy(cause: &Cause, bound: &BoundPolicy) -> bool {
    is_about_policy(cause) && cause.policy.as_ref().is_some_and(|name| name.covers(&bound.binding))
}

/// A fault that is found in the cluster replaces the cause that was read from the text.
pub async fn check_other_blockers(
    checker: &Checker,
    snapshot: &Snapshot,
    refused: RefusedWorkloads,
    explanation: &mut Explanation,
) {
    let Explanation { causes, notes, .. } = explanation;
    let bindings = snapshot
        .policies
        .iter()
        .filter(|bound| causes.iter().any(|cause| names_policy(cause, bound)));
    let policies = BlockerEvidence::of_policies(bindings.cloned().collect()).knowing(refused);
    let is_named = |webhook: &Webhook| causes.iter().any(|cause| names_api(cause, webhook));
    let report = checker.check_with(snapshot, is_named, policies).await;

    let (mut found, mut others) = (Vec::<Cause>::new(), Vec::new());
    for cause in causes.drain(..) {
        let in_cluster = causes_in_cluster(&cause, &report);
        if in_cluster.is_empty() {
            notes.extend(
                note_when_nothing_found(&cause, &report, snapshot)
                    .filter(|note| !notes.contains(note)),
            );
            others.push(cause);
        }
        for live in in_cluster {
            if !found
                .iter()
                .any(|old| old.api_service == live.api_service && old.finding == live.finding)
            {
                found.push(live);
            }
        }
    }
    causes.extend(found.into_iter().chain(others));
    causes.sort_by_key(|cause| cause.basis);
}

fn causes_in_cluster(cause: &Cause, report: &Report) -> Vec<Cause> {
    let apis = report.api_services.iter().filter(|entry| names_api(cause, &entry.webhook));
    let of_apis =
        apis.flat_map(|entry| entry.faults().map(|fault| Cause::in_cluster(entry, fault.clone())));
    let policies = report
        .policies
        .iter()
        .filter(|entry| names_policy(cause, &entry.bound) && entry.status.is_broken());
    let of_policies = policies.flat_map(|entry| &entry.findings).map(|finding| Cause {
        finding: finding.clone(),
        basis: Basis::Cluster,
        ..cause.clone()
    });
    of_apis.chain(of_policies).collect()
}

fn note_when_nothing_found(cause: &Cause, report: &Report, snapshot: &Snapshot) -> Option<String> {
    let (subject, statuses): (_, Vec<_>) = if is_about_api(cause) && cause.basis == Basis::Text {
        let checked = report.api_services.iter().filter(|entry| names_api(cause, &entry.webhook));
        (Unlisted::API_SERVICES, checked.map(|entry| (&entry.id.name, entry.status)).collect())
    } else if is_about_policy(cause) {
        let checked = report.policies.iter().filter(|entry| names_policy(cause, &entry.bound));
        (Unlisted::POLICIES, checked.map(|entry| (&entry.name, entry.status)).collect())
    } else {
        return None;
    };
    let names = text::list(statuses.iter().map(|(name, _)| name), 3);
    Some(match snapshot.unlisted.iter().find(|unlisted| unlisted.subject == subject) {
        Some(unlisted) => unlisted.to_string(),
        None if statuses.is_empty() => {
            format!(
                "None of this cluster's {subject} fits the error: it is gone, or the error is another cluster's."
            )
        }
        None if statuses.iter().all(|(_, status)| *status == Status::Healthy) => {
            format!(
                "No fault shows in {names} now: it has passed, or it happens only with some objects."
            )
        }
        None => format!("{names} is not ruled out; admitwatch check -v says why."),
    })
}
