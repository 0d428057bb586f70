//! The errors of admission that controllers have recorded on an object, and that are still current.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::family::Family;
use crate::{
    explain::{cause::Cause, meanings},
    model::{Code, Finding, json::text_at, text},
    rejection::{self, Found, RejectionKind},
    source::{reduce::EventTimes, refused::RefusedWorkload},
};

/// A controller that still fails has tried again within this time, and so renewed its Event.
const CURRENT_EVENT: SignedDuration = SignedDuration::from_mins(20);
const SOURCES_SHOWN: usize = 3;

/// One error, which may be recorded in many places.
pub struct RecordedCause {
    pub cause: Cause,
    /// A sentence for each place.
    sources: Vec<String>,
}

impl RecordedCause {
    pub fn is(&self, other: &Cause) -> bool {
        self.cause.has_subject_of(other)
            && self.cause.code() == other.code()
            && self.cause.finding.message == other.finding.message
    }

    pub fn evidence(&self) -> impl Iterator<Item = String> {
        let left_out = self.sources.len().saturating_sub(SOURCES_SHOWN);
        let more = (left_out > 0).then(|| {
            format!("The same error is recorded in {}.", text::count(left_out, "more place"))
        });
        self.sources.iter().take(SOURCES_SHOWN).cloned().chain(more)
    }
}

pub fn causes(family: &Family, refused: &[RefusedWorkload]) -> Vec<RecordedCause> {
    let now = Timestamp::now();
    let of_workloads = refused.iter().map(|one| {
        (Found { rejection: one.rejection.clone(), maybe_quoted: false }, one.evidence(now))
    });
    // A pod that cannot be bound to its node says so in a condition.
    let of_pods = family.pods.iter().flat_map(|pod| {
        in_text(
            pod.why_not_ready.as_deref().unwrap_or_default(),
            format!("Pod {} cannot start.", pod.id.name),
        )
    });
    let mut errors: Vec<_> = of_workloads.chain(of_pods).chain(in_status(family)).collect();
    if errors.is_empty() {
        errors = in_events(family, now);
    }
    let mut distinct = Vec::from_iter(
        of_api_service(family).map(|cause| RecordedCause { cause, sources: Vec::new() }),
    );
    for (found, source) in errors {
        for cause in meanings::of(&found) {
            match distinct.iter_mut().find(|known| known.is(&cause)) {
                Some(known) => known.sources.push(source.clone()),
                None => distinct.push(RecordedCause { cause, sources: vec![source.clone()] }),
            }
        }
    }
    distinct.sort_by_key(|one| (one.cause.basis, Reverse(one.sources.len())));
    distinct
}

/// Operators keep their errors in conditions, or in a field such as `status.message`. An object that is
/// ready may still hold an old error, so there only a condition that is False counts, such as `Synced`.
fn in_status(family: &Family) -> Vec<(Found, String)> {
    if family.own_kind().is_some() {
        return Vec::new();
    }
    let is_ready = is_ready(family);
    let current =
        family.conditions().filter(|condition| !is_ready || condition["status"] == "False");
    let conditions = current.map(|condition| {
        (format!("its condition {}", text_at(condition, "/type")), text_at(condition, "/message"))
    });
    let fields = if is_ready { Vec::new() } else { texts_in("status", &family.object["status"]) };
    conditions
        .chain(fields)
        .flat_map(|(place, message)| {
            in_text(message, format!("{} has this in {place}.", family.title()))
        })
        .collect()
}

/// Every string with its path. Lists are left out, because they often hold a history.
fn texts_in<'a>(path: &str, value: &'a Value) -> Vec<(String, &'a str)> {
    if let Some(text) = value.as_str() {
        return vec![(path.into(), text)];
    }
    let fields = value.as_object().into_iter().flatten();
    fields
        .flat_map(|(name, value)| texts_in(&format!("{path}.{}", text::excerpt(name, 60)), value))
        .collect()
}

/// The errors in the latest Warning Event of each object that is not settled or ready. A workload's
/// FailedCreate Events are left out, because `causes` gets those from its argument `refused`.
fn in_events(family: &Family, now: Timestamp) -> Vec<(Found, String)> {
    let is_of_interest = |event: &&Value| {
        let is_about = |object: &Value| event["involvedObject"]["uid"] == object["metadata"]["uid"];
        match family.unsettled.iter().any(|(_, workload)| is_about(workload)) {
            true => event["reason"] != "FailedCreate",
            false => is_about(&family.object) && family.own_kind().is_none() && !is_ready(family),
        }
    };
    let mut current: Vec<_> = family
        .warnings
        .iter()
        .filter(is_of_interest)
        .filter_map(|event| Some((EventTimes::deserialize(event).ok()?.last()?, event)))
        .collect();
    current.retain(|(at, _)| now.duration_since(*at) < CURRENT_EVENT);
    current.sort_by_key(|(at, _)| *at);
    let latest: BTreeMap<_, _> = current
        .into_iter()
        .map(|(at, event)| (text_at(event, "/involvedObject/uid"), (at, event)))
        .collect();
    let each = latest.into_values().flat_map(|(at, event)| {
        let [kind, name] = ["/involvedObject/kind", "/involvedObject/name"]
            .map(|field| text::excerpt(text_at(event, field), 253));
        in_text(
            text_at(event, "/message"),
            format!("{kind} {name} had this in an Event {} ago.", text::age(at, now)),
        )
    });
    each.collect()
}

fn in_text(message: &str, source: String) -> Vec<(Found, String)> {
    let found = rejection::find_all(message, |_| message.len()).into_iter();
    let of_admission = found.filter(|Found { rejection, .. }| {
        rejection.is_from_admission()
            || matches!(rejection.kind, RejectionKind::AggregatedApiDown { .. })
    });
    of_admission.map(|found| (found, source.clone())).collect()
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
