//! Sends one request to the webhook and reads its answer. Both are relayed unchanged, apart from
//! their hop-by-hop headers.

use std::sync::Mutex;

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, Request, Response, Uri, Version,
    header::{
        CONNECTION, CONTENT_LENGTH, EXPECT, HOST, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, TE,
        TRAILER, TRANSFER_ENCODING, UPGRADE,
    },
};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use hyper::body::Incoming;
use tokio::time::Instant;

use super::{
    body::{Buffers, RelayedBody, Upload},
    failure::{ProxyError, UpstreamError, root_cause},
    lock::lock,
    pool::{Pool, UpstreamConnection},
    upstream::Upstream,
};
use crate::webhook_http::BytesReceived;

/// Headers that apply to one connection only and must not be forwarded. `Expect` is among them
/// because we have already asked for the body.
static HOP_BY_HOP: [HeaderName; 10] = [
    CONNECTION,
    EXPECT,
    HeaderName::from_static("keep-alive"),
    HeaderName::from_static("proxy-connection"),
    PROXY_AUTHENTICATE,
    PROXY_AUTHORIZATION,
    TE,
    TRAILER,
    TRANSFER_ENCODING,
    UPGRADE,
];

pub type UpstreamAnswer = Response<RelayedBody<UnsyncBoxBody<Bytes, hyper::Error>>>;

/// Shows whether the webhook has begun to answer. It holds the connection's counter of received bytes,
/// and the value of that counter when the request was sent.
#[derive(Default)]
pub struct AnswerProgress(Mutex<Option<(BytesReceived, usize)>>);

impl AnswerProgress {
    pub fn has_begun(&self) -> bool {
        lock(&self.0).as_ref().is_some_and(|(received, before)| received.get() > *before)
    }
}

pub struct Forwarder {
    pub upstream: Upstream,
    pub buffers: Buffers,
    pool: Pool,
}

impl Forwarder {
    pub fn new(upstream: Upstream, buffers: Buffers) -> Self {
        Self { upstream, buffers, pool: Pool::default() }
    }

    pub async fn exchange(
        &self,
        request: Request<RelayedBody<Upload>>,
        progress: &AnswerProgress,
    ) -> Result<UpstreamAnswer, ProxyError> {
        let is_streamed = request.body().rest.is_some();
        let (connection, answer) = self.send(self.for_upstream(request), progress).await?;
        let (mut head, body) = answer.into_parts();
        let RelayedBody { start, rest } =
            self.buffers.read(body).await.map_err(|error| broke_off(&error))?;
        let rest = match rest {
            None if !is_streamed => {
                self.pool.put(connection, Instant::now());
                None
            }
            // The webhook may have answered before it read the whole request.
            None => None,
            Some(rest) => {
                let keeping_it_open = move |frame| {
                    let _ = &connection;
                    frame
                };
                Some(rest.map_frame(keeping_it_open).boxed_unsync())
            }
        };
        let body = RelayedBody { start, rest };
        remove_hop_by_hop(&mut head.headers);
        head.version = Version::HTTP_11;
        Ok(Response::from_parts(head, body))
    }

    async fn send(
        &self,
        mut request: Request<RelayedBody<Upload>>,
        progress: &AnswerProgress,
    ) -> Result<(UpstreamConnection, Response<Incoming>), ProxyError> {
        loop {
            let (mut connection, is_reused) = match self.pool.take(Instant::now()) {
                Some(idle) => (idle, true),
                // The TLS handshake's future is large. Boxing it keeps every other call small.
                None => (Box::pin(UpstreamConnection::open(&self.upstream)).await?, false),
            };
            *lock(&progress.0) = Some((connection.received.clone(), connection.received.get()));
            let mut error = match connection.sender.try_send_request(request).await {
                Ok(answer) => return Ok((connection, answer)),
                Err(error) => error,
            };
            // hyper returns the request only if it wrote none of it, so a retry never sends a call
            // twice.
            request = (error.take_message().filter(|_| is_reused))
                .ok_or_else(|| broke_off(error.error()))?;
        }
    }

    fn for_upstream<B>(&self, request: Request<B>) -> Request<B> {
        let (mut head, body) = request.into_parts();
        remove_hop_by_hop(&mut head.headers);
        head.version = Version::HTTP_11;
        if head.uri.authority().is_some() {
            head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        }
        if !head.headers.contains_key(HOST) {
            head.headers.extend(self.upstream.url.authority.parse().map(|host| (HOST, host)));
        }
        Request::from_parts(head, body)
    }
}

/// If the caller breaks a streamed request off, hyper calls that a user error. It is not the webhook's fault.
fn broke_off(error: &hyper::Error) -> ProxyError {
    if error.is_user() {
        ProxyError::RequestBroken(root_cause(error))
    } else {
        UpstreamError::BrokeOff(root_cause(error)).into()
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let mut to_remove: Vec<_> =
        headers.keys().filter(|name| HOP_BY_HOP.contains(name)).cloned().collect();
    if to_remove.contains(&TRANSFER_ENCODING) {
        // A chunked body was not read by its Content-Length, so that header may be wrong.
        to_remove.push(CONTENT_LENGTH);
    }
    if to_remove.contains(&CONNECTION) {
        let lists = headers.get_all(CONNECTION).into_iter().filter_map(|list| list.to_str().ok());
        let named = lists.flat_map(|list| list.split(',')).map(str::trim);
        to_remove.extend(named.filter(|name| headers.contains_key(*name)).flat_map(str::parse));
    }
    for name in to_remove {
        headers.remove(name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_end_to_end_headers_remain() {
        let mut headers: HeaderMap = [
            ("connection", "keep-alive, X-Private"),
            ("keep-alive", "timeout=5"),
            ("x-private", "1"),
            ("transfer-encoding", "chunked"),
            ("content-length", "3"),
            ("authorization", "Bearer a"),
        ]
        .into_iter()
        .map(|(name, value)| (name.parse::<HeaderName>().unwrap(), value.parse().unwrap()))
        .collect();
        remove_hop_by_hop(&mut headers);
        assert_eq!(headers.keys().collect::<Vec<_>>(), ["authorization"]);
    }
}
