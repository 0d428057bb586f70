//! The scrape, the alerts and the dashboard, read by a real Prometheus.

use std::fs;

use crate::harness::{http::Client, *};

const MONITORING: &str = "manifests/monitoring";

fn shipped(name: &str) -> String {
    fs::read_to_string(format!("{MONITORING}/{name}")).unwrap()
}

#[test]
fn the_alerts_pass_their_unit_tests() {
    if require("promtool") {
        let tests = format!("{MONITORING}/alerts.test.yaml");
        Program::new("promtool", &["test", "rules", &tests]).run().expect_status(0);
    }
}

#[test]
fn every_alert_is_tested_documented_and_in_the_operators_copy() {
    let alerts: Value = serde_saphyr::from_str(&shipped("alerts.yaml")).unwrap();
    let copy = fs::read_to_string("manifests/components/prometheus-operator/prometheus-rule.yaml");
    assert_eq!(serde_saphyr::from_str::<Value>(&copy.unwrap()).unwrap()["spec"], alerts);

    let (docs, tests) =
        (fs::read_to_string("docs/metrics.md").unwrap(), shipped("alerts.test.yaml"));
    for rule in alerts["groups"][0]["rules"].as_array().unwrap() {
        let Some(name) = rule["alert"].as_str() else { continue };
        let link = format!("docs/metrics.md#{}", name.to_lowercase());
        assert_eq!(rule["annotations"]["runbook_url"], link);
        assert!(docs.contains(&format!("\n### {name}\n")) && tests.contains(&link), "{name}");
    }
}

#[test]
fn the_scrape_is_clean_and_series_vanish_with_their_webhook() {
    if !require("promtool") {
        return;
    }
    with_cluster(|cluster| {
        let _working = Hook::new("working").replicas(2).timeout(7).install(cluster);
        let broken =
            Hook::new("broken").replicas(2).answer(|_| Reply::text(404, "")).install(cluster);
        let serve = cluster.serve(&["--auth=none", "--via=direct", "--interval=1h"]);
        let scrape = serve.get("/metrics").text();
        Program::new("promtool", &["check", "metrics"]).stdin(&scrape).run().expect_status(0);

        for (name, hook, more, value) in [
            ("webhook_status", "working", r#",status="healthy",failure_policy="Fail""#, 1),
            ("webhook_status", "broken", r#",status="healthy",failure_policy="Fail""#, 0),
            ("webhook_finding", "broken", r#",code="path-not-found",severity="error""#, 1),
            ("webhook_timeout_seconds", "working", "", 7),
            ("webhook_backends", "broken", r#",status="failing""#, 2),
            ("probe_duration_seconds_count", "working", "", 2),
            ("probe_duration_seconds_bucket", "working", r#",le="30""#, 2),
        ] {
            let id =
                format!(r#"kind="validating",configuration="{hook}",webhook="{hook}.example.com""#);
            let line = format!("\nadmitwatch_{name}{{{id}{more}}} {value}\n");
            assert_eq!(scrape.matches(&line).count(), 1, "{line}{scrape}");
        }
        cluster.delete(&broken.configuration);
        wait_until("its series are gone", || !serve.get("/metrics").text().contains("broken"));
    });
}

/// With the shipped configuration and rules, only quicker. Debian builds Prometheus without
/// Kubernetes discovery, so the targets are given, with the labels that it would add.
fn start_prometheus(cluster: &Cluster, targets: &[&str]) -> (Process, Client) {
    let scrape = json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]});
    cluster.mount_token("default", &cluster.account("prometheus", &[scrape]).token);
    file("alerts.yaml", shipped("alerts.yaml").replace("for: 1m", "for: 2s"));
    let mut config: Value = serde_saphyr::from_str(&shipped("prometheus.yaml")).unwrap();
    config["global"] = json!({"scrape_interval": "2s", "evaluation_interval": "1s"});
    let labels = json!({
        "__meta_kubernetes_pod_label_app_kubernetes_io_name": "admitwatch",
        "__meta_kubernetes_pod_container_port_name": "https",
    });
    let given = json!([{"targets": targets, "labels": labels}]);
    merge(
        &mut config["scrape_configs"][0],
        json!({"kubernetes_sd_configs": null, "static_configs": given}),
    );
    let config = file("prometheus.yaml", config.to_string());
    let client = Client::plain(free_address());
    let args = ["--config.file", &config, "--web.listen-address", &client.address];
    let program = Program::new("prometheus", &args).args(["--storage.tsdb.path=samples"]);
    let process = program.current_dir(scratch()).spawn();
    wait_until("Prometheus is ready", || client.is_ok("/-/ready"));
    (process, client)
}

#[test]
fn prometheus_scrapes_two_replicas_pages_once_and_fills_the_dashboard() {
    if !require("prometheus") {
        return;
    }
    with_cluster(|cluster| {
        let hook = Hook::new("policy").install(cluster);
        let [a, b] = [(); 2].map(|()| cluster.serve(&["--via=direct", "--interval=1s"]));
        let (_prometheus, client) = start_prometheus(cluster, &[&a.tls_address, &b.tls_address]);
        let query = |expression: &str| {
            let encoded: String = form_urlencoded::byte_serialize(expression.as_bytes()).collect();
            let answer = client.get(&format!("/api/v1/query?query={encoded}")).expect_success();
            answer.json()["data"]["result"].as_array().unwrap().clone()
        };
        wait_until("both are scraped", || query("admitwatch_gate_open == 1").len() == 2);
        let firing = || query(r#"ALERTS{alertstate="firing"}"#);
        assert_eq!(firing(), [] as [Value; 0]);

        hook.set_answer(|_| Reply::text(404, "not here"));
        assert!(hook.write().call_failed());
        wait_until("both see it", || query("admitwatch_gate_open == 0").len() == 2);
        let alerts = wait_for("an alert fires", || Some(firing()).filter(|all| !all.is_empty()));
        let [alert] = &alerts[..] else { panic!("{alerts:?}") };
        assert_eq!(alert["metric"]["alertname"], "AdmitwatchWebhookDown");
        assert_eq!(alert["metric"]["webhook"], "policy.example.com");

        let dashboard: Value = serde_json::from_str(&shipped("dashboard.json")).unwrap();
        for panel in dashboard["panels"].as_array().unwrap() {
            let expression =
                panel["targets"][0]["expr"].as_str().unwrap().replace("$webhook", ".*");
            let numbers = |series: &Value| series["value"][1] != "NaN";
            wait_until(&format!("{expression} has data"), || {
                query(&expression).iter().any(numbers)
            });
        }
    });
}
