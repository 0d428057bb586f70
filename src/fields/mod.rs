//! The fields of Kubernetes objects that are held as JSON: where they are, and how two objects differ.
//!
//! `differences` takes two objects and gives a list of `Change`s, each with a `FieldPath`. A path
//! names a list's item by its name, and not by its position. So a change still means the same
//! container after another webhook has put one in front of it, which a JSON patch does not.
//!
//! Nothing here does I/O.

mod apply;
mod changes;
pub mod managed;
mod packed;
mod path;
pub mod pattern;
mod quantity;
pub mod workload;

pub use apply::{holds_every_value_of, is_built_in, server_side_apply};
pub use changes::{Change, differences, is_empty};
pub use packed::Packed;
pub use path::FieldPath;
pub use quantity::Quantity;
