//! The writes that follow from an object's own: those of its controller, and Helm's bookkeeping.

use serde_json::{Value, json};

use super::{
    helm::{self, Phase},
    object::ReleaseObject,
    planned_write::{Intent, PlannedWrite},
};
use crate::{
    fields::{pattern, workload},
    model::{
        ApiResource,
        json::{set, text_at},
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WriteRole {
    /// The write of the object itself.
    Own,
    ReplicaSet,
    Job,
    Claim,
    ControllerRevision,
    Pod,
    /// The deletion of a hook that is created again.
    OldHook,
    /// The deletion of a hook once it has succeeded.
    FinishedHook,
    OldRecord,
    RecordUpdate,
    /// It cannot be tried, because an install has no record yet.
    FirstRecordUpdate,
}

impl WriteRole {
    /// The start of a sentence about this write.
    pub fn subject(self) -> &'static str {
        match self {
            Self::Own => "It",
            Self::ReplicaSet => "Its ReplicaSet",
            Self::Job => "Its Jobs",
            Self::Claim => "Its volume claims",
            Self::ControllerRevision => "Its ControllerRevision",
            Self::Pod => "Its pods",
            Self::OldHook => "The deletion of the old hook",
            Self::FinishedHook => "The deletion of the hook after it has run",
            Self::OldRecord => "Helm's deletion of an old revision",
            Self::RecordUpdate | Self::FirstRecordUpdate => "Helm's update of the release's status",
        }
    }

    /// The same words, for the middle of a sentence.
    pub fn as_object(self) -> String {
        self.subject().replacen("It", "it", 1).replacen("The ", "the ", 1)
    }

    /// A controller makes it later, under its own account.
    pub fn is_by_controller(self) -> bool {
        matches!(
            self,
            Self::ReplicaSet | Self::Job | Self::Claim | Self::ControllerRevision | Self::Pod
        )
    }
}

fn create(object: Value, group: &str, plural: &str) -> PlannedWrite {
    let resource = ApiResource::new(group, "v1", plural, text_at(&object, "/kind"), true);
    PlannedWrite::new(ReleaseObject::new(object, Phase::Main), resource, None, Intent::Create)
}

/// `None` for an object that makes no pods.
pub fn pod(workload: &Value) -> Option<PlannedWrite> {
    Some(create(workload::pod_of(workload)?, "", "pods"))
}

/// Whether a controller may act on the object. It does not if the object is never applied, or is deleted.
pub fn reaches_controller(write: &PlannedWrite) -> bool {
    write.object.phase != Phase::Never && write.intent != Intent::Delete
}

pub fn wants_pods(workload: &Value) -> bool {
    workload["spec"]["replicas"] != 0 && workload["spec"]["suspend"] != true
}

fn has_same_template(workload: &Value, stored: &Value) -> bool {
    workload::template_pointer(workload)
        .is_some_and(|template| workload.pointer(template) == stored.pointer(template))
}

/// Whether the update leaves the workload with the pods that it has. `workload` must have its defaults filled in.
pub fn needs_no_new_pod(workload: &Value, stored: Option<&Value>) -> bool {
    stored.is_some_and(|stored| {
        let has_enough =
            workload["spec"]["replicas"].as_u64() <= stored["status"]["replicas"].as_u64();
        let is_resumed = ["suspend", "paused"]
            .iter()
            .any(|field| stored["spec"][field] == true && workload["spec"][field] != true);
        has_same_template(workload, stored)
            && !is_resumed
            && has_enough
            && stored["status"]["desiredNumberScheduled"].as_u64()
                <= stored["status"]["currentNumberScheduled"].as_u64()
    })
}

/// What the workload's controller creates before any pod.
pub fn before_pods(workload: &Value, stored: Option<&Value>) -> Vec<(WriteRole, PlannedWrite)> {
    let (spec, name) = (&workload["spec"], text_at(workload, "/metadata/name"));
    let owned = |api_version: &str, kind: &str, metadata: &Value, mut object: Value| {
        let owner = json!({
            "apiVersion": workload["apiVersion"], "kind": workload["kind"], "name": name,
            "uid": uuid::Uuid::nil().to_string(), "controller": true,
        });
        let metadata = json!({
            "generateName": format!("{name}-"), "namespace": workload["metadata"]["namespace"],
            "labels": metadata["labels"], "annotations": metadata["annotations"], "ownerReferences": [owner],
        });
        for (field, value) in
            [("apiVersion", api_version.into()), ("kind", kind.into()), ("metadata", metadata)]
        {
            set(&mut object, &[field], value);
        }
        object
    };
    let has_new_template = stored.is_none_or(|stored| !has_same_template(workload, stored));
    let of_template = json!({"labels": spec["template"]["metadata"]["labels"], "annotations": workload["metadata"]["annotations"]});
    let mut writes = Vec::new();
    match text_at(workload, "/kind") {
        _ if workload::template_pointer(workload).is_none()
            || name.is_empty()
            || !has_new_template => {}
        "Deployment" if spec["paused"] != true => {
            let content = json!({"spec": {"replicas": spec["replicas"], "selector": spec["selector"], "template": spec["template"]}});
            writes.push((
                WriteRole::ReplicaSet,
                create(
                    owned("apps/v1", "ReplicaSet", &of_template, content),
                    "apps",
                    "replicasets",
                ),
            ));
        }
        "StatefulSet" | "DaemonSet" => {
            let content = json!({"revision": 1, "data": {"spec": {"template": spec["template"]}}});
            let revision = owned("apps/v1", "ControllerRevision", &of_template, content);
            writes.push((
                WriteRole::ControllerRevision,
                create(revision, "apps", "controllerrevisions"),
            ));
        }
        "CronJob" if wants_pods(workload) => {
            let template = &spec["jobTemplate"];
            let job =
                owned("batch/v1", "Job", &template["metadata"], json!({"spec": template["spec"]}));
            writes.push((WriteRole::Job, create(job, "batch", "jobs")));
        }
        _ => {}
    }
    writes.extend(
        claims(workload, stored)
            .into_iter()
            .map(|claim| (WriteRole::Claim, create(claim, "", "persistentvolumeclaims"))),
    );
    writes
}

/// The claims of the first pod that a StatefulSet does not have yet.
fn claims(set_of_pods: &Value, stored: Option<&Value>) -> Vec<Value> {
    let ordinal =
        stored.map_or(0, |stored| stored["status"]["replicas"].as_u64().unwrap_or_default());
    let grows = set_of_pods["spec"]["replicas"].as_u64().unwrap_or(1) > ordinal;
    let is_stateful_set =
        set_of_pods["apiVersion"] == "apps/v1" && set_of_pods["kind"] == "StatefulSet";
    let templates = pattern::all(set_of_pods, "spec/volumeClaimTemplates/*")
        .into_iter()
        .filter(|_| is_stateful_set && grows);
    let each = templates.map(|template| {
        let (own, metadata) = (&template["metadata"], &set_of_pods["metadata"]);
        let name = format!("{}-{}-{ordinal}", text_at(own, "/name"), text_at(metadata, "/name"));
        let mut metadata = json!({"name": name, "namespace": metadata["namespace"], "labels": own["labels"], "annotations": own["annotations"]});
        for (label, value) in set_of_pods["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten() {
            set(&mut metadata, &["labels", label], value.clone());
        }
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": template["spec"]})
    });
    each.collect()
}

/// The deletion that goes with a hook: that of the old hook before the new one is created, or that of the hook
/// after it has run. Helm sends the first even if there is no old hook, so it always needs the right to delete.
pub fn hook_deletion(write: &PlannedWrite, is_helm: bool) -> Option<(WriteRole, PlannedWrite)> {
    let hook = &write.object;
    let (role, stored) = match write.stored() {
        Some(stored) if write.intent == Intent::Recreate => (WriteRole::OldHook, Some(stored)),
        _ if !is_helm
            || !hook.is_hook()
            || hook.is_crd()
            || hook.name().is_empty()
            || write.path().is_none() =>
        {
            return None;
        }
        _ if helm::is_deleted_on_success(&hook.value) => {
            (WriteRole::FinishedHook, Some(&hook.value))
        }
        _ if helm::is_recreated(&hook.value) => (WriteRole::OldHook, None),
        _ => return None,
    };
    let object = ReleaseObject::new(stored.unwrap_or(&hook.value).clone(), hook.phase);
    Some((
        role,
        PlannedWrite::new(object, write.resource.clone()?, stored.cloned(), Intent::Delete),
    ))
}

/// Makes the pod use the namespace's default ServiceAccount, so that it can be dry-run before its
/// own ServiceAccount exists.
pub fn use_default_account(pod: &mut Value) {
    pattern::remove(pod, "spec/serviceAccountName|serviceAccount");
}
