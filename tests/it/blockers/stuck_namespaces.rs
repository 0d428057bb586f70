//! `explain namespace/NAME` for one that stays in Terminating.

use super::{api_service, config_map, explain, with_controllers};
use crate::harness::*;

fn delete_and_wait_for(cluster: &Cluster, namespace: &str, reason: &str) {
    let path = format!("/api/v1/namespaces/{namespace}");
    cluster.api.send("DELETE", &path, b"").unwrap().expect_success();
    wait_until(&format!("namespace {namespace} has {reason}"), || {
        cluster.api.get(&path).text().contains(reason)
    });
}

#[test]
fn a_webhook_a_finalizer_or_an_aggregated_api_holds_it() {
    with_controllers(&["namespace"], |cluster| {
        let mut with_finalizer = config_map("", "kept");
        with_finalizer["metadata"]["finalizers"] = json!(["example.com/cleanup"]);
        let dead = |name, operation, stored: &Value| {
            let hook = Hook::new(name).pods([Pod::default().not_listening()]);
            hook.webhook(json!({"rules": rules(operation, "", "configmaps")}))
                .install_after(cluster, std::slice::from_ref(stored))
        };
        let _on_delete = dead("on-delete", "DELETE", &config_map("", "kept"));
        let _on_update = dead("on-update", "UPDATE", &with_finalizer);
        let _working = Hook::new("finalizer").install_after(cluster, &[with_finalizer]);
        side_by_side(
            [
                ("on-delete", "ContentDeletionFailed"),
                ("on-update", "SomeFinalizersRemain"),
                ("finalizer", "SomeFinalizersRemain"),
            ],
            |(name, reason)| delete_and_wait_for(cluster, name, reason),
        );

        for (name, target) in [
            ("on-delete", "ns/on-delete"),
            ("on-update", "namespace/on-update"),
            ("on-update", "cm/kept"),
        ] {
            let (status, explained) = explain(cluster, &[target, "-n", name]);
            let cause = &explained["causes"][0];
            assert_eq!(status, 0, "{target}: {explained:#}");
            assert_eq!(
                [&cause["code"], &cause["webhook"]],
                ["connection-refused", &format!("{name}.example.com")]
            );
        }
        let (status, explained) = explain(cluster, &["ns/on-update", "--ignore", "on-update"]);
        assert_eq!(status, 2, "a webhook that was not checked is not ruled out: {explained:#}");
        let (status, explained) = explain(cluster, &["ns/finalizer"]);
        assert!(
            status == 1
                && explained["conclusion"].as_str().unwrap().contains("example.com/cleanup"),
            "{explained:#}"
        );

        let gone = Hook::new("usage").without_service().install_backend(cluster);
        let api = cluster.create(&api_service(&gone, json!({})));
        wait_until("it is not available", || {
            cluster.get(&api)["status"]["conditions"][0]["status"] == "False"
        });
        delete_and_wait_for(cluster, "usage", "DiscoveryFailed");
        let (_, explained) = explain(cluster, &["ns/usage"]);
        let [cause] = &explained["causes"].as_array().unwrap()[..] else { panic!("{explained:#}") };
        assert_eq!(
            [&cause["code"], &cause["apiService"]],
            ["service-missing", "v1.usage.example.com"]
        );

        commands_of(cause).iter().for_each(|command| drop(cluster.paste(command).expect_status(0)));
        assert_eq!(cluster.api.get(&object_path(&api)).status, 404);
        wait_until("the namespace is gone", || {
            cluster.api.get("/api/v1/namespaces/usage").status == 404
        });
    });
}
