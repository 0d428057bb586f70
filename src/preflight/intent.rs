//! What Helm, or another tool, does with each object.

use serde_json::Value;

use super::{
    helm::{self, Method, Phase},
    planned_write::{Intent, PlannedWrite},
};
use crate::fields::{Packed, differences, holds_every_value_of, is_built_in};

pub struct HelmHabits {
    /// `None` if another tool applies the manifests, or if Helm's version is not known.
    pub method: Option<Method>,
    pub replaces_objects: bool,
}

/// `previous` is the object's manifest in the last revision.
pub fn of(write: &PlannedWrite, previous: Option<&Packed>, habits: &HelmHabits) -> Intent {
    let object = &write.object;
    let is_client_side = habits.method == Some(Method::ClientSide);
    let is_left_if_it_exists = matches!(object.phase, Phase::Crds | Phase::CreatedNamespace);
    // To Helm, a hook of Argo CD is an ordinary object.
    let may_be_hook = object.is_hook() || habits.method.is_none();
    match write.stored() {
        _ if is_left_if_it_exists && habits.method != Some(Method::ServerSide) => Intent::Create,
        None => Intent::Apply,
        Some(_) if may_be_hook && helm::is_recreated(&object.value) => Intent::Recreate,
        Some(_) if object.is_hook() && is_client_side => Intent::Create,
        Some(_) if habits.replaces_objects && is_client_side => Intent::Replace,
        Some(stored) if is_client_side && !object.is_crd() => match previous {
            Some(previous) if gives_empty_patch(&previous.unpack(), &object.value, stored) => {
                Intent::LeaveAlone
            }
            _ => Intent::Apply,
        },
        Some(_) => Intent::Apply,
    }
}

/// For a custom resource the patch is never empty. It compares the two manifests, and Helm has added
/// its label only to the new one.
fn gives_empty_patch(previous: &Value, manifest: &Value, stored: &Value) -> bool {
    is_built_in(manifest)
        && holds_every_value_of(stored, manifest)
        && differences(previous, manifest).iter().all(|change| change.new.is_some())
}
