//! Benchmarks with as many webhooks as a large real cluster has, and with ten times that.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::{
    fleet::{Fleet, HANG, NAMESPACE, paced},
    harness::*,
    percent::Percent,
    scorecard::{Scorecard, cpu_seconds, peak_mib},
};

fn count(report: &Value, status: &str) -> usize {
    report["webhooks"].as_array().unwrap().iter().filter(|entry| entry["status"] == status).count()
}

pub fn hung(fleet: &Fleet, percent: Percent, card: &mut Scorecard) {
    let hangs = json!({"timeoutSeconds": 5, "clientConfig": {"service": {"path": HANG}}});
    fleet.install("hung", percent.of(200), 1, &hangs);
    let start = Instant::now();
    let run = fleet.admitwatch(&["check", "-o", "json"]).run().expect_status(1);
    card.at_most("check, with a 5 s timeout", start.elapsed().as_secs_f64(), 8.0, "s");
    assert_eq!(count(&run.json(), "failing"), percent.of(200));
}

/// Each webhook matches a namespace of its own, so that no two can share a test write. Every second
/// one fails open, and so needs the counters.
pub fn test_writes(fleet: &Fleet, percent: Percent, card: &mut Scorecard) {
    let webhooks = percent.of(100);
    let objects = (0..webhooks).flat_map(|index| {
        let name = format!("tested-{index}");
        fleet.cluster.create_namespace(&name);
        let changes = json!({
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
            "failurePolicy": if index % 2 == 0 { "Fail" } else { "Ignore" },
        });
        let stored = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": name}});
        fleet.cluster.create(&stored);
        fleet.objects(&name, 1, &changes)
    });
    fleet.create_all(&objects.collect::<Vec<_>>());
    fleet.wait_for_endpoints("tested");
    for via in ["api-server", "direct"] {
        let run =
            fleet.cluster.admitwatch(&["check", "-o", "json", "--via", via]).run().expect_status(0);
        card.at_most(&format!("check --via {via}"), run.elapsed.as_secs_f64(), 5.0, "s");
        let confirmed = run.stdout.matches(r#""confirmedBy": "test-write""#).count();
        assert_eq!((count(&run.json(), "healthy"), confirmed), (webhooks, webhooks));
    }
}

pub fn thousand(fleet: &Fleet, percent: Percent, card: &mut Scorecard) {
    fleet.cluster.create_namespace("others");
    fleet.create_all(&(0..percent.of(5000)).flat_map(unrelated_objects).collect::<Vec<_>>());
    let webhooks = percent.of(1000);
    fleet.install("scale", webhooks, 3, &json!({}));

    let api_server = fleet.cluster.api_server_process_id();
    let cores_since = |(start, cpu): (Instant, f64)| {
        (cpu_seconds(api_server) - cpu) / start.elapsed().as_secs_f64()
    };

    let (start, reviews) = (Instant::now(), fleet.reviews());
    let serve = fleet.serve("30s");
    card.at_most("first full report", start.elapsed().as_secs_f64(), 10.0, "s");
    assert_eq!(count(&serve.report(), "healthy"), webhooks);
    assert!(fleet.reviews() - reviews >= 3 * webhooks, "not every replica was asked");

    // This runs for longer than the probe interval, so every backend is probed during it.
    let probing = (Instant::now(), cpu_seconds(api_server));
    let mut answers =
        side_by_side(0..4, |_| time_gate_requests(&serve, percent.of(35 * 250))).concat();
    let cores = cores_since(probing);
    answers.sort();
    let p99 = answers[answers.len() * 99 / 100].0;
    card.at_most("/gate at 1,000 requests a second, p99", p99.as_secs_f64() * 1000.0, 5.0, "ms");
    let alarms = answers.iter().filter(|(_, status)| *status != 200).count();
    card.at_most("false alarms among them", alarms as f64, 0.0, "");

    let start = Instant::now();
    serve.get("/metrics").expect_success();
    card.note("one scrape of /metrics", start.elapsed().as_secs_f64(), "s");

    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "scale-0", "namespace": NAMESPACE},
    });
    let start = Instant::now();
    fleet.cluster.patch(&service, json!({"spec": {"ports": [{"port": 444}]}}));
    serve.wait_for_gate(503);
    card.at_most("from a broken Service to a closed gate", start.elapsed().as_secs_f64(), 1.0, "s");
    card.at_most("peak memory", peak_mib(&serve.process), 56.0, "MiB");

    // This comes last, because the API server stays busy for a while after the objects are created.
    drop(serve);
    thread::sleep(Duration::from_secs(2));
    let alone = (Instant::now(), cpu_seconds(api_server));
    thread::sleep(Duration::from_secs(percent.of(20) as u64));
    card.note("CPU of the API server without admitwatch", cores_since(alone), "cores");
    card.at_most("CPU of the API server while serve probes", cores, 0.0625, "cores");
}

/// A pod and a Service of 4 KB each, that no webhook refers to.
fn unrelated_objects(index: usize) -> [Value; 2] {
    let annotations = json!({"description": "x".repeat(4000)});
    let metadata = json!({"name": format!("other-{index}"), "namespace": "others", "annotations": annotations});
    let containers = json!({"containers": [{"name": "app", "image": "app:1"}]});
    [("Pod", containers), ("Service", json!({"clusterIP": "None"}))]
        .map(|(kind, spec)| json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}))
}

fn time_gate_requests(serve: &Serve, requests: usize) -> Vec<(Duration, u16)> {
    let mut connection = serve.http.connect().unwrap();
    let ask = |_| {
        let start = Instant::now();
        let status = connection.send("GET", "/gate", b"").unwrap().status;
        (start.elapsed(), status)
    };
    paced(requests, 250).map(ask).collect()
}
