//! What is shipped for a cluster, applied to a real API server, with `serve` under its own account.

mod chart;
mod release;

use std::fs;

use crate::harness::{http::Client, *};

const COMPONENTS: [&str; 6] = [
    "api-server-path",
    "test-writes",
    "network-policy",
    "prometheus-operator",
    "dashboard",
    "cert-manager",
];
const ACCOUNT: &str = "--as=system:serviceaccount:admitwatch:admitwatch";

fn apply(cluster: &Cluster, folder: &str) {
    let run = cluster.kubectl(&["apply", "-k", folder]).run().expect_status(0);
    assert_eq!(run.stderr, "", "no warning, such as Pod Security's");
}

/// An overlay as docs/reference/installing.md shows it.
fn overlay(components: &[&str]) -> String {
    sh(&format!("cp -r manifests {}", scratch().display()));
    let components: Vec<_> =
        components.iter().map(|c| format!("../manifests/components/{c}")).collect();
    let kustomization = json!({"resources": ["../manifests"], "components": components});
    file("overlay/kustomization.yaml", kustomization.to_string()).replace("/kustomization.yaml", "")
}

fn shipped(cluster: &Cluster, kind: &str) -> Value {
    cluster.kubectl(&["-n", "admitwatch", "get", kind, "admitwatch", "-o", "json"]).run().json()
}

fn can(cluster: &Cluster, right: &str) -> bool {
    let ask = cluster.kubectl(&["auth", "can-i", "--all-namespaces", ACCOUNT]);
    ask.args(right.split(' ')).run().stdout.trim() == "yes"
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap())
}

/// All pods share one network stack here, and the Deployment takes 8443 on every address.
fn install_off_8443<'a>(cluster: &'a Cluster, name: &str, pod: Pod) -> Staged<'a> {
    let ports = json!({"ports": [{"name": "https", "port": 443, "targetPort": 9443}]});
    Hook::new(name).pods([pod.listening_on(9443)]).service(ports).install(cluster)
}

/// Runs the Deployment's arguments with its account's token, and gives the plain port.
fn start_as_pod(cluster: &Cluster) -> (Process, Client) {
    let pod = &shipped(cluster, "deployment")["spec"]["template"]["spec"];
    let token = cluster.token("admitwatch", pod["serviceAccountName"].as_str().unwrap());
    cluster.mount_token("admitwatch", &token);
    let mount = format!("{}/tls", scratch().display());
    let args =
        strings(&pod["containers"][0]["args"]).map(|a| a.replace("/etc/admitwatch/tls", &mount));
    let process = admitwatch(&[]).args(args).in_pod().spawn();
    let plain = Client::plain("127.0.0.1:8080");
    wait_until("it is ready", || plain.is_ok("/readyz"));
    (process, plain)
}

#[test]
fn the_base_does_the_job_with_read_only_rights() {
    with_cluster(|cluster| {
        let _working = install_off_8443(cluster, "working", Pod::default());
        let _unready = install_off_8443(cluster, "unready", Pod::default().not_ready());
        apply(cluster, "manifests");
        assert!(can(cluster, "list pods"));
        for right in ["list secrets", "create configmaps", "get pods --subresource=proxy"] {
            assert!(!can(cluster, right), "{right}");
        }

        let (_serve, plain) = start_as_pod(cluster);
        let report = plain.get("/report").json();
        assert_eq!(webhook(&report, "working")["status"], "healthy", "{report:#}");
        assert_eq!(webhook(&report, "working")["apiServerPath"], "untested");
        assert_eq!(codes(webhook(&report, "unready"))[0], "endpoints-not-ready");
        let [note] = &strings(&report["notes"]).collect::<Vec<_>>()[..] else {
            panic!("{report:#}")
        };
        assert!(note.contains("pods/proxy"), "only the optional right is missing: {note}");
        assert!(Client::plain(format!("{NODE_IP}:8080")).connect().is_err());
    });
}

/// The operators' own CRDs are not part of this project, so these accept any fields.
pub fn define_operators_kinds(cluster: &Cluster) {
    define(cluster, "monitoring.coreos.com", "Prometheus", "prometheuses");
    define(cluster, "monitoring.coreos.com", "ServiceMonitor", "servicemonitors");
    define(cluster, "monitoring.coreos.com", "PrometheusRule", "prometheusrules");
    define(cluster, "cert-manager.io", "Issuer", "issuers");
    define(cluster, "cert-manager.io", "Certificate", "certificates");
}

pub fn define(cluster: &Cluster, group: &str, kind: &str, plural: &str) {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    cluster.create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"plural": plural, "kind": kind},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    }));
    wait_until("the kind is served", || cluster.api.is_ok(&format!("/apis/{group}/v1/{plural}")));
}

