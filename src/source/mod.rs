//! Where a `Snapshot` comes from.
//!
//! `cluster` lists and watches an API server, and `files` reads manifests. Both hand each object to
//! `reduce`, which keeps the few fields that we need. Kubernetes objects end here, so every later
//! stage works the same on a cluster and on files, and memory does not grow with the objects' size.
//!
//! The workloads whose pods are refused are read apart from the snapshot, and `refused` picks them out.

pub mod cluster;
pub mod files;
pub mod reduce;
pub mod refused;
