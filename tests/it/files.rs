//! `check -f`: manifests, with no cluster.

use std::fs;

use crate::harness::*;

/// The webhook's entry starts on line 30.
const OPERATOR: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: operator
  annotations:
spec:
  template:
    metadata:
      labels: {app: operator}
    spec:
      hostNetwork: no
      containers:
        - name: operator
          ports: [{name: https, containerPort: 8443}]
---
apiVersion: v1
kind: Service
metadata:
  name: operator
spec:
  selector: {app: operator}
  ports: [{port: 443, targetPort: https}]
---
# Source: operator/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: operator
webhooks:
  - name: widgets.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 10
    clientConfig:
      service: {name: operator, namespace: widgets}
      caBundle: ''
    rules:
      - {operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [widgets]}
";

fn check(path: &str, input: impl AsRef<[u8]>) -> Run {
    admitwatch(&["check", "-f", path, "-n", "widgets", "-o", "json", "--strict"]).stdin(input).run()
}

#[test]
fn working_manifests_pass_however_they_were_saved() {
    let windows = format!("\u{feff}{}", OPERATOR.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let pulled = format!("Pulled: example.com/operator:1.0\nDigest: sha256:00\n---\n{OPERATOR}");
    for input in [OPERATOR.as_bytes(), windows.as_bytes(), &utf16, pulled.as_bytes()] {
        let report = check("-", input).expect_status(0).json();
        assert_eq!(webhook(&report, "operator")["status"], "unknown");
    }
}

#[test]
fn a_planted_fault_is_found_with_its_line() {
    for (working, broken, code) in [
        ("port: 443", "port: 8443", "service-port-missing"),
        ("targetPort: https", "targetPort: web", "target-port-unresolved"),
        ("selector: {app: operator}", "selector: {app: other}", "no-endpoints"),
        ("timeoutSeconds: 10", "timeoutSeconds: 31", "timeout-out-of-range"),
        ("caBundle: ''", "caBundle: bm90IFBFTQ==", "ca-bundle-invalid"),
        (
            "[example.com], apiVersions: [v1], resources: [widgets]",
            "[''], apiVersions: [v1], resources: [pods]",
            "self-deadlock",
        ),
    ] {
        let report = check("-", OPERATOR.replace(working, broken)).expect_status(1).json();
        let found = finding(webhook(&report, "operator"), code);
        assert_eq!(found["file"], "<stdin>", "{code}");
        assert!(found["line"] == 30 || found["line"] == 16, "{found}");
    }
}

#[test]
fn a_folder_is_read_in_depth_and_its_other_files_are_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    let (root, miswired) = (folder.path(), OPERATOR.replace("port: 443", "port: 8443"));
    fs::create_dir(root.join("templates")).unwrap();
    for (index, document) in miswired.split("---\n").enumerate() {
        fs::write(root.join(format!("templates/{index}.yml")), document).unwrap();
    }
    fs::write(root.join("values.yaml"), "replicas: 1").unwrap();
    fs::write(root.join("README.md"), "{ not YAML").unwrap();
    std::os::unix::fs::symlink(root, root.join("loop")).unwrap();

    let report = check(root.to_str().unwrap(), "").expect_status(1).json();
    let found = finding(webhook(&report, "operator"), "service-port-missing");
    assert!(found["file"].as_str().unwrap().contains("/templates/"), "{found}");

    assert!(check(root.to_str().unwrap(), "").stderr.contains("values.yaml"));
    for broken in ["Kind: ConfigMap", "apiVersion:v1\nkind:ConfigMap", "Error: chart not found"] {
        fs::write(root.join(".broken.yaml"), broken).unwrap();
        assert!(
            check(root.to_str().unwrap(), "").expect_status(2).stderr.contains(".broken.yaml:1")
        );
    }

    fs::write(root.join("Chart.yaml"), "name: operator").unwrap();
    assert!(check(root.to_str().unwrap(), "").expect_status(2).stderr.contains("helm template"));
}

#[test]
fn bad_input_gets_one_line_and_status_2() {
    for (path, input, said) in [
        ("-", String::new(), "before the pipe"),
        ("-", "---\n# nothing\n".into(), "before the pipe"),
        ("-", OPERATOR.replace("  annotations:", " annotations:"), "<stdin>:5: not valid YAML"),
        (
            "-",
            OPERATOR.replace("port: 443", "port: high"),
            "<stdin>:16: Service operator: spec.ports[0].port: ",
        ),
        ("absent.yaml", String::new(), "cannot read absent.yaml"),
        ("/dev/zero", String::new(), "larger than 128 MiB"),
    ] {
        let run = check(path, input).expect_status(2);
        assert!(run.stderr.contains(said) && run.stderr.lines().count() == 1, "{run}");
    }
}

#[test]
fn a_policy_that_shuts_the_port_and_a_crds_placeholder_are_found() {
    let with_policy = |ingress: &str| {
        let policy = "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: strict}\nspec:\n  podSelector: {}\n";
        admitwatch(&["check", "-f", "-", "-n", "widgets"])
            .stdin(format!("{OPERATOR}---\n{policy}  ingress: {ingress}\n"))
            .run()
    };
    for (ingress, status, is_named) in [
        ("[{ports: [{port: 8080}]}]", 1, true),
        ("[{ports: [{port: 443}]}]", 1, true),
        ("[{from: [{podSelector: {}}]}]", 0, true),
        ("[{ports: [{port: https}]}]", 0, false),
        ("[null]", 0, false),
        ("[{ports: [null]}]", 0, false),
        ("[]\n---\n{apiVersion: cilium.io/v2, kind: CiliumNetworkPolicy}", 0, true),
    ] {
        let run = with_policy(ingress).expect_status(status);
        assert_eq!(run.stdout.contains("NetworkPolicy strict"), is_named, "{run}");
    }

    let crd = |versions: &[&str], ca_bundle: Value| {
        let versions: Vec<_> = versions
            .iter()
            .map(|name| json!({"name": name, "served": true, "storage": *name == "v1"}))
            .collect();
        let client =
            json!({"service": {"name": "operator", "namespace": "widgets"}, "caBundle": ca_bundle});
        let conversion = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "widgets.example.com", "annotations": {"cert-manager.io/inject-ca-from": "widgets/ca"}},
            "spec": {
                "group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
                "versions": versions, "conversion": conversion,
            },
        });
        admitwatch(&["check", "-f", "-", "-n", "widgets"])
            .stdin(format!("{OPERATOR}---\n{crd}\n"))
            .run()
    };
    for versions in [&["v1", "v2"][..], &["v1"]] {
        assert!(crd(versions, "Cg==".into()).expect_status(1).stdout.contains("ca-bundle-invalid"));
        crd(versions, Value::Null).expect_status(0);
    }
}
