//! What callers are told when the webhook fails, and what opens the breaker.

use std::{io::Write, time::Duration};

use super::*;

#[test]
fn each_way_to_give_no_answer_is_named() {
    isolated(|| {
        let sidecar = Sidecar::start(&["--breaker-failures=0"]);
        let webhook = &sidecar.webhook;
        let half = "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{";
        webhook.set_answer(move |_| Reply::raw(move |stream| stream.write_all(half.as_bytes())));
        assert_failure(&sidecar.call(ADMIT), 503, "broke off");

        let mut expired = leaf_params(&[HOST]);
        (expired.not_before, expired.not_after) = (days(-9), days(-2));
        for (transport, cause) in [
            (Transport::Plain, "failed the TLS handshake"),
            ((&Cert::ca("stranger").issue(&[HOST])).into(), "does not go back to --upstream-ca"),
            ((&sidecar.ca.issue(&["other.svc"])).into(), "not for --upstream-server-name"),
            ((&sidecar.ca.sign(expired)).into(), "expired"),
        ] {
            webhook.set_transport(transport);
            assert_failure(&sidecar.call(ADMIT), 503, cause);
        }
        webhook.set_transport(Transport::silent());
        assert_failure(&sidecar.call("/admit?timeout=1s"), 503, "no answer within 800 ms");
        webhook.stop();
        let refused = format!("https://{}/admit is not listening", webhook.address);
        assert_failure(&sidecar.call(ADMIT), 503, &refused);

        assert_eq!(webhook.calls().len(), 1, "nothing is sent to an unverified server");
        assert_eq!(sidecar.sum("breaker_open", ""), 0.0);
        assert_eq!(sidecar.proxy.get("/readyz").status, 200);
    });
}

#[test]
fn a_hang_opens_the_breaker_of_its_own_path_until_a_trial_is_answered() {
    isolated(|| {
        let sidecar = Sidecar::start(&[]);
        let hang =
            |call: &Call| if call.path() == "/hang" { Reply::Hang } else { Reply::allow(call) };
        sidecar.webhook.set_answer(hang);
        for answer in side_by_side(0..5, |_| sidecar.call("/hang?timeout=3s")) {
            assert_failure(&answer, 503, "timed out");
        }
        assert_failure(&sidecar.call("/hang?timeout=3s"), 503, "circuit breaker is open");
        assert_eq!(sidecar.webhook.calls().len(), 5);
        assert_eq!((sidecar.calls("timeout"), sidecar.calls("breaker_open")), (5.0, 1.0));
        assert_eq!(sidecar.sum("breaker_open", "/hang"), 1.0);
        assert_eq!(sidecar.call(ADMIT).status, 200);

        sidecar.webhook.set_answer(Reply::deny);
        wait_until("a trial is answered", || sidecar.call("/hang?timeout=3s").status == 200);
        assert_eq!(sidecar.sum("breaker_open", ""), 0.0);
    });
}

#[test]
fn hurried_slow_and_vanishing_callers_cannot_open_the_breaker() {
    isolated(|| {
        let sidecar = Sidecar::start(&["--breaker-failures=1"]);
        sidecar.webhook.set_answer(|call| Reply::allow(call).after(Duration::from_millis(2500)));
        let assert_closed = || {
            assert_eq!(sidecar.sum("breaker_open", ""), 0.0);
            assert_eq!(sidecar.call(ADMIT).status, 200);
        };
        for timeout in ["200ms", "1s", "2s"] {
            assert_failure(&sidecar.call(&format!("/admit?timeout={timeout}")), 503, "timed out");
            assert_closed();
        }

        let start = |timeout: &str, body: &str| {
            let head = format!("POST /admit?timeout={timeout} HTTP/1.1\r\nContent-Length: 2\r\n");
            let mut connection = sidecar.client.connect().unwrap();
            connection.stream.get_mut().write_all(format!("{head}\r\n{body}").as_bytes()).unwrap();
            connection.stream.get_mut().flush().unwrap();
            connection
        };
        let mut slow = start("1s", "{");
        assert!(http::read_head(&mut slow.stream).unwrap().0.contains("503"));
        assert_closed();

        let vanishing = start("30s", "{}");
        wait_until("it is in flight", || sidecar.sum("requests_in_flight", "") == 1.0);
        drop(vanishing);
        wait_until("the hang-up is counted", || sidecar.calls("cancelled") == 1.0);
        assert_closed();
    });
}

#[test]
fn on_failure_allow_admits_only_an_unanswered_admission_review() {
    isolated(|| {
        let sidecar = Sidecar::start(&["--on-failure=allow", "--max-body-mib=1"]);
        sidecar.webhook.set_answer(Reply::deny);
        assert_eq!(sidecar.call(ADMIT).json()["response"]["allowed"], false);
        sidecar.webhook.set_answer(|_| Reply::text(500, "panic"));
        assert_eq!(sidecar.call(ADMIT).text(), "panic");
        sidecar.webhook.set_answer(|_| Reply::text(200, vec![b' '; 2 << 20]));
        assert_failure(&sidecar.call(ADMIT), 503, "the answer is over the limit of 1 MiB");

        sidecar.webhook.stop();
        let conversion = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview",
            "request": {"uid": "1"},
        });
        assert_failure(&sidecar.client.post(ADMIT, &conversion), 503, "connection refused");
        assert_failure(&sidecar.client.post(ADMIT, &review(&"x".repeat(1 << 20))), 413, "1 MiB");
        for uid in (0..8).map(|n| n.to_string()) {
            let response = sidecar.client.post(ADMIT, &review(&uid)).json()["response"].take();
            assert_eq!((&response["uid"], &response["allowed"]), (&json!(uid), &json!(true)));
        }
        assert_eq!(
            (sidecar.calls("admitted_unchecked"), sidecar.sum("breaker_open", "")),
            (8.0, 1.0)
        );
    });
}
