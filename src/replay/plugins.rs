//! The API server's own admission plugins that change a new object. They run before the first
//! webhook, and once more if a webhook has changed the object.
//!
//! Only those that are on by default and that webhooks are known to rely on are imitated. What any
//! other does shows as unexplained in `self_check`.

use serde_json::{Value, json};

use super::defaults::CONTAINERS;
use crate::{
    fields::{pattern, workload},
    model::json::{set, text_at},
};

pub const TOKEN_VOLUME_PREFIX: &str = "kube-api-access-";
const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const NODE_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// What the plugins read from the cluster. A list that could not be read is empty.
#[derive(Default)]
pub struct Plugins {
    pub limit_ranges: Vec<Value>,
    pub account: Option<Value>,
    /// The PriorityClasses for a pod, the StorageClasses for a claim, and the IngressClasses for an
    /// Ingress.
    pub classes: Vec<Value>,
    /// The object as the API server has admitted it. It shows the API server's flags, and the random
    /// name of the token's volume.
    pub admitted: Option<Value>,
}

impl Plugins {
    pub fn run(&self, object: &mut Value) {
        if workload::is_pod(object) {
            self.limit_ranger(object);
            if let Some(spec) = object.get_mut("spec").filter(|spec| spec.is_object()) {
                self.service_account(spec);
                self.priority(spec);
                self.default_tolerations(spec);
            }
        } else if object["apiVersion"] == "v1" && object["kind"] == "PersistentVolumeClaim" {
            self.default_class(object, "storageClassName", "storageclass.kubernetes.io");
            let finalizer = json!("kubernetes.io/pvc-protection");
            if !pattern::all(object, "metadata/finalizers/*").contains(&&finalizer) {
                object
                    .get_mut("metadata")
                    .into_iter()
                    .for_each(|m| push(m, "finalizers", finalizer.clone()));
            }
        } else if object["apiVersion"] == "networking.k8s.io/v1"
            && object["kind"] == "Ingress"
            && object.pointer("/metadata/annotations/kubernetes.io~1ingress.class").is_none()
        {
            self.default_class(object, "ingressClassName", "ingressclass.kubernetes.io");
        }
    }

    fn default_class(&self, object: &mut Value, field: &str, annotation_prefix: &str) {
        let annotation = format!("{annotation_prefix}/is-default-class");
        let defaults = self
            .classes
            .iter()
            .filter(|class| class["metadata"]["annotations"][&annotation] == "true");
        let newest = defaults.max_by_key(|class| text_at(class, "/metadata/creationTimestamp"));
        if let Some(class) = newest.filter(|_| object["spec"].get(field).is_none()) {
            set(object, &["spec", field], text_at(class, "/metadata/name"));
        }
    }

    fn limit_ranger(&self, pod: &mut Value) {
        for range in &self.limit_ranges {
            let mut limits = pattern::all(range, "spec/limits/*");
            limits.retain(|limit| limit["type"] == "Container");
            let mut done = Vec::new();
            for (list, noun) in [("containers", "container"), ("initContainers", "init container")]
            {
                for container in pattern::all_mut(pod, &format!("spec/{list}/*")) {
                    let name = text_at(container, "/name").to_owned();
                    for (from, to, what) in
                        [("defaultRequest", "requests", "request"), ("default", "limits", "limit")]
                    {
                        let defaults =
                            limits.iter().rev().filter_map(|limit| limit[from].as_object());
                        let added = add_resources(container, to, defaults.flatten());
                        done.extend(
                            (!added.is_empty())
                                .then(|| format!("{added} {what} for {noun} {name}")),
                        );
                    }
                }
            }
            if !done.is_empty() {
                let record = format!("LimitRanger plugin set: {}", done.join("; "));
                set(pod, &["metadata", "annotations", "kubernetes.io/limit-ranger"], record);
            }
        }
    }

