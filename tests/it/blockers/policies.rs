//! The verdict on each admission policy agrees with a real write.

use super::{
    ADMISSION, check, config_map, explain, named, needing, policy_and_binding, with_controllers,
    workload,
};
use crate::harness::*;

/// The API server compiles its policies once a second. This installs one more, and waits for that.
fn wait_for_policies(cluster: &Cluster, marker: &str) {
    cluster.create_namespace(marker);
    for object in
        policy_and_binding(marker, json!({"validations": [{"expression": "false"}]}), json!({}))
    {
        cluster.create(&object);
    }
    wait_until("the policies are in force", || !cluster.write_in(marker).admitted());
}

fn merged(mut base: Value, changes: Value) -> Value {
    merge(&mut base, changes);
    base
}

#[test]
fn one_that_cannot_be_evaluated_closes_the_gate_for_the_writes_that_it_refuses() {
    with_cluster(|cluster| {
        if cluster.minor_version() < 30 {
            return;
        }
        cluster.create(&config_map("default", "there"));
        let (with_kind, lost) = needing("lost");
        let but = |changes| merged(lost.clone(), changes);
        let expression = |source: &str| json!({"validations": [{"expression": source}]});
        let no_such_key = expression("object.metadata.labels['team'] != ''");
        let in_own_namespace = json!({"paramRef": {"name": "stored", "namespace": null}});
        // The name, the two specs, the status, and whether a real write fails for it.
        let cases = [
            ("plain", json!({}), json!({}), "healthy", false),
            ("present", with_kind.clone(), needing("there").1, "healthy", false),
            (
                "optional",
                with_kind.clone(),
                but(json!({"paramRef": {"parameterNotFoundAction": "Allow"}})),
                "healthy",
                false,
            ),
            ("own-namespace", with_kind.clone(), but(in_own_namespace), "healthy", false),
            ("lost", with_kind.clone(), lost.clone(), "failing", true),
            (
                "only-warns",
                with_kind.clone(),
                but(json!({"validationActions": ["Warn"]})),
                "failing",
                true,
            ),
            (
                "fails-open",
                merged(with_kind.clone(), json!({"failurePolicy": "Ignore"})),
                lost.clone(),
                "failing",
                false,
            ),
            (
                "by-label",
                with_kind.clone(),
                but(json!({"paramRef": {"name": null, "selector": {"matchLabels": {"a": "b"}}}})),
                "failing",
                true,
            ),
            (
                "elsewhere",
                with_kind.clone(),
                but(json!({"paramRef": {"name": "there", "namespace": null}})),
                "failing",
                true,
            ),
            (
                "cluster-kind",
                json!({"paramKind": {"apiVersion": "v1", "kind": "Namespace"}}),
                needing("default").1,
                "failing",
                true,
            ),
            ("no-such-key", no_such_key.clone(), json!({}), "degraded", true),
            ("only-audits", no_such_key, json!({"validationActions": ["Audit"]}), "healthy", false),
            (
                "no-reference",
                merged(with_kind, expression("params.data.a == 'b'")),
                json!({}),
                "degraded",
                true,
            ),
            ("no-policy", json!({}), json!({"policyName": "gone"}), "unknown", false),
        ];
        for (name, of_policy, of_binding, ..) in cases.clone() {
            cluster.create_namespace(name);
            cluster.create(&config_map(name, "stored"));
            policy_and_binding(name, of_policy, of_binding)
                .iter()
                .for_each(|object| drop(cluster.create(object)));
        }
        wait_for_policies(cluster, "denies");
        wait_until("the parameters are loaded", || cluster.write_in("present").admitted());

        let report = check(cluster, &[]);
        for (name, _, _, status, is_refused) in &cases {
            let (entry, written) = (named(&report, "policies", name), cluster.write_in(name));
            assert_eq!(entry["status"], *status, "{name}: {entry:#}");
            assert_eq!(
                codes(entry),
                if *status == "healthy" { vec![] } else { vec!["policy-broken"] }
            );
            assert_eq!(!written.admitted(), *is_refused, "{name}: {written:?}");
            assert_eq!(check(cluster, &["-n", name])["gate"] == "closed", *is_refused, "{name}");
            if *is_refused {
                let (_, explained) = explain(cluster, &[&written.message]);
                let cause = &explained["causes"][0];
                assert_eq!(
                    [&cause["code"], &cause["policy"], &cause["basis"]],
                    ["policy-broken", name, "cluster"],
                    "{explained:#}"
                );
            }
        }
        assert_eq!(named(&report, "policies", "denies")["status"], "healthy");
        assert_eq!(named(&report, "policies", "present")["confirmedBy"], "test-write");
        assert_eq!(check(cluster, &["--resource=pods"])["gate"], "open");
        assert_eq!(check(cluster, &["fails-open", "--strict"])["gate"], "closed");
        assert_eq!(
            check(cluster, &["no-reference", "--test-write=never"])["policies"][0]["status"],
            "unknown"
        );

        // The API server finds an unknown kind before it looks at the binding.
        let no_kind = json!({
            "paramKind": {"apiVersion": "example.com/v1", "kind": "Limits"},
            "matchConstraints": {"resourceRules": rules("CREATE", "", "serviceaccounts")},
        });
        policy_and_binding("no-kind", no_kind, json!({}))
            .iter()
            .for_each(|object| drop(cluster.create(object)));
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"generateName": "a", "namespace": "plain"}});
        wait_until("it refuses a write outside its binding", || {
            !cluster.try_create(&account).admitted()
        });
        assert_eq!(
            check(cluster, &["-n", "plain"])["reason"],
            "Policy binding no-kind is failing (policy-broken)."
        );

        let serve = cluster.serve(&["--via=direct", "--interval=1s"]);
        let gate = || serve.get("/gate?webhook=lost").status;
        assert_eq!(gate(), 503);
        let parameters = cluster.create(&config_map("default", "lost"));
        wait_until("the gate opens", || gate() == 200 && cluster.write_in("lost").admitted());
        cluster.delete(&parameters);
        wait_until("the gate closes", || gate() == 503);
    });
}

