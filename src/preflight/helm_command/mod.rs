//! Takes the exact Helm command that the user is about to run, and has Helm render it without applying anything.
//!
//! ```text
//! words ──arguments──▶ HelmCommand ──program──▶ Helm's dry run ──render──▶ Release ──▶ predict
//!                                                     └── refusal ──▶ findings on the release
//! ```
//!
//! Helm's own dry run sends nothing through admission, so it serves only to render. Its output holds the
//! user's values, and is never shown.

mod arguments;
mod flags;
mod predict;
mod program;
mod refusal;
mod render;
mod values;

pub use arguments::HelmCommand;
pub use predict::predict_command;
