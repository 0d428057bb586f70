//! Compares admitwatch's CPU and memory with blackbox_exporter's and HAProxy's on the same work.

use std::{io, net::TcpStream, thread, time::Duration};

use flate2::read::GzDecoder;

use crate::{
    fleet::{Fleet, HOST, paced, review},
    harness::{
        http::{Client, Connection},
        *,
    },
    percent::Percent,
    scorecard::{Scorecard, cpu_micros_each, cpu_seconds, peak_mib},
};

/// The name of blackbox_exporter's binary on Debian.
const BLACKBOX: &str = "prometheus-blackbox-exporter";
const CONNECTIONS: usize = 16;
const TURNS: usize = 40;
const CALLS_IN_A_TURN: usize = 8_000;

/// admitwatch and blackbox_exporter each make 100 probes a second. A probe opens a new TLS
/// connection, sends one POST and checks the answer.
pub fn probes(fleet: &Fleet, percent: Percent, card: &mut Scorecard) {
    if !card.has_peer(BLACKBOX) {
        return;
    }
    let seconds = percent.of(20);
    fleet.install("cost", 100, 1, &json!({}));
    let (peer_cpu, peer_mib) = blackbox(fleet, seconds);

    let serve = fleet.serve("1s");
    let cpu = cpu_micros_each(&serve.process, || {
        let before = fleet.reviews();
        thread::sleep(Duration::from_secs(seconds as u64));
        assert!(
            scrape(&mut like_prometheus(&serve.http).connect().unwrap(), "/metrics")
                .contains("admitwatch_")
        );
        fleet.reviews() - before
    });
    assert_eq!(serve.get("/gate").status, 200);
    let ours = (cpu, peak_mib(&serve.process));
    compare(card, "probe", ours, "blackbox_exporter", (peer_cpu, peer_mib), 0.5);
}

fn blackbox(fleet: &Fleet, seconds: usize) -> (f64, f64) {
    let probe = json!({
        "method": "POST", "body": review(700), "preferred_ip_protocol": "ip4",
        "fail_if_body_not_matches_regexp": ["\"allowed\":true"],
        "tls_config": {"ca_file": file("fleet-ca.crt", &fleet.ca.pem), "server_name": HOST},
    });
    let config = json!({"modules": {"review": {"prober": "http", "http": probe}}});
    let (config, address) = (file("blackbox.yaml", config.to_string()), free_address());
    let process =
        Program::new(BLACKBOX, &["--config.file", &config, "--web.listen-address", &address])
            .spawn();
    let client = like_prometheus(&Client::plain(address));
    let mut connection = wait_for("blackbox_exporter listens", || client.connect().ok());
    let path = format!("/probe?module=review&target=https://127.0.0.1:{POD_PORT}/");
    let cpu = cpu_micros_each(&process, || {
        for _ in paced(100 * seconds, 100) {
            assert!(scrape(&mut connection, &path).contains("\nprobe_success 1"));
        }
        100 * seconds
    });
    (cpu, peak_mib(&process))
}

/// Prometheus asks for gzip, and compressing takes memory and CPU on both sides of the comparison.
fn like_prometheus(client: &Client) -> Client {
    client.header("Accept-Encoding", "gzip")
}

fn scrape(connection: &mut Connection, path: &str) -> String {
    let answer = connection.send("GET", path, b"").unwrap().expect_success();
    io::read_to_string(GzDecoder::new(answer.body.as_slice())).unwrap()
}

/// admitwatch and HAProxy each relay 4 KB calls over reused connections, with TLS on both sides.
/// They take many short turns, so that a change in the machine's speed slows both alike.
pub fn proxy(fleet: &Fleet, percent: Percent, card: &mut Scorecard) {
    if !card.has_peer("haproxy") {
        return;
    }
    let (proxy, peer_address) = (fleet.proxy(), free_address());
    let peer = haproxy(fleet, &peer_address);
    let (turns, body) = (percent.of(TURNS), review(4096));
    let mut sides =
        [(&proxy.process, &proxy.tls_address), (&peer, &peer_address)].map(|(process, address)| {
            let connections = [(); CONNECTIONS].map(|()| fleet.caller(address).connect().unwrap());
            (process, connections)
        });
    let take_turn = |connections: &mut [Connection]| {
        side_by_side(connections, |connection| {
            for _ in 0..CALLS_IN_A_TURN / CONNECTIONS {
                connection.send("POST", "/?timeout=10s", body.as_bytes()).unwrap().expect_success();
            }
        });
    };
    // The first turn holds the TLS handshakes, and is not counted.
    sides.iter_mut().for_each(|(_, connections)| take_turn(connections));
    let before = sides.each_ref().map(|(process, _)| cpu_seconds(process.id()));
    for _ in 0..turns {
        sides.iter_mut().for_each(|(_, connections)| take_turn(connections));
    }
    let [cpu, peer_cpu] = [0, 1].map(|side| {
        (cpu_seconds(sides[side].0.id()) - before[side]) * 1e6 / (turns * CALLS_IN_A_TURN) as f64
    });
    compare(
        card,
        "call",
        (cpu, peak_mib(&proxy.process)),
        "HAProxy",
        (peer_cpu, peak_mib(&peer)),
        0.75,
    );
}

fn haproxy(fleet: &Fleet, address: &str) -> Process {
    let pair = file("haproxy.pem", format!("{}{}", fleet.cert.pem, fleet.cert.key_pem));
    let ca = file("fleet-ca.crt", &fleet.ca.pem);
    let config = format!(
        "listen webhook
           mode http
           bind {address} ssl crt {pair}
           http-reuse always
           timeout client 1m
           timeout connect 10s
           timeout server 10s
           server upstream 127.0.0.1:{POD_PORT} ssl verify required ca-file {ca}\n"
    );
    // HAProxy sizes its tables by the open file limit, so it gets the same limit as admitwatch.
    let args = ["--nofile=1024", "haproxy", "-db", "-f", &file("haproxy.cfg", config)];
    let process = Program::new("prlimit", &args).spawn();
    wait_until("HAProxy listens", || TcpStream::connect(address).is_ok());
    process
}

/// `ours` and `theirs` each hold the microseconds of CPU per `unit` of work, and the peak MiB.
fn compare(
    card: &mut Scorecard,
    unit: &str,
    ours: (f64, f64),
    peer: &str,
    theirs: (f64, f64),
    target: f64,
) {
    for (name, (cpu, mib)) in [("admitwatch", ours), (peer, theirs)] {
        card.note(&format!("{name}: CPU per {unit}"), cpu, "µs");
        card.note(&format!("{name}: peak memory"), mib, "MiB");
    }
    card.at_most(&format!("CPU per {unit}, over {peer}'s"), ours.0 / theirs.0, target, "×");
    card.at_most(&format!("peak memory, over {peer}'s"), ours.1 / theirs.1, 1.0, "×");
}
