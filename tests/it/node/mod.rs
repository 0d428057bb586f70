//! The image of the Dockerfile under a real kubelet, beside Open Policy Agent as the webhook.
//!
//! In: the machine and the images that `scripts/test-node` has built. Booting takes minutes, so one
//! test has all the cases.

mod machine;

use std::fs;

use self::machine::{PATIENCE, with_machine};
use crate::{
    guides::Guide,
    harness::{Verdict::*, http::Client, *},
};

const POLICY: &str = r#"package system
main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": uid, "allowed": allowed}}
uid := object.get(input, ["request", "uid"], "")
allowed := object.get(input, ["request", "name"], "") != "forbidden"
"#;

#[test]
#[ignore = "scripts/test-node runs it"]
fn the_image_works_under_a_real_kubelet() {
    with_machine(|cluster| {
        let serve = the_chart_rolls_out(cluster);
        real_pods_are_judged_rightly(cluster, &serve.1);
        drop(serve);
        cluster.program("helm", &["uninstall", "watch", "-n", "ops"]).run().expect_status(0);
        the_guide_adds_the_sidecar_and_takes_it_out(cluster);
    });
}

fn kubectl(cluster: &Cluster, words: &str) -> Run {
    cluster.kubectl(&[]).args(words.split(' ')).run()
}

fn wait_for_rollout(cluster: &Cluster, namespace: &str, name: &str) {
    let status = format!("-n {namespace} rollout status deployment/{name} --timeout=20s");
    wait_within(PATIENCE, &format!("{namespace}/{name} has rolled out"), || {
        (kubectl(cluster, &status).status == 0).then_some(())
    });
}

/// Gives the port-forward that the chart's notes ask for, and its local end.
fn the_chart_rolls_out(cluster: &Cluster) -> (Process, Client) {
    cluster.create_namespace("ops");
    kubectl(cluster, "label namespace ops pod-security.kubernetes.io/enforce=restricted")
        .expect_status(0);
    let install = ["install", "watch", "manifests/chart", "-n", "ops"];
    let notes = cluster.program("helm", &install).run().expect_status(0).stdout;
    wait_for_rollout(cluster, "ops", "watch-admitwatch");

    let command = notes.lines().find(|line| line.contains("port-forward")).unwrap();
    let forward = cluster.kubectl(&[]).args(command.split_whitespace().skip(1)).spawn();
    let serve = Client::plain("127.0.0.1:8080");
    wait_until("the port-forward works", || serve.is_ok("/readyz"));
    assert!(serve.get("/").expect_success().text().contains("Gate open"));
    (forward, serve)
}

/// The container of Open Policy Agent, which finds its key pair and its policy in /tls.
fn opa(address: &str) -> Value {
    json!({
        "name": "webhook", "image": "opa:1",
        "args": [
            "run", "--server", "--disable-telemetry", "--log-level=error", format!("--addr={address}"),
            "--tls-cert-file=/tls/tls.crt", "--tls-private-key-file=/tls/tls.key", "/tls/policy.rego",
        ],
        "env": [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        "ports": [{"name": "https", "containerPort": 9443}],
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    })
}

/// Everything of a webhook but its pods. It is sent ConfigMaps, of which one is stored.
fn install_without_pods(cluster: &Cluster, hook: Hook) -> Staged<'_> {
    let stored = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "stored"}});
    let on_root = json!({"clientConfig": {"service": {"path": "/"}}});
    let hook = hook.pods([]).webhook(on_root).install_after(cluster, &[stored]);
    let cert = hook.ca.issue(&[&hook.host]);
    cluster.create(&json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "webhook-tls", "namespace": hook.namespace},
        "stringData": {"tls.crt": cert.pem, "tls.key": cert.key_pem, "ca.crt": hook.ca.pem, "policy.rego": POLICY},
    }));
    hook
}

