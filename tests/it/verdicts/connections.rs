//! Reaching a backend, and the handshake with it.

use std::{
    io::{Read, Write},
    sync::Arc,
};

use rcgen::CertificateParams;
use rustls::{
    ServerConfig,
    server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier},
    sign::CertifiedKey,
    version::TLS12,
};

use super::*;

/// A laptop that cannot reach a URL knows nothing of it.
const OUT_OF_REACH: Verdict = Verdict::Unknown("probe-inconclusive");

pub fn cases() -> Vec<Case> {
    [network(), certificates(), handshakes()].into_iter().flatten().collect()
}

fn behind(name: &str, firewall: Sender) -> Hook {
    Hook::new(name).pods([Pod::default().drops_packets_of(firewall)]).timeout(SHORT_TIMEOUT)
}

fn at_host(name: &str, pod: Pod) -> Hook {
    let host = format!("{name}.test");
    let url = format!("https://{host}:{POD_PORT}/admit");
    let hook = Hook::new(name).pods([pod]).by_url().cert(|ca, _| ca.issue(&[&host]));
    hook.webhook(json!({"clientConfig": {"url": url}}))
}

/// Nothing here enforces it: the firewall does that.
fn deny_ingress(cluster: &Cluster, hook: &Staged) {
    cluster.create(&json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
        "metadata": {"name": "default-deny", "namespace": hook.namespace},
        "spec": {"podSelector": {}, "policyTypes": ["Ingress"]},
    }));
}

fn network() -> Vec<Case> {
    let named = Pod::default();
    add_host("named.test", named.address);
    let closed = || [Pod::default().not_listening()];
    let one_walled = [Pod::default(), Pod::default().drops_packets_of(Sender::ApiServer)];
    let one_walled = Hook::new("one-walled").pods(one_walled).timeout(SHORT_TIMEOUT);
    vec![
        works(Hook::new("url").by_url()).but_on_laptop(OUT_OF_REACH),
        works(at_host("named", named)).but_on_laptop(OUT_OF_REACH),
        works(behind("network-policy", Sender::Pods)),
        fails("dns-failed", at_host("nameless", Pod::default())).but_on_laptop(OUT_OF_REACH),
        fails("connection-refused", Hook::new("closed").pods(closed())),
        fails("connection-refused", Hook::new("closed-url").pods(closed()).by_url())
            .but_on_laptop(OUT_OF_REACH),
        fails("connect-timeout", behind("cut-off", Sender::Everybody))
            .but_on_laptop(Verdict::Failing("control-plane-unreachable")),
        fails("control-plane-unreachable", behind("walled", Sender::ApiServer))
            .then(deny_ingress)
            .naming("default-deny"),
        partly_fails("control-plane-unreachable", one_walled),
    ]
}

fn edited(name: &str, edit: impl FnOnce(&mut CertificateParams)) -> Hook {
    Hook::new(name).cert(|ca, host| {
        let mut params = leaf_params(&[host]);
        edit(&mut params);
        ca.sign(params)
    })
}

fn issued_for(name: &str, host: &str) -> Hook {
    Hook::new(name).cert(|ca, _| ca.issue(&[host]))
}

fn bundled(name: &str, bundle: impl FnOnce(&str) -> String) -> Hook {
    let hook = Hook::new(name);
    let bundle = bundle(&hook.ca.pem);
    hook.ca_bundle(bundle)
}

