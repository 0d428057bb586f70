//! Tests `admitwatch proxy` as a real process: between a test client and a webhook server, and
//! behind a real API server.
//!
//! In: the proxy's flags, and a webhook server that each test makes answer, hang or stop.
//! Out: assertions on what the caller receives, what the webhook receives, and the proxy's metrics.
//!
//! The proxy is in the path of every write that its webhook matches. Unit tests cannot show how it
//! handles real sockets, signals and file limits, or what the API server does with its answers.
//!
//! ```text
//! test client or API server ──TLS──▶ admitwatch proxy ──TLS──▶ harness::Server
//! ```

mod admitting;
pub mod api_server;
mod breaker;
mod compared;
mod failures;
mod limits;
mod readiness;
mod relaying;
mod tls;

use crate::harness::{
    http::{Client, Response},
    *,
};

const HOST: &str = "webhook.policy-system.svc";
const ADMIT: &str = "/admit?timeout=30s";

/// A webhook server with a proxy in front. Its files are tls.crt, tls.key and ca.crt, in a folder
/// that is named after the server's address.
struct Sidecar {
    webhook: Server,
    proxy: Serve,
    client: Client,
    ca: Cert,
}

impl Sidecar {
    fn start(flags: &[&str]) -> Self {
        let ca = Cert::ca("ca");
        let cert = ca.issue(&[HOST]);
        let webhook = Server::start(([127, 0, 0, 1], 0), &cert);
        let proxy = Serve::start(proxy_for(&webhook, HOST, &cert, &ca).args(flags));
        Self { client: Client::tls(&proxy.tls_address, HOST, &ca), webhook, proxy, ca }
    }

    fn call(&self, target: &str) -> Response {
        self.client.post(target, &review("1"))
    }

    fn sum(&self, name: &str, labels: &str) -> f64 {
        sum(&self.proxy, name, labels)
    }

    fn calls(&self, outcome: &str) -> f64 {
        self.sum("requests_total", &format!("outcome=\"{outcome}\""))
    }
}

/// Writes, or rewrites, the files of the proxy in front of `webhook`: certificate, key and CA.
fn mount(webhook: &Server, cert: &Cert, ca: &Cert) -> [String; 3] {
    let (cert, key) = cert.files(&format!("{}/tls", webhook.address));
    [cert, key, file(&format!("{}/ca.crt", webhook.address), &ca.pem)]
}

/// The proxy's command without `--listen` and `--http-listen`, limited to 1,024 open files.
fn proxy_for(webhook: &Server, host: &str, cert: &Cert, ca: &Cert) -> Program {
    let [cert, key, ca] = mount(webhook, cert, ca);
    Program::new("prlimit", &["--nofile=1024", &binary(), "proxy"])
        .args(["--tls-cert", &cert, "--tls-key", &key, "--upstream-ca", &ca])
        .args(["--upstream", &format!("https://{}", webhook.address)])
        .args(["--upstream-server-name", host])
}

fn review(uid: &str) -> Value {
    review_by("deployer", uid)
}

fn review_by(user: &str, uid: &str) -> Value {
    let request = json!({"uid": uid, "namespace": "shop", "userInfo": {"username": user}});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

/// The sum of the proxy's series of that name whose labels contain `labels`.
fn sum(proxy: &Serve, name: &str, labels: &str) -> f64 {
    let name = format!("admitwatch_proxy_{name}");
    let scrape = proxy.get("/metrics").text();
    let samples = scrape.lines().filter_map(|line| line.rsplit_once(' '));
    samples
        .filter(|(series, _)| series.split('{').next() == Some(&name) && series.contains(labels))
        .map(|(_, value)| value.parse::<f64>().unwrap())
        .sum()
}

/// Asserts that the response is the proxy's own `Status`, with `cause` in its message.
#[track_caller]
fn assert_failure(response: &Response, status: u16, cause: &str) {
    let body = response.json();
    let message = body["message"].as_str().unwrap_or_default();
    assert_eq!((response.status, body["kind"].as_str()), (status, Some("Status")), "{body}");
    assert!(message.starts_with("admitwatch") && message.contains(cause), "{message}");
    assert_eq!(response.headers.get("retry-after"), None);
}
