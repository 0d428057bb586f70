//! Helm waits for objects by listing and watching them. No dry run shows whether the account may do that.

use super::{
    helm::{Phase, Waiter, Waits},
    planned_write::PlannedWrite,
};
use crate::{
    client::Right,
    model::{ApiResource, Code, Finding, Fix, Severity, UnknownReason},
};

/// No object is expected to have this name, so asking for it reads nothing, not even a Secret.
const UNUSED_NAME: &str = "admitwatch-checks-rights";

/// A collection that Helm reads while it waits.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Read {
    pub resource: ApiResource,
    pub namespace: Option<String>,
    /// The name to ask for. A role can allow a list for one name alone.
    pub name: String,
    pub method: ReadMethod,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ReadMethod {
    List,
    ListThenWatch,
    /// A watch that also sends the existing objects. Helm lists only if the API server refuses that.
    WatchOrElseList,
}

/// The account's rights for one `Read`.
#[derive(Clone)]
pub struct ReadRights {
    pub read: Read,
    pub list: Right,
    /// `None` if Helm does not watch.
    pub watch: Option<Right>,
}

impl Waits {
    pub fn reads_for(self, write: &PlannedWrite) -> Vec<Read> {
        let object = &write.object;
        let Some(own) = write.resource.as_ref().filter(|_| write.path().is_some()) else {
            return Vec::new();
        };
        let read = |resource: &ApiResource, name: &str, method| {
            let namespace = object.namespace().filter(|_| resource.namespaced).map(Into::into);
            Read { resource: resource.clone(), namespace, name: name.into(), method }
        };
        let kind = (object.group(), object.kind());
        let is_paused = kind == ("apps", "Deployment") && object.value["spec"]["paused"] == true;
        let (is_hook, is_awaited_object) = match object.phase {
            Phase::PreHook(_) | Phase::PostHook(_) => (true, false),
            Phase::Main => (false, self.for_objects && !is_paused),
            Phase::Crds => (false, self.for_crds_folder),
            Phase::CreatedNamespace | Phase::ReleaseSecret | Phase::Dropped | Phase::Never => {
                (false, false)
            }
        };
        let of_own_kind = match self.waiter {
            Waiter::Watcher => (is_hook || is_awaited_object)
                .then(|| read(own, UNUSED_NAME, ReadMethod::WatchOrElseList)),
            Waiter::Legacy => (is_hook && matches!(kind, ("batch", "Job") | ("", "Pod")))
                .then(|| read(own, object.name(), ReadMethod::ListThenWatch)),
        };
        let children = self.waiter.children_of(kind).filter(|_| is_awaited_object);
        let of_children = children.map(|children| read(&children, UNUSED_NAME, ReadMethod::List));
        of_own_kind.into_iter().chain(of_children).collect()
    }
}

impl Waiter {
    /// What it has to list to tell whether a workload of this group and kind is ready.
    fn children_of(self, kind: (&str, &str)) -> Option<ApiResource> {
        match (self, kind) {
            (_, ("apps", "Deployment")) => {
                Some(ApiResource::new("apps", "v1", "replicasets", "ReplicaSet", true))
            }
            (_, ("apps", "ReplicaSet"))
            | (Self::Watcher, ("apps", "StatefulSet"))
            | (Self::Legacy, ("", "ReplicationController")) => Some(ApiResource::pods()),
            _ => None,
        }
    }
}

impl ReadRights {
    pub fn finding(&self) -> Option<Finding> {
        use Right::{Granted, Refused, Unknown};
        let plural = &self.read.resource.plural;
        let needs_no_list =
            self.read.method == ReadMethod::WatchOrElseList && self.watch != Some(Refused);
        let (verb, outcome, severity) = match (self.list, self.watch) {
            // Whether it fails depends on the API server's feature gates.
            (Refused, _) if needs_no_list => ("list", "may fail", Severity::Warning),
            (Refused, _) => ("list", "fails", Severity::Error),
            // The first list may already show the object as ready.
            (_, Some(Refused)) => ("watch", "may fail", Severity::Warning),
            (Unknown, _) | (_, Some(Unknown)) => {
                let message = format!(
                    "Helm reads {plural} when it waits for this object, and the API server did not say whether the account may."
                );
                return Some(Finding::unknown(&UnknownReason::RequestFailed, message));
            }
            (Granted, None | Some(Granted)) => return None,
        };
        let message = format!(
            "The account may not {verb} {plural}, so Helm {outcome} when it waits for this object."
        );
        let verbs = if self.watch.is_some() { "verbs list and watch" } else { "verb list" };
        let fix = Fix::say(format!("Give the account the {verbs} on {plural}."));
        Some(Finding::new(Code::Forbidden, message, fix).with_severity(severity))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_read_that_cannot_work_is_an_error_and_no_answer_is_not_a_yes() {
        use {ReadMethod::*, Right::*};
        let (error, warning) = (Some((Code::Forbidden, true)), Some((Code::Forbidden, false)));
        let unknown = Some((Finding::unknown(&UnknownReason::RequestFailed, "").code, false));
        for (method, list, watch, expected) in [
            (List, Granted, None, None),
            (List, Refused, None, error),
            (List, Unknown, None, unknown),
            (ListThenWatch, Refused, Some(Granted), error),
            (ListThenWatch, Granted, Some(Refused), warning),
            (WatchOrElseList, Refused, Some(Refused), error),
            (WatchOrElseList, Refused, Some(Granted), warning),
            (WatchOrElseList, Granted, Some(Unknown), unknown),
        ] {
            let read =
                Read { resource: ApiResource::pods(), namespace: None, name: "a".into(), method };
            let found = ReadRights { read, list, watch }.finding();
            assert_eq!(found.map(|own| (own.code, own.is_error())), expected, "{list:?} {watch:?}");
        }
    }
}
