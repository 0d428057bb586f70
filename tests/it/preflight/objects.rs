//! The problems that have nothing to do with webhooks.

use super::*;

fn namespace(name: &str, labels: Value) -> Value {
    object("v1", "Namespace", name, json!({"metadata": {"labels": labels}}))
}

#[test]
fn one_run_tells_every_problem_apart_and_changes_nothing() {
    with_cluster(|cluster| {
        let claim = |class: &str| {
            let resources = json!({"requests": {"storage": "1Gi"}});
            let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": resources});
            within("default", object("v1", "PersistentVolumeClaim", "data", json!({"spec": spec})))
        };
        let stored = cluster.create(&claim("fast"));
        cluster.create(&namespace(
            "strict",
            json!({"pod-security.kubernetes.io/enforce": "restricted"}),
        ));
        let web = deployment(json!({"app": "web"}), json!({}));

        let (objects, wanted): (Vec<_>, Vec<_>) = [
            (config_map("working"), "ok"),
            (claim("slow"), "blocked immutable-field field-conflict"),
            (widget(json!({})), "blocked crd-missing"),
            (object("extensions/v1beta1", "Ingress", "old", json!({})), "blocked crd-missing"),
            (within("absent", config_map("a")), "blocked namespace-missing"),
            (with(web.clone(), json!({"spec": {"replicas": -1}})), "blocked invalid-object"),
            (with(config_map("typo"), json!({"date": {}})), "blocked invalid-object"),
            (config_map("a/b"), "blocked invalid-object"),
            (config_map("a?b"), "blocked invalid-object"),
            (within("strict", web), "blocked denied"),
            (namespace("new", json!({})), "ok"),
            (within("new", config_map("a")), "unknown probe-inconclusive"),
        ]
        .into_iter()
        .unzip();
        let run = assert_predicts(cluster, &objects, &wanted);
        assert!(
            run.stdout.contains(r#"storageClassName is \"fast\" and would become \"slow\""#),
            "{run}"
        );
        assert!(run.stdout.contains("only in networking.k8s.io/v1"), "{run}");

        assert_eq!(cluster.get(&stored), stored);
        assert_eq!(
            cluster.api.get(&object_path(&within("default", config_map("working")))).status,
            404
        );
        assert_eq!(cluster.api.get("/api/v1/namespaces/new").status, 404);

        let text = cluster.admitwatch(&["preflight", "-f", "-"]).stdin(documents(&objects)).run();
        assert!(
            text.stdout.contains("immutable-field") && text.stdout.contains("9 blocked"),
            "{text}"
        );
    });
}

#[test]
fn a_crd_in_the_input_makes_its_objects_unknown() {
    with_cluster(|cluster| {
        let (old, new) = (widget_crd(json!({})), widget_crd(json!({"size": {"type": "integer"}})));
        let sized = widget(json!({"size": 1}));
        let together = [new, sized.clone()];
        assert_predicts(cluster, &together, &["ok", "unknown install-order probe-inconclusive"]);
        preflight(cluster, &documents(&together), &["--strict"]).expect_status(1);

        cluster.create(&old);
        wait_until("widgets are served", || cluster.api.is_ok("/apis/example.com/v1"));
        assert_predicts(cluster, &[sized], &["blocked invalid-object"]);
        assert_predicts(cluster, &together, &["ok field-conflict", "unknown probe-inconclusive"]);
    });
}

#[test]
fn an_account_is_told_which_rights_it_lacks() {
    with_cluster(|cluster| {
        let configurations = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];
        let rules =
            [rights(&["list"], &configurations), rights(&["get", "create"], &["deployments"])];
        let deployer = cluster.account("deployer", &rules);
        let manifests = documents(&[config_map("a"), deployment(json!({"app": "web"}), json!({}))]);
        let run = preflight(cluster, &manifests, &["--kubeconfig", &deployer.kubeconfig]);
        assert_eq!(results(&run), ["blocked forbidden", "unknown probe-inconclusive"], "{run}");

        let nobody = cluster.account("nobody", &[]);
        preflight(cluster, &manifests, &["--kubeconfig", &nobody.kubeconfig]).expect_status(2);
    });
}

