//! A webhook must get the same object from admitwatch as from the API server.

use super::*;

fn rich_pod_spec() -> Value {
    let web = container(
        "web",
        json!({
            "image": "web", "ports": [{"containerPort": 80, "hostPort": 0}], "args": [],
            "env": [{"name": "A", "value": ""}, {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
            "resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}},
            "readinessProbe": {"httpGet": {"port": 80}}, "livenessProbe": {"grpc": {"port": 81}, "initialDelaySeconds": 0},
            "volumeMounts": [{"name": "settings", "mountPath": "/etc/web", "readOnly": false}],
            "securityContext": {"privileged": false},
        }),
    );
    let volumes = json!([{"name": "settings", "configMap": {"name": "web"}}, {"name": "host", "hostPath": {"path": "/a"}}, {"name": "bare"}]);
    json!({
        "containers": [web], "initContainers": [container("setup", json!({}))], "volumes": volumes,
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}, "matchLabelKeys": ["app"]}],
        "hostNetwork": false, "nodeSelector": {}, "serviceAccountName": "puller", "priorityClassName": "high",
    })
}

fn objects() -> Vec<Value> {
    let of = |api_version, kind, fields| object(api_version, kind, "shop", fields);
    let storage =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claims = json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": storage}]}});
    let job = workload("Job", "shop", "web", json!({}));
    let role = json!({"roleRef": {"kind": "ClusterRole", "name": "view"}, "subjects": [{"kind": "User", "name": "ci"}]});
    vec![
        pod("shop", rich_pod_spec()),
        workload("Deployment", "shop", "web", rich_pod_spec()),
        with(workload("StatefulSet", "shop", "web", json!({})), claims),
        workload("DaemonSet", "shop", "web", json!({})),
        of(
            "batch/v1",
            "CronJob",
            json!({"spec": {"schedule": "@daily", "jobTemplate": {"metadata": {"name": "a"}, "spec": job["spec"]}}, "status": {}}),
        ),
        job,
        of("v1", "Service", json!({"spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}})),
        of("v1", "Secret", json!({"stringData": {"a": "b"}})),
        of("v1", "PersistentVolumeClaim", json!({"spec": storage})),
        of("rbac.authorization.k8s.io/v1", "RoleBinding", role),
        of("example.com/v1", "Widget", json!({"spec": {}})),
    ]
}

/// Go writes a time that is not set as null, and a struct that is not set as `{}`.
fn comparable(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(comparable).collect(),
        Value::Object(fields) => (fields.iter())
            .filter(|(name, child)| {
                !child.is_null()
                    && !matches!(name.as_str(), "managedFields" | "status" | "resourceVersion")
            })
            .map(|(name, child)| (name.clone(), comparable(child)))
            .collect(),
        other => other.clone(),
    }
}

#[test]
fn the_first_webhook_gets_the_defaults_and_the_work_of_the_plugins() {
    with_chains(Options::default(), |chains| {
        let every_kind = json!({"rules": [{"operations": ["CREATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "scope": "Namespaced"}]});
        chains.mutating("shop-a", every_kind, allow);
        let size = json!({"spec": {"type": "object", "properties": {"size": {"type": "integer", "default": 3}}}});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "properties": size}}});
        let names = json!({"plural": "widgets", "kind": "Widget"});
        let limits = json!([{"type": "Container", "default": {"cpu": "2", "memory": "2Gi"}}]);
        let default_class = json!({"name": "fast", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
        for fact in [
            json!({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.com"},
                "spec": {"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]},
            }),
            object("v1", "LimitRange", "shop", json!({"spec": {"limits": limits}})),
            object(
                "v1",
                "ServiceAccount",
                "shop",
                json!({"metadata": {"name": "puller"}, "imagePullSecrets": [{"name": "registry"}]}),
            ),
            json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 7}),
            json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": default_class, "provisioner": "example.com/disk"}),
        ] {
            chains.cluster.create(&fact);
        }
        chains.settle();
        for object in objects() {
            let calls_before = chains.server.calls().len();
            let traces = chains.run_on("trace", &object, &["-o", "json"]).expect_status(0).json();
            for trace in traces["traces"].as_array().unwrap() {
                assert_eq!(
                    trace["matchesApiServer"], true,
                    "{}: {:#}",
                    object["kind"], trace["unexplained"]
                );
            }
            let calls = &chains.server.calls()[calls_before..];
            let [real, ours] = [true, false].map(|is_real| {
                let objects = calls
                    .iter()
                    .filter(|call| call.is_real() == is_real)
                    .map(|call| call.request()["object"].take());
                objects
                    .filter(|own| own["kind"] == object["kind"])
                    .map(|own| comparable(&own))
                    .next()
                    .unwrap()
            });
            assert_eq!(ours, real);
        }
    });
}
