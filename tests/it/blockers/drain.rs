//! `check --if-drained` agrees with what happens once the node's pods are really gone.

use super::check;
use crate::harness::*;

fn on_node(node: &str) -> Pod {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "webhook-1", "uid": "1"});
    Pod::default().with(json!({"metadata": {"ownerReferences": [owner], "labels": {"pod-template-hash": "1"}}, "spec": {"nodeName": node}}))
}

/// Its one pod is on the node, and it intercepts the pods behind the webhook `other`.
fn guarding(name: &str, other: &str) -> Hook {
    let selector =
        json!({"matchLabels": {"kubernetes.io/metadata.name": format!("{other}-system")}});
    Hook::new(name)
        .pods([on_node(NODE)])
        .webhook(json!({"rules": rules("CREATE", "", "pods"), "namespaceSelector": selector}))
}

#[test]
fn it_names_the_webhooks_that_go_down_and_those_that_could_not_come_back() {
    with_cluster(|cluster| {
        let of_daemon_set = json!({"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "webhook", "uid": "1"}]}});
        let hooks = [
            Hook::new("spread").pods([on_node(NODE), on_node("other")]),
            Hook::new("cured").pods([on_node(NODE).not_listening(), on_node("other")]),
            Hook::new("last-good").pods([on_node(NODE), on_node("other").not_listening()]),
            Hook::new("together").pods([on_node(NODE), on_node(NODE)]),
            Hook::new("open").pods([on_node(NODE)]).fail_open(),
            Hook::new("bare"),
            Hook::new("daemon").pods([on_node(NODE).with(of_daemon_set)]),
            guarding("itself", "itself"),
            guarding("first", "second"),
            guarding("second", "first"),
            guarding("patient", "together"),
        ];
        for name in ["other", "idle"] {
            cluster
                .create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}));
        }
        let staged = side_by_side(hooks, |hook| hook.install_backend(cluster));
        staged.iter().for_each(|hook| drop(cluster.create(&hook.configuration)));

        let report = check(cluster, &["--if-drained", NODE]);
        let expected = [
            ("last-good", "error", "could come back"),
            ("together", "error", "could come back"),
            ("patient", "error", "could come back"),
            ("open", "warning", "could come back"),
            ("bare", "error", "no controller owns them"),
            ("daemon", "warning", "A drain leaves the pods of a DaemonSet"),
            ("itself", "error", "could not come back, because webhook itself.example.com"),
            ("first", "error", "could not come back, because webhook second.example.com"),
            ("second", "error", "could not come back, because webhook first.example.com"),
        ];
        for (name, severity, words) in expected {
            let found = finding(webhook(&report, name), "drain-takes-down");
            assert!(
                found["severity"] == severity && found["message"].as_str().unwrap().contains(words),
                "{name}: {found:#}"
            );
        }
        assert!(!report.to_string().contains("wayOut"), "{report:#}");
        for (name, gate) in [
            ("spread", "open"),
            ("cured", "open"),
            ("open", "open"),
            ("daemon", "open"),
            ("together", "closed"),
        ] {
            assert_eq!(check(cluster, &[name, "--if-drained", NODE])["gate"], gate, "{name}");
        }
        let alone = check(cluster, &["first", "--if-drained", NODE]);
        assert_eq!(
            alone["causes"][0]["message"],
            finding(webhook(&report, "first"), "drain-takes-down")["message"]
        );
        assert_eq!(check(cluster, &["together", "--if-drained", "idle"])["gate"], "open");
        assert_eq!(
            check(cluster, &["spread", "--if-drained", NODE, "--if-drained", "other"])["gate"],
            "closed"
        );
        let typo = cluster.admitwatch(&["check", "--if-drained", "typo"]).run().expect_status(2);
        assert!(typo.stderr.contains("no node named typo"), "{}", typo.stderr);

        let replicas =
            staged.iter().filter(|hook| hook.name != "daemon").flat_map(|hook| &hook.replicas);
        for replica in replicas.filter(|replica| replica.pod["spec"]["nodeName"] == NODE) {
            cluster.delete(&replica.pod);
            replica.server.stop();
        }
        for (name, works) in [
            ("spread", true),
            ("cured", true),
            ("open", true),
            ("together", false),
            ("last-good", false),
        ] {
            wait_until(&format!("writes in {name} work: {works}"), || {
                cluster.write_in(name).admitted() == works
            });
        }
        for (name, comes_back) in
            [("patient", true), ("itself", false), ("first", false), ("second", false)]
        {
            let pod = json!({
                "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "new", "namespace": format!("{name}-system")},
                "spec": {"containers": [{"name": "webhook", "image": "webhook:1"}]},
            });
            assert_eq!(cluster.try_create(&pod).admitted(), comes_back, "{name}");
        }
    });
}
