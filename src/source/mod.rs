//! Where snapshots come from.

pub mod cluster;
pub mod files;
pub mod reduce;
