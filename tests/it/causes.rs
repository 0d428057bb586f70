//! The cause behind a broken link is named, and agrees with what a real write does.

use std::io::Write;

use crate::{
    harness::{Verdict::*, *},
    test_writes::config_map,
};

#[track_caller]
fn expect(report: &Value, name: &str, verdict: Verdict, words: &str) {
    verdict.expect(report, name);
    let findings = webhook(report, name)["findings"].to_string();
    assert!(findings.contains(words), "{name}: no \"{words}\" in {findings}");
}

fn address_of(hook: &Staged) -> std::net::IpAddr {
    hook.replicas[0].server.address.ip()
}

#[test]
fn from_a_laptop_the_way_to_the_pod_is_diagnosed() {
    with_cluster(|cluster| {
        let loopback = Hook::new("loopback").install(cluster);
        let locked = Hook::new("locked").install(cluster);
        [&loopback, &locked].into_iter().for_each(|hook| refuse_api_server(address_of(hook)));
        cluster.create(&json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
            "metadata": {"name": "metrics-only", "namespace": locked.namespace},
            "spec": {"podSelector": {}, "ingress": [{"ports": [{"port": 9090}]}]},
        }));
        let mtu = Hook::new("mtu").timeout(3).install(cluster);
        drop_large_packets(address_of(&mtu));
        let ambient =
            json!({"metadata": {"annotations": {"ambient.istio.io/redirection": "enabled"}}});
        let cut =
            Transport::raw(|mut socket| std::io::Read::read(&mut socket, &mut [0; 4096]).map(drop));
        let meshed = Hook::new("meshed")
            .pods([Pod::default().with(ambient)])
            .transport(cut)
            .install(cluster);
        let mut large = config_map("large");
        merge(
            &mut large,
            json!({"metadata": {"namespace": "mtu"}, "data": {"a": "x".repeat(30_000)}}),
        );
        assert!([&loopback, &locked, &meshed].iter().all(|hook| hook.write().call_failed()));
        assert!(mtu.write().admitted() && cluster.try_create(&large).call_failed());

        become_laptop();
        let report = cluster.check(&[]);
        expect(&report, "loopback", Failing("connection-refused"), "0.0.0.0:8443");
        expect(
            &report,
            "locked",
            Failing("connection-refused"),
            "NetworkPolicy metrics-only that allows TCP port 8443",
        );
        expect(&report, "mtu", Degraded("response-timeout"), "MTU");
        expect(&report, "meshed", Failing("tls-handshake-failed"), "PERMISSIVE");
    });
}

#[test]
fn a_test_write_shows_which_way_the_api_server_routes() {
    let elsewhere = || Pod::default().with(json!({"spec": {"nodeName": "node-2"}}));
    let udp = json!({"ports": [{"name": "https", "port": 443, "protocol": "UDP", "targetPort": POD_PORT}]});
    with_cluster_of(Options { cluster_ip_routing: true, ..Options::default() }, |cluster| {
        cluster
            .create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-2"}}));
        let hooks = [
            Hook::new("local")
                .pods([elsewhere()])
                .service(json!({"internalTrafficPolicy": "Local"})),
            Hook::new("headless").service(json!({"clusterIP": "None"})),
            Hook::new("udp").service(udp),
        ];
        let broken = hooks.map(|hook| hook.timeout(3).install(cluster));
        let leaving = Hook::new("leaving").install(cluster);
        let pod = object_path(&leaving.replicas[0].pod);
        cluster
            .api
            .send("DELETE", &format!("{pod}?gracePeriodSeconds=3600"), b"")
            .unwrap()
            .expect_success();
        wait_until("kube-proxy has its rules, and the pod is terminating", || {
            let untested = cluster.check(&["--test-write=never", "leaving"]);
            leaving.write().admitted()
                && codes(webhook(&untested, "leaving")).contains(&"endpoints-not-ready")
        });
        side_by_side(&broken, |hook| assert!(hook.write().call_failed(), "{}", hook.name));

        let report = cluster.check(&[]);
        expect(&report, "local", Failing("service-type-unsupported"), "internalTrafficPolicy");
        expect(&report, "headless", Failing("service-type-unsupported"), "headless");
        expect(&report, "udp", Failing("service-port-missing"), "TCP");
        assert_eq!(webhook(&report, "leaving")["status"], "healthy");
    });
}

