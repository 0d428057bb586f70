//! Speed and memory on a real control plane. Exits 1 if a figure misses its target.

#[path = "../../tests/it/harness/mod.rs"]
pub mod harness;

mod cost;
mod fleet;
mod missed;
mod percent;
mod preflight;
mod scale;
mod scorecard;
mod soak;

use std::process;

use clap::{Parser, ValueEnum};

use crate::{
    harness::{Cluster, Options, can_start_cluster, isolated_main, sh},
    percent::Percent,
    scorecard::Scorecard,
};

#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Args {
    #[arg(default_values = ["probe-cost", "proxy-cost", "hung", "test-writes", "scale", "missed", "preflight"])]
    benchmarks: Vec<Benchmark>,
    /// Shrink counts and durations to this share, for a trial run
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u8).range(1..=100))]
    percent: u8,
    /// Withhold the optional right to pods/proxy, so that the API server's path goes untested
    #[arg(long)]
    no_path_test: bool,
    /// Added by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// CPU per probe and memory with 100 webhooks, beside blackbox_exporter
    ProbeCost,
    /// CPU per call and memory of the proxy, beside HAProxy
    ProxyCost,
    /// `check` with 200 webhooks that hang
    Hung,
    /// `check` with test writes, on 100 webhooks that work
    TestWrites,
    /// `serve` with 1,000 webhooks of 3 replicas, among 10,000 other objects
    Scale,
    /// `missed` with 10,000 pods of 200 workloads
    Missed,
    /// Memory of `preflight` on an install and an upgrade of 200 large Deployments, and of 2,000
    Preflight,
    /// 15 minutes of `serve` and `proxy`, with webhooks coming and going
    Soak,
}

fn main() {
    let args = Args::parse();
    if !can_start_cluster(&Options::default()) {
        process::exit(2);
    }
    isolated_main(|| {
        // This one process serves every backend, so it needs as many open files as it can get.
        sh("prlimit --pid 1 --nofile=\"$(ulimit -Hn)\"");
        let cluster = Cluster::start(Options::default());
        let (mut card, percent) = (Scorecard::default(), Percent(args.percent));
        let fleet = fleet::Fleet::start(&cluster, !args.no_path_test);
        for benchmark in args.benchmarks {
            println!("\n{}", benchmark.to_possible_value().unwrap().get_name());
            let run = match benchmark {
                Benchmark::ProbeCost => cost::probes,
                Benchmark::ProxyCost => cost::proxy,
                Benchmark::Hung => scale::hung,
                Benchmark::TestWrites => scale::test_writes,
                Benchmark::Scale => scale::thousand,
                Benchmark::Missed => missed::run,
                Benchmark::Preflight => preflight::run,
                Benchmark::Soak => soak::run,
            };
            run(&fleet, percent, &mut card);
            fleet.clear();
        }
        process::exit(card.finish());
    });
}
