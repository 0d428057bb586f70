//! What the API server makes of an object when it decodes it: before the first webhook, and again
//! after each patch.
//!
//! A patch such as "replace imagePullPolicy" applies only to an object that has that default. The
//! defaults here are those that every supported Kubernetes has. Others are taken from the result of
//! a dry run, where there is one.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use crate::{
    fields::{Quantity, is_built_in, is_empty, pattern, workload},
    model::{
        group_of,
        json::{set, text_at},
    },
};

pub const CONTAINERS: &str = "containers|initContainers|ephemeralContainers/*";
const PROBES: &str = "livenessProbe|readinessProbe|startupProbe";

/// Users choose the keys of these maps, so a key must not be taken for the API field of the same name.
const FREE_FORM_MAPS: [&str; 10] = [
    "annotations",
    "binaryData",
    "data",
    "labels",
    "limits",
    "matchLabels",
    "nodeSelector",
    "parameters",
    "requests",
    "stringData",
];

/// Go leaves these fields out if they are false, 0 or "". Most others keep such a value.
const OMITTED_IF_ZERO: [&str; 19] = [
    "clusterIP",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "imagePullPolicy",
    "initialDelaySeconds",
    "minReadySeconds",
    "nodeName",
    "nodePort",
    "paused",
    "priorityClassName",
    "publishNotReadyAddresses",
    "readOnly",
    "serviceAccountName",
    "stdin",
    "subPath",
    "tty",
    "value",
];

pub fn is_zero(value: &Value) -> bool {
    is_empty(value) || *value == false || *value == 0 || *value == ""
}

/// Writes a built-in object as the API server would, but adds no defaults.
pub fn normalize(object: &mut Value) {
    if object["kind"] == "Secret" {
        encode_string_data(object);
    }
    // A CRD holds schemas, in which any name can mean anything.
    if object["kind"] != "CustomResourceDefinition" {
        drop_what_go_omits(object);
    }
}

/// What the API server would make of a manifest, as far as that needs no look at the cluster.
pub fn with_defaults(mut object: Value) -> Value {
    if is_built_in(&object) {
        normalize(&mut object);
        fill_built_in(&mut object);
    }
    object
}

fn encode_string_data(secret: &mut Value) {
    let plain = secret.as_object_mut().and_then(|fields| fields.remove("stringData"));
    for (key, value) in plain.iter().filter_map(Value::as_object).flatten() {
        let encoded = BASE64_STANDARD.encode(value.as_str().unwrap_or_default());
        set(secret, &["data", key], encoded);
    }
}

fn drop_what_go_omits(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_what_go_omits),
        Value::Object(fields) => fields.retain(|name, child| match (name.as_str(), child) {
            ("managedFields", _) => true,
            (name, Value::Object(entries)) if FREE_FORM_MAPS.contains(&name) => {
                for entry in entries.values_mut() {
                    let quantity = Quantity::canonical(entry);
                    match quantity.filter(|_| matches!(name, "limits" | "requests")) {
                        Some(quantity) => *entry = quantity.into(),
                        None if entry.is_null() => *entry = "".into(),
                        None => {}
                    }
                }
                !entries.is_empty()
            }
            (name, child) => {
                drop_what_go_omits(child);
                child.is_object()
                    || !(is_empty(child) || (OMITTED_IF_ZERO.contains(&name) && is_zero(child)))
            }
        }),
        _ => {}
    }
}

/// Gives every map at `pattern` those of `defaults` that it lacks.
fn fill(object: &mut Value, pattern: &str, defaults: Value) {
    fill_with(object, pattern, |_| defaults.clone());
}

fn fill_with(object: &mut Value, pattern: &str, defaults_for: impl Fn(&Value) -> Value) {
    for parent in pattern::all_mut(object, pattern) {
        if let (Value::Object(defaults), Value::Object(fields)) = (defaults_for(parent), parent) {
            for (name, default) in defaults.into_iter().filter(|(_, value)| !value.is_null()) {
                fields.entry(name).or_insert(default);
            }
        }
    }
}

