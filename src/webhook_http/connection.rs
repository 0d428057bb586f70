//! One call on one connection. The request goes on being written while the answer is read, because a
//! server may answer before it has read all of the request.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures::FutureExt;
use http::Response;
use hyper::body::{Body, Frame, SizeHint};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::coop::unconstrained,
};
use tower::BoxError;

use super::{
    body::BodyReader,
    error::HttpError,
    head::{AnswerHead, HeadReader},
    received::Received,
    request::{RequestHead, RequestWriter},
    rules::AnswerRules,
};

/// Dropping it closes the stream, which tells the server that the call is cancelled.
pub struct Connection<S> {
    stream: S,
    received: Received,
    rules: AnswerRules,
    calls: usize,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    pub fn new(stream: S, rules: AnswerRules) -> Self {
        Self { stream, received: Received::default(), rules, calls: 0 }
    }

    pub fn stream(&self) -> &S {
        &self.stream
    }

    /// How many calls have been sent on it.
    pub fn calls(&self) -> usize {
        self.calls
    }

    /// Between calls, whether the server has neither closed the stream nor sent anything, as far as the
    /// runtime has noticed.
    pub fn is_quiet(&mut self) -> bool {
        let Self { stream, received, .. } = self;
        // A task that has used up its turn would otherwise find every stream quiet.
        received.is_empty()
            && unconstrained(poll_fn(|context| received.poll_fill(context, stream)))
                .now_or_never()
                .is_none()
    }

    /// Ends once the answer's headers have arrived. `on_answer` is called from its first byte on.
    pub async fn send<B>(
        mut self,
        head: RequestHead,
        body: B,
        on_answer: impl Fn(),
    ) -> Result<Response<AnswerBody<S, B>>, HttpError>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
    {
        self.calls = self.calls.saturating_add(1);
        let mut head_reader = HeadReader::for_request(&head.method, self.rules);
        let mut call = OpenCall {
            connection: self,
            request: Sending::Unfinished(RequestWriter::new(head, body)),
        };
        loop {
            if poll_fn(|context| call.poll_receive(context)).await? == 0 {
                return Err(HttpError::Closed);
            }
            on_answer();
            if let Some(head) = head_reader.read(&mut call.connection.received)? {
                let AnswerHead { response, body: reader, keeps_connection } = head;
                return Ok(response.map(|()| AnswerBody { call, reader, keeps_connection }));
            }
        }
    }
}

struct OpenCall<S, B> {
    connection: Connection<S>,
    request: Sending<B>,
}

enum Sending<B> {
    Unfinished(RequestWriter<B>),
    Sent,
    /// The server stopped reading. It may have answered first, so this alone does not fail the call.
    Failed,
}

impl<S, B> OpenCall<S, B>
where
    S: AsyncRead + AsyncWrite + Unpin,
    B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
    /// Gives the number of new bytes, which is zero if the server has closed the connection.
    fn poll_receive(&mut self, context: &mut Context<'_>) -> Poll<Result<usize, HttpError>> {
        let Connection { stream, received, .. } = &mut self.connection;
        if let Sending::Unfinished(writer) = &mut self.request {
            match writer.poll_write(context, stream) {
                Poll::Pending => {}
                Poll::Ready(Ok(())) => self.request = Sending::Sent,
                Poll::Ready(Err(HttpError::Io(_))) => self.request = Sending::Failed,
                Poll::Ready(Err(error)) => return Poll::Ready(Err(error)),
            }
        }
        received.poll_fill(context, stream).map_err(HttpError::Io)
    }
}

pub struct AnswerBody<S, B> {
    call: OpenCall<S, B>,
    reader: BodyReader,
    keeps_connection: bool,
}

impl<S, B> AnswerBody<S, B> {
    /// The connection, if the call is over and both sides are ready for another.
    pub fn into_connection(self) -> Option<Connection<S>> {
        let is_over = self.reader.has_ended() && matches!(self.call.request, Sending::Sent);
        (is_over && self.keeps_connection).then_some(self.call.connection)
    }
}

impl<S, B> Body for AnswerBody<S, B>
where
    S: AsyncRead + AsyncWrite + Unpin,
    B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        let Self { call, reader, .. } = &mut *self;
        loop {
            if let Some(data) = reader.read(&mut call.connection.received)? {
                return Poll::Ready(Some(Ok(Frame::data(data))));
            } else if reader.has_ended() {
                return Poll::Ready(None);
            } else if ready!(call.poll_receive(context))? == 0 {
                reader.connection_closed()?;
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.reader.has_ended()
    }

    fn size_hint(&self) -> SizeHint {
        match self.reader {
            BodyReader::Length(left) => SizeHint::with_exact(left),
            _ => SizeHint::default(),
        }
    }
}
