//! Reaching the API server: wherever kubectl does, with credentials that stay secret.

mod busy;
mod kubeconfigs;
mod plugins;
mod proxies;

use std::net::Ipv4Addr;

use crate::harness::*;

/// No output may hold this.
const SECRET: &str = "hunter2";

fn admin() -> Value {
    json!({"token": ADMIN_TOKEN})
}

/// A client certificate of an administrator, and its parameters may be changed.
fn operator(cluster: &Cluster, change: impl FnOnce(&mut rcgen::CertificateParams)) -> Cert {
    let mut params = leaf_params(&["operator"]);
    params.distinguished_name.push(rcgen::DnType::OrganizationName, "system:masters");
    change(&mut params);
    cluster.ca.sign(params)
}

/// A user whose plugin is this shell script.
fn plugin(script: &str) -> Value {
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "IfAvailable",
        "command": "sh", "args": ["-c", script],
    }})
}

/// A shell command that prints an ExecCredential.
fn print_credential(status: Value) -> String {
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
    format!("printf %s '{credential}'")
}

/// Asserts that kubectl and admitwatch both read the cluster, or that both fail, and admitwatch with
/// the words of `Err`.
#[track_caller]
fn expect_of_both(
    cluster: &Cluster,
    about: &str,
    expected: Result<(), &str>,
    set_up: impl Fn(Program) -> Program,
) {
    let kubectl = set_up(cluster.kubectl(&["get", "validatingwebhookconfigurations"])).run();
    assert_eq!(kubectl.status == 0, expected.is_ok(), "kubectl, {about}: {kubectl}");
    let run = set_up(cluster.admitwatch(&["check", "--strict", "--log-level", "debug"])).run();
    let as_expected = match expected {
        Ok(()) => run.status == 0,
        Err(words) => run.status == 2 && run.stderr.contains(words),
    };
    assert!(as_expected && !run.to_string().contains(SECRET), "{about}: {run}");
}

/// A gateway to the API server that takes `prefix` off each target.
fn gateway(cluster: &Cluster, transport: impl Into<Transport>, prefix: &'static str) -> Server {
    let (server, api) = (Server::start((Ipv4Addr::LOCALHOST, 0), transport), cluster.api.clone());
    server.set_answer(move |call| match call.target.strip_prefix(prefix) {
        Some(target) => pass_on(&api, call, target),
        None => Reply::text(404, "no such prefix"),
    });
    server
}