/// `object` must be normalized.
pub fn fill_built_in(object: &mut Value) {
    let group = group_of(text_at(object, "/apiVersion")).to_owned();
    let kind = text_at(object, "/kind").to_owned();
    if let Some(template) = workload::template_pointer(object) {
        fill(object, "", json!({"status": {}}));
        if let Some(template) = object.pointer_mut(template) {
            fill(template, "", json!({"metadata": {}}));
            pattern::all_mut(template, "spec").into_iter().for_each(pod_spec);
        }
    }
    match (group.as_str(), kind.as_str()) {
        ("", "Pod") => pod(object),
        ("", "Service") => service(object),
        ("", "Secret") => fill(object, "", json!({"type": "Opaque"})),
        ("", "PersistentVolumeClaim") => claim(object),
        ("", "Namespace") => namespace(object),
        ("apps", kind) => app(object, kind),
        ("batch", "Job") => job(object),
        ("batch", "CronJob") => {
            let defaults = json!({
                "concurrencyPolicy": "Allow", "suspend": false,
                "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1,
            });
            fill(object, "spec", defaults);
        }
        ("rbac.authorization.k8s.io", _) => {
            fill(object, "roleRef", json!({"apiGroup": group}));
            fill_with(
                object,
                "subjects/*",
                |subject| json!({"apiGroup": (subject["kind"] != "ServiceAccount").then_some(&group)}),
            );
        }
        ("networking.k8s.io", "NetworkPolicy") => {
            fill(object, "spec/ingress|egress/*/ports/*", json!({"protocol": "TCP"}));
            fill_with(object, "spec", |spec| match spec.get("egress") {
                Some(_) => json!({"policyTypes": ["Ingress", "Egress"]}),
                None => json!({"policyTypes": ["Ingress"]}),
            });
        }
        _ => {}
    }
}

fn pod(pod: &mut Value) {
    fill(pod, "", json!({"status": {}}));
    for spec in pattern::all_mut(pod, "spec") {
        pod_spec(spec);
        fill(spec, "", json!({"enableServiceLinks": true}));
        for resources in pattern::all_mut(spec, &format!("{CONTAINERS}/resources")) {
            if let Some(limits) = resources.get("limits").cloned() {
                fill(resources, "", json!({"requests": {}}));
                fill(resources, "requests", limits);
            }
        }
        if spec["hostNetwork"] == true {
            let ports = format!("{CONTAINERS}/ports/*");
            fill_with(spec, &ports, |port| json!({"hostPort": port["containerPort"]}));
        }
    }
}

fn pod_spec(spec: &mut Value) {
    let defaults = json!({
        "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler",
        "securityContext": {}, "terminationGracePeriodSeconds": 30,
    });
    fill(spec, "", defaults);
    // The older name of the field always has the same value.
    if let Some(account) = spec.get("serviceAccountName").or(spec.get("serviceAccount")).cloned() {
        set(spec, &["serviceAccountName"], account.clone());
        set(spec, &["serviceAccount"], account);
    }
    pattern::all_mut(spec, CONTAINERS).into_iter().for_each(container);
    pattern::all_mut(spec, "volumes/*").into_iter().for_each(volume);
}

