//! A live object, the workloads and pods that it owns, and their Events.

use std::{collections::HashSet, sync::Arc};

use serde_json::Value;

use super::{
    custom_owners::custom_objects_below,
    progress::{is_settled, is_superseded_job},
};
use crate::{
    client::{Client, ClientError, ObjectPath},
    model::{
        ApiResource, BUILT_IN_GROUPS, FailedCreate, Pod, Snapshot, WorkloadKind, WorkloadState,
        json::text_at,
    },
    source::{
        reduce::{Object, ObjectKind, reduce},
        refused::{self, RefusedWorkload},
    },
};

/// Only a few pods are shown, so more than this would not change the explanation.
const MAX_PODS: usize = 500;

pub struct Family {
    pub resource: ApiResource,
    pub object: Value,
    /// The object itself is the first of these, if it is a workload.
    pub workloads: Vec<Arc<WorkloadState>>,
    pub pods: Vec<Arc<Pod>>,
    /// The workloads whose controllers have work left, as they are stored.
    pub unsettled: Vec<(WorkloadKind, Value)>,
    /// The Events of type Warning of the object and of what it owns.
    pub warnings: Vec<Value>,
    failed_creates: Vec<Arc<FailedCreate>>,
    /// A sentence for each list that failed.
    pub unread: Vec<String>,
}

impl Family {
    pub async fn read(
        client: &Client,
        snapshot: &Snapshot,
        resource: ApiResource,
        object: Value,
    ) -> Self {
        let (workloads, pods, unsettled, warnings, failed_creates, unread) = Default::default();
        let mut family =
            Self { resource, object, workloads, pods, unsettled, warnings, failed_creates, unread };
        let own = family.object.clone();
        let mut owners = HashSet::from([text_at(&own, "/metadata/uid").to_owned()]);
        match family.own_kind() {
            Some(kind) => family.add(ObjectKind::WorkloadState(kind), &own),
            None if family.resource == ApiResource::pods() => family.add(ObjectKind::Pod, &own),
            None => {}
        }
        if !BUILT_IN_GROUPS.contains(&family.resource.group.as_str()) {
            owners.extend(custom_objects_below(client, snapshot, &own).await);
        }
        for kind in family.kinds_it_may_own() {
            let is_namespace = family.is_namespace();
            let is_owned = |child: &Value| {
                let mut references =
                    child["metadata"]["ownerReferences"].as_array().into_iter().flatten();
                is_namespace
                    || references.any(|reference| owners.contains(text_at(reference, "/uid")))
            };
            let children = family.list(client, &kind.resource(), "", is_owned).await;
            for child in children.iter().filter(|child| !is_superseded_job(child, &children)) {
                owners.insert(text_at(child, "/metadata/uid").into());
                family.add(kind, child);
            }
        }
        let is_about_it = |event: &Value| owners.contains(text_at(event, "/involvedObject/uid"));
        for event in family
            .list(client, &ObjectKind::FailedCreate.resource(), "type=Warning", is_about_it)
            .await
        {
            if event["reason"] == "FailedCreate" {
                family.add(ObjectKind::FailedCreate, &event);
            }
            family.warnings.push(event);
        }
        family
    }

    pub fn own_kind(&self) -> Option<WorkloadKind> {
        WorkloadKind::of(&self.resource.group, &self.resource.kind)
    }

    pub fn is_namespace(&self) -> bool {
        self.resource.group.is_empty() && self.resource.plural == "namespaces"
    }

    pub fn is_being_deleted(&self) -> bool {
        self.object.pointer("/metadata/deletionTimestamp").is_some()
    }

    /// The namespace of what it owns. `None` for all of them.
    pub fn namespace(&self) -> Option<&str> {
        self.object["metadata"][if self.is_namespace() { "name" } else { "namespace" }].as_str()
    }

    /// `Deployment shop/web`
    pub fn title(&self) -> String {
        let namespace =
            self.object["metadata"]["namespace"].as_str().map(|name| format!("{name}/"));
        format!(
            "{} {}{}",
            self.resource.kind,
            namespace.unwrap_or_default(),
            text_at(&self.object, "/metadata/name")
        )
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Value> {
        self.object["status"]["conditions"].as_array().into_iter().flatten()
    }

    pub fn refused(&self) -> Vec<RefusedWorkload> {
        refused::find(&self.workloads, &self.failed_creates)
    }

    /// The latest error of any controller, also one that has nothing to do with admission.
    pub fn last_failure(&self, workload: &WorkloadState) -> Option<&FailedCreate> {
        let own = self.failed_creates.iter().filter(|event| event.uid == workload.own.uid);
        own.max_by_key(|event| event.failure.last).map(|event| &**event)
    }

    /// Owners come before what they own.
    fn kinds_it_may_own(&self) -> Vec<ObjectKind> {
        use WorkloadKind::{CronJob, Deployment, Job, ReplicaSet};
        let workloads: &[_] = match self.own_kind() {
            Some(Deployment) => &[ReplicaSet],
            Some(CronJob) => &[Job],
            Some(_) => &[],
            None if self.is_namespace() && !self.is_being_deleted() => &WorkloadKind::ALL,
            None if BUILT_IN_GROUPS.contains(&self.resource.group.as_str()) => return Vec::new(),
            None => &WorkloadKind::ALL,
        };
        // The pods of a whole cluster are too many to read for one object.
        let pods = self.namespace().map(|_| ObjectKind::Pod);
        workloads.iter().copied().map(ObjectKind::WorkloadState).chain(pods).collect()
    }

    fn add(&mut self, kind: ObjectKind, object: &Value) {
        if let ObjectKind::WorkloadState(kind) = kind
            && !is_settled(kind, object)
        {
            self.unsettled.push((kind, object.clone()));
        }
        match reduce(kind, &object.to_string(), None) {
            Ok(Object::WorkloadState(state)) => self.workloads.push(state),
            Ok(Object::Pod(pod)) if self.pods.len() < MAX_PODS => self.pods.push(pod),
            Ok(Object::FailedCreate(event)) => self.failed_creates.push(event),
            _ => {}
        }
    }

    async fn list(
        &mut self,
        client: &Client,
        resource: &ApiResource,
        fields: &str,
        keep: impl Fn(&Value) -> bool,
    ) -> Vec<Value> {
        let Ok(path) = ObjectPath::new(resource, self.namespace(), "") else { return Vec::new() };
        let (mut pages, mut kept) = (client.pages(path, fields), Vec::new());
        let listed: Result<(), ClientError> = async {
            while let Some(page) = pages.next().await? {
                kept.extend(page.into_iter().filter(&keep));
            }
            Ok(())
        }
        .await;
        self.unread.extend(
            listed.err().map(|error| format!("Its {} could not be read: {error}", resource.plural)),
        );
        kept
    }
}
