//! The proxy between a real API server and a webhook.

use std::{
    collections::HashSet,
    net::SocketAddr,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use super::*;

/// An installed webhook with the proxy listening on its pod's port.
pub struct Proxied<'a> {
    pub hook: Staged<'a>,
    pub webhook: Server,
    pub proxy: Serve,
}

pub fn install<'a>(cluster: &'a Cluster, hook: Hook, flags: &[&str]) -> Proxied<'a> {
    let pod = Pod::default().not_listening();
    let tls_address = SocketAddr::new(pod.address, POD_PORT).to_string();
    let hook = hook.pods([pod]).install(cluster);
    let cert = hook.ca.issue(&[&hook.host]);
    let (webhook, http) =
        (Server::start(([127, 0, 0, 1], 0), &cert), Client::plain(free_address()));
    let program = proxy_for(&webhook, &hook.host, &cert, &hook.ca).args(flags);
    let process = program.args(["--listen", &tls_address, "--http-listen", &http.address]).spawn();
    let proxy = Serve { process, http, tls_address }.ready();
    wait_until("writes reach the webhook", || {
        hook.write().admitted() && !webhook.calls().is_empty()
    });
    Proxied { hook, webhook, proxy }
}

pub fn create(cluster: &Cluster, namespace: &str, name: &str) -> Response {
    let path = format!("/api/v1/namespaces/{namespace}/configmaps");
    cluster.api.post(&path, &json!({"metadata": {"name": name}}))
}

#[test]
fn a_hang_is_reported_to_the_user_and_failure_policy_still_applies() {
    with_cluster(|cluster| {
        let closed = install(cluster, Hook::new("closed").timeout(3), &[]);
        let open = install(cluster, Hook::new("open").timeout(3).fail_open(), &[]);
        let lenient = install(cluster, Hook::new("lenient").timeout(3), &["--on-failure=allow"]);
        side_by_side([&closed, &open, &lenient], |proxied| {
            proxied.webhook.set_answer(|_| Reply::Hang);
            wait_until("the breaker opens", || {
                side_by_side(0..5, |_| proxied.hook.write());
                sum(&proxied.proxy, "breaker_open", "") == 1.0
            });
        });

        wait_until("the user reads the cause", || {
            let written = closed.hook.write();
            assert!(written.call_failed(), "{written:?}");
            let expected =
                ["admitwatch: the webhook at", "timed out", "breaker is open", "failing since"];
            expected.iter().all(|part| written.message.contains(part))
        });
        assert!(open.hook.write().admitted());
        let admitted = create(cluster, "lenient", "unchecked").expect_success();
        assert!(
            admitted.headers.get("warning").unwrap().contains("admitwatch: admitted unchecked")
        );

        let report = cluster.check(&["--via=direct"]);
        for name in ["closed", "open", "lenient"] {
            let checked = webhook(&report, name);
            assert_eq!(checked["status"], "failing", "{checked:#}");
            let message = checked["findings"][0]["message"].as_str().unwrap();
            assert!(message.contains("admitwatch: ") && message.contains("timed out"), "{message}");
        }
    });
}

/// Labels the object with its own name, so that an answer meant for another write would show.
fn stamp(call: &Call) -> Reply {
    let labels = json!({"stamp": call.request()["name"]});
    let patch = json!([{"op": "add", "path": "/metadata/labels", "value": labels}]);
    Reply::review(call, json!({"patchType": "JSONPatch", "patch": base64(patch.to_string())}))
}

/// Creates ConfigMaps in a loop, and records the result of each write.
#[derive(Default)]
struct Writers {
    started: AtomicUsize,
    admitted: Mutex<Vec<String>>,
    failed: AtomicUsize,
    done: AtomicBool,
}

impl Writers {
    fn run(&self, cluster: &Cluster, namespace: &str) {
        while !self.done.load(Relaxed) {
            let name = format!("write-{}", self.started.fetch_add(1, Relaxed));
            let answer = create(cluster, namespace, &name).json();
            if answer["kind"] == "ConfigMap" {
                assert_eq!(answer["metadata"]["labels"]["stamp"], name);
                self.admitted.lock().unwrap().push(name);
            } else {
                assert!(answer["message"].as_str().unwrap().contains("admitwatch"), "{answer}");
                self.failed.fetch_add(1, Relaxed);
            }
        }
    }

