//! The Helm chart, compared with the kustomize base and installed by Helm 3 and Helm 4.

use std::collections::BTreeMap;

use super::*;

const CHART: &str = "manifests/chart";
/// Each part of the chart, and the kustomize component that does the same.
const PARTS: [(&str, &str); 6] = [
    ("apiServerPath", "api-server-path"),
    ("networkPolicy", "network-policy"),
    ("serviceMonitor", "prometheus-operator"),
    ("prometheusRule", "prometheus-operator"),
    ("dashboard", "dashboard"),
    ("certManager", "cert-manager"),
];

fn every_part() -> [String; 6] {
    PARTS.map(|(part, _)| format!("--set={part}.enabled=true"))
}

fn template(release: &str, namespace: &str) -> Program {
    Program::new("helm", &["template", release, CHART, "--namespace", namespace])
}

/// By `KIND/NAME`.
fn objects(program: Program) -> BTreeMap<String, Value> {
    let documents = serde_saphyr::from_multiple::<Value>(&program.run().expect_status(0).stdout);
    let name = |it: &Value| format!("{}/{}", it["kind"], it["metadata"]["name"]).replace('"', "");
    documents.unwrap().into_iter().map(|object| (name(&object), object)).collect()
}

/// Removes what the chart means to do differently: its own labels, the user id, the pull policy, and
/// the callers that its NetworkPolicy admits.
fn comparable(value: &mut Value) {
    let different = [
        "labels",
        "app.kubernetes.io/instance",
        "runAsUser",
        "runAsGroup",
        "imagePullPolicy",
        "from",
    ];
    match value {
        Value::Object(map) => {
            map.retain(|key, _| !different.contains(&key.as_str()));
            map.values_mut().for_each(comparable);
        }
        Value::Array(entries) => entries.iter_mut().for_each(comparable),
        _ => {}
    }
}

#[test]
fn it_gives_the_objects_of_the_kustomize_base_and_its_components() {
    if !["helm", "kubectl"].into_iter().all(require) {
        return;
    }
    isolated(|| {
        let mut components = PARTS.map(|(_, component)| component).to_vec();
        components.dedup();
        for (flags, components) in [(&[][..], &[][..]), (&every_part(), &components)] {
            let mut ours = objects(template("admitwatch", "admitwatch").args(flags));
            let mut base = objects(Program::new("kubectl", &["kustomize", &overlay(components)]));
            base.remove("Namespace/admitwatch");
            if let Some(rule) = base.get("PrometheusRule/admitwatch") {
                assert_eq!(ours["PrometheusRule/admitwatch"]["spec"], rule["spec"]);
            }
            assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(base.keys()));
            for (ours, base) in ours.values_mut().zip(base.values_mut()) {
                comparable(ours);
                comparable(base);
                assert_eq!(ours, base);
            }
        }
    });
}

