//! Manifests, read as kubectl reads them.
//!
//! The input is files, folders or standard input, as YAML or JSON. `read` gives each object as a
//! `Manifest` with its file and line, and `snapshot` makes a `Snapshot` of them. Checking a file is
//! useful only if we see the same object that kubectl would send, so `yaml` and `scalar` follow
//! kubectl's parser where it differs from the YAML standard.

mod error;
mod input;
mod manifest;
mod read;
mod scalar;
mod snapshot;
mod yaml;

pub use manifest::Manifest;
pub use read::read_all;
pub use snapshot::{Collector, snapshot};
