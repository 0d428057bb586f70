//! `serve` follows the cluster, and the API server's own record of its calls.

use std::{thread, time::Duration};

use crate::harness::{Verdict::*, *};

#[test]
fn a_change_in_the_cluster_shows_without_waiting_for_the_interval() {
    with_cluster(|cluster| {
        let serve = cluster.serve(&["--via", "direct", "--interval", "1h"]);
        assert_eq!(serve.get("/gate").status, 200);
        let mut hook = Hook::new("policy").install(cluster);
        serve.wait_for("policy", Healthy);

        let set_port = |port: u16| {
            cluster.patch(
                &hook.service,
                json!([{"op": "replace", "path": "/spec/ports/0/port", "value": port}]),
            )
        };
        set_port(444);
        serve.wait_for("policy", Failing("service-port-missing"));
        assert_eq!(serve.get("/gate").json()["blocking"], json!(["policy.example.com"]));
        assert_eq!(serve.get("/readyz").status, 200);
        thread::scope(|scope| {
            let held = scope.spawn(|| serve.get("/gate?wait=80s").status);
            thread::sleep(Duration::from_millis(500));
            assert!(!held.is_finished());
            set_port(443);
            assert_eq!(held.join().unwrap(), 200);
        });

        let trust =
            |ca: &Cert| hook.patch_webhook(json!({"clientConfig": {"caBundle": base64(&ca.pem)}}));
        trust(&Cert::ca("other"));
        serve.wait_for("policy", Failing("cert-untrusted"));
        trust(&hook.ca);
        serve.wait_for("policy", Healthy);

        hook.add_replica(Pod::default().not_listening());
        serve.wait_for("policy", Degraded("connection-refused"));
        cluster.delete(&hook.replicas[1].pod);
        serve.wait_for("policy", Healthy);
        cluster.patch_status(&hook.replicas[0].pod, json!({"conditions": readiness(false)}));
        serve.wait_for("policy", Failing("endpoints-not-ready"));
        cluster.delete(&hook.service);
        serve.wait_for("policy", Failing("service-missing"));

        cluster.delete(&hook.configuration);
        serve.wait_for_gate(200);
        assert!(!serve.get("/metrics").text().contains("policy.example.com"));
        serve.process.signal("TERM");
        let log = serve.process.wait().expect_status(0).stderr;
        assert_eq!(log.matches("service-port-missing").count(), 1, "{log}");
    });
}

fn fails_real_calls(call: &Call) -> Reply {
    if call.is_real() { Reply::text(503, "no database") } else { Reply::allow(call) }
}

#[test]
fn real_calls_that_fail_are_noticed_though_probes_pass() {
    with_cluster(|cluster| {
        let slow_for_real = |call: &Call| {
            Reply::allow(call).after(Duration::from_millis(if call.is_real() { 2600 } else { 0 }))
        };
        let hooks = [
            Hook::new("closed").answer(fails_real_calls),
            Hook::new("open").answer(fails_real_calls).fail_open().mutating(),
            Hook::new("denies").answer(Reply::deny),
            Hook::new("once").answer(fails_real_calls),
            Hook::new("long-ago").answer(fails_real_calls),
            Hook::new("slow").answer(slow_for_real).timeout(3).fail_open(),
        ];
        let [closed, open, denies, once, long_ago, slow] = hooks.map(|hook| hook.install(cluster));
        (0..10).for_each(|_| assert!(long_ago.write().call_failed()));
        let serve = cluster.serve(&["--via", "direct", "--interval", "1s"]);
        let entry = |hook: &Staged| webhook(&serve.report(), &hook.name).clone();

        wait_until("real latency is noticed", || {
            side_by_side(0..5, |_| slow.write());
            codes(&entry(&slow)).contains(&"latency-near-timeout")
        });
        assert!(once.write().call_failed());
        wait_until("failing calls are noticed", || {
            assert!(
                closed.write().call_failed()
                    && open.write().admitted()
                    && !denies.write().admitted()
            );
            [&closed, &open]
                .iter()
                .all(|hook| Failing("real-calls-failing").describes(&entry(hook)))
        });
        assert_eq!(serve.get("/gate?namespace=closed").status, 503);
        assert_eq!(serve.get("/gate?namespace=open").status, 200);
        assert_eq!(entry(&once)["status"], "healthy");
        Healthy.expect(&serve.report(), "denies");
        Healthy.expect(&serve.report(), "long-ago");

        // Once a fault that the probes saw is fixed, its failed calls no longer count.
        denies.set_answer(|_| Reply::text(404, ""));
        serve.wait_for("denies", Failing("path-not-found"));
        (0..10).for_each(|_| assert!(denies.write().call_failed()));
        denies.set_answer(Reply::allow);
        wait_until("the probe passes", || entry(&denies)["backends"][0]["status"] == "healthy");
        assert_eq!(entry(&denies)["status"], "healthy");

        serve.wait_for("closed", Healthy);
    });
}