#[test]
fn each_value_arrives_and_a_misspelt_one_is_refused() {
    if !require("helm") {
        return;
    }
    let values = json!({
        "image": {"repository": "registry.example.com/aw", "tag": 20260102},
        "imagePullSecrets": [{"name": "registry"}], "replicas": 3, "priorityClassName": "high",
        "resources": {"limits": {"memory": "1Gi", "cpu": null}}, "certManager": null,
        "apiServerPath": {"enabled": true, "namespaces": ["mesh"]}, "nodeSelector": {"spot": false},
        "podLabels": {"tier": 1, "app.kubernetes.io/name": "other"}, "podAnnotations": {"a": "{{ b }}"},
        "affinity": {"nodeAffinity": {}}, "tolerations": [{"operator": "Exists"}],
        "prometheusRule": {"enabled": true, "runbookBaseUrl": "https://example.com/admitwatch/"},
        "dashboard": {"enabled": true, "labels": {"grafana_dashboard": "yes"}},
    });
    let render = |flags: &[&str]| {
        objects(template("a", "b").args(["-f", "-"]).args(flags).stdin(values.to_string()))
    };
    let all = render(&[]);
    let spec = &all["Deployment/a-admitwatch"]["spec"];
    let (pod, metadata) = (&spec["template"]["spec"], &spec["template"]["metadata"]);
    assert_eq!(spec["replicas"], 3);
    for field in ["imagePullSecrets", "priorityClassName", "affinity", "tolerations"] {
        assert_eq!(pod[field], values[field], "{field}");
    }
    assert_eq!(pod["nodeSelector"], json!({"kubernetes.io/os": "linux", "spot": "false"}));
    assert_eq!(pod["containers"][0]["image"], "registry.example.com/aw:20260102");
    assert_eq!(pod["containers"][0]["resources"]["limits"], json!({"memory": "1Gi"}));
    assert_eq!(all["RoleBinding/a-admitwatch-api-server-path"]["metadata"]["namespace"], "mesh");
    assert!(!all.contains_key("ClusterRoleBinding/a-admitwatch-api-server-path"));
    assert_eq!(metadata["annotations"], values["podAnnotations"]);
    assert_eq!(metadata["labels"]["tier"], "1");
    assert_eq!(metadata["labels"]["app.kubernetes.io/name"], "admitwatch");
    assert!(!pod.to_string().contains("runAsUser"));
    let labels = &all["ConfigMap/a-admitwatch-dashboard"]["metadata"]["labels"];
    assert_eq!(labels["grafana_dashboard"], "yes");
    let rules = all["PrometheusRule/a-admitwatch"].to_string();
    let links = rules.matches(r#""runbook_url":"https://example.com/admitwatch/docs/"#);
    assert_eq!(links.count(), rules.matches(r#""alert":"#).count());

    let digest = format!("sha256:{}", "0".repeat(64));
    let pinned = render(&["--set", &format!("image.digest={digest}")])["Deployment/a-admitwatch"]
        .to_string();
    assert!(pinned.contains(&format!("\"registry.example.com/aw@{digest}\"")));

    for typo in [
        "replica=1",
        "image.tags=1",
        "dashboard.enable=true",
        "resources.limit.cpu=1",
        "image.repository=a/b:1",
    ] {
        let run = template("a", "b").args(["--set", typo]).run().expect_status(1);
        assert!(run.stderr.contains("schema"), "{run}");
    }
}

#[test]
fn both_helms_install_it_under_any_name_and_a_later_flag_overrides_the_charts() {
    if !["helm", "helm3"].into_iter().all(require) {
        return;
    }
    with_cluster(|cluster| {
        let install = |helm: &str, release: &str, namespace: &str| {
            let words =
                ["upgrade", "--install", release, CHART, "--create-namespace", "-n", namespace];
            cluster.program(helm, &words)
        };
        let longest = "x".repeat(53);
        let releases = [("helm", "1.a", "2024"), ("helm3", &longest, "yes")];
        for (helm, release, namespace) in releases {
            cluster.program(helm, &["lint", "--strict", CHART]).run().expect_status(0);
            install(helm, release, namespace).run().expect_status(0);
        }
        define_operators_kinds(cluster);
        for (helm, release, namespace) in releases {
            install(helm, release, namespace).args(every_part()).run().expect_status(0);
        }

        let _working = install_off_8443(cluster, "working", Pod::default());
        let flags = ["--set=extraArgs={--log-format=text,--ignore=a,--ignore=working}"];
        install("helm", "admitwatch", "admitwatch").args(flags).run().expect_status(0);
        let _broken = Hook::new("a").pods([]).without_service().install(cluster);
        let _other = Hook::new("other").pods([]).install(cluster);
        let (serve, plain) = start_as_pod(cluster);
        let report = plain.get("/report").json();
        assert_eq!(
            report["webhooks"].as_array().unwrap().len(),
            1,
            "a list flag adds up: {report:#}"
        );
        wait_until("it has logged", || serve.stderr().contains("other.example.com"));
        assert!(!serve.stderr().starts_with('{'), "{}", serve.stderr());
    });
}
