//! Finds the broken link behind a failing Kubernetes admission webhook, and names its fix.
//!
//! The command line is the interface; this library exists for the `admitwatch` binary alone.

// A module imports only from the groups above its own.
mod model;

mod server;
mod source;

mod admission;
mod matching;
mod tls;

mod gate;
mod resolve;
mod risks;

mod probe;
mod proxy;

mod assess;

mod inspect;

mod demo;
mod explain;
mod monitor;
mod preflight;

mod output;

mod web;

mod cli;

#[cfg(test)]
mod examples;

pub use cli::run;
