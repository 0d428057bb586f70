//! Seeing what the API server sees, from a pod or a laptop, with all rights or few.

use std::time::Duration;

use crate::harness::{Verdict::*, *};

#[test]
fn a_control_plane_firewall_is_named_with_the_port_to_open() {
    with_cluster(|cluster| {
        let pod = Pod::default().drops_packets_of(Sender::ApiServer);
        let hook = Hook::new("walled").pods([pod]).timeout(4).install(cluster);
        wait_until("writes time out", || hook.write().call_failed());

        let report = cluster.check(&["--via", "direct"]);
        let entry = webhook(&report, "walled");
        let fix = finding(entry, "control-plane-unreachable")["fix"].as_str().unwrap();
        assert!(["8443", "10250", "hostNetwork"].iter().all(|word| fix.contains(word)), "{fix}");
        assert_eq!(entry["apiServerPath"], "broken");

        let reader = cluster.account("reader", &reader(&[])).kubeconfig;
        let report = cluster.check(&["--via", "direct", "--kubeconfig", &reader]);
        Healthy.expect(&report, "walled");
        assert_eq!(webhook(&report, "walled")["apiServerPath"], "untested");
        assert!(report["notes"].to_string().contains("pods/proxy"), "{report:#}");

        let serve = cluster.serve(&["--via", "direct", "--interval", "1s"]);
        serve.wait_for("walled", Failing("control-plane-unreachable"));
        open_firewall();
        serve.wait_for("walled", Healthy);
        assert!(hook.write().admitted());
    });
}

#[test]
fn a_laptop_with_fewer_rights_calls_nothing_healthy_that_it_did_not_test() {
    with_cluster(|cluster| {
        let hooks = [
            Hook::new("working"),
            Hook::new("untrusted").ca_bundle(Cert::ca("other").pem),
            Hook::new("no-path").answer(|_| Reply::text(404, "")),
            Hook::new("no-service").without_service(),
        ];
        let _hooks = side_by_side(hooks, |hook| hook.install(cluster));
        become_laptop();
        let check_as = |name, rules: &[Value]| {
            cluster.check(&["--kubeconfig", &cluster.account(name, rules).kubeconfig])
        };
        let may = |subresource| reader(&[rights(&["get", "create"], &[subresource])]);
        let lacks = |report: &Value, name, right| {
            Unknown("probe-inconclusive").expect(report, name);
            assert!(webhook(report, name).to_string().contains(right), "{right}: {report:#}");
        };

        let report = check_as("reads", &reader(&[]));
        lacks(&report, "working", "pods/proxy");
        lacks(&report, "no-path", "pods/proxy");
        Failing("service-missing").expect(&report, "no-service");

        let report = check_as("proxies", &may("pods/proxy"));
        lacks(&report, "working", "pods/portforward");
        lacks(&report, "untrusted", "pods/portforward");
        Failing("path-not-found").expect(&report, "no-path");

        let report = check_as("forwards", &may("pods/portforward"));
        lacks(&report, "working", "pods/proxy");
        Failing("cert-untrusted").expect(&report, "untrusted");

        let configurations = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];
        let report = check_as("lists", &[rights(&["list"], &configurations)]);
        lacks(&report, "working", "services");
        lacks(&report, "no-service", "services");

        Healthy.expect(&cluster.check(&["working"]), "working");
        assert_eq!(dropped_packets(), 0, "a laptop dialled a pod");
    });
}

#[test]
fn a_wildcard_webhook_that_refuses_the_proxy_request_takes_the_blame_alone() {
    with_cluster(|cluster| {
        let _working = Hook::new("working").timeout(3).install(cluster);
        let everything = json!({"rules": rules("*", "*", "*/*"), "namespaceSelector": null});
        let wildcard = Hook::new("wildcard").webhook(everything).timeout(6).install(cluster);
        let proxy = "/api/v1/namespaces/working-system/pods/https:webhook-0:8443/proxy/";
        let expect = |code| {
            wait_until("pods/proxy is refused", || {
                Written::from(cluster.api.get(proxy)).call_failed()
            });
            let [from_pod, from_laptop] = ["direct", "api-server"]
                .map(|via| cluster.check(&["--via", via, "--test-write=never"]));
            Failing(code).expect(&from_pod, "wildcard");
            Healthy.expect(&from_pod, "working");
            assert_eq!(webhook(&from_pod, "working")["apiServerPath"], "untested");
            assert_eq!(webhook(&from_laptop, "wildcard")["status"], "failing", "{from_laptop:#}");
            Unknown("probe-inconclusive").expect(&from_laptop, "working");
            assert!(webhook(&from_laptop, "working").to_string().contains("wildcard.example.com"));
        };
        wildcard.set_answer(|_| Reply::Hang);
        expect("response-timeout");
        wildcard.replicas[0].server.stop();
        expect("connection-refused");
    });
}

