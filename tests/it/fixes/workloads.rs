//! The fixes that scale or restart a webhook's workload, with the real controllers behind them.

use super::*;

fn with_controllers(test: impl FnOnce(&Cluster)) {
    let controllers = vec!["deployment", "replicaset", "statefulset"];
    with_cluster_of(Options { controllers, ..Options::default() }, test);
}

fn workload(kind: &str, namespace: &str, app: &str, replicas: u32) -> Value {
    let labels = json!({"app": app});
    let containers = json!([{"name": "webhook", "image": "webhook:1"}]);
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": app, "namespace": namespace},
        "spec": {
            "replicas": replicas, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
        },
    })
}

/// Pods that a controller has created. They stay pending, since there is no scheduler.
fn new_pods(cluster: &Cluster, namespace: &str) -> usize {
    let path = format!("/api/v1/namespaces/{namespace}/pods?fieldSelector=status.phase=Pending");
    cluster.api.get(&path).json()["items"].as_array().unwrap().len()
}

/// A pod that seems to belong to Deployment `webhook`.
fn pod_of_deployment() -> Pod {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "webhook-abc", "uid": "abc", "controller": true});
    Pod::default().with(
        json!({"metadata": {"labels": {"pod-template-hash": "abc"}, "ownerReferences": [owner]}}),
    )
}

/// It intercepts every write in its own namespace.
fn guarding_itself(name: &str) -> Hook {
    let own = json!({"matchLabels": {"kubernetes.io/metadata.name": format!("{name}-system")}});
    let writes = json!([{"operations": ["CREATE", "UPDATE"], "apiGroups": ["", "apps"], "apiVersions": ["v1"],
        "resources": ["pods", "deployments", "replicasets"]}]);
    Hook::new(name).webhook(json!({"namespaceSelector": own, "rules": writes}))
}

#[test]
fn a_workload_at_zero_is_scaled_up() {
    with_controllers(|cluster| {
        for (name, kind) in [("stateless", "Deployment"), ("stateful", "StatefulSet")] {
            let hook = installed_broken(cluster, Hook::new(name).replicas(0));
            let own = cluster.create(&workload(kind, &hook.namespace, "webhook", 0));
            cluster.create(&workload(kind, &hook.namespace, "bystander", 0));
            let cause = cause(cluster, name);
            let commands = commands_of(&cause);
            assert_eq!(
                cluster.paste_twice(&commands),
                [format!("{kind} {name}-system/webhook .spec.replicas")]
            );
            wait_until("it has a pod", || new_pods(cluster, &hook.namespace) == 1);

            cluster.patch(&own, json!({"spec": {"replicas": 3}}));
            cluster.paste(commands[0]);
            assert_eq!(cluster.get(&own)["spec"]["replicas"], 3, "a late paste scaled it down");
        }
    });
}

#[test]
fn a_webhook_that_would_refuse_its_own_restart_is_bypassed_first() {
    with_controllers(|cluster| {
        let hook =
            guarding_itself("expired").webhooks(2).pods([pod_of_deployment()]).cert(|ca, host| {
                let mut params = leaf_params(&[host]);
                (params.not_before, params.not_after) = (days(-9), days(-2));
                ca.sign(params)
            });
        let hook = hook.install_backend(cluster);
        let deployment = cluster.create(&workload("Deployment", &hook.namespace, "webhook", 1));
        wait_until("it has a pod", || new_pods(cluster, &hook.namespace) == 1);
        cluster.create(&hook.configuration);
        let touch =
            ["-n", &hook.namespace, "label", "deployment/webhook", "a=b", "--dry-run=server"];
        wait_until("updates are refused", || cluster.kubectl(&touch).run().status != 0);

        let report = check(cluster, "expired");
        let cause = &report["causes"][0];
        assert_eq!(cause["changed"], "the certificate expired");
        let [bypass, restart] = commands_of(cause)[..] else { panic!("{cause:#}") };
        assert_eq!(commands_of(&report["webhooks"][1]["findings"][0]), [bypass, restart]);
        assert_eq!(commands_of(&super::cause(cluster, "expired.example.com")), [bypass, restart]);
        let alone = cluster.paste(restart);
        assert!(alone.stderr.contains("failed calling webhook"), "{alone}");

        cluster.paste_twice(&[bypass]);
        wait_until("updates pass", || cluster.kubectl(&touch).run().status == 0);
        let changed = cluster.paste_twice(&[restart]);
        assert!(
            changed.iter().all(|field| field.starts_with("Deployment expired-system/webhook "))
        );
        assert!(cluster.get(&deployment).to_string().contains("restartedAt"));
        wait_until("it has a new pod", || new_pods(cluster, &hook.namespace) > 1);
    });
}

