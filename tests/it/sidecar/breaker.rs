//! What opens the breaker, and what must not.

use std::{
    io::Write,
    sync::{Mutex, mpsc},
    time::Duration,
};

use super::*;

#[test]
fn a_hang_opens_the_breaker_of_its_own_path_and_caller_until_a_trial_is_answered() {
    isolated(|| {
        let sidecar = Sidecar::start(&[]);
        let hang =
            |call: &Call| if call.path() == "/hang" { Reply::Hang } else { Reply::allow(call) };
        sidecar.webhook.set_answer(hang);
        for answer in side_by_side(0..5, |_| sidecar.call("/hang?timeout=3s")) {
            assert_failure(&answer, 503, "timed out");
        }
        wait_until("the calls have had their full time", || {
            sidecar.sum("callers_failing_fast", "") == 1.0
        });
        assert_failure(&sidecar.call("/hang?timeout=3s"), 503, "circuit breaker is open");
        assert_eq!(sidecar.webhook.calls().len(), 5);
        assert_eq!((sidecar.calls("timeout"), sidecar.calls("breaker_open")), (5.0, 1.0));
        assert_eq!(sidecar.sum("breaker_open", "/hang"), 1.0);
        assert_eq!(sidecar.call(ADMIT).status, 200);

        sidecar.webhook.set_answer(Reply::deny);
        sidecar.client.post("/hang?timeout=3s", &review_by("another", "1")).expect_success();
        wait_until("a trial is answered", || sidecar.call("/hang?timeout=3s").status == 200);
        assert_eq!(sidecar.sum("breaker_open", "") + sidecar.sum("callers_failing_fast", ""), 0.0);
    });
}

#[test]
fn short_timeouts_slow_senders_and_disconnects_cannot_open_the_breaker() {
    isolated(|| {
        let sidecar = Sidecar::start(&["--breaker-failures=1"]);
        sidecar.webhook.set_answer(|call| Reply::allow(call).after(Duration::from_millis(2500)));
        let assert_closed = || {
            assert_eq!(sidecar.sum("breaker_open", ""), 0.0);
            assert_eq!(sidecar.call(ADMIT).status, 200);
        };
        for timeout in ["200ms", "1s"] {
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

        let disconnecting = start("30s", "{}");
        wait_until("it is in flight", || sidecar.sum("requests_in_flight", "") == 1.0);
        drop(disconnecting);
        wait_until("the hang-up is counted", || sidecar.calls("cancelled") == 1.0);
        assert_closed();
    });
}

#[test]
fn an_answer_in_the_last_moments_opens_no_breaker() {
    isolated(|| {
        let sidecar = Sidecar::start(&["--breaker-failures=1", "--timeout-seconds=2"]);
        // The webhook answers as soon as the proxy has answered in its place.
        let (tell, told) = mpsc::channel();
        let told = Mutex::new(told);
        sidecar.webhook.set_answer(move |call| {
            told.lock().unwrap().recv().unwrap();
            Reply::allow(call)
        });
        let (mut connection, body) = (sidecar.client.connect().unwrap(), review("1").to_string());
        let early = connection.send("POST", "/admit?timeout=2s", body.as_bytes()).unwrap();
        tell.send(()).unwrap();
        assert_failure(&early, 503, "no answer within 1.9 s");
        wait_until("the call has ended", || sidecar.sum("requests_in_flight", "") == 0.0);
        assert_eq!(sidecar.sum("breaker_open", "") + sidecar.sum("callers_failing_fast", ""), 0.0);
    });
}

#[test]
fn a_conversion_names_no_user_and_so_is_never_refused() {
    isolated(|| {
        let sidecar = Sidecar::start(&["--breaker-failures=1", "--timeout-seconds=1"]);
        let convert = || {
            sidecar.client.post(
                "/convert?timeout=1s",
                &json!({"kind": "ConversionReview", "request": {"uid": "1"}}),
            )
        };
        sidecar.webhook.set_answer(|_| Reply::Hang);
        assert_failure(&convert(), 503, "timed out");
        wait_until("the outage shows", || sidecar.sum("breaker_open", "") == 1.0);
        sidecar.webhook.set_answer(Reply::allow);
        convert().expect_success();
    });
}

#[test]
fn a_hang_with_a_one_second_timeout_opens_the_breaker_and_holds_few_slots() {
    isolated(|| {
        let sidecar = Sidecar::start(&[]);
        let call = || sidecar.call("/admit?timeout=1s");
        sidecar.call("/admit").expect_success();
        sidecar.webhook.set_answer(|_| Reply::Hang);
        side_by_side(0..40, |_| assert_failure(&call(), 503, "admitwatch"));
        assert!(sidecar.sum("requests_in_flight", "") <= 16.0);
        wait_until("it opens", || sidecar.sum("breaker_open", "") == 1.0);
        let log = sidecar.proxy.process.stderr();
        assert!(log.contains("no answer within 10 s"), "the call without a timeout counted: {log}");

        sidecar.webhook.set_answer(Reply::allow);
        wait_until("a trial is answered", || call().status == 200);
        wait_until("every slot is free", || sidecar.sum("requests_in_flight", "") == 0.0);
    });
}
