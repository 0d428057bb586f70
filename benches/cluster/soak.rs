//! Checks for leaks while webhooks are created and deleted, and calls succeed, hang or are
//! cancelled.

use std::{collections::VecDeque, io::Write, thread};

use crate::{
    fleet::{Fleet, HANG, paced, review},
    harness::*,
    percent::Percent,
    scorecard::Scorecard,
};

const LIVE_WEBHOOKS: usize = 30;
const GAUGES: [(&str, &str); 5] =
    [("memory", "MiB"), ("threads", ""), ("tasks", ""), ("open files", ""), ("series", "")];

type Sample = [f64; GAUGES.len()];

pub fn run(fleet: &Fleet, percent: Percent, card: &mut Scorecard) {
    // In a shorter run, the number of webhooks would still be rising in the middle third.
    let seconds = percent.of(15 * 60).max(2 * LIVE_WEBHOOKS);
    let (serve, proxy) = (fleet.serve("2s"), fleet.proxy());
    let samples: Vec<[Sample; 2]> = thread::scope(|scope| {
        scope.spawn(|| churn(fleet, seconds));
        scope.spawn(|| call(fleet, &proxy, seconds));
        println!(
            "  second, then MiB, threads, tasks, open files and series: of serve, and of proxy"
        );
        let take = |second: u32| {
            let samples = [sample(&serve), sample(&proxy)];
            if second.is_multiple_of(60) {
                let figures: Vec<_> =
                    samples.concat().iter().map(|value| format!("{value:8.1}")).collect();
                println!("  {second:6}{}", figures.concat());
            }
            samples
        };
        paced(seconds, 1).map(take).collect()
    });

    // The first third warms up. Growth would put the last third above the middle one.
    let third = samples.len() / 3;
    for (program, name) in ["serve", "proxy"].into_iter().enumerate() {
        for (gauge, (what, unit)) in GAUGES.into_iter().enumerate() {
            let mean = |samples: &[[Sample; 2]]| {
                samples.iter().map(|both| both[program][gauge]).sum::<f64>() / samples.len() as f64
            };
            let (middle, last) = (mean(&samples[third..2 * third]), mean(&samples[2 * third..]));
            card.at_most(
                &format!("{name}: {what} in the last third"),
                last,
                middle * 1.05 + 1.0,
                unit,
            );
        }
    }
}

fn sample(server: &Serve) -> Sample {
    let metrics = server.get("/metrics").expect_success().text();
    let mut samples = metrics.lines().filter_map(|line| line.split_once(' '));
    let tasks = samples.find(|(name, _)| name.ends_with("_tasks"));
    [
        server.process.proc_status("VmRSS") as f64 / 1024.0,
        server.process.proc_status("Threads") as f64,
        tasks.and_then(|(_, count)| count.parse().ok()).unwrap(),
        server.process.open_files() as f64,
        metrics.lines().filter(|line| !line.starts_with('#')).count() as f64,
    ]
}

/// Creates two webhooks a second, each with a new name. They are in turn healthy, hanging, or
/// pointed at a port that their Service does not have.
fn churn(fleet: &Fleet, seconds: usize) {
    let references = [json!({}), json!({"path": HANG}), json!({"port": 444})];
    let mut live = VecDeque::new();
    for (step, reference) in paced(2 * seconds, 2).zip(references.iter().cycle()) {
        let changes = json!({"timeoutSeconds": 2, "clientConfig": {"service": reference}});
        let objects = fleet.objects(&format!("soak-{step}"), 2, &changes);
        fleet.create_all(&objects);
        live.push_back(objects);
        if live.len() > LIVE_WEBHOOKS {
            live.pop_front().unwrap().iter().rev().for_each(|object| fleet.cluster.delete(object));
        }
    }
}

/// Opens fifty connections a second. Every tenth calls the path that hangs, and disconnects without
/// waiting for an answer.
fn call(fleet: &Fleet, proxy: &Serve, seconds: usize) {
    let (caller, body) = (fleet.caller(&proxy.tls_address), review(4096));
    for step in paced(50 * seconds, 50) {
        if step.is_multiple_of(10) {
            let head = format!(
                "POST {HANG}?timeout=2s HTTP/1.1\r\nHost: webhook\r\nContent-Length: {}",
                body.len()
            );
            let mut connection = caller.connect().unwrap();
            write!(connection.stream.get_mut(), "{head}\r\n\r\n{body}").unwrap();
        } else {
            caller.send("POST", &format!("/path-{step}?timeout=10s"), body.as_bytes()).unwrap();
        }
    }
}
