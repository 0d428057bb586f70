//! Reports in the forms that people and programs read.

pub mod terminal;
