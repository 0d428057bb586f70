//! Tells which pods a webhook would treat alike, so that it is asked about only one of them.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::{
    fields::{pattern, workload},
    model::json::text_at,
    replay::{self, TOKEN_VOLUME_PREFIX},
};

/// The labels and annotations that controllers and network plugins set to a different value on each pod.
const KEYS_OF_ONE_POD: [&str; 9] = [
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
    "cni.projectcalico.org/",
    "controller.kubernetes.io/pod-deletion-cost",
    "k8s.ovn.org/",
    "k8s.v1.cni.cncf.io/network-status",
    "statefulset.kubernetes.io/pod-name",
    "topology.kubernetes.io/",
    "vpc.amazonaws.com/pod-",
];

/// Two pods are alike if they have the same owner, were created from the same input, and got the same changes from
/// admission. An object that is not a pod with a controller forms a group of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Likeness(u64);

impl Likeness {
    pub fn of(object: &Value) -> Self {
        let mut hasher = DefaultHasher::new();
        match workload::controller_of(object).filter(|_| workload::is_pod(object)) {
            None => ["/metadata/namespace", "/metadata/name"]
                .map(|name| text_at(object, name))
                .hash(&mut hasher),
            Some((owner, uid)) => {
                let is_one_per_node = owner.is_built_in(&["DaemonSet"]);
                let input = shared_part(&replay::original(object), is_one_per_node);
                let mut admitted = shared_part(object, is_one_per_node);
                // A webhook may give each pod an ID or a time. The user's own values are in `input`.
                let values = ["annotations/*", "spec/containers|initContainers/*/env/*/value"];
                for pattern in values {
                    pattern::all_mut(&mut admitted, pattern)
                        .into_iter()
                        .for_each(|value| *value = true.into());
                }
                pattern::remove(&mut admitted, "spec/nodeName");
                (text_at(object, "/metadata/namespace"), uid, input, admitted).hash(&mut hasher);
            }
        }
        Self(hasher.finish())
    }
}

fn shared_part(pod: &Value, is_one_per_node: bool) -> Value {
    let metadata = &pod["metadata"];
    let mut part = serde_json::json!({"labels": metadata["labels"], "annotations": metadata["annotations"], "spec": pod["spec"]});
    for map in pattern::all_mut(&mut part, "labels|annotations")
        .into_iter()
        .filter_map(Value::as_object_mut)
    {
        map.retain(|key, _| !KEYS_OF_ONE_POD.iter().any(|prefix| key.starts_with(prefix)));
    }
    pattern::remove(&mut part, "spec/hostname");
    pattern::remove(&mut part, "spec/volumes/*/persistentVolumeClaim/claimName");
    if is_one_per_node {
        pattern::remove(&mut part, "spec/affinity/nodeAffinity/*/nodeSelectorTerms/*/matchFields");
    }
    for pattern in ["spec/volumes/*/name", "spec/containers|initContainers/*/volumeMounts/*/name"] {
        for name in pattern::all_mut(&mut part, pattern) {
            if name.as_str().is_some_and(|name| name.starts_with(TOKEN_VOLUME_PREFIX)) {
                *name = TOKEN_VOLUME_PREFIX.into();
            }
        }
    }
    part
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(name: &str, owner: &str, containers: Value) -> Value {
        let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "uid": owner, "controller": true});
        let web = json!({r#"k:{"name":"web"}"#: {".": {}, "f:name": {}, "f:env": {}}});
        let metadata = json!({
            "name": name, "ownerReferences": [owner], "labels": {"statefulset.kubernetes.io/pod-name": name},
            "managedFields": [{"fieldsV1": {"f:spec": {"f:containers": web}}}],
        });
        let volumes = json!([{"name": format!("{TOKEN_VOLUME_PREFIX}{name}")}]);
        let spec = json!({"containers": containers, "hostname": name, "nodeName": name, "volumes": volumes});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    }

    #[test]
    fn pods_differ_by_their_owner_their_input_and_what_was_injected() {
        let container =
            |name: &str, value: &str| json!({"name": name, "env": [{"name": "A", "value": value}]});
        let with_agent = |own, id| json!([container("web", own), container("agent", id)]);
        let first = Likeness::of(&pod("a-0", "a", with_agent("1", "x")));
        assert_eq!(first, Likeness::of(&pod("a-1", "a", with_agent("1", "y"))));
        assert_ne!(first, Likeness::of(&pod("a-1", "b", with_agent("1", "x"))));
        assert_ne!(first, Likeness::of(&pod("a-1", "a", with_agent("2", "x"))));
        assert_ne!(first, Likeness::of(&pod("a-1", "a", json!([container("web", "1")]))));
    }
}