#[test]
fn a_slow_link_is_not_held_against_a_webhook() {
    with_cluster(|cluster| {
        become_laptop();
        let _hasty = Hook::new("hasty").timeout(1).install(cluster);
        let link = slow_link(Duration::from_millis(600));
        let server = json!({"server": format!("https://{}", link.address)});
        let far_away = cluster.kubeconfig_with("far-away", server, json!({"token": ADMIN_TOKEN}));
        Healthy.expect(&cluster.check(&["hasty", "--kubeconfig", &far_away]), "hasty");
    });
}

#[test]
fn a_webhook_on_the_api_servers_own_loopback_is_not_blamed() {
    with_cluster(|cluster| {
        let managed =
            json!({"clientConfig": {"service": null, "url": "https://localhost:5443/admit"}});
        let hook = Hook::new("managed").webhook(managed).install_backend(cluster);
        cluster.create(&hook.configuration);
        let report = cluster.check(&["--via", "direct", "--test-write=never"]);
        Unknown("probe-inconclusive").expect(&report, "managed");
        // Nothing listens there in this cluster, which only the API server's own call can show.
        Failing("connection-refused").expect(&cluster.check(&["--via", "direct"]), "managed");
    });
}

#[test]
fn a_firewall_stays_named_when_the_path_can_no_longer_be_tested() {
    with_cluster(|cluster| {
        let pod = Pod::default().drops_packets_of(Sender::ApiServer);
        let _hook = Hook::new("walled").pods([pod]).timeout(2).install(cluster);
        let account = cluster.account("prober", &reader(&[rights(&["get"], &["pods/proxy"])]));
        let serve = cluster.serve(&[
            "--via",
            "direct",
            "--interval",
            "1s",
            "--kubeconfig",
            &account.kubeconfig,
        ]);
        serve.wait_for("walled", Failing("control-plane-unreachable"));

        let patch = json!({"rules": reader(&[])}).to_string();
        cluster
            .program("kubectl", &["patch", "clusterrole", "prober", "-p", &patch])
            .run()
            .expect_status(0);
        wait_until("the path is untested", || {
            serve.report()["notes"].to_string().contains("pods/proxy")
        });
        Failing("control-plane-unreachable").expect(&serve.report(), "walled");
    });
}

#[test]
fn a_gateway_that_refuses_pods_proxy_is_not_taken_for_the_webhook() {
    with_cluster(|cluster| {
        let _working = Hook::new("working").install(cluster);
        let (gateway, kubeconfig) = rewriting_gateway(cluster, |call| call.target.clone());
        let api = cluster.api.clone();
        gateway.set_answer(move |call| {
            match call.path().contains("/proxy") || call.path().ends_with("/portforward") {
                true => Reply::text(404, "<html>Not Found</html>"),
                false => pass_on(&api, call, &call.target),
            }
        });
        for (via, status) in [("direct", "healthy"), ("api-server", "unknown")] {
            let report =
                cluster.check(&["--kubeconfig", &kubeconfig, "--test-write=never", "--via", via]);
            let entry = webhook(&report, "working");
            assert_eq!(
                [&entry["status"], &entry["apiServerPath"]],
                [status, "untested"],
                "{report:#}"
            );
        }
    });
}

#[test]
fn only_dropped_connections_to_several_services_suggest_a_tunnel() {
    with_cluster(|cluster| {
        let install = |name, pod: Pod| Hook::new(name).timeout(2).pods([pod]).install(cluster);
        let _refused = ["a", "b"].map(|name| install(name, Pod::default().not_listening()));
        let _dropped = ["c", "d"]
            .map(|name| install(name, Pod::default().drops_packets_of(Sender::ApiServer)));
        let report = cluster.check(&[]);
        let suggests = |name| webhook(&report, name).to_string().contains("konnectivity");
        assert_eq!(["a", "b", "c", "d"].map(suggests), [false, false, true, true], "{report:#}");
    });
}
