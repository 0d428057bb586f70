//! A real Prometheus with the shipped configuration and rules, only quicker.

use super::shipped;
use crate::harness::{http::Client, *};

/// The rules' own times are tested by promtool.
const SHORTER_TIMES: [(&str, &str); 5] = [
    ("for: 1m", "for: 2s"),
    ("for: 5m", "for: 10s"),
    ("[150s]", "[10s]"),
    ("[5m:10s]", "[30s:1s]"),
    ("[15m:10s]", "[90s:1s]"),
];

pub struct Prometheus {
    client: Client,
    _process: Process,
}

impl Prometheus {
    /// Scrapes each replica with the `cluster` label beside it, which may be empty. Debian builds
    /// Prometheus without Kubernetes discovery, so the targets get the labels that it would add.
    pub fn start(cluster: &Cluster, targets: &[(&str, &Serve)]) -> Self {
        let scrape = json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]});
        cluster.mount_token("default", &cluster.account("prometheus", &[scrape]).token);
        let rules = SHORTER_TIMES.iter().fold(shipped("alerts.yaml"), |rules, (long, short)| {
            assert!(rules.contains(long), "{long}");
            rules.replace(long, short)
        });
        file("alerts.yaml", rules);

        let given = targets.iter().map(|(cluster, serve)| {
            json!({"targets": [serve.tls_address], "labels": {
                "cluster": cluster,
                "__meta_kubernetes_pod_label_app_kubernetes_io_name": "admitwatch",
                "__meta_kubernetes_pod_container_port_name": "https",
            }})
        });
        let mut config: Value = serde_saphyr::from_str(&shipped("prometheus.yaml")).unwrap();
        config["global"] = json!({"scrape_interval": "2s", "evaluation_interval": "1s"});
        merge(
            &mut config["scrape_configs"][0],
            json!({"kubernetes_sd_configs": null, "static_configs": Vec::from_iter(given)}),
        );
        let config = file("prometheus.yaml", config.to_string());

        let client = Client::plain(free_address());
        let args = ["--config.file", &config, "--web.listen-address", &client.address];
        let program = Program::new("prometheus", &args).args(["--storage.tsdb.path=samples"]);
        let prometheus = Self { _process: program.current_dir(scratch()).spawn(), client };
        wait_until("Prometheus is ready", || prometheus.client.is_ok("/-/ready"));
        wait_until("every replica is scraped, and the rules have seen that", || {
            prometheus.query("admitwatch_report_stale == 0").len() == targets.len()
                && !prometheus.query("webhook:admitwatch_webhook_status:max").is_empty()
                && prometheus.query(r#"ALERTS{alertname="AdmitwatchAbsent"}"#).is_empty()
        });
        prometheus
    }

    pub fn query(&self, expression: &str) -> Vec<Value> {
        let encoded: String = form_urlencoded::byte_serialize(expression.as_bytes()).collect();
        self.list(&format!("/api/v1/query?query={encoded}"), "result")
    }

    /// The firing alerts, with their labels, their annotations and their time `activeAt`.
    pub fn firing(&self) -> Vec<Value> {
        let mut alerts = self.list("/api/v1/alerts", "alerts");
        alerts.retain(|alert| alert["state"] == "firing");
        alerts
    }

    /// The values of a label among the series that match, as a variable of Grafana gets them.
    pub fn label_values(&self, label: &str, selector: &str) -> Vec<String> {
        let series = self.query(&format!("group by ({label}) ({selector})"));
        let values = series.iter().filter_map(|series| series["metric"][label].as_str());
        let mut values: Vec<_> = values.map(str::to_owned).collect();
        values.sort();
        values
    }

    fn list(&self, path: &str, field: &str) -> Vec<Value> {
        self.client.get(path).expect_success().json()["data"][field].as_array().unwrap().clone()
    }
}