#[test]
fn the_bypass_before_a_fix_keeps_the_order_of_mutation_and_has_one_undo_under_a_filter() {
    with_controllers(|cluster| {
        let own = json!({"matchLabels": {"kubernetes.io/metadata.name": "zero-system"}});
        let on_replica_sets =
            json!({"namespaceSelector": own, "rules": rules("UPDATE", "apps", "replicasets")});
        let hook = Hook::new("zero").mutating().webhooks(3).replicas(0).webhook(on_replica_sets);
        let hook = hook.install(cluster);
        cluster.create(&workload("Deployment", &hook.namespace, "webhook", 0));
        let touch =
            ["-n", &hook.namespace, "label", "replicasets", "--all", "a=b", "--dry-run=server"];
        wait_until("updates are refused", || cluster.kubectl(&touch).run().status != 0);
        let webhooks = || cluster.get(&hook.configuration)["webhooks"].take();
        let before = webhooks();

        let cause = cause(cluster, "zero-2.example.com");
        cluster.paste_twice(&commands_of(&cause));
        wait_until("it has a pod", || new_pods(cluster, &hook.namespace) == 1);
        cluster.paste_twice(&[cause["wayOut"]["undo"].as_str().unwrap()]);
        assert_eq!(webhooks(), before);

        cluster.paste(commands_of(&cause)[0]);
        cluster.paste_twice(&commands_of(&check(cluster, "zero-2.example.com")["bypasses"][0]));
        assert_eq!(webhooks(), before);
    });
}

#[test]
fn the_commands_for_a_look_change_nothing_and_a_second_replica_is_added_once() {
    with_cluster(|cluster| {
        let hook = Hook::new("single").pods([pod_of_deployment()]).install(cluster);
        cluster.create(&workload("Deployment", &hook.namespace, "webhook", 1));
        let report = check(cluster, "single");
        assert_eq!(
            cluster.paste_twice(&commands_of(finding(
                webhook(&report, "single"),
                "single-point-of-failure"
            ))),
            ["Deployment single-system/webhook .spec.replicas"]
        );

        let no_pods = installed_broken(cluster, Hook::new("no-pods").replicas(0));
        cluster.create(&workload("Deployment", &no_pods.namespace, "webhook", 1));
        let _others = [
            Hook::new("no-selector").service(json!({"selector": null})),
            Hook::new("unready").pods([Pod::default().not_ready()]),
            Hook::new("not-found").answer(|_| Reply::text(404, "")),
            Hook::new("dropped")
                .pods([Pod::default().drops_packets_of(Sender::Everybody)])
                .timeout(2),
        ]
        .map(|hook| hook.install(cluster));
        let report = cluster.check(&["--via", "direct"]);
        let causes = report["causes"].as_array().unwrap();
        assert_eq!(causes.len(), 5, "{report:#}");
        // The harness has no kubelet that could serve a log.
        let commands = causes.iter().flat_map(commands_of).filter(|c| !c.contains(" logs "));
        assert_eq!(cluster.paste_twice(&commands.collect::<Vec<_>>()), [""; 0]);
    });
}
