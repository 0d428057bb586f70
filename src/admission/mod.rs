//! What passes between an API server and a webhook.

pub mod call_error;
pub mod immutable;
mod patch;
pub mod reply;
pub mod review;
pub mod sample;
