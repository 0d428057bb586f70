//! What Helm does beyond applying the manifests: its marks, its hooks and its way of writing.

use serde_json::Value;

use super::{
    ownership::Applier,
    target::{Target, set},
};
use crate::model::{Code, Finding};

const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const HOOK: &str = "helm.sh/hook";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Install,
    Upgrade,
}

/// When Helm writes an object, earliest first. Hooks go by their weight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Record,
    PreHook(i64),
    Main,
    PostHook(i64),
    Never,
}

impl Phase {
    /// Where the `action` is not known, the hooks of both count.
    pub fn of(object: &Value, action: Option<Action>) -> Self {
        let annotation = |key| object.pointer("/metadata/annotations")?.get(key)?.as_str();
        let Some(events) = annotation(HOOK) else { return Self::Main };
        let weight = annotation("helm.sh/hook-weight").and_then(|weight| weight.parse().ok());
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

/// How Helm writes a release's objects. Helm 4 keeps to the way of the last revision.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    ClientSide,
    ServerSide,
}

impl Method {
    /// `None` where Helm has not written the object.
    pub fn of(target: &Target) -> Option<Self> {
        let helm = Applier::of(target.live.as_ref()?, true);
        match helm.applies_server_side() {
            true => Some(Self::ServerSide),
            false => helm.applies_client_side().then_some(Self::ClientSide),
        }
    }

    /// Hooks and CRDs can be left from an earlier release, so they do not tell.
    pub fn of_release(targets: &[Target]) -> Option<Self> {
        let telling = |t: &&Target| !is_hook(t) && t.kind() != "CustomResourceDefinition";
        targets.iter().filter(telling).find_map(Self::of)
    }
}

pub fn is_hook(target: &Target) -> bool {
    target.annotation(HOOK).is_some()
}

/// A test, or a hook of another action, is rendered and not applied.
pub fn is_left_out(target: &Target) -> bool {
    target.phase == Phase::Never
}

/// Helm and Argo CD delete a hook before they create it, unless it has another policy.
pub fn is_recreated(target: &Target) -> bool {
    [
        (HOOK, "helm.sh/hook-delete-policy", "before-hook-creation"),
        ("argocd.argoproj.io/hook", "argocd.argoproj.io/hook-delete-policy", "BeforeHookCreation"),
    ]
    .into_iter()
    .filter(|(hook, ..)| target.annotation(hook).is_some())
    .any(|(_, policy, before)| target.annotation(policy).is_none_or(|list| list.contains(before)))
}

pub fn is_release_secret(target: &Target) -> bool {
    target.phase == Phase::Record
}

fn release_of(live: &Value) -> Option<(&str, &str)> {
    let annotation = |key| live.pointer("/metadata/annotations")?.get(key)?.as_str();
    annotation(RELEASE_NAME).zip(annotation(RELEASE_NAMESPACE))
}

/// Adds the label and annotations that Helm adds after rendering, which selectors and policies see.
/// Without `release`, they are those of the release that the object already belongs to.
pub fn mark(target: &mut Target, release: Option<(&str, &str)>) {
    if is_hook(target) || is_release_secret(target) {
        return;
    }
    let owner = target.live.as_ref().map(release_of);
    let Some((name, namespace)) = release.or(owner.flatten()) else { return };
    // Helm leaves a CRD from crds/ unmarked, and skips it once it exists.
    let foreign = owner.is_some_and(|owner| owner != Some((name, namespace)))
        && target.kind() != "CustomResourceDefinition";
    let object = &mut target.object;
    set(object, &["metadata", "labels", "app.kubernetes.io/managed-by"], "Helm");
    set(object, &["metadata", "annotations", RELEASE_NAME], name);
    set(object, &["metadata", "annotations", RELEASE_NAMESPACE], namespace);
    if foreign {
        let message = format!(
            "It exists and is not part of release {namespace}/{name}, so Helm will refuse to import it."
        );
        let fix =
            "Rename the object, or pass --take-ownership to Helm if the release should own it.";
        target.report(Finding::new(Code::FieldConflict, message, fix));
    }
}
