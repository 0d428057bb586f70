//! One object of the release, and what has been found out about it so far.

use serde_json::Value;

use super::{
    api::Address,
    forecast::{Call, Outcome, Verdict},
    helm::{Action, Phase},
    secrecy,
};
use crate::{
    model::{ApiResource, Code, Finding, Location, Severity, text},
    source::files::Manifest,
};

pub struct Target {
    /// As it is sent: with its namespace, and without the fields that the API server sets.
    pub object: Value,
    /// `None` for Helm's release Secret.
    pub location: Option<Location>,
    /// `None` while the kind is not known.
    pub resource: Option<ApiResource>,
    /// The object of this name in the cluster.
    pub live: Option<Value>,
    pub phase: Phase,
    /// No dry run can be made.
    pub stopped: bool,
    untried: bool,
    findings: Vec<Finding>,
}

/// The text at a JSON pointer, or "".
pub fn text_at<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// Sets the field at `path`, and makes the mappings on the way to it.
pub fn set(object: &mut Value, path: &[&str], value: impl Into<Value>) {
    let Some((key, rest)) = path.split_first() else {
        *object = value.into();
        return;
    };
    if object.is_null() {
        *object = Value::Object(Default::default());
    }
    if let Some(map) = object.as_object_mut() {
        set(map.entry(*key).or_insert(Value::Null), rest, value);
    }
}

impl Target {
    pub fn new(object: Value, location: Option<Location>) -> Self {
        let findings = Vec::new();
        Self {
            object,
            location,
            resource: None,
            live: None,
            phase: Phase::Main,
            stopped: false,
            untried: false,
            findings,
        }
    }

    pub fn from_manifest(
        manifest: Manifest,
        default_namespace: &str,
        action: Option<Action>,
    ) -> Self {
        let namespace = manifest.namespace_or(default_namespace).to_owned();
        let mut target = Self::new(manifest.object, Some(manifest.location));
        set(&mut target.object, &["metadata", "namespace"], namespace);
        target.phase = Phase::of(&target.object, action);
        target.drop_metadata(&["resourceVersion", "uid", "managedFields", "creationTimestamp"]);
        target
    }

    pub fn set_resource(&mut self, resource: ApiResource) {
        if !resource.namespaced {
            self.drop_metadata(&["namespace"]);
        }
        self.resource = Some(resource);
    }

    fn drop_metadata(&mut self, fields: &[&str]) {
        if let Some(metadata) = self.object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.retain(|key, _| !fields.contains(&key.as_str()));
        }
    }

    pub fn api_version(&self) -> &str {
        text_at(&self.object, "/apiVersion")
    }

    pub fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub fn kind(&self) -> &str {
        text_at(&self.object, "/kind")
    }

    pub fn name(&self) -> &str {
        text_at(&self.object, "/metadata/name")
    }

    pub fn namespace(&self) -> Option<&str> {
        self.object.pointer("/metadata/namespace")?.as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.object.pointer("/metadata/annotations")?.get(key)?.as_str()
    }

    pub fn address(&self) -> Option<Address<'_>> {
        let resource = self.resource.as_ref().filter(|_| !self.stopped)?;
        Some(Address { resource, namespace: self.namespace(), name: self.name() })
    }

    pub fn is_secret(&self) -> bool {
        self.kind() == "Secret"
    }

    /// Words of the API server or a webhook about this object, fit to be shown.
    pub fn quote(&self, words: &str) -> String {
        let states = [&self.object].into_iter().chain(&self.live).filter(|_| self.is_secret());
        text::excerpt(&secrecy::redact(words, states), 800)
    }

    pub fn report(&mut self, finding: Finding) {
        self.untried |= leaves_untried(&finding);
        let finding = finding.at(self.location.clone());
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    /// Reports why no dry run can be made.
    pub fn stop(&mut self, finding: Finding) {
        self.stopped = true;
        self.report(finding);
    }

    /// Whether its pods could only repeat what the object's own dry run has shown.
    pub fn settles_its_pods(&self) -> bool {
        self.stopped
            || self.findings.iter().any(|finding| match finding.code {
                Code::InvalidObject => finding.severity == Severity::Error,
                code => matches!(code, Code::NamespaceMissing | Code::ProbeInconclusive),
            })
    }

    pub fn outcome(mut self, calls: Vec<Call>) -> Outcome {
        self.findings.sort_by_key(|finding| finding.severity);
        let result = match self.findings.first() {
            Some(worst) if worst.severity == Severity::Error => Verdict::Blocked,
            _ if self.untried => Verdict::Unknown,
            _ => Verdict::Ok,
        };
        let mut webhooks = Vec::new();
        for call in &calls {
            if !webhooks.contains(&call.name) {
                webhooks.push(call.name.clone());
            }
        }
        let generated = text_at(&self.object, "/metadata/generateName");
        Outcome {
            api_version: self.api_version().into(),
            kind: self.kind().into(),
            namespace: self.namespace().map(Into::into),
            name: if self.name().is_empty() { generated } else { self.name() }.into(),
            result,
            webhooks,
            calls,
            findings: self.findings,
        }
    }
}

/// Why the object, or its pods, could not be tried.
pub fn untried(reason: impl Into<String>, fix: &str) -> Finding {
    Finding::new(Code::ProbeInconclusive, reason, fix)
}

pub fn leaves_untried(finding: &Finding) -> bool {
    matches!(finding.code, Code::ProbeInconclusive | Code::DryRunUnsupported | Code::RequestTimeout)
}
