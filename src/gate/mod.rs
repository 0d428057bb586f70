//! Decides whether a deployment should go ahead.
//!
//! In: a `Report`, and a `Filter` that says which writes the caller is about to make. Out: a
//! `GateDecision`. There is no I/O, so `serve` answers every caller from the one report that it has.

mod decision;
mod filter;

pub use decision::{GateDecision, decide};
pub use filter::{
    Filter, FilteredWrites, Strictness, parse_namespace, parse_resource, resources_named,
};
