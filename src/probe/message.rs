//! One HTTP request of a probe and its response, whichever route carries them.

use std::{io::Read, pin::pin, time::Duration};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::{HeaderMap, Method, StatusCode, header};
use http_body_util::BodyExt;
use kube::core::Status;

use crate::model::{Code, Problem, UnknownReason, json, text};

/// A longer answer is not judged. The API server has no such limit, but an answer to a probe is
/// usually a few hundred bytes.
const MAX_BODY_BYTES_KEPT: usize = 1 << 20;
/// Past this, a body is taken to be endless.
const MAX_BODY_BYTES_READ: usize = 64 << 20;

#[derive(Clone, Debug)]
pub struct HttpRequest {
    pub method: Method,
    pub path_and_query: String,
    pub body: Bytes,
}

impl HttpRequest {
    pub fn get(path_and_query: impl Into<String>) -> Self {
        Self { method: Method::GET, path_and_query: path_and_query.into(), body: Bytes::new() }
    }

    /// A request that only shows whether the server can be reached. Some servers pass `/` to their
    /// handler, which logs an error. This path is either a health check or gets a silent 404.
    pub fn ping() -> Self {
        Self::get("/healthz/ping")
    }

    pub fn post(path_and_query: String, body: impl Into<Bytes>) -> Self {
        Self { method: Method::POST, path_and_query, body: body.into() }
    }

    /// With the headers that the API server sends, except for its User-Agent.
    pub fn to_http(&self, host: Option<&str>) -> Result<http::Request<Bytes>, Problem> {
        let mut head = http::Request::builder()
            .method(&self.method)
            .uri(&self.path_and_query)
            .header(header::USER_AGENT, concat!("admitwatch/", env!("CARGO_PKG_VERSION")))
            .header(header::ACCEPT, "application/json, */*")
            .header(header::ACCEPT_ENCODING, "gzip");
        if self.method == Method::POST {
            head = head
                .header(header::CONTENT_TYPE, "application/json")
                .header(header::CONTENT_LENGTH, self.body.len());
        }
        if let Some(host) = host {
            head = head.header(header::HOST, host);
        }
        head.body(self.body.clone()).map_err(|error| {
            Problem::unknown(
                UnknownReason::Unsupported,
                format!("admitwatch cannot send this request: {error}."),
            )
        })
    }
}

#[derive(Debug)]
pub struct HttpResponse {
    pub status: StatusCode,
    headers: HeaderMap,
    pub body: Vec<u8>,
}

impl HttpResponse {
    /// Reads to the end in bounded memory. The caller sets the deadline.
    pub async fn read<B>(response: http::Response<B>) -> Result<Self, Problem>
    where
        B: hyper::body::Body<Data = Bytes, Error: std::error::Error>,
    {
        let (head, frames) = response.into_parts();
        let (mut frames, mut body, mut length) = (pin!(frames), Vec::new(), 0);
        while let Some(frame) = frames.frame().await {
            let frame = frame.map_err(|error| {
                let detail = format!("The answer breaks off: {}.", text::root_cause(&error));
                Problem::fault(Code::ConnectionClosed, detail)
            })?;
            let data = frame.into_data().unwrap_or_default();
            length += data.len();
            if length > MAX_BODY_BYTES_READ {
                return Err(Problem::fault(
                    Code::ResponseTimeout,
                    "The answer does not end: 64 MiB were read.",
                ));
            } else if length <= MAX_BODY_BYTES_KEPT {
                body.extend_from_slice(&data);
            } else {
                body = Vec::new();
            }
        }
        let mut response = Self { status: head.status, headers: head.headers, body };
        if length <= MAX_BODY_BYTES_KEPT
            && response.header(header::CONTENT_ENCODING).eq_ignore_ascii_case("gzip")
        {
            response.body = gunzip(&response.body)?;
            length = response.body.len();
        }
        if length > MAX_BODY_BYTES_KEPT && response.status.is_success() {
            return Err(Problem::unknown(
                UnknownReason::Unsupported,
                "The answer is over 1 MiB, which is more than admitwatch judges.",
            ));
        }
        Ok(response)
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

    /// The body, if it is a Kubernetes Status with a message.
    pub fn kubernetes_status(&self) -> Option<Status> {
        let status: serde_json::Value = json::parse_like_go(&self.body).ok()?;
        status.get("kind").filter(|kind| *kind == "Status")?;
        Some(Status::failure(status.get("message")?.as_str()?, "").with_code(self.status.as_u16()))
    }

    pub fn mentions(&self, words: &str) -> bool {
        String::from_utf8_lossy(&self.body).contains(words)
    }

    /// Describes the response for a message, such as `503 Service Unavailable: "overloaded"`.
    pub fn described(&self) -> String {
        let said = match self.kubernetes_status() {
            Some(status) => text::excerpt(&status.message, 400),
            // JSON is often indented, which would fill the excerpt with spaces.
            None => {
                let body = String::from_utf8_lossy(&self.body);
                text::excerpt(&body.split_whitespace().take(200).collect::<Vec<_>>().join(" "), 400)
            }
        };
        if said.is_empty() {
            self.status.to_string()
        } else {
            format!("{}: \"{said}\"", self.status)
        }
    }
}

fn gunzip(packed: &[u8]) -> Result<Vec<u8>, Problem> {
    let mut body = Vec::new();
    if !packed.is_empty() {
        let read =
            MultiGzDecoder::new(packed).take(MAX_BODY_BYTES_KEPT as u64 + 1).read_to_end(&mut body);
        read.map_err(|error| {
            Problem::fault(Code::ResponseInvalid, format!("The answer claims to be gzip: {error}."))
        })?;
    }
    Ok(body)
}