fn real_pods_are_judged_rightly(cluster: &Cluster, serve: &Client) {
    let wrong_ca = Hook::new("wrong-ca").ca_bundle(Cert::ca("other").pem);
    // A port-forward dials the pod's loopback, so it reaches the third of these, and not the first two.
    let cases = [
        (Hook::new("pod-address"), "$(POD_IP):9443", Healthy),
        (wrong_ca, "$(POD_IP):9443", Failing("cert-untrusted")),
        (Hook::new("loopback"), "127.0.0.1:9443", Failing("connection-refused")),
        (Hook::new("wrong-port"), ":9444", Failing("connection-refused")),
    ];
    let staged = cases.map(|(hook, address, verdict)| {
        let (hook, labels) = (install_without_pods(cluster, hook), json!({"app": "webhook"}));
        let volume = json!({"name": "tls", "secret": {"secretName": "webhook-tls"}});
        let pod = json!({"containers": [opa(address)], "volumes": [volume]});
        cluster.create(&json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "webhook", "namespace": hook.namespace},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        }));
        (hook, verdict)
    });
    for (hook, _) in &staged {
        wait_for_rollout(cluster, &hook.namespace, "webhook");
    }
    let [working, untrusted, loopback, _] = staged.each_ref().map(|(hook, _)| hook);
    wait_until("the servers listen", || {
        working.write().admitted() && untrusted.write().message.contains("x509")
    });

    for (hook, verdict) in &staged {
        assert_eq!(hook.write().admitted(), matches!(verdict, Healthy), "{}", hook.name);
        verdict.expect(&cluster.check(&[&hook.name]), &hook.name);
        wait_until(&format!("serve finds {} {verdict:?}", hook.name), || {
            verdict.describes(webhook(&serve.get("/report").json(), &hook.name))
        });
    }
    let text =
        cluster.admitwatch(&["check", "-v", "loopback", "wrong-port"]).run().expect_status(1);
    assert!(!text.stdout.contains("konnectivity") && !text.stdout.contains("tunnel"), "{text}");

    let report = cluster.check(&["wrong-port"]);
    let commands = commands_of(&report["causes"][0]);
    let logs = commands.iter().find(|command| command.contains(" logs "));
    cluster.paste(logs.unwrap_or_else(|| panic!("{report:#}"))).expect_status(0);
    let report = cluster.check(&[&loopback.name]);
    assert!(report["causes"][0].to_string().contains("127.0.0.1"), "{report:#}");

    for (hook, _) in &staged {
        cluster.delete(&hook.configuration);
        kubectl(cluster, &format!("-n {} delete deployment/webhook", hook.namespace))
            .expect_status(0);
    }
}

fn the_guide_adds_the_sidecar_and_takes_it_out(cluster: &Cluster) {
    let hook = install_without_pods(cluster, Hook::new("policy"));
    let forbidden = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "forbidden", "namespace": "policy"}});
    let expect_relayed = || {
        let written = hook.write();
        assert!(written.admitted(), "{written:?}");
        assert!(cluster.try_create(&forbidden).message.contains("denied the request"));
    };
    let target_ports = || {
        kubectl(cluster, "-n policy-system get endpointslices -o jsonpath={..ports[*].port}").stdout
    };

    sh(&format!("cp -r manifests {}", scratch().display()));
    let mut guide = Guide::open(cluster, "sidecar").with_patience(PATIENCE);
    guide.run_next(0);
    let edit = |name: &str, old: &str, new: &str| {
        let text = fs::read_to_string(scratch().join(name)).unwrap();
        assert!(text.contains(old), "{name} lacks {old}");
        file(name, text.replace(old, new))
    };
    let args = format!("image: opa:1\n          args: {}", opa(":9443")["args"]);
    let own = edit("sidecar/webhook.yaml", "image: your-webhook", &args);
    edit("sidecar/add-proxy.yaml", "--relay-path=/admit", "--relay-path=/");
    kubectl(cluster, &format!("apply -f {own}")).expect_status(0);
    wait_for_rollout(cluster, "policy-system", "webhook");
    wait_until("the server listens", || hook.write().admitted());

    guide.run_next(0);
    wait_until("only the proxy gets calls", || target_ports() == "7443");
    expect_relayed();
    guide.run_next(0);
    guide.run_next(0);
    wait_until("the webhook gets its calls again", || {
        target_ports() == "9443" && hook.write().admitted()
    });
    expect_relayed();
    guide.finish();
}
