//! Tests `--on-failure allow` behind a real API server: it marks unchecked writes in the audit log,
//! and it never applies to conversions.

use std::fs;

use super::{api_server::*, *};
use crate::conversion::{convert, install_crd, widget};

#[test]
fn a_conversion_is_relayed_and_never_admitted_unchecked() {
    with_cluster(|cluster| {
        let Proxied { hook, webhook, proxy } =
            install(cluster, Hook::new("widgets"), &["--on-failure=allow"]);
        webhook.set_answer(convert);
        install_crd(cluster, &hook);
        wait_until("the CRD is served", || {
            cluster.api.post(&collection_path(&widget("v1")), &widget("v1")).status == 201
        });
        let read = || cluster.api.get(&object_path(&widget("v2")));
        let counted = |outcome| sum(&proxy, "requests_total", outcome);

        let before = counted("allowed");
        assert_eq!(read().expect_success().json()["apiVersion"], "example.com/v2");
        let call = webhook.calls().pop().unwrap();
        assert_eq!(call.review()["kind"], "ConversionReview");
        assert_eq!(call.target, "/admit?timeout=30s");
        assert!(counted("allowed") > before);

        webhook.stop();
        let refused = read();
        assert_eq!(refused.status, 500);
        let expected = ["conversion webhook", "admitwatch: the webhook at"];
        assert!(expected.iter().all(|part| refused.text().contains(part)), "{}", refused.text());
        assert_eq!(counted("admitted_unchecked"), 0.0);
    });
}

#[test]
fn the_audit_log_marks_the_writes_that_passed_unchecked() {
    if !can_start_cluster(&Options::default()) {
        return;
    }
    isolated(|| {
        let rules = json!([{"level": "Metadata", "resources": [{"resources": ["configmaps"]}]}]);
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules});
        let policy = format!("--audit-policy-file={}", file("audit.json", policy.to_string()));
        let api_server_flags = vec![policy, "--audit-log-path=audit.log".into()];
        let cluster = Cluster::start(Options { api_server_flags, ..Options::default() });

        for hook in [Hook::new("validates"), Hook::new("mutates").mutating()] {
            let proxied = install(&cluster, hook, &["--on-failure=allow"]);
            let name = &proxied.hook.name;
            let mark = |object| {
                create(&cluster, name, object).expect_success();
                let event = wait_for("the write is in the audit log", || audited(name, object));
                event["annotations"][format!("{name}.example.com/admitwatch-unchecked")].clone()
            };
            assert_eq!(mark("checked"), Value::Null);
            proxied.webhook.stop();
            let mark = mark("unchecked");
            let start = "admitwatch: admitted unchecked, because the webhook at";
            assert!(mark.as_str().is_some_and(|text| text.starts_with(start)), "{mark}");
        }
    });
}

fn audited(namespace: &str, name: &str) -> Option<Value> {
    let log = fs::read_to_string(scratch().join("audit.log")).unwrap();
    log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()).find(|event| {
        let object = &event["objectRef"];
        event["stage"] == "ResponseComplete"
            && object["namespace"] == namespace
            && object["name"] == name
    })
}
