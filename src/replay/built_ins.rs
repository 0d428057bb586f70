//! All that the API server itself does to an object around its webhooks, and the reads that this
//! needs.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::{
    defaults,
    plugins::Plugins,
    sent_write::{SentWrite, WriteMethod},
};
use crate::{
    client::{Client, ObjectPath},
    fields::{self, managed, pattern, workload},
    model::{
        ApiResource, BUILT_IN_GROUPS,
        json::{set, text_at},
    },
    once_map::OnceMap,
};

/// Far more LimitRanges or classes than a cluster has.
const MAX_LISTED: usize = 1000;

/// The objects and schemas that a replay needs from the cluster. Each list and schema is read only once. What
/// cannot be read is taken not to exist, and if that is wrong, the self-check shows it.
#[derive(Default)]
pub struct ClusterFacts<'a> {
    /// `None` in the demo.
    client: Option<&'a Client>,
    lists: OnceMap<(ApiResource, Option<String>), Arc<Vec<Value>>>,
    schemas: OnceMap<ApiResource, Option<Arc<Value>>>,
}

impl<'a> ClusterFacts<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self { client: Some(client), ..Self::default() }
    }

    pub async fn list(&self, resource: &ApiResource, namespace: Option<&str>) -> Arc<Vec<Value>> {
        let read = async {
            let path = ObjectPath::new(resource, namespace, "").ok()?;
            self.client?.pages(path, "").up_to(MAX_LISTED).await.ok()
        };
        let key = (resource.clone(), namespace.map(Into::into));
        self.lists.get(key, Box::pin(async { read.await.unwrap_or_default().into() })).await
    }

    async fn schema(&self, resource: &ApiResource) -> Option<Arc<Value>> {
        let read = async {
            let mut crd = self.client?.find_crd(resource).await.ok()??;
            let mut versions = pattern::all_mut(&mut crd, "spec/versions/*").into_iter();
            let version = versions.find(|version| version["name"] == *resource.version)?;
            Some(version.pointer_mut("/schema/openAPIV3Schema")?.take().into())
        };
        self.schemas.get(resource.clone(), read).await
    }

    async fn account_of(&self, pod: &Value) -> Option<Value> {
        let accounts = ApiResource::new("", "v1", "serviceaccounts", "ServiceAccount", true);
        let name = pod["spec"]["serviceAccountName"].as_str().filter(|name| !name.is_empty());
        let namespace = pod["metadata"]["namespace"].as_str();
        let path = ObjectPath::new(&accounts, namespace, name.unwrap_or("default")).ok()?;
        self.client?.get_object(&path).await.ok()?
    }

    async fn plugins(&self, write: &SentWrite<'_>) -> Plugins {
        let class = |group, plural, kind| ApiResource::new(group, "v1", plural, kind, false);
        let classes = match (write.resource.group.as_str(), write.resource.kind.as_str()) {
            ("", "Pod") => class("scheduling.k8s.io", "priorityclasses", "PriorityClass"),
            ("", "PersistentVolumeClaim") => {
                class("storage.k8s.io", "storageclasses", "StorageClass")
            }
            ("networking.k8s.io", "Ingress") => {
                class("networking.k8s.io", "ingressclasses", "IngressClass")
            }
            _ => return Plugins::default(),
        };
        let mut plugins = Plugins {
            classes: self.list(&classes, None).await.to_vec(),
            admitted: write.outcome.object().cloned(),
            ..Plugins::default()
        };
        if workload::is_pod(write.object) {
            let ranges = ApiResource::new("", "v1", "limitranges", "LimitRange", true);
            let namespace = write.object["metadata"]["namespace"].as_str();
            plugins.limit_ranges = self.list(&ranges, namespace).await.to_vec();
            plugins.account = self.account_of(write.object).await;
        }
        plugins
    }
}

pub struct BuiltIns {
    is_built_in_kind: bool,
    schema: Option<Arc<Value>>,
    /// `None` for an update.
    plugins: Option<Plugins>,
}

impl BuiltIns {
    pub async fn read(facts: &ClusterFacts<'_>, write: &SentWrite<'_>) -> Self {
        let is_built_in_kind = BUILT_IN_GROUPS.contains(&write.resource.group.as_str());
        let schema = if is_built_in_kind { None } else { facts.schema(write.resource).await };
        let plugins = match write.method {
            WriteMethod::Create => Some(facts.plugins(write).await),
            WriteMethod::Replace { .. } | WriteMethod::Apply { .. } => None,
        };
        Self { is_built_in_kind, schema, plugins }
    }

    /// The object as the first mutating webhook gets it.
    pub fn start(&self, write: &SentWrite<'_>) -> Value {
        let mut object = write.object.clone();
        self.normalize(&mut object);
        match write.method {
            WriteMethod::Create => {
                pattern::remove(&mut object, "metadata/uid|creationTimestamp|resourceVersion");
            }
            WriteMethod::Apply { stored, manager } => {
                object = fields::server_side_apply(stored, &object, manager);
            }
            WriteMethod::Replace { .. } => {}
        }
        self.fill_defaults(&mut object);
        if let (WriteMethod::Create, Some(admitted)) =
            (write.method, write.outcome.dry_run_object())
        {
            managed::copy_defaults(&mut object, admitted, &managed::sets(admitted, |_| true));
        }
        self.run_plugins(&mut object);
        object
    }

    pub fn normalize(&self, object: &mut Value) {
        if self.is_built_in_kind {
            defaults::normalize(object);
        }
    }

    pub fn fill_defaults(&self, object: &mut Value) {
        if self.is_built_in_kind {
            defaults::normalize(object);
            defaults::fill_built_in(object);
        } else if let Some(schema) = &self.schema {
            defaults::fill_from_schema(object, schema);
        }
    }

    pub fn run_plugins(&self, object: &mut Value) {
        self.plugins.iter().for_each(|plugins| plugins.run(object));
    }
}

/// Adds what a new object gets between the mutating and the validating webhooks.
pub fn with_identity(object: &Value) -> Value {
    let mut object = object.clone();
    if object.pointer("/metadata/uid").is_none() {
        set(&mut object, &["metadata", "uid"], uuid::Uuid::new_v4().to_string());
        let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        set(&mut object, &["metadata", "creationTimestamp"], now);
    }
    if text_at(&object, "/metadata/name").is_empty() {
        // The API server cuts the prefix, so that the name fits a DNS label.
        let prefix: String = text_at(&object, "/metadata/generateName").chars().take(58).collect();
        set(&mut object, &["metadata", "name"], prefix + "7x2kq");
    }
    object
}
