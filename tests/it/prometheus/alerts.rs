//! Several faults at once, seen by two replicas: what a real Prometheus sends to the person on call.

use std::{collections::BTreeSet, path::Path};

use super::{add_webhooks, apply_bypass, not_found, server::Prometheus};
use crate::harness::*;

/// The API server accepts any text as the name of a webhook's Service.
const ODD_NAME: &str = r#"a"b $(touch ran) {{ .Value }}"#;
const LAST_SEEN: &str = "admitwatch has no fresh report, so this is the last that it saw.";

fn two_replicas(cluster: &Cluster) -> ([Serve; 2], Prometheus) {
    let [a, b] = [(); 2].map(|()| cluster.serve(&["--via=direct", "--interval=1s"]));
    let prometheus = Prometheus::start(cluster, &[("", &a), ("", &b)]);
    ([a, b], prometheus)
}

fn annotation<'a>(alert: &'a Value, name: &str) -> &'a str {
    alert["annotations"][name].as_str().unwrap()
}

fn command(alert: &Value) -> &str {
    annotation(alert, "description").rsplit_once(": ").unwrap().1
}

#[track_caller]
fn wait_for_alert(prometheus: &Prometheus, words: &str) -> Value {
    wait_for(&format!("an alert says {words}"), || {
        prometheus.firing().into_iter().find(|alert| {
            ["summary", "description"].iter().any(|name| annotation(alert, name).contains(words))
        })
    })
}

/// Pastes an alert's command, and returns what it prints.
fn run_command(cluster: &Cluster, alert: &Value) -> String {
    let binary = binary();
    let folder = Path::new(&binary).parent().unwrap().display();
    let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
    let shell = cluster.program("sh", &["-c", command(alert)]).env("PATH", path);
    shell.current_dir(scratch()).run().stdout
}

