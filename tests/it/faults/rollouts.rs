//! Routine changes, done properly, never close the gate.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use crate::harness::{Verdict::*, *};

/// Asks the gate every few milliseconds for as long as `work` takes.
fn assert_gate_stays_open(serve: &Serve, work: impl FnOnce() + Send) {
    thread::scope(|scope| {
        let work = scope.spawn(work);
        while !work.is_finished() {
            let gate = serve.get("/gate");
            assert_eq!(gate.status, 200, "{}", gate.text());
            thread::sleep(Duration::from_millis(5));
        }
    });
}

fn wait_for_probes(hook: &Staged) {
    let server = &hook.replicas.last().unwrap().server;
    let before = server.connections();
    wait_until("it has probed again", || server.connections() >= before + 4);
}

fn roll(cluster: &Cluster, hook: &mut Staged, old: usize) {
    hook.add_replica(Pod::default().not_ready().not_listening());
    let (old, new) = (&hook.replicas[old], hook.replicas.last().unwrap());
    new.server.restart();
    cluster.patch_status(&new.pod, json!({"conditions": readiness(true)}));
    let slices = format!("/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices", hook.namespace);
    wait_until("the new pod is an endpoint", || {
        let listed = cluster.api.get(&slices).text();
        listed.contains(&format!("\"{}\"", new.server.address.ip()))
            && !listed.contains("\"ready\":false")
    });
    // With no preStop hook, the server is gone before the endpoint controller has noticed.
    cluster.api.send("DELETE", &object_path(&old.pod), b"").unwrap().expect_success();
    old.server.stop();
    thread::sleep(Duration::from_millis(300));
    cluster.delete(&old.pod);
}

#[test]
fn rolling_pods_and_rotating_certificates() {
    with_cluster(|cluster| {
        let mut hook = Hook::new("policy").replicas(2).install(cluster);
        let [direct, laptop] =
            ["direct", "api-server"].map(|via| cluster.serve(&["--via", via, "--interval", "1s"]));
        let changes = || {
            (0..10).for_each(|old| roll(cluster, &mut hook, old));
            wait_for_probes(&hook);

            let next = Cert::ca("next");
            let trust =
                |pem: &str| hook.patch_webhook(json!({"clientConfig": {"caBundle": base64(pem)}}));
            trust(&format!("{}{}", hook.ca.pem, next.pem));
            wait_for_probes(&hook);
            for replica in &hook.replicas {
                replica.server.set_transport(&next.issue(&[&hook.host]));
            }
            trust(&next.pem);
            wait_for_probes(&hook);

            // One lost call is no outage.
            let dropped = AtomicBool::new(false);
            hook.replicas.last().unwrap().server.set_answer(move |call| {
                let first = call.method == "POST" && !dropped.swap(true, Ordering::Relaxed);
                if first { Reply::text(503, "hiccup") } else { Reply::allow(call) }
            });
            wait_for_probes(&hook);
        };
        assert_gate_stays_open(&direct, || assert_gate_stays_open(&laptop, changes));
        direct.wait_for("policy", Healthy);
        assert_eq!(webhook(&direct.report(), "policy")["backends"].as_array().unwrap().len(), 2);
        assert!(hook.write().admitted());
    });
}