    fn wait_for_admissions(&self) {
        let before = self.admitted.lock().unwrap().len();
        wait_until("writes are admitted", || self.admitted.lock().unwrap().len() > before + 40);
    }
}

/// Ends the writers even when the test fails.
struct StopOnDrop<'a>(&'a Writers);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.done.store(true, Relaxed);
    }
}

#[test]
fn no_write_is_lost_doubled_or_mixed_up_while_the_webhook_rotates_hangs_dies_and_restarts() {
    with_cluster(|cluster| {
        let Proxied { hook, webhook, proxy } =
            install(cluster, Hook::new("policy").mutating().timeout(5), &[]);
        let (earlier, writers) = (sum(&proxy, "requests_total", ""), Writers::default());
        let breaker_opens = || wait_until("it opens", || sum(&proxy, "breaker_open", "") == 1.0);
        webhook.set_answer(stamp);
        thread::scope(|scope| {
            let _stop = StopOnDrop(&writers);
            (0..8).for_each(|_| drop(scope.spawn(|| writers.run(cluster, "policy"))));
            writers.wait_for_admissions();

            let renewed = hook.ca.issue(&[&hook.host]);
            mount(&webhook, &renewed, &hook.ca);
            webhook.set_transport(&renewed);
            webhook.set_answer(|call| stamp(call).header("Connection", "close"));
            wait_until("the proxy reloads", || proxy.process.stderr().contains("reloaded"));
            writers.wait_for_admissions();
            assert_eq!(writers.failed.load(Relaxed), 0, "a rotation fails no write");

            webhook.set_answer(|_| Reply::Hang);
            breaker_opens();
            webhook.set_answer(stamp);
            writers.wait_for_admissions();

            webhook.stop();
            breaker_opens();
            webhook.restart();
            writers.wait_for_admissions();
        });

        let mut seen = HashSet::new();
        for call in webhook.calls() {
            let name = call.request()["name"].as_str().unwrap_or_default().to_owned();
            assert!(name.is_empty() || seen.insert(name.clone()), "{name} arrived twice");
        }
        assert!(writers.admitted.lock().unwrap().iter().all(|name| seen.contains(name)));
        let counted = sum(&proxy, "requests_total", "") - earlier;
        assert_eq!(counted, writers.started.load(Relaxed) as f64);
    });
}

#[test]
fn the_kustomize_example_moves_calls_to_the_proxy_with_no_change_to_the_service() {
    with_cluster(|cluster| {
        let hook = Hook::new("policy").replicas(0).without_service().install(cluster);
        let apply =
            |how, what| cluster.kubectl(&["apply", how, what]).run().expect_status(0).stdout;
        apply("-f", "manifests/examples/sidecar/webhook.yaml");
        assert!(apply("-k", "manifests/examples/sidecar").contains("service/webhook unchanged"));
        let deployment =
            cluster.api.get("/apis/apps/v1/namespaces/policy-system/deployments/webhook");
        let mut pod = deployment.json()["spec"]["template"].take();
        let metadata = json!({"name": "new", "namespace": "policy-system"});
        pod["spec"]["nodeName"] = NODE.into();
        merge(&mut pod, json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}));
        let status =
            json!({"phase": "Running", "podIP": pod_address(), "conditions": readiness(true)});
        cluster.patch_status(&cluster.create(&pod), status);

        let cert = hook.ca.issue(&[&hook.host]);
        let webhook = Server::start(([127, 0, 0, 1], 9443), &cert);
        mount(&webhook, &cert, &hook.ca);
        let folder = format!("{}/{}", scratch().display(), webhook.address);
        let args = pod["spec"]["containers"][1]["args"].as_array().unwrap().iter();
        let args = args.map(|arg| arg.as_str().unwrap().replace("/etc/admitwatch/tls", &folder));
        let _proxy = admitwatch(&[]).args(args).spawn();
        let probes = Client::plain("127.0.0.1:7080");
        wait_until("the proxy is ready", || probes.is_ok("/readyz"));
        wait_until("a write goes through the proxy", || hook.write().admitted());
        assert!(webhook.calls().pop().unwrap().is_real());
    });
}
