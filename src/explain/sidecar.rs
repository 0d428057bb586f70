//! What admitwatch's own sidecar says when it answers in place of its webhook.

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

pub const FIX: &str = "The way to the pod works. Read the log and the restart count of the \
                       webhook's own container, and compare its address with the sidecar's --upstream.";

/// The code of the failure that `error` reports, if the sidecar wrote it.
pub fn classify(error: &str) -> Option<Code> {
    let (_url, failure) = error.strip_prefix("admitwatch: the webhook at ")?.split_once(' ')?;
    FAILURES.into_iter().find(|(words, _)| failure.starts_with(words)).map(|(_, code)| code)
}

/// As `classify`, for a text that quotes the sidecar somewhere.
pub fn quoted_in(text: &str) -> Option<Code> {
    classify(text.get(text.find("admitwatch: ")?..)?)
}
