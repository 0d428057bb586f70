//! An API server that is gone, frozen, overloaded, or no longer knows admitwatch.

use std::io::Write;

use super::OFTEN;
use crate::harness::{Verdict::*, *};

#[track_caller]
fn wait_until_stale(serve: &Serve) {
    wait_until("the report is stale", || serve.report()["stale"].is_string());
    assert_eq!(serve.get("/gate").status, 503);
    assert_eq!(serve.get("/livez").status, 200);
    assert!(serve.get("/metrics").text().contains("admitwatch_gate_open 0"));
    assert_nobody_is_blamed(&serve.report());
}

#[track_caller]
fn assert_nobody_is_blamed(report: &Value) {
    for entry in report["webhooks"].as_array().unwrap() {
        assert!(entry["status"] == "healthy" || entry["status"] == "unknown", "{entry:#}");
    }
}

#[track_caller]
fn assert_follows_changes(serve: &Serve, hook: &Staged) {
    let call_port =
        |port: u16| hook.patch_webhook(json!({"clientConfig": {"service": {"port": port}}}));
    call_port(444);
    serve.wait_for(&hook.name, Failing("service-port-missing"));
    call_port(443);
    serve.wait_for_gate(200);
}

#[test]
fn frozen_or_killed() {
    with_cluster(|cluster| {
        let hook = Hook::new("policy").timeout(3).install(cluster);
        let serves =
            ["direct", "api-server"].map(|via| cluster.serve(&["--via", via, "--interval", "1s"]));

        cluster.signal_api_server("STOP");
        serves.iter().for_each(wait_until_stale);
        cluster.admitwatch(&["check"]).run().expect_status(2);
        serves.iter().for_each(wait_until_stale);
        cluster.signal_api_server("CONT");
        serves.iter().for_each(|serve| serve.wait_for_gate(200));

        cluster.kill_api_server();
        serves.iter().for_each(wait_until_stale);
        let newcomer = Serve::start(cluster.admitwatch(&["serve"]).args(OFTEN));
        assert_eq!([newcomer.get("/gate").status, newcomer.get("/readyz").status], [503, 503]);
        cluster.start_api_server();
        for serve in serves.iter().chain([&newcomer]) {
            assert_follows_changes(serve, &hook);
        }
    });
}

#[test]
fn a_watch_that_expires_misses_no_change() {
    with_cluster(|cluster| {
        let [removed, unwired] =
            ["removed", "unwired"].map(|name| Hook::new(name).install(cluster));
        let serve = cluster.serve(&OFTEN);
        let version =
            cluster.api.get("/api/v1/services").json()["metadata"]["resourceVersion"].take();

        serve.process.signal("STOP");
        cluster.kill_api_server();
        cluster.start_api_server();
        cluster.delete(&removed.configuration);
        cluster.delete(&unwired.service);
        let _added = Hook::new("added").install(cluster);
        // A new API server remembers no change from before its start.
        cluster.kill_api_server();
        cluster.start_api_server();
        let resume =
            format!("/api/v1/services?watch=1&resourceVersion={}", version.as_str().unwrap());
        assert_eq!(cluster.api.get(&resume).json()["object"]["code"], 410);
        serve.process.signal("CONT");

        serve.wait_for("unwired", Failing("service-missing"));
        serve.wait_for("added", Healthy);
        assert!(webhook(&serve.report(), "removed").is_null());
    });
}

/// Gives an account a priority level of its own, with one seat and no queue.
fn ration(cluster: &Cluster, account: &str) {
    let version = "flowcontrol.apiserver.k8s.io/v1";
    let limited = json!({"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    cluster.create(&json!({
        "apiVersion": version, "kind": "PriorityLevelConfiguration", "metadata": {"name": account},
        "spec": {"type": "Limited", "limited": limited},
    }));
    let subject = json!({"kind": "ServiceAccount", "serviceAccount": {"namespace": "default", "name": account}});
    let mut resources = rights(&["*"], &["*"]);
    merge(&mut resources, json!({"clusterScope": true, "namespaces": ["*"]}));
    cluster.create(&json!({
        "apiVersion": version, "kind": "FlowSchema", "metadata": {"name": account},
        "spec": {"priorityLevelConfiguration": {"name": account}, "matchingPrecedence": 2, "rules": [{
            "subjects": [subject], "resourceRules": [resources],
            "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
        }]},
    }));
}

