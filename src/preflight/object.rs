//! One object as it will be sent to the API server.

use serde_json::Value;

use super::helm::{self, Action, Phase};
use crate::{
    model::{
        Location, group_of,
        json::{set, text_at},
    },
    source::files::Manifest,
};

#[derive(Clone)]
pub struct ReleaseObject {
    /// With its namespace, and without the fields that only the API server sets.
    pub value: Value,
    /// `None` for an object that is not in the input, such as Helm's release Secret or a workload's pod.
    pub location: Option<Location>,
    pub phase: Phase,
}

impl ReleaseObject {
    pub fn from_manifest(
        manifest: Manifest,
        default_namespace: &str,
        action: Option<Action>,
    ) -> Self {
        let namespace = manifest.namespace_or(default_namespace).to_owned();
        let phase = Phase::of(&manifest, action);
        let Manifest { object: mut value, location, .. } = manifest;
        set(&mut value, &["metadata", "namespace"], namespace);
        let object = Self { phase, value, location: Some(location) };
        object.without_metadata(&["resourceVersion", "uid", "managedFields", "creationTimestamp"])
    }

    /// For an object that is in no manifest.
    pub fn new(value: Value, phase: Phase) -> Self {
        Self { value, location: None, phase }
    }

    pub fn without_metadata(mut self, fields: &[&str]) -> Self {
        if let Some(metadata) = self.value.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|key, _| !fields.contains(&key.as_str()));
        }
        self
    }

    pub fn api_version(&self) -> &str {
        text_at(&self.value, "/apiVersion")
    }

    pub fn group(&self) -> &str {
        group_of(self.api_version())
    }

    pub fn kind(&self) -> &str {
        text_at(&self.value, "/kind")
    }

    /// Empty if the API server is to generate one.
    pub fn name(&self) -> &str {
        text_at(&self.value, "/metadata/name")
    }

    pub fn namespace(&self) -> Option<&str> {
        self.value.pointer("/metadata/namespace")?.as_str()
    }

    pub fn is_crd(&self) -> bool {
        self.kind() == "CustomResourceDefinition"
    }

    pub fn is_hook(&self) -> bool {
        helm::is_hook(&self.value)
    }

    /// Whether Helm counts it as part of the release, and so labels it and checks who owns it.
    pub fn belongs_to_release(&self) -> bool {
        self.phase == Phase::Main && !self.is_hook()
    }

    pub fn is_release_secret(&self) -> bool {
        self.phase == Phase::ReleaseSecret
    }
}
