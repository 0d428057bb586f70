//! Tests of the built binary, a file per topic. `harness` says how to write one.

pub mod harness;

mod certificates;
mod control_plane;
mod matcher;
mod risks;
