//! Reports in the forms that people and programs read.

pub mod explanation;
pub mod forecast;
pub mod metrics;
pub mod terminal;