#[test]
fn each_broken_service_alerts_once_with_its_cause() {
    if !require("prometheus") {
        return;
    }
    with_cluster(|cluster| {
        let _working = Hook::new("working").install(cluster);
        let policy = Hook::new("policy").replicas(2).install(cluster);
        add_webhooks(cluster, &policy, "policy-more", 5);
        let (_replicas, prometheus) = two_replicas(cluster);
        assert_eq!(prometheus.query("ALERTS"), [] as [Value; 0]);

        policy.set_answer(not_found);
        let mesh = Hook::new("mesh").fail_open().answer(not_found).install(cluster);
        let one_broken = [Pod::default(), Pod::default().answer(not_found)];
        let _half = Hook::new("half").pods(one_broken).install(cluster);
        let url = Hook::new("url").by_url().answer(not_found).install(cluster);
        let odd_service = json!({"clientConfig": {"service": {"name": ODD_NAME}}});
        let _odd = Hook::new("odd").without_service().webhook(odd_service).install(cluster);
        let patch = base64(r#"[{"op": "add", "path": "/metadata/labels/a", "value": "b"}]"#);
        let bad_patch = move |call: &Call| {
            Reply::review(call, json!({"patchType": "JSONPatch", "patch": patch}))
        };
        let patcher = Hook::new("patcher").mutating().fail_open().answer(bad_patch);
        let patcher = patcher.install(cluster);
        assert!(policy.write().call_failed() && mesh.write().admitted());

        let down = |service: &str, code: &str, namespace: &str| {
            format!(
                "AdmitwatchWebhookDown: {service} is down ({code}) and blocks configmaps in \
                 namespace {namespace}."
            )
        };
        let mut expected = vec![
            down("policy-system/webhook", "path-not-found", "policy"),
            down("patcher-system/webhook", "real-calls-failing", "patcher"),
            down(&format!("odd-system/{ODD_NAME}"), "service-missing", "odd"),
            down(&url.host, "path-not-found", "url"),
            "AdmitwatchWebhookFailingOpen: mesh-system/webhook is down (path-not-found) and fails \
             open for configmaps in namespace mesh, so writes pass unchecked."
                .into(),
            "AdmitwatchWebhookDegraded: Some calls to half-system/webhook fail (path-not-found), \
             so it at times blocks configmaps in namespace half."
                .into(),
        ];
        let alerts = wait_for("as many alerts fire as Services are broken", || {
            assert!(!patcher.write().admitted());
            Some(prometheus.firing()).filter(|alerts| alerts.len() >= expected.len())
        });
        let headline = |alert: &Value| {
            let name = alert["labels"]["alertname"].as_str().unwrap();
            format!("{name}: {}", annotation(alert, "summary"))
        };
        let mut headlines: Vec<_> = alerts.iter().map(headline).collect();
        headlines.sort();
        expected.sort();
        assert_eq!(headlines, expected);
        let about_webhooks = r#"ALERTS{alertstate="firing", alertname=~"AdmitwatchWebhook.*"}"#;
        // An alert is stored a moment after it starts to fire.
        let ever_fired = wait_for("the alerts are stored", || {
            let stored = prometheus.query(&format!("count_over_time({about_webhooks}[1h])"));
            (stored.len() >= expected.len()).then_some(stored)
        });
        assert_eq!(ever_fired.len(), expected.len(), "{ever_fired:#?}");

        let commands: BTreeSet<_> = alerts.iter().map(command).collect();
        let names = ["half", "mesh", "odd", "patcher", "policy policy-more", "url"];
        assert_eq!(Vec::from_iter(commands), names.map(|name| format!("admitwatch check {name}")));
        for (service, code) in
            [("policy-system", "path-not-found"), ("odd-system", "service-missing")]
        {
            let printed = run_command(cluster, &wait_for_alert(&prometheus, service));
            assert!(printed.contains(code) && !printed.contains("mesh"), "{printed}");
        }
        assert!(!scratch().join("ran").exists());
    });
}

#[test]
fn a_page_stays_the_same_through_a_new_code_and_lost_contact_until_the_fix() {
    if !require("prometheus") {
        return;
    }
    with_cluster(|cluster| {
        let policy = Hook::new("policy").answer(not_found).install(cluster);
        let (replicas, prometheus) = two_replicas(cluster);
        let first = wait_for_alert(&prometheus, "(path-not-found)");
        let expect_the_same_page = |words| {
            let page = wait_for_alert(&prometheus, words);
            assert_eq!(
                [&page["labels"], &page["activeAt"]],
                [&first["labels"], &first["activeAt"]]
            );
        };

        let server = &policy.replicas[0].server;
        server.set_transport(&Cert::ca("other").issue(&[&policy.host]));
        expect_the_same_page("(cert-untrusted)");

        cluster.kill_api_server();
        wait_for_alert(&prometheus, "No replica of admitwatch has a fresh report");
        expect_the_same_page(LAST_SEEN);

        replicas.iter().for_each(|replica| replica.process.signal("STOP"));
        wait_for_alert(&prometheus, "No replica of admitwatch can be scraped");
        wait_until("it would have resolved by now", || {
            prometheus.query("last_over_time(admitwatch_cause[15s])").is_empty()
        });
        expect_the_same_page(LAST_SEEN);

        server.set_transport(&policy.ca.issue(&[&policy.host]));
        policy.set_answer(Reply::allow);
        cluster.start_api_server();
        replicas.iter().for_each(|replica| replica.process.signal("CONT"));
        wait_until("every alert resolves", || prometheus.firing().is_empty());
    });
}

#[test]
fn a_bypass_alerts_until_the_undo_that_its_command_prints() {
    if !require("prometheus") {
        return;
    }
    with_cluster(|cluster| {
        let policy = Hook::new("policy").answer(not_found).install(cluster);
        let (_replicas, prometheus) = two_replicas(cluster);
        wait_for_alert(&prometheus, "policy-system/webhook is down");

        apply_bypass(cluster, &policy);
        policy.set_answer(Reply::allow);
        let alert = wait_for("the bypass alone alerts", || {
            let [alert] = <[Value; 1]>::try_from(prometheus.firing()).ok()?;
            (alert["labels"]["code"] == "bypass-active").then_some(alert)
        });
        let age: f64 = alert["value"].as_str().unwrap().parse().unwrap();
        assert!((0.0..600.0).contains(&age), "{alert:#}");
        let summary = annotation(&alert, "summary");
        assert!(summary.starts_with("policy-system/webhook has been bypassed for "), "{summary}");

        let printed = run_command(cluster, &alert);
        let undo = printed.lines().find(|line| line.trim().starts_with("kubectl patch"));
        cluster.paste(undo.unwrap_or_else(|| panic!("{printed}"))).expect_status(0);
        assert_eq!(cluster.get(&policy.configuration)["webhooks"][0]["failurePolicy"], "Fail");
        wait_until("the alert resolves", || prometheus.firing().is_empty());
    });
}
