//! `explain` on the errors that a real API server gives.

use std::{net::TcpListener, time::Duration};

use crate::harness::*;

fn explain(cluster: &Cluster, error: &str, flags: &[&str]) -> Value {
    let command = cluster.admitwatch(&["explain", "-o", "json", "--via", "direct"]).args(flags);
    command.stdin(error).run().expect_status(0).json()
}

fn refusal(cluster: &Cluster, namespace: &str) -> String {
    let create = cluster.kubectl(&["-n", namespace, "create", "configmap", "a"]);
    create.run().expect_status(1).stderr
}

#[test]
fn the_cluster_settles_what_the_text_leaves_open() {
    with_cluster(|cluster| {
        let slow = |call: &Call| Reply::allow(call).after(Duration::from_secs(60));
        let unready = Hook::new("unready").pods([Pod::default().not_ready()]).install(cluster);
        let _slow = Hook::new("slow").timeout(3).answer(slow).install(cluster);
        let old = Hook::new("old").answer(|_| Reply::text(404, "")).install(cluster);
        let message = "admitwatch: the webhook at https://127.0.0.1:9443/ is not listening: connection refused";
        let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 503, "message": message});
        let _guarded =
            Hook::new("guarded").answer(move |_| Reply::json(503, &status)).install(cluster);
        let _strict = Hook::new("strict").answer(Reply::deny).install(cluster);

        for (name, by_text, by_cluster) in [
            ("unready", "no-endpoints", "endpoints-not-ready"),
            ("slow", "call-timeout", "response-timeout"),
            ("old", "path-not-found", "path-not-found"),
            ("guarded", "connection-refused", "connection-refused"),
            ("strict", "denied", "denied"),
        ] {
            let error = refusal(cluster, name);
            assert_eq!(explain(cluster, &error, &["--offline"])["causes"][0]["code"], by_text);
            let causes = &explain(cluster, &error, &[])["causes"];
            assert_eq!(causes.as_array().unwrap().len(), 1, "{causes:#}");
            let cause = &causes[0];
            assert_eq!(cause["code"], by_cluster, "{error}");
            assert_eq!(cause["webhook"], format!("{name}.example.com"));
            assert_eq!(cause["service"], format!("{name}-system/webhook"));
        }

        let nameless = "Timeout: request did not complete within requested timeout";
        let causes = &explain(cluster, nameless, &[])["causes"];
        assert_eq!(causes[0]["webhook"], "slow.example.com");
        assert_eq!(causes[1]["code"], "request-timeout");

        let error = refusal(cluster, "old");
        old.set_answer(Reply::allow);
        for (flags, words) in [
            (&[][..], "works now"),
            (&["--test-write=never"], "is not ruled out"),
            (&["--handshake-only", "old"], "is not ruled out"),
            (&["--ignore", "old"], "is not ruled out"),
        ] {
            let note = explain(cluster, &error, flags)["notes"][0].to_string();
            assert!(note.contains(words), "{flags:?}: {note}");
        }

        let error = refusal(cluster, "unready");
        cluster.delete(&unready.configuration);
        assert!(explain(cluster, &error, &[])["notes"][0].as_str().unwrap().contains("is gone"));
    });
}

#[test]
fn a_cluster_that_never_answers_does_not_hold_up_the_answer() {
    isolated(|| {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = format!("https://{}", silent.local_addr().unwrap());
        let kubeconfig = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
        });
        let kubeconfig = file("kubeconfig", kubeconfig.to_string());
        let error = r#"failed calling webhook "a.example.com": Post "https://a.b.svc:443/": EOF"#;
        let run =
            admitwatch(&["explain", "--kubeconfig", &kubeconfig, error]).run().expect_status(0);
        assert!(run.stdout.contains("connection-closed"), "{run}");
        assert!(run.stdout.contains("The cluster was not checked"), "{run}");
    });
}

#[test]
fn a_code_is_documented_and_other_text_is_not_recognised() {
    let run = admitwatch(&["explain", "cert-expired"]).run().expect_status(0);
    assert!(run.stdout.contains("Renew the certificate"), "{run}");
    let run = admitwatch(&["explain", "-o", "json", "no", "such", "thing"]).run().expect_status(1);
    assert_eq!(run.json()["causes"], json!([]));
}

#[test]
fn pasted_control_characters_stay_text() {
    let error = "admission webhook \"a\x07\" denied the request: \x1b]0;title\x07";
    let run = admitwatch(&["explain", "--offline"]).stdin(error).run().expect_status(0);
    assert!(run.stdout.contains("title") && !run.stdout.contains(['\x1b', '\x07']), "{run}");
}