fn certificates() -> Vec<Case> {
    let stale = Hook::new("stale");
    let old_cert = Cert::ca("old").issue(&[&stale.host()]);
    let stale = stale.pods([Pod::default(), Pod::default().transport(&old_cert)]);
    let chained = |ca: &Cert, host: &str| ca.sign(ca_params("middle")).issue(&[host]);
    let expired =
        |cert: &mut CertificateParams| (cert.not_before, cert.not_after) = (days(-9), days(-1));
    vec![
        works(issued_for("wildcard", "*.wildcard-system.svc")),
        works(Hook::new("chained").cert(chained)),
        works(bundled("second-ca", |ca| Cert::ca("other").pem + ca)),
        works(bundled("commented", |ca| format!("# issued today\r\n{}", ca.replace('\n', "\r\n")))),
        fails("ca-bundle-invalid", Hook::new("placeholder").ca_bundle("\n")),
        fails("ca-bundle-invalid", bundled("encoded-twice", |ca| base64(ca))),
        fails("cert-untrusted", Hook::new("no-bundle").ca_bundle("")),
        fails("cert-untrusted", Hook::new("new-ca").ca_bundle(Cert::ca("new-ca-ca").pem)),
        fails("cert-expired", edited("expired", expired)),
        fails("cert-not-yet-valid", edited("early", |cert| cert.not_before = days(1))),
        fails("cert-name-mismatch", edited("common-name", |cert| cert.subject_alt_names.clear())),
        fails("cert-name-mismatch", issued_for("long", "webhook.long-system.svc.cluster.local")),
        fails("cert-name-mismatch", issued_for("wide", "*.svc")).naming("webhook.wide-system.svc"),
        partly_fails("cert-untrusted", stale).naming("webhook-1"),
    ]
}

fn speaking(name: &str, config: impl FnOnce(&Cert) -> ServerConfig) -> Hook {
    let hook = Hook::new(name);
    let cert = hook.ca.issue(&[&hook.host()]);
    hook.transport(config(&cert))
}

fn offering(name: &str, protocols: &[&str]) -> Hook {
    speaking(name, |cert| {
        let mut config = cert.server_config();
        config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
        config
    })
}

/// Has no certificate for a client that names no server, as `pods/proxy` does not.
#[derive(Debug)]
struct ByName(Arc<dyn ResolvesServerCert>);

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        hello.server_name()?;
        self.0.resolve(hello)
    }
}

fn handshakes() -> Vec<Case> {
    let builder = || ServerConfig::builder_with_provider(provider());
    let old = speaking("tls-12", |cert| {
        let builder = builder().with_protocol_versions(&[&TLS12]).unwrap();
        builder.with_no_client_auth().with_cert_resolver(cert.resolver())
    });
    let optional = speaking("asks-for-cert", |cert| {
        let clients = WebPkiClientVerifier::builder_with_provider(cert.roots(), provider());
        let clients = clients.allow_unauthenticated().build().unwrap();
        let builder = builder().with_safe_default_protocol_versions().unwrap();
        builder.with_client_cert_verifier(clients).with_cert_resolver(cert.resolver())
    });
    let by_name = speaking("by-name", |cert| {
        let mut config = cert.server_config();
        config.cert_resolver = Arc::new(ByName(cert.resolver()));
        config
    });
    let mutual = speaking("mutual", |cert| cert.mutual_server_config(&Cert::ca("clients")));
    let raw = |name, transport| Hook::new(name).transport(transport).timeout(SHORT_TIMEOUT);
    // Closing with most of the hello unread sends a reset.
    let reset = Transport::raw(|mut socket| socket.read_exact(&mut [0; 8]));
    let containers = json!([
        {"name": "webhook", "image": "webhook:1", "ports": [{"name": "https", "containerPort": POD_PORT}]},
        {"name": "istio-proxy", "image": "proxy:1"},
    ]);
    let meshed = Pod::default().with(json!({"spec": {"containers": containers}}));
    let ssh = Transport::raw(|mut socket| {
        socket.write_all(b"SSH-2.0-OpenSSH_9.2\r\n")?;
        socket.read_to_end(&mut Vec::new()).map(drop)
    });
    vec![
        works(old),
        works(optional),
        works(offering("both-protocols", &["http/1.1", "h2"])),
        works(by_name).but_on_laptop(Verdict::Unknown("probe-inconclusive")),
        undecidable("client-cert-required", Calls::Fail, mutual),
        fails("tls-handshake-failed", offering("h2-only", &["h2"])),
        fails("tls-handshake-failed", raw("plain-http", Transport::Plain)),
        fails("tls-handshake-failed", raw("stalls", Transport::silent())),
        fails("tls-handshake-failed", raw("resets", reset).pods([meshed])).naming("istio-proxy"),
        fails("tls-handshake-failed", raw("ssh", ssh)),
    ]
}
