//! The webhooks that match objects: those in the cluster, and those that come with them.

use super::*;

fn dead(name: &str) -> Hook {
    Hook::new(name).pods([Pod::default().not_listening()])
}

#[test]
fn a_broken_webhook_blocks_only_what_it_fails_closed_on() {
    with_cluster(|cluster| {
        let on_pods = json!({"rules": rules("CREATE", "", "pods")});
        let conditions =
            json!([{"name": "a", "expression": "request.userInfo.username == 'other'"}]);
        let _hooks = [
            Hook::new("working"),
            dead("closed"),
            dead("open").fail_open(),
            dead("pods").webhook(on_pods),
            dead("others").webhook(json!({"matchConditions": conditions})),
        ]
        .map(|hook| hook.install(cluster));
        let web = within("pods", deployment(json!({"app": "web"}), json!({})));

        let (objects, wanted): (Vec<_>, Vec<_>) = [
            (within("working", config_map("a")), "ok"),
            (within("closed", config_map("a")), "blocked connection-refused"),
            (within("closed", config_map("NO")), "blocked connection-refused invalid-object"),
            (within("open", config_map("a")), "ok connection-refused"),
            (within("others", config_map("a")), "ok connection-refused"),
            (web.clone(), "blocked connection-refused"),
            (with(web, json!({"spec": {"replicas": 0}})), "ok"),
        ]
        .into_iter()
        .unzip();
        let forecast = assert_predicts(cluster, &objects, &wanted).json();
        assert_eq!(forecast["objects"][0]["webhooks"], json!(["working.example.com"]));
        assert_eq!(forecast["objects"][5]["calls"][0]["forPods"], true);
    });
}

#[test]
fn a_webhook_that_no_probe_may_reach_is_found_out_by_a_few_dry_runs() {
    with_cluster(|cluster| {
        let hook = Hook::new("silent").timeout(1).transport(Transport::silent()).install(cluster);
        let read = rights(&["list"], &["*"]);
        let deployer =
            cluster.account("deployer", &[read, rights(&["get", "create"], &["configmaps"])]);
        let objects: Vec<_> =
            (0..100).map(|n| within("silent", config_map(&format!("c{n}")))).collect();

        let command = cluster.admitwatch(&["preflight", "-f", "-", "-o", "json", "--kubeconfig"]);
        let run = command.args([&deployer.kubeconfig]).stdin(documents(&objects)).run();
        assert!(results(&run).iter().all(|result| result.starts_with("blocked")), "{run}");
        assert!(hook.replicas[0].server.connections() < 50);
    });
}

#[test]
fn webhooks_that_come_with_the_release_are_checked_too() {
    with_cluster(|cluster| {
        let hook = Hook::new("policy").install_backend(cluster);
        let (configuration, intercepted) =
            (hook.configuration.clone(), within("policy", config_map("a")));
        assert_predicts(
            cluster,
            &[configuration.clone(), intercepted.clone()],
            &["ok", "ok install-order"],
        );

        let service =
            object("v1", "Service", "webhook", json!({"spec": {"ports": [{"port": 8443}]}}));
        let run = preflight(
            cluster,
            &documents(&[within(&hook.namespace, service), configuration.clone(), intercepted]),
            &[],
        );
        assert_eq!(results(&run)[1..], ["ok service-port-missing", "blocked service-port-missing"]);

        cluster.create(&configuration);
        let mut placeholder = configuration;
        placeholder["webhooks"][0]["clientConfig"]["caBundle"] = "Cg==".into();
        assert_predicts(cluster, &[placeholder], &["ok ca-bundle-invalid field-conflict"]);
    });
}

#[test]
fn a_dead_conversion_webhook_blocks_only_the_versions_that_need_it() {
    with_cluster(|cluster| {
        let hook = dead("convert").install_backend(cluster);
        let mut crd = widget_crd(json!({}));
        let stored = crd["spec"]["versions"][0].clone();
        let other = with(stored.clone(), json!({"name": "v2", "storage": false}));
        let webhook = json!({
            "conversionReviewVersions": ["v1"],
            "clientConfig": hook.configuration["webhooks"][0]["clientConfig"],
        });
        let conversion = json!({"strategy": "Webhook", "webhook": webhook});
        merge(&mut crd["spec"], json!({"versions": [stored, other], "conversion": conversion}));
        cluster.create(&crd);
        wait_until("widgets are served", || cluster.api.is_ok("/apis/example.com/v2"));

        let converted = with(widget(json!({})), json!({"apiVersion": "example.com/v2"}));
        let wanted = ["ok connection-refused", "blocked connection-refused"];
        assert_predicts(cluster, &[widget(json!({})), converted.clone()], &wanted);

        let error = cluster.try_create(&within("default", converted)).message;
        let explain = cluster.admitwatch(&["explain", "-o", "json", "--via", "direct", &error]);
        assert_eq!(explain.run().json()["causes"][0]["webhook"], "widgets.example.com", "{error}");
    });
}

#[test]
fn a_patch_or_a_match_condition_that_fails_on_the_object_blocks_it() {
    with_cluster(|cluster| {
        let patching = |name: &str, operation: Value| {
            let patch = base64(json!([operation]).to_string());
            let response = json!({"patchType": "JSONPatch", "patch": patch});
            let answer = move |call: &Call| Reply::review(call, response.clone());
            Hook::new(name).mutating().fail_open().answer(answer)
        };
        let conditions = json!([{"name": "a", "expression": "object.metadata.labels.b == 'c'"}]);
        let _hooks = [
            patching("removes", json!({"op": "remove", "path": "/data/x"})),
            patching("garbles", json!({"op": "add", "path": "/data", "value": 1})),
            Hook::new("asks").webhook(json!({"matchConditions": conditions})),
        ]
        .map(|hook| hook.install(cluster));

        for (namespace, code) in [
            ("removes", "response-invalid"),
            ("garbles", "response-invalid"),
            ("asks", "match-condition-failed"),
        ] {
            let object = within(namespace, config_map("a"));
            let run = preflight(cluster, &object.to_string(), &[]);
            assert!(results(&run)[0].starts_with(&format!("blocked {code}")), "{run}");
            assert!(!run.stdout.contains("goes through"), "{run}");
            let error = cluster.try_create(&object).message;
            let explain = admitwatch(&["explain", "--offline", "-o", "json", &error]).run();
            assert_eq!(explain.json()["causes"][0]["code"], code, "{error}");
        }
        let fits = within("removes", with(config_map("a"), json!({"data": {"x": "y"}})));
        preflight(cluster, &fits.to_string(), &[]).expect_status(0);
    });
}
