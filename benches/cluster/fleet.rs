//! Any number of webhooks, with one server behind all their addresses.

use std::{
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use crate::harness::*;

pub const NAMESPACE: &str = "fleet";
/// A name that the fleet's certificate has.
pub const HOST: &str = "any.fleet.svc";
/// The fleet's server never answers on this path.
pub const HANG: &str = "/hang";

pub struct Fleet<'a> {
    pub cluster: &'a Cluster,
    pub ca: Cert,
    pub cert: Cert,
    reviews: Arc<AtomicUsize>,
    _server: Server,
}

impl<'a> Fleet<'a> {
    /// admitwatch's account may read webhooks, their backends and the API server's metrics. With
    /// `path_test` it may also use `pods/proxy`.
    pub fn start(cluster: &'a Cluster, path_test: bool) -> Self {
        let metrics = json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]});
        let proxy = path_test.then(|| rights(&["get", "create"], &["pods/proxy"]));
        let more: Vec<_> = proxy.into_iter().chain([metrics]).collect();
        cluster.mount_token("default", &cluster.account("admitwatch", &reader(&more)).token);
        cluster.create_namespace(NAMESPACE);
        let ca = Cert::ca("fleet");
        let cert = ca.issue(&["*.fleet.svc", "127.0.0.1"]);
        let server = Server::start((Ipv4Addr::UNSPECIFIED, POD_PORT), &cert);
        server.stop_recording();
        let reviews = Arc::new(AtomicUsize::new(0));
        let counter = reviews.clone();
        server.set_answer(move |call| {
            counter.fetch_add(usize::from(!call.body.is_empty()), Ordering::Relaxed);
            if call.path() == HANG { Reply::Hang } else { Reply::allow(call) }
        });
        Self { cluster, ca, cert, reviews, _server: server }
    }

    pub fn reviews(&self) -> usize {
        self.reviews.load(Ordering::Relaxed)
    }

    /// Webhooks PREFIX-0 and so on, each with a Service, pods and a configuration of its own.
    pub fn install(&self, prefix: &str, count: usize, replicas: usize, changes: &Value) {
        let webhooks =
            (0..count).map(|index| self.objects(&format!("{prefix}-{index}"), replicas, changes));
        self.create_all(&webhooks.flatten().collect::<Vec<_>>());
        self.wait_for_endpoints(prefix);
    }

    pub fn wait_for_endpoints(&self, prefix: &str) {
        self.cluster.create(&json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"name": format!("{prefix}-last"), "namespace": NAMESPACE},
            "spec": {"selector": {"app": "none"}, "ports": [{"port": 443}]},
        }));
        // The controllers handle Services in order, so they are done once this last one has
        // endpoints. They should be idle when the measurement starts.
        let last = format!("/api/v1/namespaces/{NAMESPACE}/endpoints/{prefix}-last");
        wait_until("the endpoints exist", || self.cluster.api.is_ok(&last));
        thread::sleep(Duration::from_secs(2));
    }

    /// The pods, Service and configuration of one webhook, with `changes` merged into the webhook.
    pub fn objects(&self, name: &str, replicas: usize, changes: &Value) -> Vec<Value> {
        let pod = |index| {
            let address = pod_address();
            json!({
                "apiVersion": "v1", "kind": "Pod",
                "metadata": {"name": format!("{name}-{index}"), "namespace": NAMESPACE, "labels": {"app": name}},
                "spec": {"nodeName": NODE, "containers": [{"name": "webhook", "image": "webhook:1"}]},
                "status": {"phase": "Running", "podIP": address, "conditions": readiness(true)},
            })
        };
        let service = json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": NAMESPACE},
            "spec": {"selector": {"app": name}, "ports": [{"port": 443, "targetPort": POD_PORT}]},
        });
        let mut webhook = json!({
            "name": format!("{name}.example.com"), "admissionReviewVersions": ["v1"],
            "sideEffects": "None", "rules": rules("CREATE", "", "configmaps"),
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
            "clientConfig": {
                "service": {"name": name, "namespace": NAMESPACE}, "caBundle": base64(&self.ca.pem),
            },
        });
        merge(&mut webhook, changes.clone());
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": name}, "webhooks": [webhook],
        });
        (0..replicas).map(pod).chain([service, configuration]).collect()
    }

    pub fn create_all(&self, objects: &[Value]) {
        let api = self.cluster.api.header("Content-Type", "application/json");
        side_by_side(objects.chunks(objects.len().div_ceil(4)), |chunk| {
            let mut connection = api.connect().unwrap();
            let mut send = |method, path: String, object: &Value| {
                connection
                    .send(method, &path, object.to_string().as_bytes())
                    .unwrap()
                    .expect_success()
            };
            for object in chunk {
                send("POST", collection_path(object), object);
                if object["status"].is_object() {
                    send("PUT", format!("{}/status", object_path(object)), object);
                }
            }
        });
    }

    /// Removes every configuration, so that the next benchmark has only its own.
    pub fn clear(&self) {
        let all = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
        self.cluster.api.send("DELETE", all, b"").unwrap().expect_success();
    }

    pub fn serve(&self, interval: &str) -> Serve {
        Serve::start(self.admitwatch(&["serve", "--interval", interval])).ready()
    }

    /// admitwatch as in a pod, within 1,024 open files.
    pub fn admitwatch(&self, args: &[&str]) -> Program {
        Program::new("prlimit", &["--nofile=1024", &binary()]).args(args).in_pod()
    }

    /// `proxy` in front of the fleet's server.
    pub fn proxy(&self) -> Serve {
        let ((cert, key), ca) = (self.cert.files("fleet"), file("fleet-ca.crt", &self.ca.pem));
        let upstream = format!("https://127.0.0.1:{POD_PORT}");
        let flags =
            ["--tls-cert", &cert, "--tls-key", &key, "--upstream", &upstream, "--upstream-ca", &ca];
        Serve::start(self.admitwatch(&["proxy"]).args(flags)).ready()
    }

    /// A client that calls `address` as the API server would call a webhook of the fleet.
    pub fn caller(&self, address: &str) -> http::Client {
        http::Client::tls(address, HOST, &self.ca).header("Content-Type", "application/json")
    }
}

/// An AdmissionReview of about that many bytes, with the API server's fields in the API server's order.
pub fn review(bytes: usize) -> String {
    let start =
        r#"{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{"uid":"1",
        "kind":{"group":"","version":"v1","kind":"ConfigMap"},
        "resource":{"group":"","version":"v1","resource":"configmaps"},
        "requestKind":{"group":"","version":"v1","kind":"ConfigMap"},
        "requestResource":{"group":"","version":"v1","resource":"configmaps"},
        "name":"settings","namespace":"shop","operation":"CREATE",
        "userInfo":{"username":"deployer","groups":["system:authenticated"]},"object":"#
            .replace([' ', '\n'], "");
    let object =
        json!({"kind": "ConfigMap", "data": {"key": "x".repeat(bytes - start.len() - 55)}});
    format!(r#"{start}{object},"dryRun":true}}}}"#)
}

/// Counts to `count` at a steady rate, catching up after a delay.
pub fn paced(count: usize, per_second: u32) -> impl Iterator<Item = u32> {
    let start = Instant::now();
    (0..count as u32).inspect(move |step| {
        let due = start + Duration::from_secs(1) * *step / per_second;
        thread::sleep(due.saturating_duration_since(Instant::now()));
    })
}
