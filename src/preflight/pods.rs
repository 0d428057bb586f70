//! The write of the pod that a workload's controller will create.

use serde_json::Value;

use super::{
    helm::Phase,
    object::ReleaseObject,
    planned_write::{Lookup, PlannedWrite},
};
use crate::{fields::workload, model::ApiResource};

/// False for an object that is not applied, or that is scaled to zero.
pub fn will_start(workload: &ReleaseObject) -> bool {
    workload.phase != Phase::Never && workload.value["spec"]["replicas"] != 0
}

/// `None` for an object that makes no pods.
pub fn of(workload: &Value) -> Option<PlannedWrite> {
    let object =
        ReleaseObject { value: workload::pod_of(workload)?, location: None, phase: Phase::Main };
    Some(PlannedWrite { object, resource: Some(ApiResource::pods()), lookup: Lookup::New })
}

/// Makes the pod use the namespace's default ServiceAccount, so that it can be dry-run before its
/// own ServiceAccount exists.
pub fn use_default_account(pod: &mut PlannedWrite) {
    if let Some(spec) = pod.object.value.get_mut("spec").and_then(Value::as_object_mut) {
        spec.retain(|key, _| key != "serviceAccountName" && key != "serviceAccount");
    }
}