#[test]
fn parameters_from_the_namespace_of_each_write_are_judged_by_the_writes_that_are_possible() {
    with_cluster(|cluster| {
        if cluster.minor_version() < 30 {
            return;
        }
        let install = |name: &str, of_policy: Value, of_binding: Value| {
            let of_binding = merged(
                merged(needing("limits").1, json!({"paramRef": {"namespace": null}})),
                of_binding,
            );
            for object in
                policy_and_binding(name, merged(needing("limits").0, of_policy), of_binding)
            {
                cluster.create(&object);
            }
        };
        let only_in = |names: &[&str]| {
            let by_name =
                json!([{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]);
            json!({"matchResources": {"namespaceSelector": {"matchLabels": null, "matchExpressions": by_name}}})
        };
        for name in ["has", "lacks", "leaving", "other"] {
            cluster.create_namespace(name);
        }
        cluster.create(&config_map("has", "limits"));
        cluster.create(&config_map("other", "limits"));
        cluster.api.send("DELETE", "/api/v1/namespaces/leaving", b"").unwrap().expect_success();
        install("nobody-opted-in", json!({}), json!({}));
        install("terminating", json!({}), only_in(&["other", "leaving"]));
        install(
            "two-faults",
            json!({"validations": [{"expression": "params.data.max == '1'"}]}),
            only_in(&["has", "lacks"]),
        );
        let on_roles = json!({"matchConstraints": {"resourceRules": rules("CREATE", "rbac.authorization.k8s.io", "clusterroles")}});
        install("roles", on_roles, json!({"paramRef": {"parameterNotFoundAction": "Allow"}}));
        wait_for_policies(cluster, "marker");
        wait_until("the parameters are loaded", || cluster.write_in("other").admitted());

        let report = check(cluster, &["--test-write=never"]);
        let statuses = ["nobody-opted-in", "terminating", "two-faults", "roles"]
            .map(|name| &named(&report, "policies", name)["status"]);
        assert_eq!(statuses, ["healthy", "healthy", "degraded", "failing"], "{report:#}");
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "new"}});
        assert!(!cluster.try_create(&role).admitted());
        for namespace in ["has", "lacks", "other"] {
            let report = check(cluster, &["-n", namespace, "--resource=configmaps"]);
            assert_eq!(
                report["gate"] == "open",
                cluster.write_in(namespace).admitted(),
                "{namespace}: {report:#}"
            );
        }
    });
}

