//! `explain KIND/NAME`: from a live object that is stuck to the errors that hold it up.
//!
//! ```text
//! the object ─▶ what it owns, and their Events  (family)
//!            ─▶ the errors that are still current (recorded)
//!            ─▶ if there are none: a dry run of its pod, or the webhooks on its finalizers  (unrecorded)
//!            ─▶ if there is still no cause: what is known instead  (conclusion)
//! ```
//!
//! The errors are then checked against the cluster in the same way as pasted ones.

mod conclusion;
mod family;
mod recorded;
mod unrecorded;

use self::family::Family;
use super::{cause::Explanation, in_cluster, mutators::Leads};
use crate::{
    assess::CONTROLLER_RETRIES,
    check::Checker,
    model::{Code, Snapshot},
    source::refused::RefusedWorkloads,
    trace,
};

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
    snapshot: &Snapshot,
    kind_and_name: (&str, &str),
    namespace: &str,
) -> anyhow::Result<Explanation> {
    let (resource, object) =
        trace::read_named(&checker.client, snapshot, kind_and_name, namespace).await?;
    let family = Family::read(&checker.client, resource, object).await;
    let refused = family.refused();
    let mut explanation = Explanation::new(recorded::causes(&family, &refused));
    let waits_for_retry = !refused.is_empty();

    // `name_mutators` finds a refused workload by the name of its pods.
    let pod_names: String =
        refused.iter().map(|one| format!("\"{}-", one.creator.own.workload.name)).collect();
    let evidence: Vec<_> = explanation
        .causes
        .iter()
        .map(|cause| (cause.clone(), cause.finding.evidence.last().cloned()))
        .collect();
    let leads = Leads { pasted: &pod_names, manifests: Vec::new(), namespace: family.namespace() };
    let refused = RefusedWorkloads { workloads: refused, unlisted: Vec::new() };
    if let Err(error) = in_cluster::check(checker, snapshot, leads, refused, &mut explanation).await
    {
        explanation.notes.push(format!("No mutating webhook was ruled out: {error:#}"));
    }
    // A cause from the cluster has replaced the recorded one, which said what is held up.
    for (recorded, line) in evidence {
        let same = explanation.causes.iter_mut().find(|cause| cause.has_subject_of(&recorded));
        if let Some((cause, line)) =
            same.zip(line).filter(|(cause, line)| !cause.finding.evidence.contains(line))
        {
            cause.finding.evidence.insert(0, line);
        }
    }
    explanation.notes.extend(waits_for_retry.then(|| CONTROLLER_RETRIES.into()));

    let mut doubts = Vec::new();
    if explanation.causes.is_empty() {
        explanation.causes = unrecorded::causes(checker, snapshot, &family, &mut doubts).await;
    }
    explanation.causes.retain(|cause| cause.code() != Code::ProbeInconclusive);
    if explanation.causes.is_empty() {
        conclusion::add(&family, doubts, &mut explanation);
    } else {
        explanation.notes.extend(family.unread.iter().cloned());
    }
    explanation.set_context(&snapshot.context);
    Ok(explanation)
}
