//! What callers are told when the webhook fails.

use super::*;

#[test]
fn each_upstream_error_names_its_cause() {
    isolated(|| {
        let sidecar = Sidecar::start(&["--breaker-failures=0"]);
        wait_until("it is ready", || sidecar.proxy.http.is_ok("/readyz"));
        let webhook = &sidecar.webhook;
        let half = "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{";
        webhook.set_answer(move |_| Reply::raw(move |stream| stream.write_all(half.as_bytes())));
        assert_failure(&sidecar.call(ADMIT), 503, "broke off");

        let mut expired = leaf_params(&[HOST]);
        (expired.not_before, expired.not_after) = (days(-9), days(-2));
        for (transport, cause) in [
            (Transport::Plain, "failed the TLS handshake"),
            ((&Cert::ca("stranger").issue(&[HOST])).into(), "does not chain to --upstream-ca"),
            ((&sidecar.ca.issue(&["other.svc"])).into(), "not for --upstream-server-name"),
            ((&sidecar.ca.sign(expired)).into(), "expired"),
        ] {
            webhook.set_transport(transport);
            assert_failure(&sidecar.call(ADMIT), 503, cause);
        }
        webhook.set_transport(Transport::silent());
        assert_failure(&sidecar.call("/admit?timeout=1s"), 503, "no answer within");
        webhook.stop();
        let refused = format!("https://{}/admit is not listening", webhook.address);
        assert_failure(&sidecar.call(ADMIT), 503, &refused);

        assert_eq!(webhook.calls().len(), 1, "nothing is sent to an unverified server");
        assert_eq!(sidecar.sum("breaker_open", ""), 0.0);
        assert_eq!(sidecar.proxy.get("/readyz").status, 200);
    });
}

#[test]
fn on_failure_allow_admits_only_an_unanswered_admission_review() {
    isolated(|| {
        let sidecar = Sidecar::start(&["--on-failure=allow"]);
        sidecar.webhook.set_answer(Reply::deny);
        assert_eq!(sidecar.call(ADMIT).json()["response"]["allowed"], false);
        sidecar.webhook.set_answer(|_| Reply::text(500, "panic"));
        assert_eq!(sidecar.call(ADMIT).text(), "panic");
        for begun in [
            "HTTP/1.1 200 OK\r\nContent-Le",
            "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{",
            "no HTTP\r\n\r\n",
        ] {
            sidecar
                .webhook
                .set_answer(move |_| Reply::raw(move |stream| stream.write_all(begun.as_bytes())));
            assert_failure(&sidecar.call(ADMIT), 503, "broke off");
        }
        assert_eq!(sidecar.sum("last_unchecked_timestamp_seconds", ""), 0.0);

        sidecar.webhook.stop();
        let conversion = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview",
            "request": {"uid": "1"},
        });
        assert_failure(&sidecar.client.post(ADMIT, &conversion), 503, "connection refused");
        for uid in (0..8).map(|n| n.to_string()) {
            let response = sidecar.client.post(ADMIT, &review(&uid)).json()["response"].take();
            assert_eq!((&response["uid"], &response["allowed"]), (&json!(uid), &json!(true)));
        }
        for name in ["last_unchecked_timestamp_seconds", "last_request_timestamp_seconds"] {
            let ago = jiff::Timestamp::now().as_second() as f64 - sidecar.sum(name, "");
            assert!((0.0..90.0).contains(&ago), "{name} was {ago} s ago");
        }
        assert_eq!(
            (sidecar.calls("admitted_unchecked"), sidecar.sum("breaker_open", "")),
            (8.0, 1.0)
        );
    });
}
