//! `preflight` names the mutating webhook that harms a release.

use super::*;

/// The findings of the one object, as "severity code", if their messages name the webhook.
fn findings_that_name(chains: &Chains, webhook: &str, object: &Value, status: i32) -> Vec<String> {
    let forecast = chains.run_on("preflight", object, &["-o", "json"]).expect_status(status).json();
    let naming = findings(&forecast["objects"][0])
        .filter(|finding| text(&finding["message"]).contains(webhook));
    naming
        .map(|finding| format!("{} {}", text(&finding["severity"]), text(&finding["code"])))
        .collect()
}

#[test]
fn a_refusal_a_dropped_field_and_a_hooks_sidecar_name_their_webhook() {
    with_chains(Options::default(), |chains| {
        chains.namespace("update");
        let job = workload("Job", "update", "migrate", json!({}));
        chains.cluster.create(&job);
        chains.mutating(
            "update-a",
            on("UPDATE", "batch", "jobs"),
            adds("/spec/template/spec/containers/-", mesh()),
        );
        chains.mutating("refused-a", json!({}), injects(privileged("mesh")));
        enforce_pod_security(chains, "refused", "baseline");
        chains.mutating("unfit-a", json!({}), adds("/metadata/annotations/a", json!("b")));
        chains.mutating("drops-a", json!({}), removes("/spec/nodeSelector"));
        chains.mutating("flag-a", json!({}), removes("/spec/automountServiceAccountToken"));
        chains.mutating("count-a", on("CREATE", "apps", "deployments"), removes("/spec/replicas"));
        chains.mutating("hook-a", json!({}), injects(mesh()));
        chains.mutating(
            "native-a",
            json!({}),
            adds(
                "/spec/initContainers",
                json!([container("mesh", json!({"restartPolicy": "Always"}))]),
            ),
        );
        chains.settle();
        let deployment = |namespace, spec| workload("Deployment", namespace, "web", spec);
        let hook = |namespace| {
            with(
                workload("Job", namespace, "migrate", json!({})),
                json!({"metadata": {"annotations": {"helm.sh/hook": "pre-upgrade"}}}),
            )
        };

        for (webhook, object, status, expected) in [
            ("update-a", job, 1, &["error mutation-refused"][..]),
            ("refused-a", deployment("refused", json!({})), 1, &["error mutation-refused"]),
            ("refused-a", deployment("refused", json!({"hostPID": true})), 1, &[]),
            ("unfit-a", deployment("unfit", json!({})), 1, &["error response-invalid"]),
            (
                "drops-a",
                deployment("drops", json!({"nodeSelector": {"disk": "ssd"}})),
                0,
                &["warning mutation-overwritten"],
            ),
            ("drops-a", deployment("drops", json!({})), 0, &[]),
            (
                "flag-a",
                deployment("flag", json!({"automountServiceAccountToken": false})),
                0,
                &["warning mutation-overwritten"],
            ),
            (
                "count-a",
                with(deployment("count", json!({})), json!({"spec": {"replicas": 5}})),
                0,
                &["warning mutation-overwritten"],
            ),
            ("hook-a", hook("hook"), 0, &["warning job-may-not-finish"]),
            ("native-a", hook("native"), 0, &[]),
        ] {
            assert_eq!(findings_that_name(chains, webhook, &object, status), expected, "{object}");
        }

        let of_web = |review: &&Value| review["object"]["metadata"]["generateName"] == "web-";
        assert_eq!(
            findings_that_name(chains, "hook-a", &deployment("hook", json!({})), 0),
            [""; 0]
        );
        assert_eq!(
            chains.reviews("hook-a").iter().filter(of_web).count(),
            0,
            "a sound release needs no replay"
        );
    });
}