#[test]
fn the_components_apply_alone_and_work_together() {
    with_cluster(|cluster| {
        let _working = install_off_8443(cluster, "working", Pod::default());
        define_operators_kinds(cluster);
        assert_eq!(fs::read_dir("manifests/components").unwrap().count(), COMPONENTS.len());
        COMPONENTS.iter().for_each(|component| apply(cluster, &overlay(&[component])));
        apply(cluster, &overlay(&COMPONENTS));

        let certificate = shipped(cluster, "certificate");
        let names: Vec<_> = strings(&certificate["spec"]["dnsNames"]).collect();
        cluster.ca.issue(&names).files("tls/tls");
        let (_serve, plain) = start_as_pod(cluster);
        let report = plain.get("/report").json();
        assert_eq!(webhook(&report, "working")["apiServerPath"], "works", "{report:#}");
        assert_eq!(webhook(&report, "working")["confirmedBy"], "test-write", "{report:#}");
        assert_eq!(report["notes"], json!([]));
        let write = || cluster.kubectl(&["create", "configmap", "real", ACCOUNT]).run();
        assert!(write().stderr.contains("may send only dry runs"), "{}", write());
        cluster.kubectl(&["create", "configmap", "real"]).run().expect_status(0);

        let monitor = shipped(cluster, "servicemonitor");
        let name = monitor["spec"]["endpoints"][0]["tlsConfig"]["serverName"].as_str().unwrap();
        let scraper = Client::tls(format!("{NODE_IP}:8443"), name, &cluster.ca)
            .bearer(&cluster.token("admitwatch", "admitwatch-scraper"));
        assert_eq!(["/metrics", "/report"].map(|path| scraper.get(path).status), [200, 403]);
    });
}

#[test]
fn the_gate_examples_follow_the_gate_with_development_certificates() {
    if !["curl", "openssl"].into_iter().all(require) {
        return;
    }
    with_cluster(|cluster| {
        let certs = scratch().join("certs").display().to_string();
        sh(&format!("certs-dev/make.sh webhook.broken-system.svc {certs}"));
        let _broken = Hook::new("broken").without_service().install(cluster);
        let of_an_operator =
            json!({"namespaceSelector": null, "rules": rules("CREATE", "example.com", "widgets")});
        let unrelated =
            Hook::new("operator").webhook(of_an_operator).without_service().install(cluster);
        apply(cluster, "manifests");
        let bind = "create clusterrolebinding reads --clusterrole=admitwatch-reader --serviceaccount=default:ci";
        cluster.kubectl(&[]).args(bind.split(' ')).run().expect_status(0);
        let reader = cluster.account("ci", &[]);
        add_host("admitwatch.admitwatch.svc", NODE_IP.parse().unwrap());
        let (cert, key) = (format!("{certs}/serve.crt"), format!("{certs}/serve.key"));
        let args = [
            "serve",
            "--via=direct",
            "--listen=0.0.0.0:443",
            "--tls-cert",
            &cert,
            "--tls-key",
            &key,
        ];
        let _serve = cluster.admitwatch(&args).spawn();
        wait_until("it is ready", || Client::plain("127.0.0.1:8080").is_ok("/readyz"));

        for example in ["helm-hook", "argocd-hook"] {
            let text = fs::read_to_string(format!("manifests/examples/{example}.yaml")).unwrap();
            let create = cluster.kubectl(&["-n", "admitwatch", "create", "-f", "-", "-o", "json"]);
            let created = create.stdin(text.replace("{{ .Release.Name }}", "shop")).run();
            assert_eq!(created.stderr, "");
            let job = created.json();
            let run_in = |namespace| {
                let mut words =
                    strings(&job["spec"]["template"]["spec"]["containers"][0]["command"]);
                let program = Program::new(words.next().unwrap(), &[]);
                let words =
                    words.map(|w| w.replace("$(NAMESPACE)", namespace).replace("=60s", "=1s"));
                program.args(words).run().status
            };
            assert_eq!([run_in("default"), run_in("broken")], [0, 22], "{example}");
        }

        cluster.delete(&unrelated.configuration);
        wait_until("the gate opens", || {
            Client::plain("127.0.0.1:8080").is_ok("/gate?namespace=default")
        });
        let step =
            |namespace| Program::new("manifests/examples/pipeline-step.sh", &[namespace, "1"]);
        assert_eq!(step("broken").run().expect_status(22).json(), json!({"gate": "closed"}));
        let verified = |namespace| step(namespace).env("ADMITWATCH_CA", format!("{certs}/ca.crt"));
        verified("default").run().expect_status(0);
        let told =
            verified("broken").env("ADMITWATCH_TOKEN", &reader.token).run().expect_status(22);
        assert_eq!(told.json()["blocking"], json!(["broken.example.com"]));
    });
}