    fn service_account(&self, spec: &mut Value) {
        let admitted = self.admitted.as_ref().map(|pod| &pod["spec"]);
        let volumes = admitted.iter().flat_map(|spec| pattern::all(spec, "volumes/*"));
        let admitted_token = volumes.into_iter().find(|volume| is_token_volume(volume));
        let is_switched_off = admitted.is_some_and(|spec| spec.get("serviceAccountName").is_none());
        if is_switched_off {
            return;
        }
        if spec.get("serviceAccountName").is_none() {
            set(spec, &["serviceAccountName"], "default");
            set(spec, &["serviceAccount"], "default");
        }
        let account = self.account.as_ref().unwrap_or(&Value::Null);
        if let (None, Some(secrets)) =
            (spec.get("imagePullSecrets"), account.get("imagePullSecrets"))
        {
            set(spec, &["imagePullSecrets"], secrets.clone());
        }
        let wishes = [&*spec, account].map(|of| of["automountServiceAccountToken"].as_bool());
        let otherwise = self.account.is_some() || admitted.is_none() || admitted_token.is_some();
        if wishes.into_iter().flatten().next().unwrap_or(otherwise) {
            let name =
                admitted_token.map_or("kube-api-access-7x2kq", |volume| text_at(volume, "/name"));
            mount_token(spec, name);
        }
    }

    fn priority(&self, spec: &mut Value) {
        let class = match spec["priorityClassName"].as_str() {
            Some(name) => self.classes.iter().find(|class| class["metadata"]["name"] == name),
            None => self.classes.iter().find(|class| class["globalDefault"] == true),
        };
        let from_class = class.map(|class| {
            let (name, policy) = (&class["metadata"]["name"], &class["preemptionPolicy"]);
            json!({"priorityClassName": name, "priority": class["value"], "preemptionPolicy": policy})
        });
        // Every cluster has two built-in PriorityClasses, so an empty list means that they could not be read.
        let admitted = self.admitted.as_ref().filter(|_| self.classes.is_empty());
        let usual = json!({"priority": 0, "preemptionPolicy": "PreemptLowerPriority"});
        let source = from_class.as_ref().or(admitted.map(|pod| &pod["spec"])).unwrap_or(&usual);
        for field in ["priorityClassName", "priority", "preemptionPolicy"] {
            if let (None, Some(value)) = (spec.get(field), source.get(field)) {
                set(spec, &[field], value.clone());
            }
        }
    }

    fn default_tolerations(&self, spec: &mut Value) {
        for taint in NODE_TAINTS {
            let tolerates = |toleration: &&Value| {
                ["", taint].contains(&text_at(toleration, "/key"))
                    && ["", "NoExecute"].contains(&text_at(toleration, "/effect"))
            };
            let toleration = match &self.admitted {
                Some(pod) => {
                    let all = pattern::all(pod, "spec/tolerations/*").into_iter();
                    all.filter(tolerates).find(|own| own["key"] == taint).cloned()
                }
                None => Some(
                    json!({"key": taint, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}),
                ),
            };
            if !pattern::all(spec, "tolerations/*").iter().any(tolerates)
                && let Some(toleration) = toleration
            {
                push(spec, "tolerations", toleration);
            }
        }
    }
}

/// Adds those of `defaults` that the container lacks, and gives their names.
fn add_resources<'a>(
    container: &mut Value,
    field: &str,
    defaults: impl Iterator<Item = (&'a String, &'a Value)>,
) -> String {
    let mut added = Vec::new();
    for (resource, amount) in defaults {
        if container["resources"][field].get(resource).is_none() {
            set(container, &["resources", field, resource], amount.clone());
            added.push(resource.as_str());
        }
    }
    added.sort_unstable();
    added.join(", ")
}

fn is_token_volume(volume: &Value) -> bool {
    text_at(volume, "/name").starts_with(TOKEN_VOLUME_PREFIX)
}

fn mount_token(spec: &mut Value, new_name: &str) {
    let present =
        pattern::all(spec, "volumes/*").into_iter().find(|volume| is_token_volume(volume));
    let present = present.map(|volume| text_at(volume, "/name").to_owned());
    let name = present.as_deref().unwrap_or(new_name);
    let mut is_needed = false;
    for container in pattern::all_mut(spec, CONTAINERS) {
        if !pattern::all(container, "volumeMounts/*/mountPath").contains(&&json!(TOKEN_PATH)) {
            push(
                container,
                "volumeMounts",
                json!({"name": name, "readOnly": true, "mountPath": TOKEN_PATH}),
            );
            is_needed = true;
        }
    }
    if is_needed && present.is_none() {
        let namespace = json!({"apiVersion": "v1", "fieldPath": "metadata.namespace"});
        let sources = json!([
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": namespace}]}},
        ]);
        push(
            spec,
            "volumes",
            json!({"name": name, "projected": {"sources": sources, "defaultMode": 0o644}}),
        );
    }
}

fn push(parent: &mut Value, list: &str, item: Value) {
    match parent.get_mut(list) {
        Some(Value::Array(items)) => items.push(item),
        _ => set(parent, &[list], vec![item]),
    }
}