#[test]
fn a_secrets_data_is_never_printed() {
    with_cluster(|cluster| {
        let echo = |call: &Call| {
            let status =
                json!({"message": format!("refused {}", call.request()["object"]["data"])});
            Reply::review(call, json!({"allowed": false, "status": status}))
        };
        let on_secrets = json!({"rules": rules("CREATE", "", "secrets")});
        let _echo = Hook::new("echo").webhook(on_secrets).answer(echo).install(cluster);
        let secret = |namespace: &str, name: &str, value: Value| {
            within(namespace, object("v1", "Secret", name, json!({"stringData": {"key": value}})))
        };
        cluster.create(&with(
            secret("default", "fixed", json!("old-password")),
            json!({"immutable": true}),
        ));
        cluster.create(&secret("default", "pin", json!("0")));

        let objects = [
            secret("echo", "a", json!("new-password")),
            with(secret("default", "fixed", json!("new-password")), json!({"immutable": true})),
            secret("default", "pin", json!(86_420_975)),
        ];
        let wanted = ["blocked denied", "blocked immutable-field", "blocked invalid-object"];
        let run = assert_predicts(cluster, &objects, &wanted);
        for value in ["old-password", "new-password", "86420975"] {
            let shown = run.stdout.clone() + &run.stderr;
            assert!(!shown.contains(value) && !shown.contains(&base64(value)), "{run}");
        }
    });
}

#[test]
fn the_pods_of_every_workload_are_tried_as_its_controller_makes_them() {
    with_cluster_of(
        Options { controllers: vec!["serviceaccount"], ..Options::default() },
        |cluster| {
            cluster.create(&namespace(
                "baseline",
                json!({"pod-security.kubernetes.io/enforce": "baseline"}),
            ));
            let default_account = "/api/v1/namespaces/baseline/serviceaccounts/default";
            wait_until("the default account exists", || cluster.api.is_ok(default_account));
            let predict = |objects: &[Value]| {
                results(&preflight(cluster, &documents(objects), &["-n", "baseline"]))
            };
            let web = |container| deployment(json!({"app": "web"}), container);
            let privileged = json!({"securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}});

            let storage = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
            let claims = json!([{"metadata": {"name": "data"}, "spec": storage}]);
            let mounting = web(json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}));
            let stateful = with(
                mounting,
                json!({"kind": "StatefulSet", "spec": {"volumeClaimTemplates": claims}}),
            );
            let nightly = json!({"schedule": "@daily", "jobTemplate": {"spec": job(privileged.clone())["spec"]}});
            let nightly = object("batch/v1", "CronJob", "nightly", json!({"spec": nightly}));
            let test = with(
                job(privileged.clone()),
                json!({"metadata": {"annotations": {"helm.sh/hook": "test"}}}),
            );
            assert_eq!(
                predict(&[stateful, nightly, test]),
                ["ok", "blocked denied", "ok not-called"]
            );

            let as_web = |workload| {
                with(
                    workload,
                    json!({"spec": {"template": {"spec": {"serviceAccountName": "web"}}}}),
                )
            };
            let account = object("v1", "ServiceAccount", "web", json!({}));
            assert_eq!(predict(&[as_web(web(json!({})))]), ["blocked denied"]);
            let elsewhere = within("default", account.clone());
            assert_eq!(predict(&[elsewhere, as_web(web(json!({})))]), ["ok", "blocked denied"]);
            let accounts = with(web(privileged), json!({"metadata": {"name": "accounts-api"}}));
            assert_eq!(
                predict(&[account, as_web(web(json!({}))), as_web(accounts)]),
                ["ok", "ok", "blocked denied"]
            );
        },
    );
}
