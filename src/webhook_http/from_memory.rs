//! Reads an answer from memory, for the tests and the fuzzer.

use std::io;

use bytes::Bytes;
use futures::{FutureExt, stream};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use tokio::io::{join, sink};
use tokio_util::io::StreamReader;

use super::{AnswerRules, Connection, HttpError, RequestHead};

/// The answer and whether its connection can be used again, if it arrives `piece` bytes at a time.
pub fn read_from_memory(
    method: Method,
    rules: AnswerRules,
    answer: &[u8],
    piece: usize,
) -> Result<(Response<Bytes>, bool), HttpError> {
    let pieces = stream::iter(answer.chunks(piece).map(Ok::<_, io::Error>));
    let connection = Connection::new(join(StreamReader::new(pieces), sink()), rules);
    let mut request = Request::new(()).into_parts().0;
    request.method = method;
    let call = async {
        let answer = connection.send(RequestHead::new(&request), Full::<Bytes>::default(), || ());
        let (head, mut body) = answer.await?.into_parts();
        let bytes = (&mut body).collect().await?.to_bytes();
        Ok((Response::from_parts(head, bytes), body.into_connection().is_some()))
    };
    call.now_or_never().expect("the stream is always ready, so nothing has to be waited for")
}
