//! The rights that Helm needs to wait for objects. Real Helm decides what an account can install.

use super::{pipeline::*, *};

const OK: &[&str] = &[];
const REFUSED: &[&str] = &["forbidden"];

/// An account that may write everything, and list and watch only these resources.
fn account(cluster: &Cluster, name: &str, resources: &[&str]) -> Account {
    let to_write = rights(&["get", "create", "patch", "update", "delete"], &["*"]);
    let for_helm_and_admitwatch = rights(&["list"], &["secrets", "apiservices"]);
    cluster
        .account(name, &[to_write, for_helm_and_admitwatch, rights(&["list", "watch"], resources)])
}

fn as_hook(object: Value) -> Value {
    with(object, json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install"}}}))
}

/// It needs no pods, so it completes at once.
fn job_hook() -> String {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]});
    chart(&[as_hook(object(
        "batch/v1",
        "Job",
        "a",
        json!({"spec": {"completions": 0, "template": {"spec": pod}}}),
    ))])
}

/// It needs no pods, so it becomes ready as soon as its controller has seen it.
fn workload(kind: &str, changes: Value) -> String {
    let without_pods = json!({"kind": kind, "spec": {"replicas": 0}});
    chart(&[with(with(deployment(json!({"app": "web"}), json!({})), without_pods), changes)])
}

fn with_a_crd(group: &str) -> String {
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"}, "versions": [version]});
    let crd = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("things.{group}"),
        json!({"spec": spec}),
    );
    with_file(chart(&[]), "crds/things.yaml", format!("{crd:#}"))
}

fn cases(pipeline: &Pipeline) {
    let cluster = pipeline.cluster;
    let blind = account(cluster, "blind", &["nothing"]);
    let of_workloads =
        account(cluster, "of-workloads", &["deployments", "jobs", "statefulsets", "replicasets"]);
    let of_deployments = account(cluster, "of-deployments", &["deployments"]);
    let (hook, plain) = (chart(&[as_hook(config_map("hook"))]), chart(&[config_map("a")]));
    let (by_helm_4, legacy) =
        if pipeline.is_helm_4 { (REFUSED, "--wait=legacy") } else { (OK, "--wait") };
    let no_flag = "--debug=false";
    let paused = workload("Deployment", json!({"spec": {"paused": true}}));
    let cases = [
        ("hook", &blind, hook.clone(), no_flag, by_helm_4),
        ("legacy-hook", &blind, hook, legacy, OK),
        ("job-hook", &blind, job_hook(), no_flag, REFUSED),
        ("watched-job-hook", &of_workloads, job_hook(), no_flag, OK),
        ("plain", &blind, plain.clone(), no_flag, OK),
        ("wait", &blind, plain.clone(), "--wait", by_helm_4),
        ("atomic", &blind, plain, "--atomic", by_helm_4),
        ("crds-wait", &blind, with_a_crd("a.example.com"), "--wait", by_helm_4),
        ("crds-atomic", &blind, with_a_crd("b.example.com"), "--atomic", OK),
        ("paused", &blind, paused, "--wait", OK),
        ("deployment", &of_workloads, workload("Deployment", json!({})), "--wait", OK),
        ("no-replicasets", &of_deployments, workload("Deployment", json!({})), "--wait", REFUSED),
        ("legacy-replicasets", &of_deployments, workload("Deployment", json!({})), legacy, REFUSED),
        ("replicaset", &of_workloads, workload("ReplicaSet", json!({})), "--wait", REFUSED),
        ("statefulset", &of_workloads, workload("StatefulSet", json!({})), "--wait", by_helm_4),
    ];
    for (namespace, account, chart, flag, errors) in cases {
        cluster.create_namespace(namespace);
        // Without a right, Helm can wait until its timeout.
        let timeout = if errors.is_empty() { "--timeout=60s" } else { "--timeout=5s" };
        pipeline.upgrade(
            namespace,
            &chart,
            &["--kubeconfig", &account.kubeconfig, flag, timeout],
            errors,
        );
    }

    // Whether Helm fails without the right to watch is a matter of chance, so it is not run.
    let lister = cluster.account(
        "lister",
        &[rights(&["get", "list", "create", "patch", "update", "delete"], &["*"])],
    );
    let words = ["install", "a", &job_hook(), "-n", "default", "--kubeconfig", &lister.kubeconfig];
    let forecast = pipeline.preflight(&words).run().expect_status(0).json();
    let found = findings(&forecast["objects"][0]).next().unwrap();
    assert_eq!([&found["code"], &found["severity"]], ["forbidden", "warning"], "{forecast}");
}

fn agrees_with(program: &str) {
    let controllers = vec!["deployment", "job", "replicaset", "statefulset"];
    with_pipeline_of(program, Options { controllers, ..Options::default() }, cases);
}

#[test]
fn helm_3_needs_the_rights_that_preflight_names() {
    agrees_with("helm3");
}

#[test]
fn helm_4_needs_the_rights_that_preflight_names() {
    agrees_with("helm");
}
