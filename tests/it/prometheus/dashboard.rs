//! The dashboard's queries, run by a real Prometheus that scrapes two clusters.

use super::{add_webhooks, apply_bypass, not_found, server::Prometheus, shipped};
use crate::harness::*;

/// What the variables hold while "All" is chosen.
const ALL: &str = ".*";

struct Dashboard<'a> {
    json: Value,
    prometheus: &'a Prometheus,
}

impl Dashboard<'_> {
    fn panels(&self) -> impl Iterator<Item = &Value> {
        self.json["panels"].as_array().unwrap().iter()
    }

    fn query(&self, title: &str, cluster: &str, webhook: &str) -> Vec<Value> {
        let panel = self.panels().find(|panel| panel["title"] == title).unwrap();
        let expression = panel["targets"][0]["expr"].as_str().unwrap();
        self.prometheus.query(&expression.replace("$cluster", cluster).replace("$webhook", webhook))
    }

    /// Each row of a panel as "LABEL'S VALUE=NUMBER", in order.
    fn rows(&self, title: &str, (cluster, webhook): (&str, &str), label: &str) -> Vec<String> {
        let row = |row: &Value| {
            let [name, number] = [&row["metric"][label], &row["value"][1]].map(Value::as_str);
            format!("{}={}", name.unwrap(), number.unwrap())
        };
        let mut rows: Vec<_> = self.query(title, cluster, webhook).iter().map(row).collect();
        rows.sort();
        rows
    }

    fn choices(&self, variable: &str, cluster: &str) -> Vec<String> {
        let mut variables = self.json["templating"]["list"].as_array().unwrap().iter();
        let query = variables.find(|v| v["name"] == variable).unwrap()["query"].as_str().unwrap();
        let arguments = query.strip_prefix("label_values(").unwrap().strip_suffix(')').unwrap();
        let (selector, label) = arguments.rsplit_once(", ").unwrap();
        self.prometheus.label_values(label, &selector.replace("$cluster", cluster))
    }
}

#[test]
fn every_panel_has_data_follows_the_cluster_and_counts_a_pod_once() {
    if !require("prometheus") {
        return;
    }
    with_cluster(|cluster| {
        let pods = [Pod::default(), Pod::default(), Pod::default().not_ready()];
        let policy = Hook::new("policy").pods(pods).answer(not_found).install(cluster);
        add_webhooks(cluster, &policy, "policy-more", 2);
        let mesh = Hook::new("mesh").answer(not_found).install(cluster);
        apply_bypass(cluster, &mesh);
        let working = Hook::new("working").install(cluster);

        let serve =
            |more: &[&str]| cluster.serve(&[&["--via=direct", "--interval=1s"], more].concat());
        // The replica of "west" stands for a cluster that has only the working webhook.
        let west = serve(&["--ignore=policy", "--ignore=policy-more", "--ignore=mesh"]);
        let [a, b] = [(); 2].map(|()| serve(&[]));
        let prometheus = Prometheus::start(cluster, &[("east", &a), ("east", &b), ("west", &west)]);
        let json = serde_json::from_str(&shipped("dashboard.json")).unwrap();
        let dashboard = Dashboard { json, prometheus: &prometheus };

        for title in dashboard.panels().map(|panel| panel["title"].as_str().unwrap()) {
            wait_until(&format!("the panel {title} has data"), || {
                assert!(working.write().admitted() && mesh.write().admitted());
                dashboard.query(title, ALL, ALL).iter().any(|series| series["value"][1] != "NaN")
            });
            assert_eq!(dashboard.query(title, "north", ALL), [] as [Value; 0], "{title}");
        }
        assert_eq!(dashboard.choices("cluster", ALL), ["east", "west"]);
        assert_eq!(dashboard.choices("webhook", "west"), ["working.example.com"]);

        let causes = |chosen| dashboard.rows("Causes", chosen, "backend_namespace");
        assert_eq!(causes((ALL, ALL)), ["mesh-system=2", "policy-system=1"]);
        assert_eq!(causes(("east", "mesh.example.com")), ["mesh-system=2"]);
        assert_eq!(causes(("west", ALL)), [""; 0]);

        assert_eq!(
            dashboard.rows("Replicas by status", ("east", ALL), "status"),
            ["degraded=0", "failing=3", "healthy=1", "unknown=0", "unready=1"]
        );
        let failed = dashboard.query("Real calls that fail", "east", ALL);
        let [failed] = &failed[..] else { panic!("{failed:#?}") };
        let labels = &failed["metric"];
        assert_eq!([&labels["webhook"], &labels["outcome"]], ["mesh.example.com", "failed_open"]);
    });
}
