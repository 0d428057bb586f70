//! An HTTP/1.1 client that reads a webhook's answer as the API server would.
//!
//! Go's client accepts answers that hyper refuses, and ignores some headers that hyper obeys. A probe that
//! disagreed with Go would give a wrong verdict, and the sidecar would turn a denial into an error. So
//! the rules here are those of Go's `net/http`, and a test compares them with a real API server.
//!
//! In: a connected stream and a request. Out: the answer, whose body gives the connection back if it can
//! carry another call. Nothing runs in the background, and the caller sets the deadline.
//!
//! ```text
//! Request ──▶ RequestWriter ──▶ stream ──▶ Received ──▶ HeadReader ──▶ BodyReader ──▶ Response
//! ```

mod body;
mod connection;
mod error;
#[cfg(any(test, fuzz_parsers))]
mod from_memory;
mod head;
mod headers;
mod received;
mod request;
mod rules;
#[cfg(test)]
mod tests;

pub use connection::Connection;
pub use error::HttpError;
#[cfg(any(test, fuzz_parsers))]
pub use from_memory::read_from_memory;
pub use request::RequestHead;
pub use rules::AnswerRules;
