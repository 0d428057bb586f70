//! Waiting for an API server that asks for it.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use super::*;

/// The times at which each method and target has arrived.
type Arrivals = Arc<Mutex<HashMap<String, Vec<Instant>>>>;

/// A gateway that refuses each request with `status`, for as long after its first arrival as
/// `busy_for` says. Gives a kubeconfig for it too.
fn busy_gateway(
    cluster: &Cluster,
    status: u16,
    busy_for: fn(&Call) -> Duration,
) -> (Server, String, Arrivals) {
    let (server, arrivals) = (gateway(cluster, Transport::Plain, ""), Arrivals::default());
    let (api, seen) = (cluster.api.clone(), arrivals.clone());
    server.set_answer(move |call| {
        let first = {
            let mut seen = seen.lock().unwrap();
            let times = seen.entry(format!("{} {}", call.method, call.target)).or_default();
            times.push(Instant::now());
            times[0]
        };
        if first.elapsed() < busy_for(call) {
            return Reply::text(status, "busy").header("Retry-After", "1");
        }
        pass_on(&api, call, &call.target)
    });
    let address = json!({"server": format!("http://{}", server.address)});
    (server, cluster.kubeconfig_with("busy", address, json!({})), arrivals)
}

fn for_seconds(seconds: u64, is_busy: bool) -> Duration {
    Duration::from_secs(if is_busy { seconds } else { 0 })
}

#[test]
fn five_seconds_of_refusals_lose_nothing() {
    with_cluster(|cluster| {
        let _hook = Hook::new("dead").replicas(0).install(cluster);
        let (_server, kubeconfig, arrivals) = busy_gateway(cluster, 429, |call| {
            for_seconds(5, call.path() == "/version" || call.path().ends_with("/endpointslices"))
        });
        let report = cluster.check(&["--kubeconfig", &kubeconfig]);
        Verdict::Failing("no-endpoints").expect(&report, "dead");
        let times = arrivals.lock().unwrap()["GET /version"].clone();
        assert!(times[1] - times[0] >= Duration::from_secs(1), "{times:?}");

        let (_server, kubeconfig, _) =
            busy_gateway(cluster, 503, |call| for_seconds(1, call.method == "GET"));
        let report = cluster.check(&["--kubeconfig", &kubeconfig]);
        Verdict::Failing("no-endpoints").expect(&report, "dead");
    });
}

#[test]
fn dry_runs_and_port_forwards_are_repeated() {
    with_cluster(|cluster| {
        let (_server, kubeconfig, arrivals) = busy_gateway(cluster, 429, |call| {
            for_seconds(3, call.method != "GET" || call.path().ends_with("/portforward"))
        });
        let tries = |part: &str| {
            let arrivals = arrivals.lock().unwrap();
            arrivals.iter().find(|(request, _)| request.contains(part)).unwrap().1.len()
        };
        let preflight = cluster.admitwatch(&["preflight", "-f", "-", "--kubeconfig", &kubeconfig]);
        let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
        preflight.stdin(object).run().expect_status(0);
        assert!((2..=4).contains(&tries("dryRun=All")));

        let _hook = Hook::new("policy").timeout(10).install(cluster);
        cluster.check(&["--kubeconfig", &kubeconfig]);
        assert!(tries("/portforward") > 1);
    });
}

#[test]
fn a_probe_through_a_busy_api_server_is_repeated() {
    with_cluster(|cluster| {
        let _hook = Hook::new("dead").pods([Pod::default().not_listening()]).install(cluster);
        let (_server, kubeconfig, _) =
            busy_gateway(cluster, 429, |call| for_seconds(5, call.path().contains("/proxy/")));
        let report = cluster.check(&["--test-write=never", "--kubeconfig", &kubeconfig]);
        Verdict::Failing("connection-refused").expect(&report, "dead");
    });
}

#[test]
fn a_lasting_fault_that_hides_a_fail_closed_webhook_is_exit_2() {
    with_cluster(|cluster| {
        let _closed = Hook::new("closed").replicas(0).install(cluster);
        let _open = Hook::new("open").replicas(0).fail_open().install(cluster);
        let check = |kubeconfig: &str, name| {
            cluster.admitwatch(&[
                "check",
                "--test-write=never",
                "-o",
                "json",
                "--kubeconfig",
                kubeconfig,
                name,
            ])
        };
        let (_server, kubeconfig, _) = busy_gateway(cluster, 429, |call| {
            for_seconds(3600, call.path().ends_with("/endpointslices"))
        });
        let [closed, open] = ["closed", "open"].map(|name| check(&kubeconfig, name).spawn());
        let serve = cluster.serve(&["--kubeconfig", &kubeconfig]);
        assert_eq!(serve.get("/gate").status, 503);
        let run = closed.wait().expect_status(2);
        assert!(
            run.json()["gate"] == "closed" && run.stderr.contains("closed.example.com"),
            "{run}"
        );
        open.wait().expect_status(0);

        let (_server, kubeconfig, _) = busy_gateway(cluster, 429, |call| {
            for_seconds(3600, call.path().ends_with("/customresourcedefinitions"))
        });
        let [closed, open] = ["closed", "open"].map(|name| check(&kubeconfig, name).spawn());
        closed.wait().expect_status(1);
        assert!(
            open.wait().expect_status(2).stderr.contains("Conversion webhooks were not checked")
        );
    });
}

#[test]
fn a_test_write_that_a_busy_api_server_refuses_is_exit_2() {
    with_cluster(|cluster| {
        let _hook = Hook::new("policy").install(cluster);
        let (_server, kubeconfig, _) =
            busy_gateway(cluster, 503, |call| for_seconds(600, call.target.contains("dryRun=All")));
        let check = cluster.admitwatch(&["check", "--via", "direct", "--kubeconfig", &kubeconfig]);
        check.run().expect_status(2);
    });
}

#[test]
fn a_refused_heartbeat_makes_serve_list_nothing_again() {
    static IS_BUSY: AtomicBool = AtomicBool::new(false);
    with_cluster(|cluster| {
        let _hook = Hook::new("policy").install(cluster);
        let (_server, kubeconfig, arrivals) = busy_gateway(cluster, 429, |call| {
            for_seconds(3600, call.path() == "/version" && IS_BUSY.load(Ordering::Relaxed))
        });
        let count = |request: &str| arrivals.lock().unwrap().get(request).map_or(0, Vec::len);
        let serve = cluster.serve(&["--interval=1s", "--via=direct", "--kubeconfig", &kubeconfig]);
        let (discoveries, heartbeats) = (count("GET /apis"), count("GET /version"));
        assert!(discoveries > 0);
        IS_BUSY.store(true, Ordering::Relaxed);
        wait_until("five heartbeats are refused", || count("GET /version") >= heartbeats + 5);
        assert_eq!((serve.get("/gate").status, count("GET /apis")), (200, discoveries));
    });
}
