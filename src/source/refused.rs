//! Joins workloads with what their controllers have recorded, to find those whose pods are refused
//! right now. An Event lasts an hour, so it counts only while its workload still lacks pods.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::Timestamp;

use crate::{
    model::{CreateFailure, FailedCreate, Owner, PodNeed, Unlisted, WorkloadState, text},
    rejection::{self, Rejection, RejectionKind},
};

/// How many owners are followed upwards. There is a limit because ownerReferences can form a cycle.
const MAX_OWNERS: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct RefusedWorkloads {
    /// Sorted by namespace, kind and name.
    pub workloads: Vec<RefusedWorkload>,
    pub unlisted: Vec<Unlisted>,
}

#[derive(Clone, Debug)]
pub struct RefusedWorkload {
    pub top_owner: Owner,
    /// The workload whose controller got the error.
    pub creator: Arc<WorkloadState>,
    pub rejection: Rejection,
    pub since: Option<Timestamp>,
    /// `None` if the error comes from a condition, which keeps only the first.
    pub last_seen: Option<Timestamp>,
}

impl RefusedWorkload {
    /// `Deployment shop/web`
    pub fn title(&self) -> String {
        let workload = &self.top_owner.workload;
        format!("{} {}/{}", workload.kind, self.creator.namespace, workload.name)
    }

    /// What the controller has seen, in a sentence.
    pub fn evidence(&self, now: Timestamp) -> String {
        let workload = &self.creator.own.workload;
        let pods = self.creator.pods.filter(|(has, wants)| has < wants);
        let state = match (self.creator.need, pods) {
            (PodNeed::GaveUp, _) => "has failed without ever having had a pod".into(),
            (_, Some((has, wants))) => {
                format!("has {has} of its {}", text::count(wants as usize, "pod"))
            }
            (_, None) => "cannot create what it needs".into(),
        };
        let when = match (self.last_seen, self.since) {
            (Some(last), _) => format!(", and was last refused {} ago", text::age(last, now)),
            (None, Some(first)) => format!(", and was first refused {} ago", text::age(first, now)),
            (None, None) => String::new(),
        };
        format!("{} {} {state}{when}.", workload.kind, workload.name)
    }
}

/// One entry for each top owner, with the latest error among the workloads that it owns.
pub fn find(states: &[Arc<WorkloadState>], events: &[Arc<FailedCreate>]) -> Vec<RefusedWorkload> {
    let by_uid: HashMap<_, _> = states.iter().map(|state| (&state.own.uid, state)).collect();
    let mut latest = HashMap::<&String, &CreateFailure>::new();
    for event in events {
        let known = latest.entry(&event.uid).or_insert(&event.failure);
        if event.failure.last > known.last {
            *known = &event.failure;
        }
    }
    let mut failing = BTreeMap::<_, Vec<_>>::new();
    for state in states {
        let Some(failure) = latest.get(&state.own.uid).copied().or(state.failure.as_ref()) else {
            continue;
        };
        let is_current = match state.need {
            PodNeed::None => false,
            PodNeed::Now | PodNeed::GaveUp => true,
            PodNeed::Unclear { status_changed } => failure.last > status_changed,
        };
        let owners =
            std::iter::successors(Some(&state.own), |below| by_uid.get(&below.uid)?.owner.as_ref());
        let top = owners.take(MAX_OWNERS).last().unwrap_or(&state.own);
        if is_current {
            let key = (&state.namespace, &top.workload.kind, &top.workload.name, &top.uid);
            failing.entry(key).or_default().push((top, state, failure));
        }
    }
    let each = failing.into_values().filter_map(|failures| {
        let &(top, creator, failure) = failures.iter().max_by_key(|(.., failure)| failure.last)?;
        // A condition's time is preferred, because the condition is removed when the failure ends. An
        // Event's first timestamp may be that of an earlier failure with the same message.
        let of_conditions =
            failures.iter().filter_map(|(_, state, _)| state.failure.as_ref()?.first);
        Some(RefusedWorkload {
            top_owner: top.clone(),
            creator: creator.clone(),
            rejection: refusal_in(&failure.message)?,
            since: of_conditions.min().or(failure.first),
            last_seen: failure.last,
        })
    });
    each.collect()
}

/// Returns the error in `message` if admission may have caused it. That includes an invalid pod: the
/// workload's template has passed validation, so the cause is often a mutating webhook's patch.
fn refusal_in(message: &str) -> Option<Rejection> {
    let found = rejection::find_all(message, |_| message.len()).into_iter().next()?.rejection;
    let is_being_deleted = matches!(found.kind, RejectionKind::NamespaceTerminating { .. });
    let is_invalid = matches!(found.kind, RejectionKind::Invalid { .. });
    (is_invalid || (found.is_from_admission() && !is_being_deleted)).then_some(found)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        model::WorkloadKind::{self, CronJob, Job, ReplicaSet},
        source::reduce::{Object, ObjectKind, reduce},
    };

    const DENIAL: &str = r#"Error creating: admission webhook "a" denied the request: no"#;

    fn is_listed(
        kind: WorkloadKind,
        mut object: Value,
        status_changed: &str,
        messages: &[&str],
    ) -> bool {
        let written =
            json!([{"subresource": "status", "time": format!("2027-01-01T{status_changed}:00Z")}]);
        object["metadata"] = json!({"name": "a", "uid": "1", "managedFields": written});
        let Ok(Object::WorkloadState(state)) =
            reduce(ObjectKind::WorkloadState(kind), &object.to_string(), None)
        else {
            panic!("{object}");
        };
        let events = messages.iter().enumerate().map(|(minute, message)| {
            let last = format!("2027-01-01T12:0{minute}:00Z").parse().ok();
            let failure = CreateFailure { message: message.to_string(), first: None, last };
            Arc::new(FailedCreate { kind: Some(kind), uid: "1".into(), failure })
        });
        !find(&[state], &Vec::from_iter(events)).is_empty()
    }

    #[test]
    fn an_event_counts_only_while_the_controller_is_still_trying() {
        let ended = json!({"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]});
        let cases = [
            (CronJob, json!({}), "11:00", true),
            (CronJob, json!({}), "12:30", false),
            (CronJob, json!({"spec": {"suspend": true}}), "11:00", false),
            (Job, json!({}), "12:30", true),
            (Job, json!({"status": {"active": 1}}), "11:00", false),
            (Job, json!({"status": {"failed": 1}}), "11:00", true),
            (Job, json!({"status": {"failed": 1}}), "12:30", false),
            (Job, json!({"status": ended}), "11:00", false),
            (
                Job,
                json!({"spec": {"parallelism": 5, "completions": 6}, "status": {"active": 2, "succeeded": 4}}),
                "11:00",
                false,
            ),
            (ReplicaSet, json!({"spec": {"replicas": 0}}), "11:00", false),
        ];
        for (kind, object, status_changed, expected) in cases {
            assert_eq!(
                is_listed(kind, object.clone(), status_changed, &[DENIAL]),
                expected,
                "{kind:?} {object} {status_changed}"
            );
        }
    }

    #[test]
    fn the_latest_error_decides() {
        let other = "Error creating: etcdserver: request timed out";
        assert!(is_listed(Job, json!({}), "11:00", &[other, DENIAL]));
        assert!(!is_listed(Job, json!({}), "11:00", &[DENIAL, other]));
    }
}
