//! Prints each measurement beside its target, and reads a process's CPU and memory from /proc.

use std::{fs, thread, time::Duration};

use crate::harness::{Process, Program, Run, require};

#[derive(Default)]
pub struct Scorecard {
    missed: usize,
}

impl Scorecard {
    pub fn note(&self, what: &str, value: f64, unit: &str) {
        println!("  {what:<58}{value:>10.3} {unit}");
    }

    pub fn at_most(&mut self, what: &str, value: f64, target: f64, unit: &str) {
        let met = value <= target;
        self.missed += usize::from(!met);
        let verdict = if met { "ok" } else { "MISSED" };
        self.note(what, value, &format!("{unit:<4} at most {target:<8.3} {verdict}"));
    }

    /// Whether the program to compare with is installed. If it is not, that counts as a missed
    /// target.
    pub fn has_peer(&mut self, program: &str) -> bool {
        let found = require(program);
        self.missed += usize::from(!found);
        found
    }

    /// The exit status.
    pub fn finish(self) -> i32 {
        println!("\nTargets missed: {}", self.missed);
        i32::from(self.missed > 0)
    }
}

pub fn peak_mib(process: &Process) -> f64 {
    process.proc_status("VmHWM") as f64 / 1024.0
}

/// For a command that ends by itself. The figure goes with the process, so it is read until then.
pub fn run_for_peak_mib(program: Program) -> (Run, f64) {
    let (mut process, mut peak) = (program.spawn(), 0.0);
    while process.is_running() {
        let status =
            fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak =
            line.and_then(|line| line.trim_end_matches("kB").trim().parse().ok()).unwrap_or(peak);
        thread::sleep(Duration::from_millis(2));
    }
    (process.wait(), peak / 1024.0)
}

/// The CPU time that `process` spends, in user and kernel mode, on each unit that `work` counts.
pub fn cpu_micros_each(process: &Process, work: impl FnOnce() -> usize) -> f64 {
    let before = cpu_seconds(process.id());
    let units = work();
    (cpu_seconds(process.id()) - before) * 1e6 / units as f64
}

pub fn cpu_seconds(process_id: u32) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{process_id}/stat")).unwrap();
    let after_name = stat.rsplit(") ").next().unwrap().split(' ');
    after_name.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>()
        / TICKS_PER_SECOND
}
