//! Test writes store nothing, go only where they are safe, and are few.

use super::*;
use crate::harness::Verdict::*;

#[test]
fn they_are_dry_runs_of_what_is_safe_to_send() {
    with_cluster_of(Options { audit_log: true, ..Options::default() }, |cluster| {
        let on = |name: &str, rules: Value| Hook::new(name).webhook(json!({"rules": rules}));
        let beside = |name: &str, other: &str| {
            Hook::new(name).webhook(json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": other}}}))
        };
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"key": "hunter2"}});
        let release = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "release", "labels": {"owner": "helm"}}, "data": {"key": "hunter2"}});
        let secrets = on("secrets", rules("*", "", "secrets")).install_after(cluster, &[secret]);
        let releases = Hook::new("releases").install_after(cluster, &[release]);
        let deletes = with_stored(cluster, on("deletes", rules("DELETE", "", "configmaps")));
        let first = with_stored(cluster, Hook::new("first"));
        let second = beside("second", "first").mutating().install(cluster);
        let spared = with_stored(cluster, Hook::new("spared"));
        let _neighbour = beside("neighbour", "spared").install(cluster);
        let picky = Hook::new("picky")
            .answer(|call| Reply::text(if call.body.is_empty() { 400 } else { 500 }, ""))
            .install(cluster);
        let stored = || cluster.api.get("/api/v1/configmaps").json()["items"].clone();
        let (before, account) = (stored(), cluster.account("writer", &[rights(&["*"], &["*"])]));

        let check =
            |more: &[&str]| cluster.check(&[&["--kubeconfig", &account.kubeconfig], more].concat());
        check(&["--test-write=never"]);
        assert_eq!(expect_only_dry_runs(), [Value::Null; 0]);
        let report = check(&["--handshake-only", "spared"]);

        assert!(!expect_only_dry_runs().is_empty());
        assert_eq!(stored(), before);
        let sent =
            json!([audited("ResponseComplete"), secrets.real_reviews(), releases.real_reviews()])
                .to_string();
        assert!(!sent.contains("hunter2") && !sent.contains(&base64("hunter2")));
        let reads_secrets = |event: &&Value| {
            event["objectRef"]["resource"] == "secrets" && event["verb"] != "create"
        };
        assert_eq!(audited("RequestReceived").iter().find(reads_secrets), None);
        for (hook, reviews) in
            [(&secrets, 1), (&first, 1), (&second, 1), (&deletes, 0), (&spared, 0), (&picky, 0)]
        {
            assert_eq!(hook.real_reviews().len(), reviews, "{}", hook.name);
            assert!(hook.real_reviews().iter().all(|review| review["dryRun"] == true));
        }
        Healthy.expect(&report, "neighbour");
        let basis = webhook(&report, "neighbour")["restsOn"].to_string();
        assert!(basis.contains("could call webhook spared.example.com"), "{basis}");
    });
}

#[test]
fn none_is_sent_through_a_gateway_that_drops_the_query() {
    with_cluster(|cluster| {
        let on_update =
            Hook::new("updates").webhook(json!({"rules": rules("UPDATE", "", "configmaps")}));
        let hooks = [Hook::new("creates"), on_update].map(|hook| with_stored(cluster, hook));
        let (_gateway, kubeconfig) =
            rewriting_gateway(cluster, |call| match call.method.as_str() {
                "GET" => call.target.clone(),
                _ => call.path().into(),
            });
        let report = cluster.check(&["--via", "direct", "--kubeconfig", &kubeconfig]);
        for hook in &hooks {
            Healthy.expect(&report, &hook.name);
            assert_eq!(hook.real_reviews(), [Value::Null; 0]);
        }
        assert!(report["notes"].to_string().contains("drops the query"), "{report:#}");
    });
}