#[test]
fn one_that_fails_on_a_workloads_pods_is_seen_without_a_test_write() {
    with_controllers(&["deployment", "replicaset"], |cluster| {
        if cluster.minor_version() < 30 {
            return;
        }
        cluster.create_namespace("shop");
        let on_pods = |source: &str| json!({"matchConstraints": {"resourceRules": rules("CREATE", "", "pods")}, "validations": [{"expression": source}]});
        let [policy, binding] = policy_and_binding(
            "shop",
            on_pods("object.spec.securityContext.runAsNonRoot == true"),
            json!({}),
        );
        cluster.create(&policy);
        cluster.create(&binding);
        wait_for_policies(cluster, "marker");
        cluster.create(&workload("Deployment", "shop", json!({})));

        let serve = cluster.serve(&["--via=direct", "--interval=1s", "--auth=none"]);
        serve.wait_for_gate(503);
        let report = serve.report();
        assert_eq!(named(&report, "policies", "shop")["status"], "degraded");
        assert_eq!(
            [&report["blocked"][0]["policy"], &report["blocked"][0]["code"]],
            ["shop", "policy-broken"]
        );
        let metrics = serve.get("/metrics").text();
        for series in [
            r#"admitwatch_policy_status{kind="validating",policy="shop",binding="shop",failure_policy="Fail",status="degraded"} 1"#,
            r#"admitwatch_blocked_workload{workload_kind="Deployment",workload_namespace="shop",workload="web",webhook="",policy="shop",code="policy-broken"} 1"#,
        ] {
            assert!(metrics.contains(series), "{metrics}");
        }
        if require("chromium") {
            let mut browser = Browser::open(&format!("http://{}/", serve.http.address));
            let visible = "$$('.blocker').filter(row => row.checkVisibility()).map(row => row.querySelector('b').textContent)";
            assert_eq!(browser.eval(visible), json!(["Deployment shop/web", "shop", "marker"]));
            browser.click("$('#policy_validating_shop').firstElementChild");
            assert!(
                browser
                    .text("$('#policy_validating_shop pre').innerText")
                    .starts_with("kubectl edit ")
            );
            browser.type_into("#filter", "marker");
            browser.wait_until(&format!("{visible}.join() == 'marker'"));
        }

        cluster.patch(&policy, json!({"spec": on_pods("true")}));
        serve.wait_for_gate(200);
    });
}

#[test]
fn a_mutating_one_is_checked_and_trace_shows_those_that_match() {
    let flags = [
        "--feature-gates=MutatingAdmissionPolicy=true".into(),
        format!("--runtime-config={ADMISSION}/v1beta1=true"),
    ];
    with_cluster_of(Options { api_server_flags: flags.into(), ..Options::default() }, |cluster| {
        if cluster.minor_version() < 34 {
            return;
        }
        let mutating = |name: &str, (of_policy, of_binding)| {
            let mutations = json!([{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": "Object{data: {'a': 'b'}}"}}]);
            let of_policy = merged(
                json!({"validations": null, "mutations": mutations, "reinvocationPolicy": "Never"}),
                of_policy,
            );
            cluster.create_namespace(name);
            for mut object in policy_and_binding(
                name,
                of_policy,
                merged(json!({"validationActions": null}), of_binding),
            ) {
                object["kind"] =
                    object["kind"].as_str().unwrap().replace("Validating", "Mutating").into();
                object["apiVersion"] = format!("{ADMISSION}/v1beta1").into();
                cluster.create(&object);
            }
        };
        mutating("works", (json!({}), json!({})));
        mutating("lost", needing("lost"));
        wait_for_policies(cluster, "denies");
        let refusal = wait_for("it refuses a write", || {
            Some(cluster.write_in("lost"))
                .filter(|written| written.message.contains("no params found"))
        });

        let report = check(cluster, &[]);
        let statuses = ["works", "lost"]
            .map(|name| named(&report, "policies", name))
            .map(|entry| [&entry["kind"], &entry["status"]]);
        assert_eq!(statuses, [["mutating", "healthy"], ["mutating", "failing"]]);
        assert_eq!(explain(cluster, &[&refusal.message]).1["causes"][0]["code"], "policy-broken");

        for (namespace, outcome) in [("works", "matches"), ("lost", "failed"), ("denies", "denied")]
        {
            let manifest = file("map.json", config_map(namespace, "new").to_string());
            let trace = cluster.admitwatch(&["trace", "-f", &manifest, "-o", "json"]).run().json()
                ["traces"][0]
                .take();
            let met = trace["policies"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|entry| entry["outcome"] != "skipped");
            let met: Vec<_> = met.map(|entry| [&entry["binding"], &entry["outcome"]]).collect();
            assert_eq!(met, [[namespace, outcome]], "{trace:#}");
        }
    });
}
