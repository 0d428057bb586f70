//! Open Policy Agent and kopf, working and broken. `check` agrees with a real write, and stores nothing.

use std::net::TcpStream;

use crate::{
    harness::{Verdict::*, *},
    test_writes::{config_map, may_read_metrics},
};

const ADMITS: &str = r#"package system
main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": uid, "allowed": true}}
uid := object.get(input, ["request", "uid"], "")
"#;
const CONFLICTS: &str = "package system\nuid := \"other\" if input.request.object\n";
const AUTHORIZES_NOBODY: &str = "package system.authz\ndefault allow := false\n";

fn with_audit_log(test: impl FnOnce(&Cluster, &dyn Fn(&str) -> Value)) {
    with_cluster_of(Options { audit_log: true, ..Options::default() }, |cluster| {
        let account = cluster.account("checker", &[rights(&["*"], &["*"]), may_read_metrics()]);
        test(cluster, &|name| cluster.check(&["--kubeconfig", &account.kubeconfig, name]));
        assert!(!expect_only_dry_runs().is_empty());
    });
}

/// A webhook with nothing on its pod's address yet. Its key pair is in NAME.crt and NAME.key.
fn install<'a>(cluster: &'a Cluster, hook: Hook, stored: Value) -> Staged<'a> {
    let hook = hook.pods([Pod::default().not_listening()]).install_after(cluster, &[stored]);
    hook.ca.issue(&[&hook.host]).files(&hook.name);
    hook
}

fn start(program: Program, hook: &Staged) -> Process {
    let mut process = program.current_dir(scratch()).spawn();
    wait_until("the server listens", || {
        assert!(process.is_running(), "the server stopped");
        TcpStream::connect(hook.replicas[0].server.address).is_ok()
    });
    process
}

#[test]
fn open_policy_agent() {
    if !require("opa") {
        return;
    }
    with_audit_log(|cluster, check| {
        let cases: [(_, &[_], _, _); 4] = [
            ("works", &[ADMITS], Healthy, ""),
            ("conflict", &[ADMITS, CONFLICTS], Failing("http-error"), "eval_conflict_error"),
            (
                "locked",
                &[ADMITS, AUTHORIZES_NOBODY],
                Failing("http-error"),
                "request rejected by administrative policy",
            ),
            ("no-policy", &[], Failing("path-not-found"), "undefined_document"),
        ];
        for (name, policies, verdict, words) in cases {
            let on_root =
                Hook::new(name).webhook(json!({"clientConfig": {"service": {"path": "/"}}}));
            let hook = install(cluster, on_root, config_map("first"));
            let files = policies
                .iter()
                .enumerate()
                .map(|(n, policy)| file(&format!("{name}-{n}.rego"), policy));
            let opa = Program::new("opa", &["run", "--server", "--disable-telemetry"])
                .args([
                    format!("--addr={}", hook.replicas[0].server.address),
                    format!("--tls-cert-file={name}.crt"),
                    format!("--tls-private-key-file={name}.key"),
                ])
                .args((name == "locked").then_some("--authorization=basic"))
                .args(files);
            let _opa = start(opa, &hook);

            let report = check(name);
            verdict.expect(&report, name);
            assert!(webhook(&report, name)["findings"].to_string().contains(words), "{report:#}");
            assert_eq!(hook.write().admitted(), matches!(verdict, Healthy), "{name}");
        }
    });
}

#[test]
fn kopf() {
    if !require("kopf") {
        return;
    }
    with_audit_log(|cluster, check| {
        let owner = json!({"type": "object", "required": ["team"], "properties": {"team": {"type": "string"}}});
        let spec = json!({"type": "object", "required": ["owner"], "properties": {"owner": owner, "replicas": {"type": "integer", "default": 1}}});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        cluster.create(&json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "widgets.example.com"},
            "spec": {
                "group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        }));
        wait_until("the CRD is served", || cluster.api.is_ok("/apis/example.com/v1/widgets"));
        let widget = |name: &str, replicas: u32| {
            json!({
                "apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name, "namespace": "kopf"},
                "spec": {"replicas": replicas, "owner": {"team": "shop"}},
            })
        };
        let on_widgets =
            Hook::new("kopf").webhook(json!({"rules": rules("CREATE", "example.com", "widgets")}));
        // kopf denies this stored object on purpose, with code 500.
        let hook = install(cluster, on_widgets, widget("too-many", 9));
        file("kopf-ca.crt", &hook.ca.pem);
        let handlers = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/real_servers/handlers.py");
        let kopf = cluster
            .program("kopf", &["run", "--all-namespaces", "--standalone", handlers])
            .env("POD_ADDRESS", hook.replicas[0].server.address.ip().to_string())
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .env("USER", "operator");
        let kopf = start(kopf, &hook);

        Healthy.expect(&check("kopf"), "kopf");
        assert!(!kopf.stderr().contains("Traceback"), "{}", kopf.stderr());
        assert!(cluster.try_create(&widget("first", 1)).admitted());

        file("database-is-down", "");
        assert!(!cluster.try_create(&widget("second", 1)).admitted());
        let report = check("kopf");
        Failing("handler-error").expect(&report, "kopf");
        assert!(report.to_string().contains("the list of owners cannot be loaded"), "{report:#}");
    });
}
