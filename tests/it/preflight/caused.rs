//! The writes that an object causes, and the dry run's word against our own forecast.

use super::{pipeline::dead, *};

fn web(namespace: &str) -> Value {
    within(namespace, deployment(json!({"app": "web"}), json!({})))
}

#[test]
fn a_workload_is_followed_through_every_write_of_its_controller() {
    with_cluster(|cluster| {
        let storage = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let claims =
            json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": storage}]});
        let stateful = with(web(""), json!({"kind": "StatefulSet", "spec": claims}));
        let cron = object(
            "batch/v1",
            "CronJob",
            "web",
            json!({"spec": {"schedule": "@daily", "jobTemplate": {"spec": job(json!({}))["spec"]}}}),
        );
        for (name, group, workload, subject) in [
            ("replicasets", "apps", web(""), "Its ReplicaSet"),
            ("jobs", "batch", cron, "Its Jobs"),
            ("persistentvolumeclaims", "", stateful.clone(), "Its volume claims"),
            ("controllerrevisions", "apps", stateful, "Its ControllerRevision"),
        ] {
            let _dead = dead(cluster, name, rules("CREATE", group, name));
            let run = assert_predicts(
                cluster,
                &[within(name, workload)],
                &["blocked connection-refused"],
            );
            assert!(run.stdout.contains(&format!("{subject} would be refused")), "{run}");
        }

        cluster.create_namespace("running");
        cluster.patch_status(&cluster.create(&web("running")), json!({"replicas": 1}));
        let _dead = dead(cluster, "running", rules("CREATE", "", "pods"));
        let relabelled = with(web("running"), json!({"metadata": {"labels": {"version": "2"}}}));
        assert_predicts(cluster, &[relabelled], &["ok connection-refused"]);
        assert_predicts(
            cluster,
            &[with(web("running"), json!({"spec": {"replicas": 2}}))],
            &["blocked connection-refused field-conflict"],
        );
    });
}

#[test]
fn a_dead_webhook_blocks_no_object_that_never_meets_it() {
    with_cluster(|cluster| {
        let not_exempt = json!({"objectSelector": {"matchExpressions": [{"key": "exempt", "operator": "DoesNotExist"}]}});
        let patch = json!([{"op": "add", "path": "/metadata/labels", "value": {"exempt": "yes"}}])
            .to_string();
        let exempts = move |call: &Call| {
            Reply::review(call, json!({"patchType": "JSONPatch", "patch": base64(&patch)}))
        };
        let in_shop =
            json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}});
        let _exempts =
            Hook::new("exempts").mutating().webhook(in_shop).answer(exempts).install(cluster);
        let _dead = Hook::new("shop")
            .webhook(not_exempt)
            .pods([Pod::default().not_listening()])
            .install(cluster);
        assert_predicts(cluster, &[within("shop", config_map("a"))], &["ok"]);
        assert!(cluster.try_create(&within("shop", config_map("a"))).admitted());

        cluster.create_namespace("same");
        let stored = with(web("same"), json!({"spec": {"replicas": 0}}));
        cluster.kubectl(&["apply", "-f", "-"]).stdin(stored.to_string()).run().expect_status(0);
        let on_changes = json!({"rules": rules("UPDATE", "apps", "deployments"), "matchConditions": [{"name": "a", "expression": "object.spec != oldObject.spec"}]});
        let _dead = Hook::new("same")
            .webhook(on_changes)
            .pods([Pod::default().not_listening()])
            .install(cluster);
        assert_predicts(
            cluster,
            &[with(stored.clone(), json!({"metadata": {"labels": {"a": "b"}}}))],
            &["ok"],
        );
        assert_predicts(
            cluster,
            &[with(stored, json!({"spec": {"minReadySeconds": 5}}))],
            &["blocked connection-refused"],
        );

        let quota = |cpu| {
            within(
                "same",
                object("v1", "ResourceQuota", "a", json!({"spec": {"hard": {"cpu": cpu}}})),
            )
        };
        cluster.create(&quota("1"));
        assert_predicts(cluster, &[quota("lots")], &["blocked invalid-object field-conflict"]);
    });
}
