//! A check changes nothing, and sends a webhook only what is safe for it.

use std::{thread, time::Duration};

use crate::harness::{Verdict::*, *};

const ROUTES: [&str; 2] = ["direct", "api-server"];

fn intercepting(name: &str, rules: Value) -> Hook {
    Hook::new(name).webhook(json!({"rules": rules}))
}

fn reviews(hook: &Staged) -> Vec<Value> {
    let probes = hook.calls().into_iter().filter(|call| !call.is_real());
    probes.map(|call| call.request()).filter(Value::is_object).collect()
}

#[test]
fn reviews_are_dry_runs_and_go_only_where_they_are_safe() {
    with_cluster(|cluster| {
        let install = |hook: Hook| hook.install(cluster);
        let unsafe_to_ask = [
            intercepting("on-delete", rules("DELETE", "", "configmaps")),
            intercepting("on-exec", rules("CONNECT", "", "pods/exec")),
            intercepting("on-scale", rules("UPDATE", "apps", "deployments/scale")),
            intercepting("on-nothing", json!([])),
            intercepting("on-unserved", rules("CREATE", "example.com", "widgets")),
        ];
        let unsafe_to_ask = side_by_side(unsafe_to_ask, install);
        let on_pods = install(intercepting("on-pods", rules("CREATE", "", "pods")));
        let on_update = install(intercepting("on-update", rules("UPDATE", "apps", "deployments")));
        let on_all = install(intercepting("on-all", rules("*", "*", "*")));
        let spare = install(Hook::new("spare").pods([Pod::default(), Pod::default().not_ready()]));

        let elsewhere = Server::start((pod_address(), 80), Transport::Plain);
        let location = format!("http://{}/", elsewhere.address);
        let _redirects = install(
            Hook::new("redirects")
                .answer(move |_| Reply::text(307, "").header("Location", &location)),
        );

        for via in ROUTES {
            // The API server follows a redirect, so a test write would reach `elsewhere`.
            let report = cluster.check(&["--via", via, "--test-write=never"]);
            for hook in &unsafe_to_ask {
                Healthy.expect(&report, &hook.name);
                finding(webhook(&report, &hook.name), "handshake-only");
                assert_eq!(reviews(hook), [Value::Null; 0], "{}", hook.name);
            }
            Unknown("probe-inconclusive").expect(&report, "redirects");
        }
        assert_eq!(elsewhere.connections(), 0);
        assert_eq!(spare.replicas[1].server.connections(), 0);

        let hangs = install(Hook::new("hangs").answer(|_| Reply::Hang).timeout(4));
        cluster
            .admitwatch(&["check", "--strict", "--via", "direct", "hangs"])
            .run()
            .expect_status(1);
        assert_eq!(reviews(&hangs).len(), 1, "a probe that timed out was repeated");

        for (hook, operation, kind) in [
            (&on_pods, "CREATE", "Pod"),
            (&on_update, "UPDATE", "Deployment"),
            (&on_all, "CREATE", "ConfigMap"),
        ] {
            assert_eq!(reviews(hook).len(), ROUTES.len());
            for request in reviews(hook) {
                assert_eq!(
                    (&request["operation"], &request["kind"]["kind"]),
                    (&json!(operation), &json!(kind))
                );
                assert_shaped_like_a_dry_run(cluster, &request);
            }
            assert!(hook.calls().iter().all(|call| call.headers.get("authorization").is_none()));
        }
    });
}

fn assert_shaped_like_a_dry_run(cluster: &Cluster, request: &Value) {
    assert_eq!(request["dryRun"], true);
    assert_eq!(request["options"]["dryRun"], json!(["All"]));
    assert_eq!(request["requestKind"], request["kind"]);
    assert_eq!(request["requestResource"], request["resource"]);
    assert_eq!(request["oldObject"] == request["object"], request["operation"] == "UPDATE");
    assert!(!request["userInfo"].to_string().contains("system:masters"), "{request:#}");
    // The API server agrees that the object is valid, and that its namespace exists.
    let object = &request["object"];
    cluster.api.post(&format!("{}?dryRun=All", collection_path(object)), object).expect_success();
}

#[test]
fn without_test_writes_it_only_reads_and_reads_no_more_while_idle() {
    with_cluster_of(Options { audit_log: true, ..Options::default() }, |cluster| {
        let hook = Hook::new("policy").install(cluster);
        let account = cluster.account("watcher", &[rights(&["*"], &["*"])]).kubeconfig;
        for via in ROUTES {
            Healthy.expect(
                &cluster.check(&["--via", via, "--test-write=never", "--kubeconfig", &account]),
                "policy",
            );
        }
        let _serve =
            cluster.serve(&["--via", "direct", "--interval", "1s", "--kubeconfig", &account]);
        let rounds = |count| {
            let before = reviews(&hook).len();
            wait_until("it has probed again", || reviews(&hook).len() >= before + count);
        };
        rounds(2);
        let at_start = audited("RequestReceived").len();
        rounds(5);

        let requests = audited("RequestReceived");
        assert!(at_start > 0);
        for (index, request) in requests.iter().enumerate() {
            let (verb, target) = (request["verb"].as_str().unwrap(), &request["objectRef"]);
            let asks_about_itself =
                target["resource"].as_str().is_some_and(|r| r.starts_with("selfsubject"));
            let is_probe =
                target["subresource"] == "proxy" || target["subresource"] == "portforward";
            assert!(
                ["get", "list", "watch"].contains(&verb) || is_probe || asks_about_itself,
                "{request}"
            );
            assert!(
                target["resource"] != "secrets" && target["resource"] != "configmaps",
                "{request}"
            );
            let lists_much =
                verb == "list" && !request["requestURI"].to_string().contains("limit=1");
            assert!(index < at_start || !lists_much, "an idle serve lists: {request}");
        }
    });
}

#[test]
fn a_container_that_restarts_after_a_review_gets_no_more() {
    with_cluster(|cluster| {
        let container = |restarts: u32, last_state: Value| {
            json!({"containerStatuses": [{
                "name": "webhook", "image": "webhook:1", "imageID": "", "ready": true,
                "restartCount": restarts, "state": {"running": {}}, "lastState": last_state,
            }]})
        };
        let pod = Pod::default().with(json!({"status": container(0, json!({}))}));
        let hook = Hook::new("fragile").pods([pod]).install(cluster);
        let serve = cluster.serve(&["--via", "direct", "--interval", "1s"]);

        hook.set_answer(|_| Reply::Close);
        let before = reviews(&hook).len();
        wait_until("a review has crashed it", || reviews(&hook).len() > before);
        let crash = json!({"terminated": {"exitCode": 2, "finishedAt": jiff::Timestamp::now()}});
        cluster.patch_status(&hook.replicas[0].pod, container(1, crash));
        hook.set_answer(Reply::allow);
        wait_until("it is spared", || {
            codes(webhook(&serve.report(), "fragile")).contains(&"handshake-only")
        });

        thread::sleep(Duration::from_secs(1));
        let (server, sent) = (&hook.replicas[0].server, reviews(&hook).len());
        let handshakes = server.connections();
        wait_until("it has probed again", || server.connections() >= handshakes + 4);
        assert_eq!(reviews(&hook).len(), sent);
    });
}
