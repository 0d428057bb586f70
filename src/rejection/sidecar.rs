//! The error with which `admitwatch proxy` answers when the webhook behind it does not.
//!
//! It reaches us as text, in a pasted error or an HTTP answer, and possibly from another version of
//! admitwatch. A test of the proxy keeps its wording and this table in agreement.

use crate::model::Code;

/// The words that follow the webhook's URL.
const FAILURES: [(&str, Code); 6] = [
    ("timed out", Code::ResponseTimeout),
    ("is not listening", Code::ConnectionRefused),
    ("cannot be reached", Code::ConnectTimeout),
    ("failed the TLS handshake", Code::TlsHandshakeFailed),
    ("serves a certificate", Code::CertUntrusted),
    ("broke off the call", Code::ConnectionClosed),
];

pub const ADVICE: &str = "The pod itself is reachable. Read the log and the restart count of the \
                          webhook's own container, and compare its address with the sidecar's --upstream.";

/// The fault between the sidecar and its webhook, if the sidecar wrote `error`.
pub fn classify(error: &str) -> Option<Code> {
    let (_url, failure) = error.strip_prefix("admitwatch: the webhook at ")?.split_once(' ')?;
    FAILURES.into_iter().find(|(words, _)| failure.starts_with(words)).map(|(_, code)| code)
}
