//! Takes an answer's body out of the received bytes. Trailers are checked and dropped.

use bytes::Bytes;

use super::{
    error::HttpError,
    headers::{HeaderReader, is_blank},
    received::Received,
    rules::AnswerRules,
};

/// Go needs the line that gives a chunk's size to fit into its buffer, and all the trailers too.
const GO_BUFFER_BYTES: usize = 4096;
/// Go gives up on a body whose size lines are this much longer than its data warrants.
const MAX_OVERHEAD_BYTES: u64 = 16 * 1024;

pub enum BodyReader {
    /// This many bytes are left.
    Length(u64),
    /// The body ends with the connection.
    UntilClosed,
    Chunked {
        next: ChunkPart,
        overhead: u64,
        rules: AnswerRules,
    },
    Trailers(AnswerRules),
}

#[derive(Clone, Copy)]
pub enum ChunkPart {
    SizeLine,
    /// This many bytes of the chunk are left.
    Data(u64),
    LineEnd,
}

impl BodyReader {
    pub fn chunked(rules: AnswerRules) -> Self {
        Self::Chunked { next: ChunkPart::SizeLine, overhead: 0, rules }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Length(0))
    }

    /// The next piece of the body. `None` if it has ended, or if more bytes have to arrive first.
    pub fn read(&mut self, received: &mut Received) -> Result<Option<Bytes>, HttpError> {
        while !received.is_empty() {
            match self {
                Self::Length(0) => break,
                Self::Chunked { next: next @ ChunkPart::Data(0), .. } => *next = ChunkPart::LineEnd,
                Self::Length(left) | Self::Chunked { next: ChunkPart::Data(left), .. } => {
                    let data = received.take(*left);
                    *left -= data.len() as u64;
                    return Ok(Some(data));
                }
                Self::UntilClosed => return Ok(Some(received.take(u64::MAX))),
                Self::Chunked { next: next @ ChunkPart::LineEnd, .. } => {
                    if received.len() < 2 {
                        break;
                    } else if received.take(2) != b"\r\n"[..] {
                        return Err(HttpError::Malformed("a chunk is longer than its size"));
                    }
                    *next = ChunkPart::SizeLine;
                }
                Self::Chunked { next: next @ ChunkPart::SizeLine, overhead, rules } => {
                    match read_size_line(received, overhead, *rules)? {
                        None => break,
                        Some(0) => *self = Self::Trailers(*rules),
                        Some(size) => *next = ChunkPart::Data(size),
                    }
                }
                Self::Trailers(rules) => {
                    if skip_trailers(received, *rules)? {
                        *self = Self::Length(0);
                    }
                    break;
                }
            }
        }
        Ok(None)
    }

    /// Fails unless the body was to end with the connection.
    pub fn connection_closed(&mut self) -> Result<(), HttpError> {
        let Self::UntilClosed = self else { return Err(HttpError::Closed) };
        *self = Self::Length(0);
        Ok(())
    }
}

/// `false` until all of them have arrived. Unlike headers, they must end with carriage returns.
fn skip_trailers(received: &mut Received, rules: AnswerRules) -> Result<bool, HttpError> {
    let start = received.peek(GO_BUFFER_BYTES);
    if start.starts_with(b"\r\n") || memchr::memmem::find(start, b"\r\n\r\n").is_some() {
        Ok(HeaderReader::new(rules).read(received)?.is_some())
    } else if start.len() < GO_BUFFER_BYTES {
        Ok(false)
    } else {
        Err(HttpError::Malformed("its trailers are too long"))
    }
}

fn read_size_line(
    received: &mut Received,
    overhead: &mut u64,
    rules: AnswerRules,
) -> Result<Option<u64>, HttpError> {
    let invalid = HttpError::Malformed("a chunk has no valid size");
    let line = match received.take_line() {
        Some(line) if line.len() <= GO_BUFFER_BYTES => line,
        None if received.len() < GO_BUFFER_BYTES => return Ok(None),
        _ => return Err(invalid),
    };
    let size = chunk_size(&line, rules).ok_or(invalid)?;
    *overhead =
        (*overhead + line.len() as u64).saturating_sub(size.saturating_mul(2).saturating_add(16));
    if *overhead > MAX_OVERHEAD_BYTES && size > 0 {
        return Err(HttpError::Malformed("its chunks hold too little data"));
    }
    Ok(Some(size))
}

fn chunk_size(line: &[u8], rules: AnswerRules) -> Option<u64> {
    let with_line_feed_alone =
        || line.strip_suffix(b"\n").filter(|_| rules == AnswerRules::AnyVersion);
    let line = line
        .strip_suffix(b"\r\n")
        .or_else(with_line_feed_alone)
        .filter(|line| !line.contains(&b'\r'))?;
    let last = line.iter().rposition(|byte| !is_blank(byte))?;
    let digits = line.get(..=last)?.split(|byte| *byte == b';').next()?;
    let is_valid = digits.len() <= 16 && digits.iter().all(u8::is_ascii_hexdigit);
    u64::from_str_radix(str::from_utf8(digits).ok().filter(|_| is_valid)?, 16).ok()
}
