//! Finds the broken link behind a failing Kubernetes admission webhook, and names its fix.
//!
//! The command line is the interface; this library exists for the `admitwatch` binary alone.

// A module imports only from the groups above its own.
mod admission;
mod model;

mod matching;
mod tls;

mod resolve;

mod probe;
mod risks;
mod server;
mod source;

mod gate;

mod assess;
mod proxy;

mod inspect;

mod explain;
mod preflight;

mod output;

mod demo;
mod monitor;

mod web;

mod cli;

pub use cli::run;
