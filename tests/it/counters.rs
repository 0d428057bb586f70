//! The API server's counters convict what a probe passes, and clear what it cannot reach.

use std::{thread, time::Duration};

use crate::{
    conversion,
    harness::{Verdict::*, *},
    test_writes::{PANIC, config_map, denial, may_read_metrics},
};

/// `serve` with the rights of the base manifests, so that it cannot use `pods/proxy`.
fn serve_read_only(cluster: &Cluster) -> Serve {
    let account = cluster.account("monitor", &reader(&[may_read_metrics()]));
    cluster.serve(&[
        "--via",
        "direct",
        "--interval",
        "1s",
        "--connect-timeout",
        "1s",
        "--kubeconfig",
        &account.kubeconfig,
    ])
}

#[test]
fn real_calls_that_work_clear_a_pod_that_admits_only_the_control_plane() {
    with_cluster(|cluster| {
        let shut_to_us = || Pod::default().drops_packets_of(Sender::Pods);
        let mut hook = Hook::new("private").pods([shut_to_us()]).timeout(3).install(cluster);
        let serve = serve_read_only(cluster);
        Failing("connect-timeout").expect(&serve.report(), "private");
        let entry = || webhook(&serve.report(), "private").clone();
        wait_until("real calls clear it", || {
            hook.write().admitted() && Healthy.describes(&entry())
        });
        assert_eq!(entry()["confirmedBy"], "counters");

        hook.add_replica(shut_to_us());
        wait_until("the new pod is probed, and the counted calls are old", || {
            assert_eq!(serve.get("/gate").status, 200);
            entry()["backends"][1].is_object() && entry()["realCalls"].is_null()
        });
        Healthy.expect(&serve.report(), "private");

        hook.replicas.iter().for_each(|replica| replica.server.stop());
        wait_until("real calls convict it", || {
            hook.write().call_failed() && entry()["status"] == "failing"
        });
    });
}

#[test]
fn a_call_that_worked_earlier_does_not_clear_a_later_fault() {
    with_cluster(|cluster| {
        let hook = Hook::new("policy").timeout(3).install(cluster);
        let serve = serve_read_only(cluster);
        wait_until("real calls are counted", || {
            hook.write().admitted()
                && webhook(&serve.report(), "policy")["confirmedBy"] == "counters"
        });
        thread::sleep(Duration::from_secs(1));
        drop_packets(Sender::Everybody, hook.replicas[0].server.address.ip());
        serve.wait_for("policy", Failing("connect-timeout"));
    });
}

