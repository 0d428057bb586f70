//! Reads the lines of an answer's headers or trailers, by the rules of Go's `textproto`.

use std::mem;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{error::HttpError, received::Received, rules::AnswerRules};

const MAX_BYTES: usize = 256 * 1024;
/// A `HeaderMap` cannot hold many more.
const MAX_HEADERS: usize = 20_000;

pub struct HeaderReader {
    rules: AnswerRules,
    headers: HeaderMap,
    /// The latest header. It is parsed once the next line shows that it does not go on.
    unfinished: Option<Bytes>,
    /// The lines that continue it, each after a space.
    folded: Vec<u8>,
    bytes_read: usize,
}

impl HeaderReader {
    pub fn new(rules: AnswerRules) -> Self {
        Self {
            rules,
            headers: HeaderMap::new(),
            unfinished: None,
            folded: Vec::new(),
            bytes_read: 0,
        }
    }

    /// The next line without its ending, which may be a line feed alone.
    pub fn next_line(&mut self, received: &mut Received) -> Result<Option<Bytes>, HttpError> {
        let line = received.take_line();
        if self.bytes_read + line.as_ref().map_or(received.len(), Bytes::len) > MAX_BYTES {
            return Err(HttpError::HeadersTooLarge);
        }
        Ok(line.map(|mut line| {
            self.bytes_read += line.len();
            line.truncate(line.len() - if line.ends_with(b"\r\n") { 2 } else { 1 });
            line
        }))
    }

    /// `None` until the empty line that ends the headers has arrived.
    pub fn read(&mut self, received: &mut Received) -> Result<Option<HeaderMap>, HttpError> {
        while let Some(line) = self.next_line(received)? {
            if line.first().is_some_and(is_blank) {
                if self.unfinished.is_none() {
                    return Err(HttpError::Malformed("its first header begins with a space"));
                }
                self.folded.push(b' ');
                self.folded.extend_from_slice(trim(&line));
                continue;
            }
            self.finish_header()?;
            if line.is_empty() {
                return Ok(Some(mem::take(&mut self.headers)));
            } else if !line.contains(&b':') {
                return Err(HttpError::Malformed("a header has no colon"));
            }
            self.unfinished = Some(line);
        }
        Ok(None)
    }

    fn finish_header(&mut self) -> Result<(), HttpError> {
        let Some(mut line) = self.unfinished.take() else { return Ok(()) };
        if !self.folded.is_empty() {
            line = [trim(&line), &mem::take(&mut self.folded)].concat().into();
        }
        let mut parts = line.splitn(2, |byte| *byte == b':');
        let (name, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let value = HeaderValue::from_maybe_shared(line.slice_ref(trim(value)))
            .map_err(|_| HttpError::Malformed("a header's value has a control character"))?;
        match HeaderName::from_bytes(name) {
            Ok(name) if self.headers.len() < MAX_HEADERS => self
                .headers
                .try_append(name, value)
                .map(drop)
                .map_err(|_| HttpError::HeadersTooLarge),
            Ok(_) => Err(HttpError::HeadersTooLarge),
            // Go keeps a space in a name, so nothing ever finds that header: `Content-Length : 5`
            // gives no length.
            Err(_) if is_valid_apart_from_spaces(name) => Ok(()),
            Err(_) if name.is_empty() && self.rules == AnswerRules::AnyVersion => Ok(()),
            Err(_) => Err(HttpError::Malformed("a header's name is not valid")),
        }
    }
}

fn is_valid_apart_from_spaces(name: &[u8]) -> bool {
    let is_allowed = |byte: &u8| *byte == b' ' || HeaderName::from_bytes(&[*byte]).is_ok();
    !name.is_empty() && name.iter().all(is_allowed)
}

pub fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

/// `trim_ascii` would also remove a carriage return, for which Go refuses the header.
fn trim(text: &[u8]) -> &[u8] {
    let start = text.iter().take_while(|byte| is_blank(byte)).count();
    let end = text.iter().rposition(|byte| !is_blank(byte)).map_or(0, |last| last + 1);
    text.get(start..end).unwrap_or_default()
}
