//! One HTTP request of a probe and its reply, whichever route carries them.

use std::{io::Read, pin::pin, time::Duration};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::{HeaderMap, Method, StatusCode, header};
use http_body_util::BodyExt;

use super::Fault;
use crate::model::{Code, text};

/// The API server sets no limit. An answer to a probe is a few hundred bytes.
const BODY_KEPT: usize = 1 << 20;
/// Past this, a body is taken to be endless.
const BODY_READ: usize = 64 << 20;

#[derive(Clone, Debug)]
pub struct Ask {
    pub method: Method,
    pub path_and_query: String,
    pub body: Bytes,
}

impl Ask {
    pub fn get(path_and_query: impl Into<String>) -> Self {
        Self { method: Method::GET, path_and_query: path_and_query.into(), body: Bytes::new() }
    }

    pub fn post(path_and_query: String, body: impl Into<Bytes>) -> Self {
        Self { method: Method::POST, path_and_query, body: body.into() }
    }

    /// The request's head, with the API server's headers but for the User-Agent.
    pub fn head(&self, uri: &str) -> http::request::Builder {
        let head = http::Request::builder()
            .method(&self.method)
            .uri(uri)
            .header(header::USER_AGENT, concat!("admitwatch/", env!("CARGO_PKG_VERSION")))
            .header(header::ACCEPT, "application/json, */*")
            .header(header::ACCEPT_ENCODING, "gzip");
        match self.method {
            Method::POST => head
                .header(header::CONTENT_TYPE, "application/json")
                .header(header::CONTENT_LENGTH, self.body.len()),
            _ => head,
        }
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    /// Reads to the end in bounded memory. The caller sets the deadline.
    pub async fn read<B>(response: http::Response<B>) -> Result<Self, Fault>
    where
        B: hyper::body::Body<Data = Bytes, Error: std::error::Error>,
    {
        let (head, frames) = response.into_parts();
        let (mut frames, mut body, mut length) = (pin!(frames), Vec::new(), 0);
        while let Some(frame) = frames.frame().await {
            let broken = |error| format!("The answer breaks off: {}.", text::root_cause(&error));
            let frame = frame.map_err(|error| Fault::new(Code::ConnectionClosed, broken(error)))?;
            let data = frame.into_data().unwrap_or_default();
            length += data.len();
            if length > BODY_READ {
                return Err(Fault::new(
                    Code::ResponseTimeout,
                    "The answer does not end: 64 MiB were read.",
                ));
            } else if length <= BODY_KEPT {
                body.extend_from_slice(&data);
            } else {
                body = Vec::new();
            }
        }
        let mut reply = Self { status: head.status, headers: head.headers, body };
        if length <= BODY_KEPT
            && reply.header(header::CONTENT_ENCODING).eq_ignore_ascii_case("gzip")
        {
            reply.body = gunzip(&reply.body)?;
            length = reply.body.len();
        }
        if length > BODY_KEPT && reply.status.is_success() {
            return Err(Fault::inconclusive(
                "The answer is over 1 MiB, which is more than admitwatch judges.",
            ));
        }
        Ok(reply)
    }

    pub fn header(&self, name: header::HeaderName) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn set_location(&mut self, location: &str) {
        if let Ok(value) = location.parse() {
            self.headers.insert(header::LOCATION, value);
        }
    }

    /// How long the API server would wait before it asks again.
    pub fn retry_after(&self) -> Option<Duration> {
        let retried = self.status == StatusCode::TOO_MANY_REQUESTS || self.status.is_server_error();
        self.header(header::RETRY_AFTER).parse().ok().filter(|_| retried).map(Duration::from_secs)
    }

    /// The message of a body that is a Kubernetes Status.
    pub fn status_message(&self) -> Option<String> {
        let status: serde_json::Value = serde_json::from_slice(&self.body).ok()?;
        status.get("kind").filter(|kind| *kind == "Status")?;
        Some(status.get("message")?.as_str()?.to_owned())
    }

    pub fn mentions(&self, words: &str) -> bool {
        String::from_utf8_lossy(&self.body).contains(words)
    }

    /// `503 Service Unavailable: "overloaded"`.
    pub fn described(&self) -> String {
        let said = match self.status_message() {
            Some(message) => text::excerpt(&message, 400),
            None => text::excerpt(&String::from_utf8_lossy(&self.body), 160),
        };
        if said.is_empty() {
            self.status.to_string()
        } else {
            format!("{}: \"{said}\"", self.status)
        }
    }
}

fn gunzip(packed: &[u8]) -> Result<Vec<u8>, Fault> {
    let mut body = Vec::new();
    if !packed.is_empty() {
        let read = MultiGzDecoder::new(packed).take(BODY_KEPT as u64 + 1).read_to_end(&mut body);
        read.map_err(|error| {
            Fault::new(Code::ResponseInvalid, format!("The answer claims to be gzip: {error}."))
        })?;
    }
    Ok(body)
}
