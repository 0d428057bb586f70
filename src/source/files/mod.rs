//! Manifests, read as kubectl reads them.
//!
//! The input is files, folders or standard input, as YAML or JSON. `read` gives each object as a
//! `Manifest` with its file and line, and `snapshot` makes a `Snapshot` of them. Checking a file is
//! useful only if we see the same object that kubectl would send, so `documents`, `yaml` and `scalar`
//! follow kubectl where it differs from the YAML standard.

mod documents;
mod error;
mod input;
mod json;
mod manifest;
mod read;
mod scalar;
mod snapshot;
mod yaml;

pub use manifest::{Manifest, PackedManifest};
pub use read::{read_all, read_rendered};
pub use snapshot::{Collector, snapshot};
