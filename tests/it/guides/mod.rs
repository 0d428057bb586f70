//! Each guide is followed on a staged cluster, and must lead where it says. `node` follows the sidecar's.

mod guide;

use std::{fs, path::Path};

pub use self::guide::Guide;
use self::guide::{assert_shows, code_blocks};
use crate::{harness::*, manifests::define_operators_kinds};

/// The webhook `policy`, on the namespace `shop`.
fn policy_on(resource: &str) -> Hook {
    Hook::new("policy").webhook(json!({
        "rules": rules("CREATE", "", resource),
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "shop"}},
    }))
}

fn deployment() -> Value {
    let labels = json!({"app": "web"});
    let pod = json!({"containers": [{"name": "web", "image": "web:1"}]});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": "shop"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

fn with_shop(test: impl FnOnce(&Cluster)) {
    let options = Options { controllers: vec!["deployment", "replicaset"], ..Options::default() };
    with_cluster_of(options, |cluster| {
        cluster.create_namespace("shop");
        test(cluster);
    });
}

#[test]
fn the_first_five_minutes_of_an_outage() {
    with_shop(|cluster| {
        let ports = json!({"ports": [{"name": "https", "port": 8443, "targetPort": "https"}]});
        let _policy = policy_on("pods").service(ports).install(cluster);
        let try_pod =
            || cluster.kubectl(&["-n", "shop", "run", "a", "--image=a", "--dry-run=server"]).run();
        wait_until("pods are refused", || try_pod().status == 1);
        file("deploy.log", try_pod().stderr);
        cluster.create(&deployment());
        wait_until("the Deployment says so", || {
            cluster.get(&deployment())["status"].to_string().contains("FailedCreate")
        });

        let mut guide = Guide::open(cluster, "outage");
        let report = guide.run_next(1);
        assert!(guide.run_next(0).contains("service-port-missing"));
        assert!(guide.run_next(0).contains("service-port-missing"));
        guide.paste(&report, "patch");
        guide.run_next(0);
        try_pod().expect_status(0);
        guide.run_next(0);
        wait_until("the Deployment has its pod", || {
            cluster.get(&deployment())["status"]["replicas"] == 1
        });
        guide.finish();
    });
}

#[test]
fn bypass_and_restore() {
    with_shop(|cluster| {
        let policy = policy_on("configmaps").pods([Pod::default()]).install(cluster);
        policy.set_answer(|_| Reply::text(503, "no database"));
        let before = cluster.get(&policy.configuration)["webhooks"].take();
        wait_until("writes fail", || cluster.write_in("shop").call_failed());

        let mut guide = Guide::open(cluster, "bypass");
        let report = guide.run_next(1);
        guide.paste(&report, ".backup.yaml");
        guide.paste(&report, "--field-manager=admitwatch-bypass");
        wait_until("writes pass", || cluster.write_in("shop").admitted());

        policy.set_answer(Reply::deny);
        let report = guide.run_next(0);
        guide.paste(&report, "--field-manager=admitwatch-undo");
        assert_eq!(cluster.get(&policy.configuration)["webhooks"], before);
        guide.run_next(1);
        guide.finish();
    });
}

#[test]
fn remove_a_leftover_webhook() {
    with_shop(|cluster| {
        let policy = policy_on("configmaps").pods([]).without_service().install(cluster);
        wait_until("writes fail", || cluster.write_in("shop").call_failed());

        let mut guide = Guide::open(cluster, "leftover-webhook");
        let report = guide.run_next(1);
        guide.run_next(0);
        guide.paste(&report, "delete");
        guide.run_next(0);
        wait_until("writes pass", || cluster.write_in("shop").admitted());
        guide.run_next(0);
        cluster.get(&policy.configuration);
        guide.finish();
    });
}

#[test]
fn guard_a_helm_release_in_ci() {
    with_shop(|cluster| {
        file("chart/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n");
        let settings = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\n";
        file("chart/templates/settings.yaml", settings);
        let policy = policy_on("configmaps").install(cluster);
        policy.set_answer(|_| Reply::text(503, "no database"));
        wait_until("writes fail", || cluster.write_in("shop").call_failed());
        let releases = || cluster.kubectl(&["-n", "shop", "get", "secrets"]).run().stdout;

        let mut guide = Guide::open(cluster, "helm-in-ci");
        guide.run_next(1);
        assert!(guide.run_next(1).contains("::error"));
        guide.run_next(1);
        assert_eq!(releases(), "");
        assert!(guide.run_next(1).contains("http-error"));
        guide.finish();

        policy.set_answer(Reply::allow);
        let mut guide = Guide::open(cluster, "helm-in-ci");
        guide.run_next_with_other_output(0);
        cluster.kubectl(&["-n", "shop", "get", "configmap/settings"]).run().expect_status(0);
    });
}

#[test]
fn monitor_with_kube_prometheus_stack() {
    with_cluster(|cluster| {
        define_operators_kinds(cluster);
        cluster.create_namespace("monitoring");
        let selector = json!({"matchLabels": {"release": "kube-prometheus-stack"}});
        cluster.create(&json!({
            "apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus",
            "metadata": {"name": "main", "namespace": "monitoring"},
            "spec": {"serviceMonitorSelector": selector, "ruleSelector": selector},
        }));
        sh(&format!("cp -r manifests {}", scratch().display()));

        let mut guide = Guide::open(cluster, "kube-prometheus-stack");
        (0..3).for_each(|_| drop(guide.run_next(0)));
        guide.finish();
    });
}

#[test]
fn find_who_changed_an_object() {
    with_shop(|cluster| {
        let proxy = json!({"name": "proxy", "image": "mesh/proxy:2.1", "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}});
        let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": proxy}]);
        let inject = json!({"patchType": "JSONPatch", "patch": base64(patch.to_string())});
        let in_shop = json!({"matchLabels": {"kubernetes.io/metadata.name": "shop"}});
        let _mesh = Hook::new("mesh")
            .mutating()
            .webhook(json!({"rules": rules("CREATE", "", "pods"), "namespaceSelector": in_shop}))
            .answer(move |call| Reply::review(call, inject.clone()))
            .install(cluster);
        cluster.create(&deployment());

        let mut guide = Guide::open(cluster, "who-changed-my-object");
        guide.run_next(0);
        let enforce = "pod-security.kubernetes.io/enforce=baseline";
        cluster.kubectl(&["label", "namespace", "shop", enforce]).run().expect_status(0);
        file("deployment.yaml", deployment().to_string());
        guide.run_next(1);
        guide.finish();
    });
}

#[test]
fn the_readme_shows_what_the_demo_prints() {
    let blocks = code_blocks("README.md");
    let (_, shown) = blocks.iter().find(|(language, _)| language == "text").unwrap();
    assert_shows(&admitwatch(&["demo"]).run().expect_status(0).stdout, shown);
}

/// GitHub's anchor for a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
    kept.collect::<String>().trim().replace(' ', "-").to_lowercase()
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    let pages = glob::glob("docs/**/*.md").unwrap().map(Result::unwrap);
    let mut broken = Vec::new();
    for page in pages.chain(["README.md", "certs-dev/README.md"].map(Into::into)) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (path, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            let has_anchor = |target: &Path| {
                let text = fs::read_to_string(target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            if !target.exists() || !(wanted.is_empty() || has_anchor(&target)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
