//! How a call ended, for the metrics.

use std::io::{BufReader, Read};

use http::{Response, header::CONTENT_ENCODING};
use serde::Deserialize;

use super::{body::RelayedBody, settings::MIB};

/// Bounds the work that a compressed answer can cause.
const MAX_INFLATED_BYTES: u64 = 16 * MIB as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CallOutcome {
    /// The webhook allowed the write, or converted the objects.
    Allowed,
    Denied,
    /// The connection failed or broke, or the answer was an HTTP error or not a valid review.
    Error,
    Timeout,
    BreakerOpen,
    AdmittedUnchecked,
    /// Refused by one of the proxy's own limits.
    OverLimit,
    /// The caller hung up.
    Cancelled,
    /// The answer was too large to hold, so it was passed on without a look at its verdict.
    Unread,
}

#[derive(Deserialize)]
struct AnsweredReview {
    response: ReviewResponse,
}

#[derive(Deserialize)]
struct ReviewResponse {
    allowed: Option<bool>,
    result: Option<ConversionResult>,
}

#[derive(Deserialize)]
struct ConversionResult {
    status: Option<String>,
}

impl CallOutcome {
    pub const ALL: [Self; 9] = [
        Self::Allowed,
        Self::Denied,
        Self::Error,
        Self::Timeout,
        Self::BreakerOpen,
        Self::AdmittedUnchecked,
        Self::OverLimit,
        Self::Cancelled,
        Self::Unread,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Denied => "denied",
            Self::Error => "error",
            Self::Timeout => "timeout",
            Self::BreakerOpen => "breaker_open",
            Self::AdmittedUnchecked => "admitted_unchecked",
            Self::OverLimit => "over_limit",
            Self::Cancelled => "cancelled",
            Self::Unread => "unread",
        }
    }

    pub fn of_answer<B>(answer: &Response<RelayedBody<B>>) -> Self {
        // The API server treats only these status codes as success.
        if !(200..=206).contains(&answer.status().as_u16()) {
            return Self::Error;
        }
        if answer.body().rest.is_some() {
            return Self::Unread;
        }
        let body = answer.body().start.as_ref();
        let encoding = answer.headers().get(CONTENT_ENCODING);
        let review = if encoding.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"gzip")) {
            let inflated = flate2::read::GzDecoder::new(body).take(MAX_INFLATED_BYTES);
            serde_json::from_reader(BufReader::new(inflated))
        } else {
            serde_json::from_slice(body)
        };
        review.map_or(Self::Error, |AnsweredReview { response }| {
            match (response.allowed, response.result) {
                (Some(true), _) => Self::Allowed,
                (Some(false), _) | (None, None) => Self::Denied,
                (None, Some(result)) if result.status.as_deref() == Some("Success") => {
                    Self::Allowed
                }
                (None, Some(_)) => Self::Error,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_read_as_the_api_server_reads_it() {
        for (status, body, expected) in [
            (200, r#"{"response":{"allowed":true}}"#, CallOutcome::Allowed),
            (
                201,
                r#"{"request":{"allowed":true},"response":{"allowed":false}}"#,
                CallOutcome::Denied,
            ),
            (200, r#"{"response":{"uid":"1"}}"#, CallOutcome::Denied),
            (200, r#"{"response":{"result":{"status":"Success"}}}"#, CallOutcome::Allowed),
            (200, r#"{"response":{"result":{"status":"Failure"}}}"#, CallOutcome::Error),
            (200, r#"{"response":null}"#, CallOutcome::Error),
            (200, "<html>", CallOutcome::Error),
            (500, r#"{"response":{"allowed":true}}"#, CallOutcome::Error),
        ] {
            let answer = Response::builder()
                .status(status)
                .body(RelayedBody::<()>::whole(body.into()))
                .unwrap();
            assert_eq!(CallOutcome::of_answer(&answer), expected, "{body}");
        }
    }

    #[test]
    fn a_compressed_answer_is_read_too() {
        let (plain, mut body) = (br#"{"response":{"allowed":true}}"#.as_slice(), Vec::new());
        flate2::read::GzEncoder::new(plain, <_>::default()).read_to_end(&mut body).unwrap();
        let answer = Response::builder()
            .header(CONTENT_ENCODING, "gzip")
            .body(RelayedBody::<()>::whole(body.into()));
        assert_eq!(CallOutcome::of_answer(&answer.unwrap()), CallOutcome::Allowed);
    }
}
