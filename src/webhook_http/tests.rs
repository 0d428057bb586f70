//! `tests/it/odd_answers.rs` has a real API server confirm which answers are valid.

use std::convert::Infallible;

use bytes::Bytes;
use futures::{FutureExt, stream};
use http::{Method, Request, Response};
use http_body_util::{Full, StreamBody};
use hyper::body::{Body, Frame};
use proptest::{prelude::*, test_runner::RngSeed};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, duplex};

use super::*;

fn connection<S: AsyncRead + AsyncWrite + Unpin>(stream: S) -> Connection<S> {
    Connection::new(stream, AnswerRules::Current)
}

fn head(method: Method, headers: &[(&'static str, &str)]) -> RequestHead {
    let request = Request::builder().method(method).uri("https://hook/admit?timeout=1s");
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    RequestHead::new(&request.body(()).unwrap().into_parts().0)
}

fn read(method: Method, answer: &[u8], piece: usize) -> Result<(Response<Bytes>, bool), String> {
    read_from_memory(method, AnswerRules::Current, answer, piece).map_err(|error| error.to_string())
}

/// Each has the body `hello`, and says whether its connection can be used again.
const VALID: [(&str, bool); 11] = [
    ("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello", true),
    ("HTTP/1.1  200\nContent-Length:5 \nContent-Length: 5\n\nhello", true),
    ("HTTP/1.1 200 OK\r\nConnection: x, Close\r\nContent-Length: 5\r\n\r\nhello", false),
    ("HTTP/1.1 200 OK\r\nContent-Length : 2\r\n\r\nhello", false),
    ("HTTP/1.1 200 OK\r\nContent-Length:\r\n\t5\r\n\r\nhello", true),
    ("HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello", false),
    ("HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 5\r\n\r\nhello", true),
    ("HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nhello", false),
    ("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello", true),
    (
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n2;a=b\r\nhe\r\n03 \r\nllo\r\n0\r\n\r\n",
        true,
    ),
    (
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\nA: b\r\n\r\n",
        true,
    ),
];

#[test]
fn an_answer_is_the_same_in_whatever_pieces_it_arrives() {
    for (answer, is_reusable) in VALID {
        for piece in 1..=answer.len() {
            let (response, reusable) = read(Method::POST, answer.as_bytes(), piece).unwrap();
            assert_eq!((response.body(), reusable), (&"hello".into(), is_reusable), "{answer}");
            assert_eq!(response.headers().get("transfer-encoding"), None);
            assert!(response.headers().get("content-length").is_none_or(|length| length == "5"));
        }
    }
}

#[test]
fn an_answer_that_is_cut_short_is_an_error_unless_it_was_to_end_with_its_connection() {
    for (answer, _) in VALID.into_iter().filter(|(_, is_reusable)| *is_reusable) {
        for end in 0..answer.len() {
            let error = read(Method::POST, &answer.as_bytes()[..end], 7).unwrap_err();
            assert_eq!(error, HttpError::Closed.to_string(), "{}", &answer[..end]);
        }
    }
}

#[test]
fn some_answers_have_no_body_whatever_their_headers_say() {
    for (method, status) in [(Method::HEAD, 200), (Method::POST, 204), (Method::GET, 304)] {
        let answer = format!("HTTP/1.1 {status} A\r\nContent-Length: 5\r\n\r\n");
        let (response, is_reusable) = read(method, answer.as_bytes(), 100).unwrap();
        assert_eq!((response.body().len(), is_reusable), (0, true));
    }
}

#[test]
fn headers_and_lines_without_end_are_refused() {
    let too_large = HttpError::HeadersTooLarge.to_string();
    let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
    for (start, repeated, expected) in [
        ("", "a", too_large.as_str()),
        ("", "HTTP/1.1 100 Continue\r\n\r\n", &too_large),
        ("HTTP/1.1 200 OK\r\n", "a:\n", &too_large),
        ("HTTP/1.1 200 OK\r\nA: b\r\n", " c\r\n", &too_large),
        (chunked, "0", "a chunk has no valid size"),
        (chunked, "1;aaaaaaaaaaaaaaaaaaaaaaaa\r\na\r\n", "its chunks hold too little data"),
        (&format!("{chunked}0\r\n"), "A: b\r\n", "its trailers are too long"),
    ] {
        let answer = start.to_owned() + &repeated.repeat(300_000 / repeated.len());
        assert_eq!(
            read(Method::POST, answer.as_bytes(), 1000).unwrap_err(),
            expected,
            "{repeated}"
        );
    }
}

fn streamed(
    pieces: &[&'static str],
) -> impl Body<Data = Bytes, Error = Infallible> + Unpin + use<> {
    let frames: Vec<_> = pieces.iter().map(|piece| Ok(Frame::data(Bytes::from(*piece)))).collect();
    StreamBody::new(stream::iter(frames))
}

/// Checks what a server receives that takes three bytes at a time.
async fn assert_sent(
    head: RequestHead,
    body: impl Body<Data = Bytes, Error = Infallible> + Unpin,
    expected: &str,
) {
    let (ours, mut server) = duplex(3);
    let serve = async {
        let mut request = vec![0; expected.len()];
        server.read_exact(&mut request).await.unwrap();
        assert_eq!(String::from_utf8_lossy(&request), expected);
        server.write_all(b"HTTP/1.1 204\n\n").await.unwrap();
    };
    let (answer, ()) = tokio::join!(connection(ours).send(head, body, || ()), serve);
    let connection = answer.unwrap().into_body().into_connection();
    assert!(connection.expect("all of it was sent").is_quiet());
    assert!(server.read_u8().await.is_err(), "more was sent");
}

#[tokio::test]
async fn a_request_says_where_its_body_ends() {
    let start = "POST /admit?timeout=1s HTTP/1.1\r\n";
    let post = |headers| head(Method::POST, headers);
    let whole = format!("{start}a: b\r\ncontent-length: 3\r\n\r\nabc");
    assert_sent(post(&[("a", "b"), ("content-length", "9")]), Full::from("abc"), &whole).await;
    assert_sent(post(&[("a", "b"), ("content-length", "3")]), streamed(&["a", "bc"]), &whole).await;
    let chunked =
        format!("{start}transfer-encoding: chunked\r\n\r\n1\r\na\r\na\r\n0123456789\r\n0\r\n\r\n");
    assert_sent(post(&[]), streamed(&["a", "", "0123456789"]), &chunked).await;
    assert_sent(post(&[]), Full::default(), &format!("{start}content-length: 0\r\n\r\n")).await;
    assert_sent(head(Method::GET, &[]), Full::default(), "GET /admit?timeout=1s HTTP/1.1\r\n\r\n")
        .await;
}

#[tokio::test]
async fn an_answer_counts_although_the_server_has_not_read_the_request() {
    for closes in [false, true] {
        let (ours, mut server) = duplex(100);
        server.write_all(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n").await.unwrap();
        let _server = (!closes).then_some(server);
        let body = Full::from("a".repeat(1000));
        let answer = connection(ours).send(head(Method::POST, &[]), body, || ()).await.unwrap();
        assert_eq!(answer.status(), 413);
        assert!(answer.into_body().into_connection().is_none());
    }
}

#[tokio::test]
async fn bytes_after_an_answer_are_never_taken_for_the_next_answer() {
    let (ours, mut server) = duplex(1000);
    server.write_all(b"HTTP/1.1 204 A\r\n\r\nHTTP/1.1 204 B\r\n\r\n").await.unwrap();
    let answer = connection(ours).send(head(Method::POST, &[]), Full::from("a"), || ()).await;
    assert!(!answer.unwrap().into_body().into_connection().unwrap().is_quiet());
}

#[tokio::test]
async fn a_close_is_seen_by_a_task_that_has_used_up_its_turn() {
    let (ours, _) = duplex(1);
    while tokio::task::consume_budget().now_or_never().is_some() {}
    assert!(!connection(ours).is_quiet());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_answer_is_judged_alike_in_whatever_pieces_it_arrives(
        which in 0..VALID.len(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), "[\r\n \t:;0-9a\u{0}]{0,2}"), 1..4),
        piece in 1..9_usize,
    ) {
        let mut answer = VALID[which].0.to_owned();
        for (place, text) in edits {
            let place = place.index(answer.len());
            answer.replace_range(place..=place, &text);
        }
        let read = |piece| format!("{:?}", read(Method::POST, answer.as_bytes(), piece));
        prop_assert_eq!(read(piece), read(answer.len()));
    }
}
