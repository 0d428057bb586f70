//! What `check` says of admission policies, aggregated APIs, workloads without pods, and a drain.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    example::Example,
    of_check::{Scene, example, pod},
};
use crate::{
    fixture::{self, only_in, rules},
    model::{BoundPolicy, Code, Parameters, PolicyKind, WorkloadKind},
    source::{
        reduce::{Object, ObjectKind, reduce},
        refused,
    },
};

pub fn examples() -> Vec<Example> {
    let mut slice = fixture::slice("https", &["10.0.0.1"]);
    slice["endpoints"][0]["nodeName"] = "node-1".into();
    let mut on_node = pod(json!({"conditions": [{"type": "Ready", "status": "True"}]}));
    on_node["spec"]["nodeName"] = "node-1".into();
    let on_own_pods = json!({"rules": rules("CREATE", "", "pods"), "namespaceSelector": {}});
    let drained = Scene::new(on_own_pods, &[fixture::service(&json!({})), on_node, slice])
        .with(|scene| scene.drained_nodes = vec!["node-1".into()]);
    vec![
        example(Code::DrainTakesDown, "it must admit its own pods", &drained.report()),
        example(
            Code::PolicyBroken,
            "with an aggregated API and a workload",
            &with_every_blocker().report(),
        ),
    ]
}

fn reduced(kind: ObjectKind, object: Value) -> Object {
    reduce(kind, &object.to_string(), None).unwrap()
}

pub fn with_every_blocker() -> Scene {
    let policy = json!({"spec": {
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": {"resourceRules": rules("CREATE", "", "pods")},
    }});
    let binding = json!({"metadata": {"name": "shop-limits"}, "spec": {
        "policyName": "limits", "validationActions": ["Deny"], "matchResources": {"namespaceSelector": only_in("shop")},
        "paramRef": {"name": "limits", "namespace": "default", "parameterNotFoundAction": "Deny"},
    }});
    let api_service = json!({
        "metadata": {"name": "v1beta1.metrics.k8s.io"},
        "spec": {"group": "metrics.k8s.io", "version": "v1beta1", "service": {"namespace": "a", "name": "hook", "port": 4443}},
        "status": {"conditions": [{
            "type": "Available", "status": "False", "lastTransitionTime": "2027-01-15T07:00:00Z",
            "message": "service/hook in \"a\" is not listening on port 4443",
        }]},
    });
    let deployment = json!({"metadata": {"namespace": "shop", "name": "web"}, "status": {"conditions": [{
        "status": "True", "reason": "FailedCreate", "lastTransitionTime": "2027-01-15T07:50:00Z",
        "message": "pods \"web-1\" is forbidden: exceeded quota: small, requested: pods=1, used: pods=2, limited: pods=2",
    }]}});
    let (
        Object::AdmissionPolicy(policy),
        Object::PolicyBinding(binding),
        Object::ApiService(api),
        Object::WorkloadState(state),
    ) = (
        reduced(ObjectKind::AdmissionPolicy(PolicyKind::Validating), policy),
        reduced(ObjectKind::PolicyBinding(PolicyKind::Validating), binding),
        reduced(ObjectKind::ApiService, api_service),
        reduced(ObjectKind::WorkloadState(WorkloadKind::Deployment), deployment),
    )
    else {
        panic!("an object was reduced to another kind");
    };
    Scene::wired(json!({})).with(|scene| {
        scene.snapshot.policies.push(Arc::new(BoundPolicy {
            binding,
            policy: Some(policy),
            parameters: Parameters::Missing,
        }));
        scene.snapshot.api_services.extend(api);
        scene.refused.workloads = refused::find(&[state], &[]);
    })
}
