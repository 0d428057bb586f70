//! Flags that cannot work keep the pod unready, so that its rollout stalls.

use super::*;

#[test]
fn it_is_not_ready_until_its_flags_have_worked_once() {
    isolated(|| {
        let sidecar = Sidecar::start(&["--relay-path=/admit"]);
        let webhook = &sidecar.webhook;
        let assert_unready = |cause: &str| {
            let answer = sidecar.proxy.get("/readyz");
            assert!(answer.status == 503 && answer.text().contains(cause), "{}", answer.text());
            assert!(sidecar.proxy.process.stderr().contains(cause));
        };
        let cert = sidecar.ca.issue(&[HOST]);
        for (transport, cause) in [
            (Transport::Plain, "failed the TLS handshake"),
            ((&sidecar.ca.issue(&["typo.svc"])).into(), "not for --upstream-server-name"),
            ((&Cert::ca("stranger").issue(&[HOST])).into(), "does not chain to --upstream-ca"),
            (cert.mutual_server_config(&sidecar.ca).into(), "CertificateRequired"),
        ] {
            webhook.set_transport(transport);
            assert_unready(cause);
        }
        webhook.set_transport(&cert);
        webhook.set_answer(|_| Reply::text(404, "404 page not found"));
        assert_unready("answers 404 for --relay-path /admit");
        webhook.stop();
        assert_unready("connection refused");

        webhook.restart();
        webhook.set_answer(|_| Reply::text(400, "the body is empty"));
        sidecar.proxy.get("/readyz").expect_success();
        webhook.stop();
        sidecar.proxy.get("/readyz").expect_success();
    });
}

#[test]
fn plain_http_is_ready_only_if_the_webhook_speaks_it() {
    isolated(|| {
        let cert = Cert::ca("ca").issue(&[HOST]);
        let (webhook, (chain, key)) =
            (Server::start(([127, 0, 0, 1], 0), &cert), cert.files("tls"));
        let upstream = format!("--upstream=http://{}", webhook.address);
        let proxy = Serve::start(admitwatch(&[
            "proxy",
            "--tls-cert",
            &chain,
            "--tls-key",
            &key,
            &upstream,
        ]));
        assert!(proxy.get("/readyz").text().contains("must start with https://"));
        webhook.set_transport(Transport::Plain);
        proxy.get("/readyz").expect_success();
    });
}

#[test]
fn a_path_that_answers_only_an_empty_request_with_404_is_no_typo() {
    isolated(|| {
        let sidecar = Sidecar::start(&["--relay-path=/admit"]);
        sidecar.webhook.set_answer(|call| match call.body.is_empty() {
            true => Reply::text(404, "undefined_document"),
            false => Reply::allow(call),
        });
        sidecar.proxy.get("/readyz").expect_success();
    });
}