#[test]
fn answering_429() {
    // So few seats that the smallest share is one.
    let flags = ["--max-requests-inflight=50", "--max-mutating-requests-inflight=50"];
    let options =
        Options { api_server_flags: flags.map(String::from).into(), ..Options::default() };
    with_cluster_of(options, |cluster| {
        let hook = Hook::new("policy").install(cluster);
        let account = cluster.account("watcher", &[rights(&["*"], &["*"])]);
        let serve = cluster.serve(&["--interval", "1s", "--kubeconfig", &account.kubeconfig]);
        ration(cluster, "watcher");
        // A write whose body never comes keeps the seat.
        let client = cluster.api.bearer(&account.token);
        let occupant = wait_for("the account's seat is taken", || {
            let mut occupant = client.connect().unwrap();
            let head = "POST /api/v1/namespaces HTTP/1.1\r\nHost: api\r\nContent-Length: 9";
            let request = format!("{head}\r\nAuthorization: Bearer {}\r\n\r\n", account.token);
            occupant.stream.get_mut().write_all(request.as_bytes()).unwrap();
            (0..20).all(|_| client.get("/api/v1/nodes").status == 429).then_some(occupant)
        });

        let run = cluster.admitwatch(&["check", "--kubeconfig", &account.kubeconfig]).run();
        assert!(run.expect_status(2).stderr.to_lowercase().contains("too many requests"));
        assert_nobody_is_blamed(&serve.report());
        // What it cannot read, it does not report as healthy.
        let broken = Hook::new("broken").replicas(0).install(cluster);
        wait_until("the gate closes or the webhook is unknown", || {
            serve.get("/gate").status == 503
                || webhook(&serve.report(), "broken")["status"] == "unknown"
        });

        drop(occupant);
        cluster.delete(&json!({
            "apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "FlowSchema", "metadata": {"name": "watcher"},
        }));
        serve.wait_for("broken", Failing("no-endpoints"));
        cluster.delete(&broken.configuration);
        assert_follows_changes(&serve, &hook);
    });
}

#[test]
fn a_right_taken_away() {
    with_cluster(|cluster| {
        let hook = Hook::new("policy").install(cluster);
        let all = reader(&[rights(&["get", "create"], &["pods/proxy", "pods/portforward"])]);
        let account = cluster.account("watcher", &all);
        let link = slow_link(std::time::Duration::ZERO);
        let server = json!({"server": format!("https://{}", link.address)});
        let kubeconfig = cluster.kubeconfig_with("linked", server, json!({"token": account.token}));
        let serve = cluster.serve(&["--interval", "1s", "--kubeconfig", &kubeconfig]);
        let grant = |rules: &[Value], may_list: [bool; 2]| {
            cluster.patch(&account.role, json!({"rules": rules}));
            let lists = [
                "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
                "/api/v1/services",
            ];
            wait_until("RBAC follows", || {
                lists.map(|path| cluster.api.bearer(&account.token).is_ok(path)) == may_list
            });
            // A watch is authorized once, when it starts.
            link.disconnect();
        };
        serve.wait_for("policy", Healthy);

        grant(&reader(&[]), [true, true]);
        serve.wait_for("policy", Unknown("probe-inconclusive"));
        grant(&all, [true, true]);
        serve.wait_for("policy", Healthy);

        let mut but_services = all.clone();
        but_services[0]["resources"]
            .as_array_mut()
            .unwrap()
            .retain(|resource| resource != "services");
        grant(&but_services, [true, false]);
        wait_until("it admits to being blind", || serve.get("/gate?strict=true").status == 503);
        assert_nobody_is_blamed(&serve.report());

        grant(&[], [false, false]);
        wait_until_stale(&serve);
        grant(&all, [true, true]);
        assert_follows_changes(&serve, &hook);
    });
}

#[test]
fn a_rotated_token() {
    with_cluster(|cluster| {
        let hook = Hook::new("policy").install(cluster);
        // Both tokens are good, but only the new one may test the API server's path.
        let old = cluster.account("old", &reader(&[]));
        let new = cluster.account("new", &reader(&[rights(&["get"], &["pods/proxy"])]));
        cluster.mount_token("default", &old.token);
        let serve =
            Serve::start(cluster.admitwatch(&["serve", "--interval", "1s"]).in_pod()).ready();
        let path = || webhook(&serve.report(), "policy")["apiServerPath"].clone();
        assert_eq!(path(), "untested");

        cluster.mount_token("default", &new.token);
        wait_until("the new token is in use", || {
            assert_eq!(serve.get("/gate").status, 200);
            path() == "works"
        });
        assert_follows_changes(&serve, &hook);
    });
}
