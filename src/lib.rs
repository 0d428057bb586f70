//! Finds out why a Kubernetes admission webhook fails, and says how to fix it.
//!
//! The command line is the interface; this library exists for the `admitwatch` binary alone.
//! docs/architecture.md says what each module is for.

// A module imports only from the groups above its own.
mod model;
mod once_map;
mod progress;
mod quiet_panic;

mod fields;

mod admission;
mod matching;
mod rejection;
mod server;
mod tls;
mod webhook_http;

mod client;
mod gate;
mod proxy;
mod resolve;
mod risks;

mod counters;
mod probe;
mod source;

mod test_write;

mod verdict;

mod assess;

mod check;

mod monitor;
mod replay;

mod missed;
mod preflight;

mod trace;

mod demo;
mod explain;

mod output;

mod web;

mod cli;

#[cfg(test)]
mod examples;
#[cfg(test)]
mod fixture;
#[cfg(any(test, fuzz_parsers))]
pub mod fuzz_targets;

pub use cli::run;
