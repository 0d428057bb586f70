//! Helm waits for some objects by listing and watching them. No dry run shows whether it may.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use super::{helm::Phase, object::ReleaseObject, planned_write::PlannedWrite};
use crate::{
    client::{Client, MissingRight},
    model::{ApiResource, Code, Finding, Fix, Severity},
};

/// No object is expected to have this name, so asking for it reads nothing, not even a Secret.
const UNUSED_NAME: &str = "admitwatch-checks-rights";

/// The objects that a Helm command lists and watches until they are ready.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watches {
    /// Helm 3, and Helm 4 with `--wait=legacy`. It asks for each hook by its name.
    HooksThatAreJobsOrPods,
    /// Helm 4 without `--wait`. It asks for every object of the hook's kind in the namespace.
    Hooks,
    /// Helm 4 with `--wait`, or with a flag that implies it.
    Everything,
}

impl Watches {
    fn includes(self, object: &ReleaseObject) -> bool {
        let runs_a_pod = matches!((object.group(), object.kind()), ("batch", "Job") | ("", "Pod"));
        match object.phase {
            Phase::PreHook(_) | Phase::PostHook(_) => {
                runs_a_pod || self != Self::HooksThatAreJobsOrPods
            }
            Phase::Main => self == Self::Everything,
            Phase::Crds
            | Phase::CreatedNamespace
            | Phase::ReleaseSecret
            | Phase::Dropped
            | Phase::Never => false,
        }
    }
}

pub fn finding(right: MissingRight, resource: &ApiResource) -> Finding {
    let (verb, outcome, severity) = match right {
        MissingRight::List => ("list", "fails", Severity::Error),
        // The first list may already show the object as ready.
        MissingRight::Watch => ("watch", "may fail", Severity::Warning),
    };
    let plural = &resource.plural;
    let message = format!(
        "The account may not {verb} {plural}, so Helm {outcome} when it waits for this object."
    );
    let fix = Fix::say(format!("Give the account the verbs list and watch on {plural}."));
    Finding::new(Code::Forbidden, message, fix).with_severity(severity)
}

/// A resource, a namespace and the name that is asked for.
type Question = (Option<ApiResource>, Option<String>, String);

/// Remembers its answers, because most objects of a release share their kind and namespace.
pub struct WatchRights<'a> {
    client: &'a Client,
    answers: Mutex<HashMap<Question, Option<MissingRight>>>,
}

impl<'a> WatchRights<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self { client, answers: Mutex::default() }
    }

    pub async fn missing_for(
        &self,
        watches: Watches,
        write: &PlannedWrite,
    ) -> Option<MissingRight> {
        let object = &write.object;
        let path = write.path().filter(|_| watches.includes(object))?;
        let name = match watches {
            Watches::HooksThatAreJobsOrPods => object.name(),
            Watches::Hooks | Watches::Everything => UNUSED_NAME,
        };
        let question = (write.resource.clone(), object.namespace().map(Into::into), name.into());
        let answers = || self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = answers().get(&question) {
            return *known;
        }
        let missing = self.client.missing_right_to_watch(&path, name).await;
        answers().insert(question, missing);
        missing
    }
}
