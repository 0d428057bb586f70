//! Why a call got no answer from the webhook. The text of an `UpstreamError` or a `ProxyError`
//! completes a sentence that begins with "the webhook at URL".

use std::{error::Error, io, time::Duration};

use tokio::time::Instant;

use crate::model::text;

/// `ENFILE` and `EMFILE`, which `io::ErrorKind` does not name.
const OUT_OF_FILES: [i32; 2] = [23, 24];

/// A failure of the webhook itself. Only these count towards opening the circuit breaker.
#[derive(Clone, Debug, thiserror::Error)]
pub enum UpstreamError {
    #[error("timed out: no answer within {}", text::duration(*.0))]
    Timeout(Duration),
    #[error("is not listening: connection refused")]
    Refused,
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    #[error("failed the TLS handshake: {0}")]
    Handshake(String),
    #[error("serves a certificate that {0}")]
    Untrusted(String),
    #[error("broke off the call: {0}")]
    BrokeOff(String),
}

/// Calls in a row that got no answer.
#[derive(Clone, Debug)]
pub struct FailureStreak {
    pub calls: u32,
    pub since: Instant,
    pub last: UpstreamError,
}

/// Any reason why the proxy has no answer to relay: the webhook's failure, or one of our limits.
#[derive(Debug, thiserror::Error)]
pub enum ProxyError {
    #[error(transparent)]
    Upstream(#[from] UpstreamError),
    #[error(
        "{}; its circuit breaker is open after {} without an answer, so this one was not sent",
        .0.last, text::count(.0.calls as usize, "call")
    )]
    BreakerOpen(FailureStreak),
    #[error(
        "was not waited for any longer: {0} calls were waiting (--max-calls), and this was the oldest one of the busiest caller"
    )]
    GaveWay(usize),
    #[error("was not called: the proxy has run out of open files, local ports or memory")]
    OutOfResources,
    #[error("was not called: the request did not arrive within {}", text::duration(*.0))]
    RequestTooSlow(Duration),
    #[error("did not get the whole request: {0}")]
    RequestBroken(String),
    #[error("was not called: no --relay-path names this path")]
    PathNotRelayed,
    #[error("speaks TLS, so --upstream must start with https://")]
    SpeaksTls,
}

impl ProxyError {
    pub fn of_connect(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::ConnectionRefused => UpstreamError::Refused.into(),
            io::ErrorKind::AddrNotAvailable | io::ErrorKind::OutOfMemory => Self::OutOfResources,
            _ if error.raw_os_error().is_some_and(|n| OUT_OF_FILES.contains(&n)) => {
                Self::OutOfResources
            }
            _ => UpstreamError::Unreachable(root_cause(&error)).into(),
        }
    }
}

/// The text of the innermost error, because hyper's outer errors do not name the cause.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&error| error.source()).last();
    let text = innermost.unwrap_or(error).to_string();
    // rustls appends a link to its manual, which we cut off.
    text::excerpt(text.split(": https://").next().unwrap_or_default(), 200)
}
