//! Whatever a backend sends costs only its own deadline and bounded memory, and stays text.

use std::{
    io::{self, Write},
    thread,
    time::Duration,
};

use flate2::{Compression, write::GzEncoder};

use crate::harness::{Verdict::*, *};

const HOSTILE: &str =
    "\x1b]0;owned\x07\x1b[2J\u{9b}31m\u{202e}<script>alert(1)</script>\"\r\nfake 1";

fn without_end(name: &str, head: &'static str, filler: Vec<u8>, pause: Duration) -> Hook {
    Hook::new(name).timeout(4).answer(move |_| {
        let filler = filler.clone();
        Reply::raw(move |stream| {
            stream.write_all(head.as_bytes())?;
            loop {
                stream.write_all(&filler)?;
                thread::sleep(pause);
            }
        })
    })
}

/// A gigabyte of spaces in a megabyte.
fn gzip_bomb() -> Vec<u8> {
    let mut member = GzEncoder::new(Vec::new(), Compression::best());
    member.write_all(&vec![b' '; 32 << 20]).unwrap();
    member.finish().unwrap().repeat(32)
}

fn trickled_handshake(mut socket: &std::net::TcpStream) -> io::Result<()> {
    // A handshake record of 16,000 bytes.
    socket.write_all(&[0x16, 3, 3, 0x3e, 0x80])?;
    loop {
        socket.write_all(&[2])?;
        thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn endless_trickling_and_hostile_backends() {
    with_cluster(|cluster| {
        let (ok, flood, drip) =
            ("HTTP/1.1 200 OK\r\n\r\n", Duration::ZERO, Duration::from_millis(100));
        let bomb = gzip_bomb();
        let hostile_cert = |_: &Cert, host: &str| {
            let mut params = leaf_params(&[host]);
            params.distinguished_name.push(rcgen::DnType::CommonName, HOSTILE);
            Cert::self_signed(params)
        };
        let hooks = [
            without_end("body", ok, vec![b' '; 1 << 16], flood),
            without_end("error-body", "HTTP/1.1 503 No\r\n\r\n", vec![b'x'; 1 << 16], flood),
            without_end("header", "HTTP/1.1 200 OK\r\nX: ", vec![b'x'; 1 << 16], flood),
            without_end("slow-header", "HTTP/1.1 200 OK\r\nX: ", vec![b'x'], drip),
            without_end("continues", "", b"HTTP/1.1 100 Continue\r\n\r\n".to_vec(), drip),
            Hook::new("slow-handshake").transport(Transport::raw(trickled_handshake)).timeout(4),
            Hook::new("bomb")
                .answer(move |_| Reply::text(200, bomb.clone()).header("Content-Encoding", "gzip")),
            Hook::new("nested").answer(|_| Reply::text(200, "{\"response\":".repeat(100_000))),
            Hook::new("in-certificate").cert(hostile_cert),
            Hook::new("in-name").cert(|ca, _| ca.issue(&["\x1b[2J<script>alert(1)</script>"])),
            Hook::new("in-error").answer(|_| Reply::text(503, HOSTILE)),
            Hook::new("in-uid").answer(|call| Reply::review(call, json!({"uid": HOSTILE}))),
        ];
        let hooks = side_by_side(hooks, |hook| hook.install(cluster));
        let _working = Hook::new("working").install(cluster);

        for via in ["direct", "api-server"] {
            let serve = cluster.serve(&["--via", via, "--interval", "2s"]);
            let probes = || hooks[0].replicas[0].server.connections();
            let first_round = probes();
            wait_until("it has probed again", || probes() >= first_round + 3);
            let report = serve.report();
            Healthy.expect(&report, "working");
            for hook in &hooks {
                assert_ne!(
                    webhook(&report, &hook.name)["status"],
                    "healthy",
                    "{} via {via}",
                    hook.name
                );
            }
            let peak_mib = serve.process.proc_status("VmHWM") / 1024;
            assert!(peak_mib < 256, "{peak_mib} MiB via {via}");

            let terminal = cluster.admitwatch(&["check", "--via", via]).env("CLICOLOR_FORCE", "1");
            let text = terminal.run().expect_status(1).stdout;
            assert!(text.contains("alert(1)"), "the backend's words are missing: {text}");
            for shown in [text, serve.process.stderr(), serve.get("/metrics").text()] {
                let escapes = ["\x1b]", "\x07", "\x1b[2J", "\u{9b}", "\u{202e}", "\r", "\nfake"];
                assert!(!escapes.iter().any(|escape| shown.contains(escape)), "{shown:?}");
            }
            assert!(!serve.get("/").text().contains("<script>alert"));
        }
    });
}
