//! `check` has the API server call each webhook itself.

mod neighbours;
mod safety;
mod verdicts;

use crate::harness::*;

pub const PANIC: &str =
    "panic: runtime error: invalid memory address or nil pointer dereference [recovered]";

pub fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"stored": "yes"}})
}

pub fn is_stored(call: &Call) -> bool {
    call.request()["object"]["data"]["stored"] == "yes"
}

pub fn denial(call: &Call, code: u16, message: &str) -> Reply {
    Reply::review(call, json!({"allowed": false, "status": {"code": code, "message": message}}))
}

pub fn may_read_metrics() -> Value {
    json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]})
}

fn with_stored<'a>(cluster: &'a Cluster, hook: Hook) -> Staged<'a> {
    hook.install_after(cluster, &[config_map("first"), config_map("second")])
}
