//! The guards that keep a dry run from being stored, or from reaching a webhook that must not get it.

use super::*;

fn config_maps(cluster: &Cluster) -> Value {
    cluster.api.get("/api/v1/namespaces/default/configmaps").json()["items"].clone()
}

#[test]
fn nothing_is_stored_behind_a_gateway_that_drops_the_query() {
    with_cluster(|cluster| {
        let (server, kubeconfig) = rewriting_gateway(cluster, |call| match call.method.as_str() {
            "GET" => call.target.clone(),
            _ => call.path().into(),
        });
        let old = within("default", config_map("old"));
        let dry_run = format!("{}?dryRun=All", collection_path(&old));
        http::Client::plain(server.address).post(&dry_run, &old).expect_success();
        assert_eq!(cluster.get(&old)["data"], old["data"], "the gateway lets a dry run be stored");

        let before = config_maps(cluster);
        for object in [config_map("new"), with(old, json!({"data": {"a": "changed"}}))] {
            let run = preflight(cluster, &documents(&[object]), &["--kubeconfig", &kubeconfig]);
            assert!(run.status == 2 && run.stderr.contains("drops the query"), "{run}");
        }
        assert_eq!(config_maps(cluster), before);
    });
}

#[test]
fn a_new_object_is_not_stored_even_if_only_its_own_request_loses_the_query() {
    with_cluster(|cluster| {
        let (server, kubeconfig) =
            rewriting_gateway(cluster, |call| call.target.replace("dryRun=All&", ""));
        let run =
            preflight(cluster, &documents(&[config_map("new")]), &["--kubeconfig", &kubeconfig]);
        assert!(server.calls().iter().any(|call| call.target.contains("dryRun=All")), "{run}");
        assert_eq!(
            cluster.api.get(&object_path(&within("default", config_map("new")))).status,
            404
        );
    });
}

#[test]
fn nothing_is_stored_if_a_gateway_drops_the_query_in_one_namespace_only() {
    with_cluster(|cluster| {
        let (_server, kubeconfig) = rewriting_gateway(cluster, |call| {
            let is_lossy = call.method != "GET" && call.path().contains("/namespaces/default/");
            if is_lossy { call.path().into() } else { call.target.clone() }
        });
        cluster.create_namespace("shop");
        let stored = ["shop", "default"].map(|namespace| within(namespace, config_map("old")));
        stored.iter().for_each(|object| drop(cluster.create(object)));
        let before = config_maps(cluster);
        let changed = stored.map(|object| with(object, json!({"data": {"a": "changed"}})));
        let run = preflight(cluster, &documents(&changed), &["--kubeconfig", &kubeconfig]);
        assert!(run.status == 2 && run.stderr.contains("drops the query"), "{run}");
        assert_eq!(config_maps(cluster), before);
    });
}

#[test]
fn no_write_goes_to_an_aggregated_api_or_to_a_kind_that_may_be_one() {
    with_cluster(|cluster| {
        let api = Hook::new("cloud").install_backend(cluster);
        let machines = json!({"name": "machines", "namespaced": true, "kind": "Machine", "verbs": ["create", "get"]});
        api.set_answer(move |call| match (call.method.as_str(), call.path()) {
            ("GET", "/apis/cloud.example.com/v1") => Reply::json(
                200,
                &json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "cloud.example.com/v1", "resources": [machines]}),
            ),
            ("GET", _) => Reply::text(404, "not found"),
            _ => Reply::json(201, &call.review()),
        });
        let spec = json!({
            "group": "cloud.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
            "caBundle": base64(&api.ca.pem), "service": {"name": "webhook", "namespace": api.namespace},
        });
        cluster.create(&object(
            "apiregistration.k8s.io/v1",
            "APIService",
            "v1.cloud.example.com",
            json!({"spec": spec}),
        ));
        cluster.create(&widget_crd(json!({})));
        wait_until("both kinds are served", || {
            ["cloud.example.com", "example.com"]
                .iter()
                .all(|group| cluster.api.is_ok(&format!("/apis/{group}/v1")))
        });

        let objects = documents(&[
            object("cloud.example.com/v1", "Machine", "a", json!({})),
            widget(json!({})),
        ]);
        let results_with = |name: &str, may_list: &[&str]| {
            let configurations =
                ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];
            let write = rights(&["get", "create"], &["machines", "widgets"]);
            let account = cluster
                .account(name, &[write, rights(&["list"], &[&configurations, may_list].concat())]);
            results(&preflight(cluster, &objects, &["--kubeconfig", &account.kubeconfig]))
        };
        let unknown = "unknown probe-inconclusive";
        assert_eq!(results_with("sees-api-services", &["apiservices"]), [unknown, "ok"]);
        assert_eq!(results_with("sees-crds", &["customresourcedefinitions"]), [unknown, "ok"]);
        assert_eq!(results_with("sees-neither", &[]), [unknown, unknown]);
        assert!(api.calls().iter().all(|call| call.method == "GET"), "{:?}", api.calls());
    });
}

#[test]
fn no_dry_run_reaches_a_webhook_that_a_flag_excludes() {
    with_cluster(|cluster| {
        // The excluded webhook matches only the label that the mutating one adds.
        let adds_label =
            base64(r#"[{"op": "add", "path": "/metadata/labels", "value": {"added": "yes"}}]"#);
        let in_shop = json!({"matchLabels": {"kubernetes.io/metadata.name": "shop"}});
        let _mutating = Hook::new("shop")
            .mutating()
            .answer(move |call| {
                Reply::review(call, json!({"patchType": "JSONPatch", "patch": adds_label}))
            })
            .install(cluster);
        let excluded = Hook::new("excluded")
            .webhook(json!({"namespaceSelector": in_shop, "objectSelector": {"matchLabels": {"added": "yes"}}}))
            .install(cluster);
        let objects =
            documents(&[within("shop", config_map("a")), within("default", config_map("a"))]);
        let reviews =
            || excluded.calls().iter().filter(|call| call.request()["name"] == "a").count();

        for flag in ["--ignore", "--handshake-only"] {
            let run = preflight(cluster, &objects, &[flag, "excluded"]);
            assert_eq!(results(&run), ["unknown probe-inconclusive", "ok"], "{run}");
            assert!(run.stdout.contains("could call webhook excluded.example.com"), "{run}");
        }
        assert_eq!(reviews(), 0);
        assert_eq!(results(&preflight(cluster, &objects, &[])), ["ok", "ok"]);
        assert_eq!(reviews(), 1);
    });
}

#[test]
fn an_object_with_a_space_in_its_name_is_found() {
    with_cluster(|cluster| {
        let binding = |role: &str| {
            let role = json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}});
            object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "on call", role)
        };
        cluster.create(&binding("view"));
        let run = assert_predicts(
            cluster,
            &[binding("edit")],
            &["blocked immutable-field field-conflict"],
        );
        let delete = "kubectl delete 'clusterrolebinding.rbac.authorization.k8s.io/on call'";
        assert!(run.stdout.contains(delete), "{run}");
    });
}
