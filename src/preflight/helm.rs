//! What Helm does beyond applying the manifests: its label and annotations, its hooks, and its
//! method of writing.

use serde_json::Value;

use crate::{model::json::set, source::files::Manifest};

const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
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
    /// The chart's crds/ folder, on an install.
    Crds,
    /// The namespace of `--create-namespace`.
    CreatedNamespace,
    ReleaseSecret,
    PreHook(i64),
    Main,
    /// An object of the last revision that the chart no longer has. Helm deletes it.
    Dropped,
    PostHook(i64),
    /// A test hook, a hook that this install or upgrade does not run, or crds/ on an upgrade.
    Never,
}

impl Phase {
    /// If `action` is not known, both install hooks and upgrade hooks count.
    pub fn of(manifest: &Manifest, action: Option<Action>) -> Self {
        match action.filter(|_| manifest.is_in_crds_folder()) {
            Some(Action::Install) => Self::Crds,
            Some(Action::Upgrade) => Self::Never,
            None => Self::of_template(&manifest.object, action),
        }
    }

    pub fn of_template(object: &Value, action: Option<Action>) -> Self {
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
    /// From the field `apply_method` of a release, which only Helm 4 writes.
    pub fn of_release(apply_method: Option<&str>) -> Self {
        if apply_method == Some("ssa") { Self::ServerSide } else { Self::ClientSide }
    }
}

/// What a Helm command waits for, besides its hooks, and how.
#[derive(Clone, Copy)]
pub struct Waits {
    pub waiter: Waiter,
    pub for_objects: bool,
    pub for_crds_folder: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiter {
    /// Helm 3, and Helm 4 with `--wait=legacy`. It watches only hooks that run a pod, and polls other objects.
    Legacy,
    /// Helm 4. It watches each kind in the whole namespace.
    Watcher,
}

/// What can be learned from the Helm command, but not from rendered manifests.
#[derive(Clone)]
pub struct CommandFacts {
    pub action: Action,
    pub method: Method,
    pub is_helm_4: bool,
    pub waits: Waits,
    /// It is `helm install` without `--replace`, which refuses a name that has any history.
    pub needs_new_name: bool,
    /// It is `helm install`, which refuses a name that is in use.
    pub is_install_command: bool,
    pub forces_conflicts: bool,
    /// `--force` or `--force-replace`.
    pub replaces_objects: bool,
    /// 0 for no limit.
    pub history_max: usize,
    pub stores_in_config_maps: bool,
    /// Helm will refuse objects of other owners, and no dry run of its own has looked for them.
    pub needs_ownership_check: bool,
    /// `--labels`, which Helm puts on its record of the release.
    pub record_labels: Vec<(String, String)>,
    /// The size of the release as Helm stores it. `None` if Helm did not print it.
    pub record_bytes: Option<usize>,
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

pub fn is_deleted_on_success(hook: &Value) -> bool {
    annotation(hook, "helm.sh/hook-delete-policy")
        .is_some_and(|list| list.contains("hook-succeeded"))
}

/// Whether the hook runs both before and after an install.
pub fn runs_twice_on_install(hook: &Value) -> bool {
    annotation(hook, HOOK)
        .is_some_and(|events| events.contains("pre-install") && events.contains("post-install"))
}

/// Whether Helm leaves the stored object in place when the chart drops it.
pub fn is_kept(stored: &Value) -> bool {
    annotation(stored, "helm.sh/resource-policy") == Some("keep")
}

/// Helm adopts an object only if it has this label as well as the annotations.
pub fn has_helms_label(stored: &Value) -> bool {
    stored["metadata"]["labels"][MANAGED_BY] == "Helm"
}

/// The release that a stored object belongs to.
pub fn release_of(stored: &Value) -> Option<ReleaseId> {
    let (name, namespace) =
        annotation(stored, RELEASE_NAME).zip(annotation(stored, RELEASE_NAMESPACE))?;
    Some(ReleaseId { name: name.into(), namespace: namespace.into() })
}

/// Adds the label and the annotations that Helm adds after rendering. Selectors and policies see them.
pub fn add_release_metadata(object: &mut Value, release: &ReleaseId) {
    set(object, &["metadata", "labels", MANAGED_BY], "Helm");
    set(object, &["metadata", "annotations", RELEASE_NAME], release.name.as_str());
    set(object, &["metadata", "annotations", RELEASE_NAMESPACE], release.namespace.as_str());
}
