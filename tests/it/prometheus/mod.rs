//! The scrape, the alerts and the dashboard, read by a real Prometheus.

mod alerts;
mod dashboard;
mod server;

use std::fs;

use crate::harness::*;

const MONITORING: &str = "manifests/monitoring";
const RULE_TESTS: [&str; 3] = ["blockers.test.yaml", "alerts.test.yaml", "causes.test.yaml"];

fn shipped(name: &str) -> String {
    fs::read_to_string(format!("{MONITORING}/{name}")).unwrap()
}

fn not_found(_: &Call) -> Reply {
    Reply::text(404, "not here")
}

/// Adds a configuration with `count` more webhooks on the same Service, as operators have.
fn add_webhooks(cluster: &Cluster, hook: &Staged, configuration: &str, count: usize) -> Value {
    let webhooks = (0..count).map(|number| {
        let mut webhook = hook.configuration["webhooks"][0].clone();
        webhook["name"] = json!(format!("{configuration}-{number}.example.com"));
        webhook
    });
    let mut copy = hook.configuration.clone();
    merge(
        &mut copy,
        json!({"metadata": {"name": configuration}, "webhooks": Vec::from_iter(webhooks)}),
    );
    cluster.create(&copy)
}

fn apply_bypass(cluster: &Cluster, hook: &Staged) {
    let report = cluster.check(&["--via=direct", &hook.name]);
    cluster.paste(report["causes"][0]["wayOut"]["patch"].as_str().unwrap()).expect_status(0);
    wait_until("writes pass", || hook.write().admitted());
}

#[test]
fn the_alerts_pass_their_unit_tests() {
    if require("promtool") {
        let files = RULE_TESTS.map(|name| format!("{MONITORING}/{name}"));
        Program::new("promtool", &["test", "rules"]).args(files).run().expect_status(0);
    }
}

/// kustomize cannot include a file in an object, so its PrometheusRule is made from the alerts.
#[test]
fn the_operators_rule_is_made_from_the_alerts() {
    let path = "manifests/components/prometheus-operator/prometheus-rule.yaml";
    let committed = fs::read_to_string(path).unwrap();
    let (head, _) = committed.split_once("\nspec:\n").unwrap();
    let made = format!("{head}\nspec:\n{}", textwrap::indent(&shipped("alerts.yaml"), "  "));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, made).unwrap();
    } else {
        assert!(committed == made, "{path} is out of date: its first line says how to make it");
    }
}

#[test]
fn every_alert_is_tested_and_documented() {
    let alerts: Value = serde_saphyr::from_str(&shipped("alerts.yaml")).unwrap();
    let (docs, tests) =
        (fs::read_to_string("docs/metrics.md").unwrap(), RULE_TESTS.map(shipped).concat());
    for rule in alerts["groups"][0]["rules"].as_array().unwrap() {
        let Some(name) = rule["alert"].as_str() else { continue };
        let link = format!("docs/metrics.md#{}", name.to_lowercase());
        assert_eq!(rule["annotations"]["runbook_url"], link);
        assert!(rule["annotations"]["description"].is_string(), "{name}");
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
        let more = add_webhooks(cluster, &broken, "broken-too", 2);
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
        let of_working = scrape.lines().filter(|line| line.contains(r#"configuration="working""#));
        assert_eq!(of_working.filter(|line| !line.contains("_finding{")).count(), 25, "{scrape}");
        let causes: Vec<_> =
            scrape.lines().filter(|line| line.starts_with("admitwatch_cause{")).collect();
        let backend = r#"backend_namespace="broken-system",backend_service="webhook""#;
        let cause = r#"code="path-not-found",failure_policy="Fail""#;
        assert_eq!(causes, [format!("admitwatch_cause{{{backend},{cause}}} 1")]);
        for overwritten in ["namespace", "service", "pod", "job"] {
            assert!(
                ["{", ","]
                    .iter()
                    .all(|before| !scrape.contains(&format!("{before}{overwritten}=")))
            );
        }

        cluster.delete(&broken.configuration);
        cluster.delete(&more);
        wait_until("its series are gone", || !serve.get("/metrics").text().contains("broken"));
    });
}

#[test]
fn long_names_and_many_configurations_give_short_labels_and_no_duplicate_series() {
    with_cluster(|cluster| {
        let hook = Hook::new("gone").without_service().install(cluster);
        let mut twin = hook.configuration.clone();
        for (name, last_letter) in [("twin-a", "a"), ("twin-b", "b")] {
            twin["metadata"]["name"] = json!(name);
            twin["webhooks"][0]["clientConfig"]["service"]["name"] =
                json!("line\n".repeat(200) + last_letter);
            cluster.create(&twin);
        }
        for number in 0..4 {
            add_webhooks(cluster, &hook, &format!("more-{number}"), 1);
        }

        let scrape = cluster.serve(&["--via=direct"]).get("/metrics").text();
        let series_of = |name| Vec::from_iter(scrape.lines().filter(|line| line.starts_with(name)));
        assert_eq!(series_of("admitwatch_cause{").len(), 2, "{scrape}");
        assert!(scrape.lines().all(|line| line.len() < 600), "{scrape}");
        let ranks = series_of("admitwatch_cause_rank{");
        let of_many = ranks.iter().find(|line| line.contains(r#"backend_service="webhook""#));
        assert!(of_many.unwrap().contains(r#"command="admitwatch check"}"#), "{scrape}");
    });
}
