//! Reports in the forms that people and programs read.

pub mod metrics;
pub mod terminal;
