//! What passes between an API server and a webhook.

pub mod call_error;
