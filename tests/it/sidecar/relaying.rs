//! While the webhook is healthy, the proxy relays calls unchanged and counts them.

use std::{io::Write, thread};

use super::*;

#[test]
fn requests_and_answers_pass_unchanged_over_one_reused_connection() {
    isolated(|| {
        let sidecar = Sidecar::start(&[]);
        sidecar.webhook.set_answer(|call| {
            let reply = Reply::text(429, call.body.clone()).header("Retry-After", "3");
            reply.header("Connection", "x-hop").header("X-Hop", "1")
        });
        let client = sidecar.client.header("Host", HOST).bearer("secret").header("TE", "trailers");
        let mut connection = client.connect().unwrap();
        for (method, size) in [("POST", 100), ("PUT", 3_000_000), ("GET", 0)] {
            let body: Vec<u8> = (0..size).map(|n| (n % 251) as u8).collect();
            let target = "/a%2Fb//../c?timeout=30s&x=%20";
            let answer = connection.send(method, target, &body).unwrap();
            let header = |name| answer.headers.get(name);
            assert_eq!((answer.status, header("retry-after")), (429, Some("3")));
            assert_eq!(header("x-hop"), None);

            let seen = sidecar.webhook.calls().pop().unwrap();
            assert!(answer.body == body && seen.body == body);
            assert_eq!((seen.method.as_str(), seen.target.as_str()), (method, target));
            assert_eq!(seen.server_name.as_deref(), Some(HOST));
            let mut headers: Vec<_> =
                seen.headers.0.iter().map(|(name, value)| format!("{name}: {value}")).collect();
            headers.sort();
            let expected =
                format!("authorization: Bearer secret,content-length: {size},host: {HOST}");
            assert_eq!(headers.join(","), expected);
        }
        assert_eq!(sidecar.webhook.connections(), 1);
    });
}

#[test]
fn a_chunked_request_arrives_whole() {
    isolated(|| {
        let sidecar = Sidecar::start(&[]);
        let mut connection = sidecar.client.connect().unwrap();
        let request = "POST /admit HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n\
                       2\r\nab\r\n1\r\nc\r\n0\r\n\r\n";
        connection.stream.get_mut().write_all(request.as_bytes()).unwrap();
        assert!(http::read_head(&mut connection.stream).unwrap().0.contains("200"));
        assert_eq!(sidecar.webhook.calls()[0].body, b"abc");
    });
}

#[test]
fn a_closed_idle_connection_fails_no_call_and_a_broken_call_is_not_repeated() {
    isolated(|| {
        let sidecar = Sidecar::start(&[]);
        for _ in 0..50 {
            assert_eq!(sidecar.call(ADMIT).status, 200);
            sidecar.webhook.disconnect();
        }
        assert_eq!(sidecar.call(ADMIT).status, 200);
        sidecar.webhook.set_answer(|_| Reply::Close);
        assert_failure(&sidecar.call(ADMIT), 503, "broke off");
        assert_eq!(sidecar.webhook.calls().len(), 52);
    });
}

