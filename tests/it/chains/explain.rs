//! `explain` finds the object behind a pasted refusal, and the webhook whose patch caused it.

use super::*;

/// The first cause, as "basis code webhook", and the notes.
fn explain(chains: &Chains, error: &str, flags: &[&str]) -> (String, String) {
    let explanation = chains
        .admitwatch(&["explain", error, "-o", "json"])
        .args(flags)
        .run()
        .expect_status(0)
        .json();
    let causes = explanation["causes"].as_array().unwrap();
    let cause = causes.iter().find(|cause| cause["webhook"].is_string()).unwrap_or(&causes[0]);
    let words = ["basis", "code", "webhook"].map(|field| text(&cause[field]));
    (words.join(" ").trim().into(), explanation["notes"].to_string())
}

#[test]
fn the_mutator_is_found_from_an_event_a_stored_object_a_file_or_a_sample() {
    with_chains(
        Options { controllers: vec!["deployment", "replicaset"], ..Options::default() },
        |chains| {
            let cluster = chains.cluster;
            chains.namespace("update");
            let job = cluster.create(&workload("Job", "update", "migrate", json!({})));
            chains.mutating(
                "update-a",
                on("UPDATE", "batch", "jobs"),
                adds("/spec/template/spec/containers/-", mesh()),
            );
            chains.mutating("shop-a", json!({}), injects(privileged("mesh")));
            enforce_pod_security(chains, "shop", "baseline");
            chains.mutating("unfit-a", json!({}), adds("/metadata/annotations/a", json!("b")));
            chains.settle();

            let error = cluster.try_create(&pod("shop", json!({}))).message;
            let (cause, notes) = explain(chains, &error, &[]);
            assert!(cause == "text denied" && notes.contains("with -f"), "{cause} {notes}");
            assert_eq!(
                explain(chains, &error, &["-n", "shop"]).0,
                "possible mutation-refused shop-a.example.com"
            );
            let manifest = file("pod.json", pod("shop", json!({})).to_string());
            assert_eq!(
                explain(chains, &error, &["-f", &manifest]).0,
                "cluster mutation-refused shop-a.example.com"
            );
            let own = file("own.json", pod("shop", json!({"hostPID": true})).to_string());
            let (cause, notes) = explain(chains, &error, &["-f", &own]);
            assert!(
                cause == "text denied" && notes.contains("no webhook's patch is the cause"),
                "{cause} {notes}"
            );

            cluster.create(&workload("Deployment", "shop", "store", json!({})));
            let events = "/api/v1/namespaces/shop/events?fieldSelector=reason%3DFailedCreate";
            let event = wait_for("the pod is refused", || {
                cluster.api.get(events).json()["items"][0]["message"].as_str().map(String::from)
            });
            assert_eq!(
                explain(chains, &event, &[]).0,
                "cluster mutation-refused shop-a.example.com"
            );

            let relabel = cluster
                .kubectl(&[
                    "label",
                    "job/migrate",
                    "-n",
                    text(&job["metadata"]["namespace"]),
                    "a=b",
                ])
                .run();
            assert_eq!(
                explain(chains, &relabel.stderr, &[]).0,
                "cluster mutation-refused update-a.example.com",
                "{relabel}"
            );
            let error = cluster.try_create(&pod("unfit", json!({}))).message;
            let manifest = file("unfit.json", pod("unfit", json!({})).to_string());
            assert_eq!(
                explain(chains, &error, &["-f", &manifest]).0,
                "cluster response-invalid unfit-a.example.com"
            );

            let writes = expect_only_dry_runs().len();
            assert_eq!(explain(chains, &event, &["--test-write", "never"]).0, "text denied");
            assert_eq!(expect_only_dry_runs().len(), writes);
        },
    );
}

#[test]
fn an_inconsistent_result_and_a_hooks_timeout_point_to_trace() {
    let terraform = "│ Error: Provider produced inconsistent result after apply\n│ \n│ When applying changes to \
                     kubernetes_manifest.web, provider \"provider[\\\"registry.terraform.io/hashicorp/kubernetes\\\"]\"";
    for (error, points_to_trace) in [
        (terraform, true),
        (&terraform.replace("kubernetes", "aws"), false),
        (
            "Error: UPGRADE FAILED: pre-upgrade hooks failed: 1 error occurred:\n\t* timed out waiting for the condition",
            true,
        ),
        (
            "Error: INSTALLATION FAILED: failed post-install: resource not ready, name: a, kind: Job\ncontext deadline exceeded",
            true,
        ),
        ("Error: UPGRADE FAILED: timed out waiting for the condition", false),
    ] {
        let run = admitwatch(&["explain", "--offline", error]).run();
        assert_eq!(
            (run.status == 0, run.stdout.contains("admitwatch trace -f")),
            (points_to_trace, points_to_trace),
            "{run}"
        );
    }
}
