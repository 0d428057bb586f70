//! `missed` after an outage in which half of a large cluster's pods were created.

use std::{thread, time::Duration};

use crate::{
    fleet::Fleet,
    harness::*,
    percent::Percent,
    scorecard::{Scorecard, run_for_peak_mib},
};

const NAMESPACE: &str = "injected";
const PODS_PER_WORKLOAD: usize = 50;

pub fn run(fleet: &Fleet, percent: Percent, card: &mut Scorecard) {
    let (cluster, workloads) = (fleet.cluster, percent.of(200));
    let on_pods = json!({
        "rules": rules("CREATE", "", "pods"), "failurePolicy": "Ignore",
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": NAMESPACE}},
    });
    let injector = Hook::new(NAMESPACE).mutating().webhook(on_pods.clone()).answer(inject);
    let injector = injector
        .pods([Pod::default().listening_on(POD_PORT + 1)])
        .service(json!({"ports": [{"port": 443, "targetPort": POD_PORT + 1}]}));
    let injector = injector.install_backend(cluster);
    injector.replicas[0].server.stop_recording();
    let pods_of = |number: usize| pods(&cluster.create(&stateful_set(number)));
    let missed = workloads / 2;
    fleet.create_all(&(0..missed).flat_map(pods_of).collect::<Vec<_>>());
    cluster.create(&injector.configuration);
    thread::sleep(Duration::from_secs(1));
    fleet.create_all(&(missed..workloads).flat_map(pods_of).collect::<Vec<_>>());
    fleet.install("policy", 1, 1, &on_pods);

    for via in ["api-server", "direct"] {
        let (run, peak) =
            run_for_peak_mib(cluster.admitwatch(&["missed", "-o", "json", "--via", via]));
        let run = run.expect_status(1);
        card.at_most(&format!("missed --via {via}"), run.elapsed.as_secs_f64(), 30.0, "s");
        card.at_most("its peak memory", peak, 100.0, "MiB");
        let report = run.json();
        assert_eq!(report["examined"], workloads * PODS_PER_WORKLOAD);
        assert_eq!(report["objects"].as_array().unwrap().len(), missed * PODS_PER_WORKLOAD);
    }
    cluster.delete(&injector.configuration);
}

fn container(name: &str) -> Value {
    let env: Vec<_> = (0..20)
        .map(|number| json!({"name": format!("SETTING_{number}"), "value": "x".repeat(40)}))
        .collect();
    json!({"name": name, "image": format!("{name}:1"), "env": env, "readinessProbe": {"httpGet": {"port": 80}}})
}

fn inject(call: &Call) -> Reply {
    let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": container("mesh")}]);
    Reply::review(call, json!({"patchType": "JSONPatch", "patch": base64(patch.to_string())}))
}

fn stateful_set(number: usize) -> Value {
    let (name, labels) = (format!("app-{number}"), json!({"app": format!("app-{number}")}));
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [container("app")]}});
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    })
}

/// No controller runs for them, so they are made here as it would make them.
fn pods(workload: &Value) -> Vec<Value> {
    let (name, uid) =
        (workload["metadata"]["name"].as_str().unwrap(), &workload["metadata"]["uid"]);
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "uid": uid, "controller": true});
    let each = (0..PODS_PER_WORKLOAD).map(|number| {
        let (mut pod, name) = (workload["spec"]["template"].clone(), format!("{name}-{number}"));
        let labels = json!({"statefulset.kubernetes.io/pod-name": name});
        let metadata = json!({"name": name, "namespace": NAMESPACE, "labels": labels, "ownerReferences": [owner]});
        merge(&mut pod, json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"hostname": name}}));
        pod
    });
    each.collect()
}