#[test]
fn each_kind_of_counted_failure_is_named() {
    with_cluster(|cluster| {
        let condition =
            json!([{"name": "team", "expression": "object.metadata.labels.team != 'infra'"}]);
        let patch = base64(r#"[{"op": "add", "path": "/metadata/labels/a", "value": "b"}]"#);
        let patches = move |call: &Call| {
            Reply::review(call, json!({"patchType": "JSONPatch", "patch": patch}))
        };
        let cases = [
            (Hook::new("panics").answer(|call| denial(call, 500, PANIC)), Failing("handler-error")),
            (
                Hook::new("condition").webhook(json!({"matchConditions": condition})),
                Failing("match-condition-failed"),
            ),
            (
                Hook::new("patches").mutating().fail_open().answer(patches),
                Failing("real-calls-failing"),
            ),
        ];
        let staged = cases.map(|(hook, verdict)| (hook.install(cluster), verdict));
        let converter = Hook::new("widgets").answer(conversion::convert).install_backend(cluster);
        conversion::install_crd(cluster, &converter);
        wait_until("a widget is stored", || {
            cluster
                .api
                .post(&collection_path(&conversion::widget("v1")), &conversion::widget("v1"))
                .status
                == 201
        });
        converter.set_answer(|call| {
            Reply::review(call, json!({"result": {"status": "Failure", "message": "no"}}))
        });

        let serve = serve_read_only(cluster);
        wait_until("all are noticed", || {
            staged.iter().for_each(|(hook, _)| assert!(!hook.write().admitted()));
            assert!(!cluster.api.is_ok(&object_path(&conversion::widget("v2"))));
            let report = serve.report();
            staged.iter().all(|(hook, verdict)| verdict.describes(webhook(&report, &hook.name)))
                && Failing("conversion-failed").describes(webhook(&report, "widgets.example.com"))
        });
        assert_eq!(serve.get("/gate?webhook=patches").status, 503);
    });
}

#[test]
fn a_callers_short_timeout_and_our_own_test_writes_close_no_gate() {
    with_cluster(|cluster| {
        let _slow = Hook::new("slow")
            .answer(|call| Reply::allow(call).after(Duration::from_millis(400)))
            .install(cluster);
        let picky = Hook::new("picky")
            .answer(|call| Reply::text(if call.body.is_empty() { 400 } else { 500 }, ""))
            .webhook(json!({"rules": rules("CREATE", "", "serviceaccounts")}))
            .install(cluster);
        // This account cannot probe, so it does not know that made-up objects fail.
        let writer =
            cluster.account("writer", &reader(&[rights(&["create"], &["serviceaccounts"])]));
        let serve = serve_read_only(cluster);
        let failures = |name| webhook(&serve.report(), name)["realCalls"]["failures"].as_u64();
        wait_until("the failures are counted", || {
            let hurried = "/api/v1/namespaces/slow/configmaps?timeout=100ms";
            let _ = cluster.api.header("Content-Type", "application/json").send(
                "POST",
                hurried,
                config_map("a").to_string().as_bytes(),
            );
            cluster.check(&["--kubeconfig", &writer.kubeconfig, &picky.name]);
            assert_eq!(serve.get("/gate").status, 200, "{:#}", serve.report());
            failures("slow") >= Some(6) && failures("picky") >= Some(6)
        });
    });
}

#[test]
fn check_shows_real_latency_against_the_default_timeout() {
    with_cluster(|cluster| {
        let slow_for_real = |call: &Call| {
            let is_slow =
                call.request()["name"].as_str().is_some_and(|name| name.starts_with("slow"));
            Reply::allow(call).after(Duration::from_millis(if is_slow { 8400 } else { 0 }))
        };
        let hook = Hook::new("policy").answer(slow_for_real).install(cluster);
        (0..8).for_each(|_| assert!(hook.write().admitted()));
        side_by_side(0..4, |number| {
            let mut object = config_map(&format!("slow-{number}"));
            merge(&mut object, json!({"metadata": {"namespace": "policy"}}));
            cluster.create(&object)
        });
        let report = cluster.check(&["--test-write=never"]);
        let entry = webhook(&report, "policy");
        assert_eq!(problems(entry), ["latency-near-timeout"], "{entry:#}");
        let calls = &entry["realCalls"];
        assert_eq!(
            json!([calls["calls"], calls["failures"], calls["p99AtMostSeconds"]]),
            json!([12, 0, 10.0])
        );
    });
}

#[test]
fn serve_can_send_test_writes_and_fewer_reviews_than_handshakes() {
    with_cluster(|cluster| {
        let hook = Hook::new("policy").install_after(cluster, &[config_map("first")]);
        let serve = cluster.serve(&["--via", "direct", "--interval", "1s", "--test-write=auto"]);
        assert_eq!(webhook(&serve.report(), "policy")["confirmedBy"], "test-write");
        hook.set_answer(
            |call| if call.is_real() { denial(call, 500, PANIC) } else { Reply::allow(call) },
        );
        serve.wait_for("policy", Degraded("handler-error"));
        hook.set_answer(Reply::allow);
        serve.wait_for("policy", Healthy);
        drop(serve);

        let reviews = || hook.calls().iter().filter(|call| call.request().is_object()).count();
        let serve =
            cluster.serve(&["--via", "direct", "--interval", "1s", "--review-interval", "1h"]);
        let (server, sent) = (&hook.replicas[0].server, reviews());
        let handshakes = server.connections();
        wait_until("it has probed again", || server.connections() >= handshakes + 4);
        assert_eq!(reviews(), sent);
        assert_eq!(webhook(&serve.report(), "policy")["backends"][0]["result"], "allowed");
        server.set_transport(&Cert::ca("other").issue(&[&hook.host]));
        serve.wait_for("policy", Failing("cert-untrusted"));
    });
}
