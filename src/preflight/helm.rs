//! What Helm does beyond applying the manifests: its marks, its hooks and its release Secret.

use serde_json::{Value, json};

use super::{
    api::{Api, Unanswered},
    refusal,
    target::{Target, set, text_at},
};
use crate::model::{ApiResource, Code, Finding};

const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const HOOK: &str = "helm.sh/hook";
const RECORD_TYPE: &str = "helm.sh/release.v1";

pub fn is_hook(target: &Target) -> bool {
    target.annotation(HOOK).is_some()
}

/// A test, or a hook of a rollback or an uninstall, is rendered and not applied.
pub fn is_left_out(target: &Target) -> bool {
    let of_release = |event: &str| event.ends_with("-install") || event.ends_with("-upgrade");
    target.annotation(HOOK).is_some_and(|events| !events.split(',').map(str::trim).any(of_release))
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
    target.location.is_none() && text_at(&target.object, "/type") == RECORD_TYPE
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

/// The Secret in which Helm will record the release's next revision.
pub async fn release_secret(
    api: &Api<'_>,
    name: &str,
    namespace: &str,
) -> Result<Target, Unanswered> {
    let labels = json!({"owner": "helm", "name": name, "status": "pending-upgrade"});
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "type": RECORD_TYPE,
        "metadata": {"namespace": namespace, "labels": labels},
        "data": {"release": "ZHJ5LXJ1bi1wbGFjZWhvbGRlcg=="},
    });
    let mut target = Target::new(secret, None);
    target.set_resource(ApiResource::new("", "v1", "secrets", "Secret", true));
    let mut latest = 0;
    if let Some(address) = target.address() {
        match api.list(address, &format!("owner=helm,name={name}")).await? {
            Ok(list) => latest = latest_revision(&list),
            Err(status) => target.report(refusal::of_a_read(&target, &status)),
        }
    }
    let revision = u64::from(latest) + 1;
    set(
        &mut target.object,
        &["metadata", "name"],
        format!("sh.helm.release.v1.{name}.v{revision}"),
    );
    set(&mut target.object, &["metadata", "labels", "version"], revision.to_string());
    Ok(target)
}

fn latest_revision(secrets: &Value) -> u32 {
    let secrets = secrets.get("items").and_then(Value::as_array).into_iter().flatten();
    let revisions = secrets.filter_map(|s| text_at(s, "/metadata/labels/version").parse().ok());
    revisions.max().unwrap_or_default()
}
