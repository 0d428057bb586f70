//! The API server's own record of what the test's accounts have sent.

use std::fs;

use serde_json::{Value, json};

use super::{file, scratch};

pub(super) fn flags() -> [String; 2] {
    let rule = json!({"level": "Request", "userGroups": ["system:serviceaccounts:default"]});
    let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]});
    let policy = format!("--audit-policy-file={}", file("audit.json", policy.to_string()));
    [policy, "--audit-log-path=audit.log".into()]
}

/// The events of one stage: "RequestReceived", or "ResponseComplete", which has the request's body.
pub fn audited(stage: &str) -> Vec<Value> {
    let log = fs::read_to_string(scratch().join("audit.log")).unwrap();
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    events.filter(|event| event["stage"] == stage).collect()
}

/// Asserts that each write was a dry run of a create or a patch, and gives those writes.
#[track_caller]
pub fn expect_only_dry_runs() -> Vec<Value> {
    let is_write = |event: &Value| {
        !["get", "list", "watch"].iter().any(|verb| event["verb"] == *verb)
            && !["proxy", "portforward"]
                .iter()
                .any(|name| event["objectRef"]["subresource"] == *name)
    };
    let writes: Vec<_> = audited("RequestReceived").into_iter().filter(is_write).collect();
    for write in &writes {
        let uri = write["requestURI"].as_str().unwrap();
        assert!(uri.contains("?dryRun=All&") || uri.contains("?dryRun=Canary&"), "{write}");
        assert!(write["verb"] == "create" || write["verb"] == "patch", "{write}");
        assert!(write["objectRef"]["subresource"].is_null(), "{write}");
    }
    writes
}