fn container(container: &mut Value) {
    let defaults = json!({
        "imagePullPolicy": pull_policy(text_at(container, "/image")), "resources": {},
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
    });
    fill(container, "", defaults);
    fill(container, "ports/*", json!({"protocol": "TCP"}));
    field_references(container, "env/*/valueFrom");
    let probe = json!({"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3});
    fill(container, PROBES, probe);
    fill(container, &format!("{PROBES}/grpc"), json!({"service": ""}));
    for handlers in [PROBES, "lifecycle/*"] {
        fill(container, &format!("{handlers}/httpGet"), json!({"path": "/", "scheme": "HTTP"}));
    }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').map_or((image, None), |(name, d)| (name, Some(d)));
    // A colon before the last slash starts the registry's port.
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    match (tag, digest) {
        (Some("latest"), _) | (None, None) if !image.is_empty() => "Always",
        _ => "IfNotPresent",
    }
}

fn field_references(object: &mut Value, parents: &str) {
    fill(object, &format!("{parents}/fieldRef"), json!({"apiVersion": "v1"}));
    fill(object, &format!("{parents}/resourceFieldRef"), json!({"divisor": "0"}));
}

fn volume(volume: &mut Value) {
    if volume.as_object().is_some_and(|fields| fields.len() == 1) {
        fill(volume, "", json!({"emptyDir": {}}));
    }
    fill(volume, "configMap|downwardAPI|projected|secret", json!({"defaultMode": 0o644}));
    fill(volume, "hostPath", json!({"type": ""}));
    fill(volume, "projected/sources/*/serviceAccountToken", json!({"expirationSeconds": 3600}));
    fill(volume, "ephemeral/volumeClaimTemplate/spec", json!({"volumeMode": "Filesystem"}));
    field_references(volume, "downwardAPI/items/*");
    field_references(volume, "projected/sources/*/downwardAPI/items/*");
}

fn claim(claim: &mut Value) {
    fill(claim, "spec", json!({"volumeMode": "Filesystem"}));
    fill(claim, "", json!({"status": {"phase": "Pending"}}));
}

fn namespace(namespace: &mut Value) {
    fill(namespace, "", json!({"spec": {}, "status": {"phase": "Active"}}));
    if let Some(name) = namespace.pointer("/metadata/name").cloned() {
        let label = ["metadata", "labels", "kubernetes.io/metadata.name"];
        set(namespace, &label, name);
    }
}

fn service(service: &mut Value) {
    fill(service, "", json!({"status": {"loadBalancer": {}}}));
    fill(service, "spec", json!({"type": "ClusterIP", "sessionAffinity": "None"}));
    fill_with(
        service,
        "spec/ports/*",
        |port| json!({"protocol": "TCP", "targetPort": port["port"]}),
    );
    fill_with(service, "spec", |spec| {
        let is = |types: &[&str]| types.contains(&text_at(spec, "/type"));
        json!({
            "internalTrafficPolicy": (!is(&["ExternalName"])).then_some("Cluster"),
            "externalTrafficPolicy": is(&["NodePort", "LoadBalancer"]).then_some("Cluster"),
            "allocateLoadBalancerNodePorts": is(&["LoadBalancer"]).then_some(true),
        })
    });
}

fn app(object: &mut Value, kind: &str) {
    let (own, strategy, rolling_update) = match kind {
        "Deployment" => (
            json!({"replicas": 1, "progressDeadlineSeconds": 600}),
            "strategy",
            json!({"maxSurge": "25%", "maxUnavailable": "25%"}),
        ),
        "StatefulSet" => {
            let retention = json!({"whenDeleted": "Retain", "whenScaled": "Retain"});
            let own = json!({
                "replicas": 1, "podManagementPolicy": "OrderedReady", "serviceName": "",
                "persistentVolumeClaimRetentionPolicy": retention,
            });
            for template in pattern::all_mut(object, "spec/volumeClaimTemplates/*") {
                fill(template, "", json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"}));
                claim(template);
            }
            (own, "updateStrategy", json!({"partition": 0}))
        }
        "DaemonSet" => {
            fill(object, "metadata", json!({"annotations": {}}));
            fill(
                object,
                "metadata/annotations",
                json!({"deprecated.daemonset.template.generation": "0"}),
            );
            (json!({}), "updateStrategy", json!({"maxSurge": 0, "maxUnavailable": 1}))
        }
        "ReplicaSet" => return fill(object, "spec", json!({"replicas": 1})),
        _ => return,
    };
    fill(object, "spec", own);
    fill(object, "spec", json!({"revisionHistoryLimit": 10, strategy: {}}));
    for strategy in pattern::all_mut(object, &format!("spec/{strategy}")) {
        // A StatefulSet that names its strategy gets no rollingUpdate added.
        let gets_settings = kind != "StatefulSet" || strategy.get("type").is_none();
        fill(strategy, "", json!({"type": "RollingUpdate"}));
        if strategy["type"] == "RollingUpdate" && gets_settings {
            fill(strategy, "", json!({"rollingUpdate": {}}));
        }
        fill(strategy, "rollingUpdate", rolling_update.clone());
    }
}

fn job(job: &mut Value) {
    fill_with(job, "spec", |spec| {
        json!({
            "completions": spec.get("parallelism").is_none().then_some(1), "parallelism": 1,
            "backoffLimit": spec.get("backoffLimitPerIndex").map_or(6, |_| i32::MAX),
            "completionMode": "NonIndexed", "suspend": false,
        })
    });
    let labels = job.pointer("/spec/template/metadata/labels").cloned();
    fill(job, "metadata", json!({"labels": labels}));
}

/// Fills in the defaults of a custom resource's schema, and drops the fields that it does not have.
pub fn fill_from_schema(object: &mut Value, schema: &Value) {
    let Value::Object(fields) = object else { return };
    let implicit = ["apiVersion", "kind", "metadata"];
    let kept: Map<_, _> = implicit.iter().filter_map(|name| fields.remove_entry(*name)).collect();
    follow_schema(object, schema);
    if let Value::Object(fields) = object {
        fields.extend(kept);
    }
}

fn follow_schema(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) if schema.get("items").is_some() => {
            items.iter_mut().for_each(|item| follow_schema(item, &schema["items"]));
        }
        Value::Object(fields) => {
            let of_field =
                |name: &str| schema["properties"].get(name).or(schema.get("additionalProperties"));
            let keeps_unknown =
                ["x-kubernetes-preserve-unknown-fields", "x-kubernetes-embedded-resource"]
                    .iter()
                    .any(|flag| schema[flag] == true);
            fields.retain(|name, child| {
                of_field(name)
                    .map_or(keeps_unknown, |own| !child.is_null() || own["nullable"] == true)
            });
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = property.get("default") {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            for (name, child) in fields {
                if let Some(own) = of_field(name).filter(|own| own.is_object()) {
                    follow_schema(child, own);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_image_without_a_fixed_version_is_always_pulled() {
        for (image, policy) in [
            ("web", "Always"),
            ("registry:5000/web", "Always"),
            ("web:latest@sha256:0a", "Always"),
            ("web@sha256:0a", "IfNotPresent"),
            ("registry:5000/web:1", "IfNotPresent"),
        ] {
            assert_eq!(pull_policy(image), policy, "{image}");
        }
    }

    #[test]
    fn a_schema_adds_its_defaults_and_drops_what_it_does_not_know() {
        let open = json!({"x-kubernetes-preserve-unknown-fields": true});
        let spec = json!({"properties": {"size": {"default": 3}, "extra": open}});
        let mut object = json!({"kind": "Widget", "spec": {"sise": 1, "extra": {"a": {"b": 1}}}});
        fill_from_schema(&mut object, &json!({"properties": {"spec": spec}}));
        assert_eq!(
            object,
            json!({"kind": "Widget", "spec": {"size": 3, "extra": {"a": {"b": 1}}}})
        );
    }

    #[test]
    fn an_object_of_any_shape_is_left_whole() {
        for spec in
            [json!("text"), json!([1]), json!({"containers": [1, {"resources": 2}], "volumes": 3})]
        {
            let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": spec});
            normalize(&mut pod);
            fill_built_in(&mut pod);
            assert_eq!(pod["spec"].is_object(), spec.is_object());
        }
    }
}
