//! `explain KIND/NAME`: from a live object that is stuck to the errors that hold it up.
//!
//! ```text
//! the object ─▶ what it owns, and their Events  (family)
//!            ─▶ the errors that are still current (recorded)
//!            ─▶ if there are none: a dry run of its pod, or what its other writes meet  (unrecorded)
//!            ─▶ if there is still no cause: what is known instead  (conclusion)
//! ```
//!
//! The errors are then checked against the cluster in the same way as pasted ones.

mod conclusion;
mod custom_owners;
mod family;
mod needed_writes;
mod progress;
mod recorded;
mod unrecorded;

use self::{family::Family, recorded::RecordedCause};
use super::{
    cause::{Basis, Cause, Explanation},
    in_cluster,
    mutators::Leads,
};
use crate::{
    assess::CONTROLLER_RETRIES,
    check::Checker,
    model::{Code, PodNeed, text},
    source::refused::RefusedWorkloads,
    trace,
};

const MAX_CAUSES: usize = 10;

/// The kind, in lower case, and the name, if the text is nothing but `KIND/NAME`.
pub fn object_named(text: &str) -> Option<(String, &str)> {
    let (kind, name) = text.split_once('/')?;
    let is_kind = kind.starts_with(|c: char| c.is_ascii_alphabetic())
        && kind.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    let is_name = !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c == '/');
    (is_kind && is_name).then(|| (kind.to_ascii_lowercase(), name))
}

pub async fn of_object(
    checker: &Checker,
    kind_and_name: (&str, &str),
    namespace: &str,
) -> anyhow::Result<Explanation> {
    // An account with rights in one namespace can still read what the controllers have recorded.
    let (snapshot, unchecked) = match checker.snapshot().await {
        Err(error) if error.is_forbidden() => {
            let snapshot = checker.snapshot_of_discovery().await?;
            (snapshot, Some(format!("No webhook or policy was checked: {error}")))
        }
        read => (read?, None),
    };
    let (resource, object) =
        trace::read_named(&checker.client, &snapshot, kind_and_name, namespace).await?;
    let family = Family::read(&checker.client, &snapshot, resource, object).await;
    let refused = family.refused();
    let mut recorded = recorded::causes(&family, &refused);
    let left_out = recorded.drain(MAX_CAUSES.min(recorded.len())..).count();
    let mut explanation = Explanation::new(recorded.iter().map(|one| one.cause.clone()).collect());
    let waits_for_retry = refused.iter().any(|one| one.creator.need != PodNeed::GaveUp);
    let mut doubts = Vec::from_iter(unchecked.clone());
    if unchecked.is_none() {
        let workloads = refused.iter().map(|one| one.creator.clone()).collect();
        let leads =
            Leads { pasted: "", manifests: Vec::new(), workloads, namespace: family.namespace() };
        let refused = RefusedWorkloads { workloads: refused, unlisted: Vec::new() };
        if let Err(error) =
            in_cluster::check(checker, &snapshot, leads, refused, &mut explanation).await
        {
            explanation.notes.push(format!("No mutating webhook was ruled out: {error:#}"));
        }
        if explanation.causes.is_empty() {
            explanation.causes = unrecorded::causes(checker, &snapshot, &family, &mut doubts).await;
        }
    }
    recorded.iter().rev().for_each(|one| add_sources(one, &mut explanation));
    explanation.notes.extend(waits_for_retry.then(|| CONTROLLER_RETRIES.into()));
    explanation
        .notes
        .extend((left_out > 0).then(|| {
            format!("admitwatch check -v lists {}.", text::count(left_out, "more cause"))
        }));
    explanation.causes.retain(|cause| cause.code() != Code::ProbeInconclusive);
    if explanation.causes.is_empty() {
        conclusion::add(&family, doubts, &mut explanation);
    } else {
        explanation.notes.extend(unchecked.into_iter().chain(family.unread.iter().cloned()));
    }
    explanation.set_context(&snapshot.context);
    Ok(explanation)
}

/// Says where the error is recorded, also if a cause from the cluster has taken its place.
fn add_sources(recorded: &RecordedCause, explanation: &mut Explanation) {
    let causes = &mut explanation.causes;
    let replacement = || {
        causes.iter().position(|cause| {
            cause.basis == Basis::Cluster && cause.has_subject_of(&recorded.cause)
        })
    };
    let position = causes.iter().position(|cause| recorded.is(cause)).or_else(replacement);
    if let Some(Cause { finding, .. }) = position.and_then(|position| causes.get_mut(position)) {
        let new: Vec<_> =
            recorded.evidence().filter(|line| !finding.evidence.contains(line)).collect();
        finding.evidence.splice(..0, new);
    }
}
