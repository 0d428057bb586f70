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
            let head = b"POST /admit HTTP/1.1\r\nContent-Length: 16000000\r\n\r\n{";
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
fn oversized_requests_are_refused_and_never_reach_the_webhook() {
    isolated(|| {
        let sidecar = Sidecar::start(&[]);
        let send = |size| sidecar.client.send("POST", ADMIT, &vec![b' '; size]).unwrap();
        assert_eq!(send(16 << 20).status, 200);
        assert_failure(&send((16 << 20) + 1), 413, "over the limit of 16 MiB (--max-body-mib)");
        for client in [&sidecar.client, &sidecar.proxy.http] {
            assert_eq!(client.header("X", &"x".repeat(33_000)).get("/livez").status, 431);
        }
        assert_eq!(sidecar.webhook.calls().len(), 1);
        assert_eq!(sidecar.sum("buffered_bytes", ""), 0.0);
    });
}

#[test]
fn calls_and_bytes_in_flight_are_bounded_and_released() {
    isolated(|| {
        let flags =
            ["--max-calls=3", "--max-body-mib=1", "--max-buffered-mib=2", "--on-failure=allow"];
        let sidecar = Sidecar::start(&flags);
        sidecar.webhook.set_answer(|_| Reply::Hang);
        let large = review(&"x".repeat(1_000_000));
        let arrived = |calls| wait_until("they arrive", || sidecar.webhook.calls().len() == calls);
        thread::scope(|scope| {
            scope.spawn(|| side_by_side(0..2, |_| sidecar.client.post(ADMIT, &large)));
            arrived(2);
            assert_failure(&sidecar.client.post(ADMIT, &large), 503, "--max-buffered-mib");
            scope.spawn(|| sidecar.call(ADMIT));
            arrived(3);
            assert_failure(&sidecar.client.post(ADMIT, &json!({})), 503, "--max-calls");
            sidecar.webhook.disconnect();
        });
        sidecar.webhook.set_answer(Reply::deny);
        assert_eq!(sidecar.client.post(ADMIT, &large).json()["response"]["allowed"], false);
        assert_eq!(sidecar.calls("over_limit"), 2.0);
        assert_eq!(sidecar.sum("requests_in_flight", "") + sidecar.sum("buffered_bytes", ""), 0.0);
    });
}

#[test]
fn the_default_max_calls_fits_in_1024_open_files() {
    isolated(|| {
        let sidecar = Sidecar::start(&[]);
        sidecar.webhook.set_answer(|_| Reply::Hang);
        thread::scope(|scope| {
            scope.spawn(|| side_by_side(0..400, |_| sidecar.call(ADMIT)));
            wait_until("all are in flight", || sidecar.webhook.calls().len() == 400);
            assert_failure(&sidecar.call(ADMIT), 503, "400 calls are already waiting");
            assert!(sidecar.proxy.http.is_ok("/readyz"));
            sidecar.webhook.disconnect();
        });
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
