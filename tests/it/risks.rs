//! Each risk is real on a real API server, and the fix that is printed for it ends it.

use crate::harness::*;

fn pods_in(namespace: &str) -> Value {
    json!({
        "rules": rules("CREATE", "", "pods"),
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
    })
}

/// Tries to create another of the hook's own pods.
fn restart(cluster: &Cluster, hook: &Staged<'_>) -> Written {
    let pod = &hook.replicas[0].pod;
    let metadata = json!({"generateName": "new-", "namespace": hook.namespace, "labels": pod["metadata"]["labels"]});
    cluster.try_create(
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]}),
    )
}

fn check(cluster: &Cluster) -> Value {
    cluster.check(&["--via", "direct"])
}

/// Pastes the commands of a finding's fix into a shell, and requires that the finding goes.
#[track_caller]
fn apply_fix(cluster: &Cluster, configuration: &str, code: &str) {
    let report = check(cluster);
    let fix = finding(webhook(&report, configuration), code);
    let changed = cluster.paste_twice(&commands_of(fix));
    let is_meant = |field: &String| {
        field.contains(".matchConditions[exempt-") || field.ends_with(".timeoutSeconds")
    };
    assert!(changed.iter().all(is_meant), "{changed:#?}");
    assert!(!check(cluster).to_string().contains(&format!("\"{code}\"")), "{code} outlives: {fix}");
}

#[test]
fn deadlocks_are_real_and_their_fixes_let_the_pods_start() {
    with_cluster(|cluster| {
        let own = Hook::new("own").webhook(pods_in("own-system")).install(cluster);
        let spared = json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["webhook"]}]});
        let exempt = Hook::new("exempt").webhook(pods_in("exempt-system"));
        let exempt = exempt.webhook(json!({"objectSelector": spared})).install(cluster);
        let hen = Hook::new("hen").webhook(pods_in("egg-system")).install(cluster);
        let egg = Hook::new("egg").mutating().webhook(pods_in("hen-system")).install(cluster);

        let report = check(cluster);
        for (name, warnings) in [
            ("own", &["self-deadlock"][..]),
            ("exempt", &[]),
            ("hen", &["dependency-cycle"]),
            ("egg", &["dependency-cycle"]),
        ] {
            let entry = webhook(&report, name);
            assert_eq!(entry["status"], "healthy");
            assert_eq!(codes(entry), [warnings, &["single-point-of-failure"]].concat(), "{name}");
        }

        [&own, &exempt, &hen, &egg].iter().for_each(|hook| hook.replicas[0].server.stop());
        assert!([&own, &hen, &egg].iter().all(|hook| restart(cluster, hook).call_failed()));
        assert!(restart(cluster, &exempt).admitted());

        apply_fix(cluster, "own", "self-deadlock");
        apply_fix(cluster, "hen", "dependency-cycle");
        wait_until("pods start", || {
            restart(cluster, &own).admitted() && restart(cluster, &egg).admitted()
        });
    });
}

#[test]
fn the_fix_frees_the_control_plane_and_nothing_else() {
    with_cluster(|cluster| {
        let everything = json!({
            "rules": rules("*", "*", "*/*"),
            "namespaceSelector": {"matchLabels": null, "matchExpressions": [{"key": "spare", "operator": "DoesNotExist"}]},
        });
        let hook = Hook::new("all").by_url().webhook(everything.clone()).install(cluster);
        hook.replicas[0].server.stop();
        let vital = [
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"generateName": "n"}}),
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"generateName": "l", "namespace": "kube-system"}}),
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"generateName": "r"}}),
        ];
        assert!(vital.iter().all(|object| cluster.try_create(object).call_failed()));

        apply_fix(cluster, "all", "control-plane-intercepted");
        wait_until("they pass", || {
            vital.iter().all(|object| cluster.try_create(object).admitted())
        });
        assert!(hook.write().call_failed());

        cluster.delete(&hook.configuration);
        wait_until("it is gone", || hook.write().admitted());
        let _open = Hook::new("open").by_url().fail_open().webhook(everything).install(cluster);
        apply_fix(cluster, "open", "control-plane-intercepted");
    });
}

#[test]
fn one_exemption_does_not_overwrite_another() {
    with_cluster(|cluster| {
        let everywhere = json!({"rules": rules("CREATE", "", "pods"), "namespaceSelector": null});
        let hook = Hook::new("all").webhook(everywhere).install(cluster);
        let report = check(cluster);
        let entry = webhook(&report, "all");
        assert_eq!(problems(entry), ["self-deadlock", "control-plane-intercepted"]);
        cluster.paste_twice(&findings(entry).take(2).flat_map(commands_of).collect::<Vec<_>>());
        assert_eq!(problems(webhook(&check(cluster), "all")), [""; 0]);

        hook.replicas[0].server.stop();
        wait_until("its own pods start", || restart(cluster, &hook).admitted());
        let mut elsewhere = hook.replicas[0].pod.clone();
        elsewhere["metadata"] = json!({"name": "web", "namespace": "default"});
        assert!(cluster.try_create(&elsewhere).call_failed());
    });
}

#[test]
fn timeouts_in_series_fail_a_write_under_ignore_until_they_are_cut() {
    with_cluster(|cluster| {
        let hang = |call: &Call| if call.is_real() { Reply::Hang } else { Reply::allow(call) };
        let shared = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}}});
        let hook = |name| Hook::new(name).fail_open().answer(hang).webhook(shared.clone());
        let hooks = [
            hook("a").mutating().timeout(30),
            hook("b").mutating().timeout(2),
            hook("c").timeout(3),
        ];
        let _hooks = side_by_side(hooks, |hook| hook.install(cluster));

        let report = check(cluster);
        for name in ["a", "b", "c"] {
            let message = &finding(webhook(&report, name), "timeout-budget-exceeded")["message"];
            assert!(
                message.as_str().unwrap().contains("in namespace default can wait 35 s"),
                "{message}"
            );
        }
        assert_eq!(cluster.write_in("default").status, 504);
        apply_fix(cluster, "c", "timeout-budget-exceeded");
        assert!(cluster.write_in("default").admitted());
    });
}

#[test]
fn a_fight_over_a_field_names_the_field_and_the_managers() {
    with_cluster(|cluster| {
        let hook = Hook::new("fought").install(cluster);
        let _calm = Hook::new("calm").install(cluster);
        let serve = cluster.serve(&["--via", "direct"]);
        let api = cluster.api.header("Content-Type", "application/json-patch+json");
        let mut round = 0;
        let message = wait_for("the churn is reported", || {
            round += 1;
            let path =
                format!("{}?fieldManager=rival-{}", object_path(&hook.configuration), round % 2);
            let patch = json!([{"op": "replace", "path": "/webhooks/0/timeoutSeconds", "value": 3 + round % 2}]);
            api.send("PATCH", &path, patch.to_string().as_bytes()).unwrap().expect_success();
            let report = serve.report();
            assert!(!codes(webhook(&report, "calm")).contains(&"configuration-churn"));
            let churn = findings(webhook(&report, "fought"))
                .find(|f| f["code"] == "configuration-churn")?;
            assert!(round >= 10);
            let message = churn["message"].to_string();
            (message.contains("rival-0") && message.contains("rival-1")).then_some(message)
        });
        assert!(message.contains("timeoutSeconds"), "{message}");
    });
}
