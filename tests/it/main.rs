//! Tests of the built binary, a file per topic. `harness` says how to write one.

pub mod harness;

mod authentication;
mod certificates;
mod control_plane;
mod manifests;
mod matcher;
mod page;
mod prometheus;
mod risks;
mod serve_routes;
