//! Certificates on both sides of the proxy.

use rustls::ClientConfig;

use super::*;

#[test]
fn a_rotation_is_followed_and_half_written_files_change_nothing() {
    isolated(|| {
        let sidecar = Sidecar::start(&[]);
        let (webhook, new_ca) = (&sidecar.webhook, Cert::ca("new"));
        let new = new_ca.issue(&[HOST]);
        file(&format!("{}/tls.crt", webhook.address), &new.pem);
        file(&format!("{}/ca.crt", webhook.address), &new_ca.pem[..200]);
        let warnings = || sidecar.proxy.process.stderr().matches("keeping what was loaded").count();
        wait_until("both changes are refused", || warnings() == 2);
        assert_eq!(sidecar.call(ADMIT).status, 200);

        // The webhook switches to the new certificate before the proxy has reloaded its files.
        let mut connection = sidecar.client.connect().unwrap();
        assert_eq!(connection.send("POST", ADMIT, b"{}").unwrap().status, 200);
        mount(webhook, &new, &new_ca);
        webhook.set_transport(&new);
        webhook.disconnect();
        assert_eq!(connection.send("POST", ADMIT, b"{}").unwrap().status, 200);
        let client = Client::tls(&sidecar.proxy.tls_address, HOST, &new_ca);
        wait_until("the new certificate is served", || client.is_ok(ADMIT));

        webhook.set_transport(&sidecar.ca.issue(&[HOST]));
        wait_until("the old CA is no longer trusted", || {
            webhook.disconnect();
            client.get(ADMIT).status == 503
        });
    });
}

#[test]
fn a_webhooks_own_certificate_serves_as_the_upstream_ca() {
    isolated(|| {
        let mut own_ca = leaf_params(&[HOST]);
        own_ca.is_ca = ca_params("any").is_ca;
        let sidecar = Sidecar::start(&[]);
        let mut connection = sidecar.client.connect().unwrap();
        assert_eq!(connection.send("POST", ADMIT, b"{}").unwrap().status, 200);
        for cert in [Cert::self_signed(own_ca), Cert::ca("unmounted").issue(&[HOST])] {
            mount(&sidecar.webhook, &cert, &cert);
            sidecar.webhook.set_transport(&cert);
            sidecar.webhook.disconnect();
            assert_eq!(connection.send("POST", ADMIT, b"{}").unwrap().status, 200);
        }
    });
}

#[test]
fn a_plain_webhook_on_loopback_gains_tls() {
    isolated(|| {
        let (ca, webhook) = (Cert::ca("ca"), Server::start(([127, 0, 0, 1], 0), Transport::Plain));
        let both = ca.issue(&[HOST]);
        let both = file("both.pem", both.pem + &both.key_pem);
        let upstream = format!("--upstream=http://localhost:{}", webhook.address.port());
        let proxy = Serve::start(admitwatch(&[
            "proxy",
            "--tls-cert",
            &both,
            "--tls-key",
            &both,
            &upstream,
        ]));
        let answer = Client::tls(&proxy.tls_address, HOST, &ca).post(ADMIT, &review("7"));
        assert_eq!(answer.json()["response"]["uid"], "7");
    });
}

#[test]
fn mutual_tls_works_on_both_sides() {
    isolated(|| {
        let (callers, own_ca) = (Cert::ca("callers"), Cert::ca("api-server"));
        let bundle = file("callers.crt", format!("{}{}", callers.pem, own_ca.pem));
        let (cert, key) = callers.issue(&["proxy"]).files("proxy");
        let identity = ["--upstream-cert", &cert, "--upstream-key", &key];
        let checks = ["--client-ca", &bundle, "--client-name", "api-server"];
        let sidecar = Sidecar::start(&[identity, checks].concat());
        sidecar.webhook.set_transport(sidecar.ca.issue(&[HOST]).mutual_server_config(&callers));
        let accepts = |cert: &Cert| {
            let config = ClientConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(sidecar.ca.roots())
                .with_client_cert_resolver(cert.resolver());
            Client::with_config(&sidecar.proxy.tls_address, HOST, config).is_ok(ADMIT)
        };

        let mut wrong_key = own_ca.clone();
        wrong_key.key_pem = Cert::ca("other").key_pem;
        let other_ca = Cert::ca("stranger");
        assert!(!sidecar.client.is_ok(ADMIT), "no certificate");
        assert!(!accepts(&other_ca.issue(&["api-server"])), "another CA");
        assert!(!accepts(&callers.issue(&["somebody"])), "another name");
        assert!(!accepts(&wrong_key), "another key");
        assert!(sidecar.webhook.calls().is_empty());
        assert!(accepts(&callers.issue(&["api-server"])) && accepts(&own_ca));

        file("callers.crt", &other_ca.pem);
        wait_until("the client CA is reloaded", || accepts(&other_ca.issue(&["api-server"])));
        assert!(!accepts(&own_ca));
    });
}

#[test]
fn a_webhook_that_does_not_reload_stays_trusted_after_its_ca_is_rotated() {
    isolated(|| {
        let (sidecar, new_ca) = (Sidecar::start(&[]), Cert::ca("new"));
        wait_until("it is ready", || sidecar.proxy.http.is_ok("/readyz"));
        mount(&sidecar.webhook, &new_ca.issue(&[HOST]), &new_ca);
        wait_until("both files are reloaded", || {
            sidecar.proxy.process.stderr().matches("reloaded").count() == 2
        });
        Client::tls(&sidecar.proxy.tls_address, HOST, &new_ca)
            .post(ADMIT, &review("1"))
            .expect_success();
    });
}
