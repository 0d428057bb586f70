//! Odd chains and caBundles: `check` says healthy exactly when a real write succeeds.

mod cases;
mod setups;

use self::cases::*;
use crate::harness::*;

#[test]
fn check_agrees_with_a_real_write() {
    if !require("openssl") {
        return;
    }
    with_cluster(|cluster| {
        let cases = [LEAVES, CHAINS, CONSTRAINTS, SIGNATURES, BEYOND_US].concat();
        let hooks = side_by_side(&cases, |case| stage(case, cluster));
        let report = cluster.check(&["--via", "direct", "--test-write=never"]);
        let mut wrong = Vec::new();
        for ((name, error, _), hook) in cases.iter().zip(&hooks) {
            let (written, entry) = (hook.write(), webhook(&report, name));
            let expected = match error {
                _ if BEYOND_US.iter().any(|case| case.0 == *name) => ("unknown", None),
                None => ("healthy", None),
                Some(_) => ("failing", *error),
            };
            let first_error = findings(entry).find(|finding| finding["severity"] == "error");
            let got =
                (entry["status"].as_str().unwrap(), first_error.and_then(|f| f["code"].as_str()));
            if got != expected || written.call_failed() != error.is_some() {
                wrong.push(format!(
                    "{name}: {got:?}, not {expected:?}; {written:?}; {first_error:?}"
                ));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    });
}

#[test]
fn a_serving_key_that_only_go_can_verify_is_unknown() {
    if !require("openssl") {
        return;
    }
    with_cluster(|cluster| {
        let pod = Pod::default().not_listening();
        let address = format!("{}:{POD_PORT}", pod.address);
        let hook = Hook::new("small").pods([pod]).timeout(2);
        let (key, cert) = (file("small.key", ""), file("small.crt", ""));
        sh(&format!(
            "openssl req -x509 -newkey rsa:1024 -nodes -keyout {key} -out {cert} -subj /CN=small \
             -addext subjectAltName=DNS:{}",
            hook.host()
        ));
        let hook = hook.ca_bundle(std::fs::read(&cert).unwrap()).install(cluster);
        let flags = ["s_server", "-www", "-cipher", "DEFAULT@SECLEVEL=0", "-accept", &address];
        let _server = Program::new("openssl", &flags).args(["-key", &key, "-cert", &cert]).spawn();

        // This server never answers a review, so a timeout shows that Go got past the handshake.
        wait_until("the call times out", || {
            let message = hook.write().message.to_lowercase();
            assert!(!message.contains("tls"), "{message}");
            message.contains("deadline") || message.contains("timeout exceeded")
        });
        let report = cluster.check(&["--via", "direct", "--test-write=never"]);
        assert_eq!(webhook(&report, "small")["status"], "unknown", "{report:#}");
    });
}

fn stage<'a>((name, _, setup): &Case, cluster: &'a Cluster) -> Staged<'a> {
    let hook = Hook::new(name).timeout(30);
    let hook = if name.starts_with("url-") { hook.by_url() } else { hook };
    let (served, bundle) = setup(&hook.host());
    let version =
        if name.starts_with("tls12-") { &rustls::version::TLS12 } else { &rustls::version::TLS13 };
    let builder = rustls::ServerConfig::builder_with_provider(provider());
    let builder = builder.with_protocol_versions(&[version]).unwrap().with_no_client_auth();
    hook.transport(builder.with_cert_resolver(served.resolver())).ca_bundle(bundle).install(cluster)
}
