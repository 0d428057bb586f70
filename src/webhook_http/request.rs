//! Writes one request. The head and the start of the body go out together, as one TLS record.

use std::{
    io::{self, IoSlice, Write},
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use http::{
    Method,
    header::{CONTENT_LENGTH, TRANSFER_ENCODING},
    request::Parts,
};
use hyper::body::Body;
use tokio::io::AsyncWrite;
use tower::BoxError;

use super::error::HttpError;

/// A request's first line and headers as they are sent, except for those that say where the body ends.
pub struct RequestHead {
    bytes: Vec<u8>,
    stated_length: Option<u64>,
    pub(super) method: Method,
}

impl RequestHead {
    pub fn new(head: &Parts) -> Self {
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        let (mut bytes, mut stated_length) = (Vec::with_capacity(512), None);
        let mut add =
            |parts: [&[u8]; 4]| parts.iter().for_each(|part| bytes.extend_from_slice(part));
        add([head.method.as_str().as_bytes(), b" ", target.as_bytes(), b" HTTP/1.1\r\n"]);
        for (name, value) in &head.headers {
            if name == CONTENT_LENGTH {
                stated_length = value.to_str().ok().and_then(|length| length.parse().ok());
            } else if name != TRANSFER_ENCODING {
                add([name.as_ref(), b": ", value.as_bytes(), b"\r\n"]);
            }
        }
        Self { bytes, stated_length, method: head.method.clone() }
    }
}

pub struct RequestWriter<B> {
    /// What goes out before `data`: the request's head, or what stands between two chunks.
    framing: Vec<u8>,
    data: Bytes,
    /// `None` once it has ended.
    body: Option<B>,
    is_chunked: bool,
    /// Whether a chunk has been begun, so that its line end is due.
    is_in_chunk: bool,
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> RequestWriter<B> {
    /// A body whose size neither it nor a `Content-Length` tells is sent in chunks.
    pub fn new(head: RequestHead, body: B) -> Self {
        let RequestHead { bytes: mut framing, stated_length, method } = head;
        let length = body.size_hint().exact().or(stated_length);
        // Writing to a `Vec` cannot fail.
        let _ = match length {
            Some(0) if stated_length.is_none() && matches!(method, Method::GET | Method::HEAD) => {
                framing.write_all(b"\r\n")
            }
            Some(length) => write!(framing, "content-length: {length}\r\n\r\n"),
            None => framing.write_all(b"transfer-encoding: chunked\r\n\r\n"),
        };
        let is_chunked = length.is_none();
        Self { framing, data: Bytes::new(), body: Some(body), is_chunked, is_in_chunk: false }
    }

    /// Ready once all of the request has been sent.
    pub fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        stream: &mut (impl AsyncWrite + Unpin),
    ) -> Poll<Result<(), HttpError>> {
        loop {
            let waits_for_body = self.data.is_empty() && self.poll_body(context)?.is_pending();
            if self.framing.is_empty() && self.data.is_empty() {
                ready!(Pin::new(stream).poll_flush(context))?;
                return if waits_for_body { Poll::Pending } else { Poll::Ready(Ok(())) };
            }
            let parts = [IoSlice::new(&self.framing), IoSlice::new(&self.data)];
            let written = ready!(Pin::new(&mut *stream).poll_write_vectored(context, &parts))?;
            if written == 0 {
                return Poll::Ready(Err(io::Error::from(io::ErrorKind::WriteZero).into()));
            }
            let of_framing = written.min(self.framing.len());
            self.framing.drain(..of_framing);
            self.data.advance(written - of_framing);
        }
    }

    /// Ready once `data` holds more of the body, or the body has ended.
    fn poll_body(&mut self, context: &mut Context<'_>) -> Poll<Result<(), HttpError>> {
        while let Some(body) = self.body.as_mut().filter(|_| self.data.is_empty()) {
            match ready!(Pin::new(body).poll_frame(context)) {
                Some(Ok(frame)) => self.data = frame.into_data().unwrap_or_default(),
                Some(Err(error)) => return Poll::Ready(Err(HttpError::RequestBody(error.into()))),
                None => self.body = None,
            }
            if self.is_chunked && (self.body.is_none() || !self.data.is_empty()) {
                self.begin_chunk();
            }
        }
        Poll::Ready(Ok(()))
    }

    /// An empty chunk ends the body.
    fn begin_chunk(&mut self) {
        let before = if self.is_in_chunk { "\r\n" } else { "" };
        let after = if self.data.is_empty() { "\r\n" } else { "" };
        let _ = write!(self.framing, "{before}{:x}\r\n{after}", self.data.len());
        self.is_in_chunk = true;
    }
}
