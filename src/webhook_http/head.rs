//! Reads an answer's status line and headers, and decides where its body ends.

use http::{
    HeaderMap, HeaderName, HeaderValue, Response, StatusCode,
    header::{CONNECTION, CONTENT_LENGTH, TRAILER, TRANSFER_ENCODING},
};

use super::{
    body::BodyReader, error::HttpError, headers::HeaderReader, received::Received,
    rules::AnswerRules,
};

pub struct AnswerHead {
    /// It has no `Transfer-Encoding`, and a `Content-Length` only if that applies.
    pub response: Response<()>,
    pub body: BodyReader,
    /// Whether the server will take another request on this connection.
    pub keeps_connection: bool,
}

#[derive(Clone, Copy)]
struct StatusLine {
    version: (u8, u8),
    status: StatusCode,
}

pub struct HeadReader {
    answers_head_request: bool,
    rules: AnswerRules,
    status_line: Option<StatusLine>,
    headers: HeaderReader,
}

impl HeadReader {
    pub fn for_request(method: &http::Method, rules: AnswerRules) -> Self {
        Self {
            rules,
            answers_head_request: method == http::Method::HEAD,
            status_line: None,
            headers: HeaderReader::new(rules),
        }
    }

    /// `None` until all of it has arrived. An interim answer, such as `100 Continue`, is skipped.
    pub fn read(&mut self, received: &mut Received) -> Result<Option<AnswerHead>, HttpError> {
        loop {
            let Some(line) = self.status_line else {
                let Some(line) = self.headers.next_line(received)? else { return Ok(None) };
                let line = StatusLine::parse(&line);
                self.status_line = Some(line.ok_or(HttpError::Malformed("it has no status line"))?);
                continue;
            };
            let Some(headers) = self.headers.read(received)? else { return Ok(None) };
            self.status_line = None;
            let head = self.interpret(line, headers)?;
            if line.status == StatusCode::SWITCHING_PROTOCOLS {
                return Err(HttpError::Malformed("it switches to another protocol"));
            } else if !line.status.is_informational() {
                return Ok(Some(head));
            }
        }
    }

    fn interpret(&self, line: StatusLine, mut headers: HeaderMap) -> Result<AnswerHead, HttpError> {
        let is_chunked = line.knows_chunks() && is_chunked(&headers)?;
        let has_no_length = || headers.get_all(CONTENT_LENGTH).iter().all(HeaderValue::is_empty);
        if self.rules == AnswerRules::AnyVersion && (is_chunked || has_no_length()) {
            headers.remove(CONTENT_LENGTH);
        }
        let length = content_length(&headers)?;
        headers.remove(TRANSFER_ENCODING);
        if is_chunked {
            headers.remove(CONTENT_LENGTH);
            if ["content-length", "trailer", "transfer-encoding"]
                .iter()
                .any(|name| lists(&headers, TRAILER, name))
            {
                return Err(HttpError::Malformed("it announces a trailer that is not allowed"));
            }
        }
        let has_no_body =
            self.answers_head_request || matches!(line.status.as_u16(), 100..200 | 204 | 304);
        let body = match length {
            _ if has_no_body => BodyReader::Length(0),
            _ if is_chunked => BodyReader::chunked(self.rules),
            Some(length) => BodyReader::Length(length),
            None => BodyReader::UntilClosed,
        };
        let stays_open = match line.version {
            (0, _) => false,
            (1, 0) => lists(&headers, CONNECTION, "keep-alive"),
            _ => true,
        };
        let keeps_connection = stays_open
            && !lists(&headers, CONNECTION, "close")
            && !matches!(body, BodyReader::UntilClosed);
        let mut response = Response::new(());
        (*response.status_mut(), *response.headers_mut()) = (line.status, headers);
        Ok(AnswerHead { response, body, keeps_connection })
    }
}

impl StatusLine {
    /// Go takes any version with two digits, any number of spaces after it, and any reason or none.
    fn parse(line: &[u8]) -> Option<Self> {
        let [major @ b'0'..=b'9', b'.', minor @ b'0'..=b'9', b' ', rest @ ..] =
            line.strip_prefix(b"HTTP/")?
        else {
            return None;
        };
        let code = rest.split(|byte| *byte == b' ').find(|word| !word.is_empty())?;
        let status = StatusCode::from_bytes(code).ok()?;
        Some(Self { version: (major - b'0', minor - b'0'), status })
    }

    /// Go ignores the `Transfer-Encoding` of an older answer. It takes version 0.0 to mean 1.1 here.
    fn knows_chunks(self) -> bool {
        self.version >= (1, 1) || self.version == (0, 0)
    }
}

fn is_chunked(headers: &HeaderMap) -> Result<bool, HttpError> {
    let mut encodings = headers.get_all(TRANSFER_ENCODING).into_iter();
    match (encodings.next(), encodings.next()) {
        (None, _) => Ok(false),
        (Some(only), None) if only.as_bytes().eq_ignore_ascii_case(b"chunked") => Ok(true),
        _ => Err(HttpError::Malformed("its Transfer-Encoding is not just chunked")),
    }
}

fn content_length(headers: &HeaderMap) -> Result<Option<u64>, HttpError> {
    let mut values = headers.get_all(CONTENT_LENGTH).into_iter();
    let Some(first) = values.next() else { return Ok(None) };
    if values.any(|other| other != first) {
        return Err(HttpError::Malformed("it has several Content-Lengths that differ"));
    }
    let digits = first.to_str().ok().filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()));
    let length = digits.and_then(|digits| digits.parse::<i64>().ok());
    let length = length.ok_or(HttpError::Malformed("its Content-Length is not a number"))?;
    Ok(Some(length.unsigned_abs()))
}

/// Whether a header's comma-separated values include `item`.
fn lists(headers: &HeaderMap, name: HeaderName, item: &str) -> bool {
    (headers.get_all(name).into_iter())
        .flat_map(|list| list.as_bytes().split(|byte| *byte == b','))
        .any(|listed| listed.trim_ascii().eq_ignore_ascii_case(item.as_bytes()))
}
