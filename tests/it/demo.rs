//! `demo`, which needs no cluster.

use crate::harness::*;

const CODES: [&str; 5] = [
    "service-port-missing",
    "path-not-found",
    "cert-expired",
    "response-timeout",
    "cert-untrusted",
];

#[test]
fn it_diagnoses_each_staged_fault_in_plain_text() {
    let run = admitwatch(&["demo"]).run().expect_status(0);
    for code in CODES {
        assert!(run.stdout.contains(code), "no {code} in {run}");
    }
    assert!(!run.stdout.contains('\x1b'), "colour in a pipe: {run}");
}

#[test]
fn it_shows_a_trace_that_blames_a_patch() {
    let run = admitwatch(&["demo"]).run().expect_status(0);
    for words in ["+ spec.containers[proxy]:", "mutation-refused  Webhook mesh.example.com"] {
        assert!(run.stdout.contains(words), "no {words} in {run}");
    }
}

/// On a busy machine, a probe can hang up before the sidecar's deadline, and then does not count.
#[test]
fn it_shows_a_hang_behind_an_open_breaker() {
    wait_until("a run shows it", || {
        admitwatch(&["demo"]).run().expect_status(0).stdout.contains("circuit breaker is open")
    });
}

#[test]
fn it_serves_a_report_that_changes_until_it_is_stopped() {
    isolated(|| {
        let demo = Serve::start(admitwatch(&["demo", "--serve"])).ready();
        let report = demo.report();
        let webhooks = report["webhooks"].as_array().unwrap();
        for status in ["degraded", "failing"] {
            assert!(webhooks.iter().any(|webhook| webhook["status"] == status), "none is {status}");
        }
        for code in CODES {
            assert!(webhooks.iter().any(|webhook| codes(webhook).contains(&code)), "no {code}");
        }
        assert_eq!(demo.get("/gate").status, 503);
        for verdict in [Verdict::Healthy, Verdict::Failing("http-error"), Verdict::Healthy] {
            demo.wait_for("queues", verdict);
        }
        demo.process.signal("TERM");
        demo.process.wait().expect_status(0);
    });
}
