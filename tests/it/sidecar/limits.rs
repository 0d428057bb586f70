//! Slow, idle, oversized and too many clients, under a limit of 1,024 open files.

use std::{io::Write, net::TcpStream, thread};

use super::*;

#[test]
fn many_slow_and_idle_clients_do_not_block_calls_or_probes() {
    isolated(|| {
        let sidecar = Sidecar::start(&[]);
        let (calls, probes) = (&sidecar.proxy.tls_address, &sidecar.proxy.http.address);
        for (address, sent) in [
            (calls, &b""[..]),
            (calls, b"\x16\x03\x01\x02"),
            (probes, b"GET /livez HTTP/1.1\r\nX: "),
            (probes, b"GET /livez HTTP/1.1\r\n\r\n"),
        ] {
            let connect = |_| {
                let mut socket = TcpStream::connect(address).unwrap();
                socket.write_all(sent).map(|()| socket)
            };
            let _crowd: Vec<_> = (0..800).map(connect).collect();
            assert_eq!(sidecar.call(ADMIT).status, 200);
            assert!(sidecar.proxy.http.is_ok("/livez") && sidecar.proxy.http.is_ok("/readyz"));
            assert!(sidecar.proxy.process.open_files() < 600);
        }
    });
}

#[test]
fn slow_senders_do_not_count_against_max_calls() {
    isolated(|| {
        let sidecar = Sidecar::start(&["--max-calls=2"]);
        let begin = |_| {
            let mut connection = sidecar.client.connect().unwrap();
            let head = b"POST /admit?timeout=5s HTTP/1.1\r\nContent-Length: 16000000\r\n\r\n{";
            connection.stream.get_mut().write_all(head).unwrap();
            connection
        };
        let mut clients: Vec<_> = (0..150).map(begin).collect();
        assert_eq!(sidecar.client.post(ADMIT, &review(&"x".repeat(1 << 20))).status, 200);
        let last = &mut clients.last_mut().unwrap().stream;
        assert!(http::read_head(last).unwrap().0.contains("503"));
        assert_eq!(sidecar.webhook.calls().len(), 1);
    });
}

#[test]
fn bodies_of_any_size_pass_whole_and_oversized_headers_are_refused() {
    isolated(|| {
        let sidecar = Sidecar::start(&["--max-body-mib=1", "--max-buffered-mib=2"]);
        sidecar.webhook.set_answer(|call| Reply::text(200, call.body.clone()));
        side_by_side([1 << 20, 1 << 20, 1 << 20, (1 << 20) + 1, 20 << 20], |size: usize| {
            let body: Vec<u8> = (0..size).map(|n| (n % 251) as u8).collect();
            assert!(sidecar.client.send("POST", ADMIT, &body).unwrap().body == body, "{size}");
        });
        assert!(sidecar.calls("unread") >= 2.0);
        for client in [&sidecar.client, &sidecar.proxy.http] {
            assert_eq!(client.header("X", &"x".repeat(33_000)).get("/livez").status, 431);
        }
        wait_until("all memory is given back", || sidecar.sum("buffered_bytes", "") == 0.0);

        sidecar.webhook.stop();
        assert_failure(
            &sidecar.client.send("POST", ADMIT, &vec![b' '; 20 << 20]).unwrap(),
            503,
            "connection refused",
        );
    });
}

#[test]
fn at_the_limit_of_calls_the_busiest_caller_gives_way_and_is_not_admitted() {
    isolated(|| {
        let sidecar = Sidecar::start(&["--on-failure=allow"]);
        sidecar.webhook.set_answer(|call| match call.request()["userInfo"]["username"] == "busy" {
            true => Reply::Hang,
            false => Reply::deny(call),
        });
        let send_busy = || sidecar.client.post(ADMIT, &review_by("busy", "1"));
        thread::scope(|scope| {
            let oldest = scope.spawn(send_busy);
            wait_until("the first is in flight", || sidecar.webhook.calls().len() == 1);
            scope.spawn(|| side_by_side(1..400, |_| send_busy()));
            wait_until("all are in flight", || sidecar.webhook.calls().len() == 400);
            assert_eq!(sidecar.call(ADMIT).json()["response"]["allowed"], false);
            assert_failure(&oldest.join().unwrap(), 503, "400 calls were waiting (--max-calls)");
            assert!(sidecar.proxy.http.is_ok("/livez"));
            sidecar.webhook.disconnect();
        });
        assert_eq!(
            (sidecar.calls("over_limit"), sidecar.sum("requests_in_flight", "")),
            (1.0, 0.0)
        );
    });
}

#[test]
fn running_out_of_files_is_survived_and_not_blamed_on_the_webhook() {
    isolated(|| {
        let sidecar = Sidecar::start(&["--breaker-failures=1"]);
        let process = &sidecar.proxy.process;
        let mut connection = sidecar.client.connect().unwrap();
        assert_eq!(connection.send("POST", "/other", b"{}").unwrap().status, 200);
        sidecar.webhook.disconnect();
        let limit = |files| sh(&format!("prlimit --pid {} --nofile={files}:", process.id()));
        limit(3);
        assert_failure(&connection.send("POST", ADMIT, b"{}").unwrap(), 503, "out of open files");

        limit(40);
        let connect = |_| TcpStream::connect(&sidecar.proxy.http.address).unwrap();
        let clients: Vec<_> = (0..100).map(connect).collect();
        assert_eq!(sidecar.sum("breaker_open", ""), 0.0);
        assert!(process.stderr().contains("cannot accept a connection"));
        drop(clients);
        wait_until("calls pass again", || sidecar.client.is_ok(ADMIT));
    });
}