/// Only the Service of the webhook named `exempt` is in NO_PROXY, and no pod's address is.
#[test]
fn a_proxy_on_the_api_server_is_blamed_only_where_real_calls_meet_it() {
    let api_server_environment = vec![
        ("HTTPS_PROXY", format!("http://{NODE_IP}:3128")),
        ("NO_PROXY", format!("{NODE_IP},{API_SERVER_IP},.exempt-system.svc")),
    ];
    with_cluster_of(Options { api_server_environment, ..Options::default() }, |cluster| {
        let refusing = Transport::raw(|mut client| {
            http::read_head(&mut std::io::BufReader::new(client))?;
            client.write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        });
        let _proxy = Server::start((NODE_IP.parse::<std::net::IpAddr>().unwrap(), 3128), refusing);
        let [exempt, proxied] = ["exempt", "proxied"].map(|name| Hook::new(name).install(cluster));
        for via in ["direct", "api-server"] {
            let report = cluster.check(&["--via", via]);
            Healthy.expect(&report, "exempt");
            expect(&report, "proxied", Failing("http-proxy-in-path"), ".svc");
        }
        Unknown("http-proxy-in-path").expect(&cluster.check(&["--test-write=never"]), "exempt");
        assert!(exempt.write().admitted() && proxied.write().call_failed());
    });
}

#[test]
fn a_pod_that_waits_for_a_secret_which_its_webhook_must_admit_is_a_deadlock() {
    with_cluster(|cluster| {
        let on_secrets =
            json!({"rules": rules("CREATE", "", "secrets"), "namespaceSelector": null});
        let hook = Hook::new("guard")
            .pods([Pod::default().not_ready()])
            .webhook(on_secrets)
            .install(cluster);
        let message = r#"MountVolume.SetUp failed for volume "tls" : secret "guard-tls" not found"#;
        cluster.create(&json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": "mount", "namespace": hook.namespace},
            "involvedObject": {"kind": "Pod", "namespace": hook.namespace, "name": "webhook-0"},
            "type": "Warning", "reason": "FailedMount", "message": message,
        }));
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "guard-tls", "namespace": hook.namespace}});
        assert!(cluster.try_create(&secret).call_failed());

        let report = cluster.check(&[]);
        expect(&report, "guard", Failing("endpoints-not-ready"), "FailedMount");
        let deadlock = finding(webhook(&report, "guard"), "self-deadlock");
        assert!(
            deadlock["message"].to_string().contains("Secret guard-system/guard-tls"),
            "{deadlock}"
        );
    });
}

#[test]
fn a_path_that_is_a_token_is_shown_nowhere() {
    with_cluster(|cluster| {
        let token = "3f2a9c0de1b74455a1c2d3e4f5061728";
        let hook = Hook::new("pepr")
            .webhook(json!({"clientConfig": {"service": {"path": format!("/mutate/{token}")}}}))
            .answer(|call| match call.is_real() {
                true => Reply::Close,
                false => Reply::text(401, format!("{} is stale", call.path())),
            })
            .install_after(cluster, &[config_map("first")]);
        let error = hook.write().message;
        assert!(error.contains(token), "{error}");
        for command in [&["check", "-v"][..], &["check", "-o", "json"], &["explain", &error]] {
            let run = cluster.admitwatch(command).args(["--log-level", "debug"]).run();
            assert!(run.stdout.contains("/mutate/REDACTED") || command[0] == "explain", "{run}");
            assert!(!run.to_string().contains(token), "{run}");
        }
        assert!(hook.calls().iter().all(|call| call.path() != "/"));
    });
}
