//! What Helm does beyond applying the manifests: its label and annotations, its hooks, and its
//! method of writing.

use serde_json::Value;

use super::ownership::Applier;
use crate::model::json::set;

const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const HOOK: &str = "helm.sh/hook";

#[derive(Clone, PartialEq, Eq)]
pub struct ReleaseId {
    pub name: String,
    pub namespace: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Install,
    Upgrade,
}

/// When Helm writes an object, earliest first. Hooks are ordered by their weight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    ReleaseSecret,
    PreHook(i64),
    Main,
    PostHook(i64),
    /// A test hook, or a hook that this install or upgrade does not run.
    Never,
}

impl Phase {
    /// If `action` is not known, both install hooks and upgrade hooks count.
    pub fn of(object: &Value, action: Option<Action>) -> Self {
        let Some(events) = annotation(object, HOOK) else { return Self::Main };
        let weight =
            annotation(object, "helm.sh/hook-weight").and_then(|weight| weight.parse().ok());
        let phases = events.split(',').filter_map(|event| {
            let (phase, of): (fn(i64) -> Self, _) = match event.trim().to_lowercase().as_str() {
                "pre-install" => (Self::PreHook, Action::Install),
                "pre-upgrade" => (Self::PreHook, Action::Upgrade),
                "post-install" => (Self::PostHook, Action::Install),
                "post-upgrade" => (Self::PostHook, Action::Upgrade),
                _ => return None,
            };
            action.is_none_or(|action| action == of).then(|| phase(weight.unwrap_or_default()))
        });
        phases.min().unwrap_or(Self::Never)
    }
}

/// How Helm writes a release's objects. Helm 4 uses the same method as the last revision did.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    ClientSide,
    ServerSide,
}

impl Method {
    /// `None` if Helm has never written the object.
    pub fn of(stored: &Value) -> Option<Self> {
        let helm = Applier::helm(stored);
        match helm.applies_server_side() {
            true => Some(Self::ServerSide),
            false => helm.applies_client_side().then_some(Self::ClientSide),
        }
    }
}

fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object.pointer("/metadata/annotations")?.get(key)?.as_str()
}

pub fn is_hook(object: &Value) -> bool {
    annotation(object, HOOK).is_some()
}

/// Helm and Argo CD delete a hook before they create it, unless it has another delete policy.
pub fn is_recreated(object: &Value) -> bool {
    [
        (HOOK, "helm.sh/hook-delete-policy", "before-hook-creation"),
        ("argocd.argoproj.io/hook", "argocd.argoproj.io/hook-delete-policy", "BeforeHookCreation"),
    ]
    .into_iter()
    .filter(|(hook, ..)| annotation(object, hook).is_some())
    .any(|(_, policy, before)| annotation(object, policy).is_none_or(|list| list.contains(before)))
}

/// The release that a stored object belongs to.
pub fn release_of(stored: &Value) -> Option<ReleaseId> {
    let (name, namespace) =
        annotation(stored, RELEASE_NAME).zip(annotation(stored, RELEASE_NAMESPACE))?;
    Some(ReleaseId { name: name.into(), namespace: namespace.into() })
}

/// Adds the label and the annotations that Helm adds after rendering. Selectors and policies see them.
pub fn add_release_metadata(object: &mut Value, release: &ReleaseId) {
    set(object, &["metadata", "labels", "app.kubernetes.io/managed-by"], "Helm");
    set(object, &["metadata", "annotations", RELEASE_NAME], release.name.as_str());
    set(object, &["metadata", "annotations", RELEASE_NAMESPACE], release.namespace.as_str());
}
