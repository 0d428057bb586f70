//! Tests of the built binary, a file per topic. `harness` says how to write one.

pub mod harness;

mod control_plane;