#[test]
fn a_404_to_a_real_call_is_counted_under_a_path_that_alerts() {
    isolated(|| {
        let sidecar = Sidecar::start(&[]);
        sidecar.webhook.set_answer(|_| Reply::text(404, "not here"));
        for target in [ADMIT, "/admit", ADMIT, "/odd;path?timeout=5s", "/guess"] {
            assert_eq!(sidecar.call(target).status, 404);
        }
        let errors = |path| sidecar.sum("requests_total", &format!(r#""{path}",outcome="error""#));
        assert_eq!(["/admit", "unlisted", "other"].map(errors), [3.0, 1.0, 1.0]);
    });
}

#[test]
fn calls_are_counted_by_path_and_outcome_in_a_clean_scrape() {
    isolated(|| {
        let sidecar = Sidecar::start(&[]);
        sidecar.webhook.set_answer(|call| match call.path() {
            "/allow" => Reply::allow(call),
            "/deny" => Reply::deny(call),
            "/crash" => Reply::text(500, "panic"),
            _ => Reply::text(404, "not here"),
        });
        for (path, series, calls) in [
            ("/allow", r#"path="/allow",outcome="allowed""#, 3),
            ("/deny", r#"path="/deny",outcome="denied""#, 7),
            ("/crash", r#"path="/crash",outcome="error""#, 8),
            ("/guess", r#"path="other",outcome="error""#, 2),
        ] {
            (0..calls).for_each(|_| drop(sidecar.call(path)));
            assert_eq!(sidecar.sum("requests_total", series), f64::from(calls), "{series}");
            assert_eq!(sidecar.sum("request_duration_seconds_count", series), f64::from(calls));
        }
        assert_eq!(sidecar.sum("timeout_used_ratio_bucket", r#"le="0.8""#), 20.0);
        assert_eq!(sidecar.sum("breaker_open", ""), 0.0, "denials and HTTP errors are answers");
        let expiry = sidecar.sum("certificate_expiry_timestamp_seconds", "serving");
        assert!((expiry - days(365).unix_timestamp() as f64).abs() < 600.0);

        if require("promtool") {
            let lint = Program::new("promtool", &["check", "metrics"]);
            lint.stdin(sidecar.proxy.get("/metrics").body).run().expect_status(0);
        }
    });
}

#[test]
fn sigterm_makes_it_unready_while_it_accepts_and_finishes_calls() {
    isolated(|| {
        let sidecar = Sidecar::start(&[]);
        let address = sidecar.proxy.tls_address.clone();
        sidecar.webhook.set_answer(move |call| {
            if call.path() == "/held" {
                wait_until("the port is closed", || Client::plain(&address).connect().is_err());
            }
            Reply::allow(call)
        });
        thread::scope(|scope| {
            let held = scope.spawn(|| sidecar.call("/held"));
            wait_until("it is in flight", || sidecar.sum("requests_in_flight", "") == 1.0);
            sidecar.proxy.process.signal("TERM");
            wait_until("it is unready", || sidecar.proxy.get("/readyz").status == 503);
            let late = sidecar.call(ADMIT);
            assert_eq!((late.status, late.headers.get("connection")), (200, Some("close")));
            assert_eq!(sidecar.proxy.get("/livez").status, 200);
            assert_eq!(held.join().unwrap().status, 200);
        });
        sidecar.proxy.process.wait().expect_status(0);
    });
}

#[test]
fn bad_settings_end_with_one_line_that_names_the_flag() {
    isolated(|| {
        let (cert, key) = Cert::ca("ca").issue(&[HOST]).files("tls");
        let empty = file("empty", "");
        let taken = Server::start(([127, 0, 0, 1], 0), Transport::Plain);
        for (flag, value, expected) in [
            ("--upstream-ca", empty.as_str(), "holds no PEM certificate"),
            ("--client-ca", "/nonexistent", "No such file"),
            ("--http-listen", &taken.address.to_string(), "in use"),
            ("--listen", "127.0.0.1:9443", "--upstream is the proxy's own"),
        ] {
            let run = admitwatch(&["proxy", "--tls-cert", &cert, "--tls-key", &key, flag, value]);
            let run = run.args(["--upstream=https://127.0.0.1:9443"]).run().expect_status(2);
            assert!(run.stderr.contains(flag) && run.stderr.contains(expected), "{run}");
            assert_eq!(run.stderr.lines().count(), 1, "{run}");
        }
    });
}

#[test]
fn only_the_listed_paths_are_relayed() {
    isolated(|| {
        let sidecar = Sidecar::start(&[
            "--relay-path=/admit",
            "--relay-path=/validate/*",
            "--on-failure=allow",
        ]);
        for target in [ADMIT, "/validate/pods"] {
            sidecar.call(target).expect_success();
        }
        for target in ["/debug/pprof/heap", "/validate/../debug", "/mutate?timeout=10s"] {
            assert_failure(&sidecar.call(target), 404, "no --relay-path names this path");
        }
        assert_eq!(sidecar.webhook.calls().len(), 2);
        assert_eq!(sidecar.sum("requests_total", r#""/mutate",outcome="error""#), 1.0);
    });
}
