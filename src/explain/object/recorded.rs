//! The errors of admission that controllers have recorded on an object, and that are still current.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::family::Family;
use crate::{
    explain::{cause::Cause, meanings},
    model::{Code, Finding, json::text_at, text},
    rejection::{self, Found, RejectionKind},
    source::refused::RefusedWorkload,
};

/// A controller that still fails has tried again within this time, and so renewed its Event.
const CURRENT_EVENT: SignedDuration = SignedDuration::from_mins(20);

/// The last line of each cause's evidence says where it was found.
pub fn causes(family: &Family, refused: &[RefusedWorkload]) -> Vec<Cause> {
    let now = Timestamp::now();
    let of_workloads = refused.iter().flat_map(|one| {
        with_source(
            &Found { rejection: one.rejection.clone(), maybe_quoted: false },
            &one.evidence(now),
        )
    });
    // A pod that cannot be bound to its node says so in a condition.
    let of_pods = family.pods.iter().flat_map(|pod| {
        in_text(
            pod.why_not_ready.as_deref().unwrap_or_default(),
            &format!("Pod {} cannot start.", pod.id.name),
        )
    });
    let mut causes: Vec<_> = of_workloads.chain(of_pods).collect();
    if family.own_kind().is_none() {
        causes.extend(of_api_service(family));
        for condition in family.conditions() {
            let source = format!(
                "{} has this in its condition {}.",
                family.title(),
                text_at(condition, "/type")
            );
            causes.extend(in_text(text_at(condition, "/message"), &source));
        }
    }
    if causes.is_empty() && family.own_kind().is_none() && !is_ready(family) {
        let current = family.warnings.iter().filter_map(|event| Some((last_seen(event)?, event)));
        if let Some((at, event)) = current
            .filter(|(at, _)| now.duration_since(*at) < CURRENT_EVENT)
            .max_by_key(|(at, _)| *at)
        {
            let source =
                format!("{} had this in an Event {} ago.", family.title(), text::age(at, now));
            causes.extend(in_text(text_at(event, "/message"), &source));
        }
    }
    let mut distinct: Vec<Cause> = Vec::new();
    for cause in causes {
        if !distinct.iter().any(|old| {
            old.code() == cause.code()
                && old.has_subject_of(&cause)
                && old.finding.evidence.last() == cause.finding.evidence.last()
        }) {
            distinct.push(cause);
        }
    }
    distinct.sort_by_key(|cause| cause.basis);
    distinct
}

fn in_text(message: &str, source: &str) -> Vec<Cause> {
    let found = rejection::find_all(message, |_| message.len());
    let of_admission = found.iter().filter(|Found { rejection, .. }| {
        rejection.is_from_admission()
            || matches!(rejection.kind, RejectionKind::AggregatedApiDown { .. })
    });
    of_admission.flat_map(|found| with_source(found, source)).collect()
}

fn with_source(found: &Found, source: &str) -> Vec<Cause> {
    let mut causes = meanings::of(found);
    causes.iter_mut().for_each(|cause| cause.finding.evidence.push(source.into()));
    causes
}

fn of_api_service(family: &Family) -> Option<Cause> {
    let is_api_service = family.resource.group == "apiregistration.k8s.io";
    (is_api_service && !is_ready(family)).then(|| {
        let finding = Finding::with_advice(
            Code::AggregatedApiUnavailable,
            "The API server has marked it as not available.",
        );
        Cause {
            api_service: Some(text_at(&family.object, "/metadata/name").into()),
            ..Cause::from_text(finding)
        }
    })
}

fn is_ready(family: &Family) -> bool {
    let says_ready =
        |c: &Value| matches!(text_at(c, "/type"), "Ready" | "Available") && c["status"] == "True";
    family.conditions().any(says_ready) && !family.is_being_deleted()
}

/// Which of these an Event has depends on the API that wrote it.
fn last_seen(event: &Value) -> Option<Timestamp> {
    let times = ["/series/lastObservedTime", "/lastTimestamp", "/eventTime"];
    times.into_iter().filter_map(|pointer| text_at(event, pointer).parse().ok()).max()
}
