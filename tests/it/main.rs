//! Tests of the built binary, a file per topic. `harness` says how to write one.

pub mod harness;

mod access;
mod authentication;
mod causes;
mod certificates;
mod chains;
mod check;
mod ci_reports;
mod contexts;
mod control_plane;
mod conversion;
mod counters;
mod demo;
mod early_answers;
mod explain;
mod faults;
mod files;
mod filters;
mod fixes;
mod harmless;
mod incident;
mod logging;
mod manifests;
mod matcher;
mod monitor;
mod page;
mod preflight;
mod prometheus;
mod real_servers;
mod risks;
mod serve_routes;
mod sidecar;
mod structure;
mod test_writes;
mod vantage;
mod verdicts;
