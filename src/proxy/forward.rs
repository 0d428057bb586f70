//! Sends one request to the webhook and reads its answer. Both are relayed unchanged, apart from
//! their hop-by-hop headers.

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, Response,
    header::{CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING},
    request::Parts,
};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};

use super::{
    body::{Buffers, RelayedBody, Upload},
    failure::{ProxyError, UpstreamError, root_cause},
    pool::{self, Pool},
    upstream::Upstream,
};
use crate::webhook_http::{HttpError, RequestHead};

pub type UpstreamAnswer = Response<RelayedBody<UnsyncBoxBody<Bytes, HttpError>>>;

pub struct Forwarder {
    pub upstream: Upstream,
    pub buffers: Buffers,
    pub pool: Pool,
}

impl Forwarder {
    pub fn new(upstream: Upstream, buffers: Buffers) -> Self {
        Self { upstream, buffers, pool: Pool::default() }
    }

    pub fn head_for_webhook(&self, head: &mut Parts) -> RequestHead {
        remove_hop_by_hop(&mut head.headers);
        if !head.headers.contains_key(HOST) {
            head.headers.extend(self.upstream.url.authority.parse().map(|host| (HOST, host)));
        }
        RequestHead::new(head)
    }

    /// `on_answer` is called once the webhook has begun to answer.
    pub async fn exchange(
        &self,
        head: RequestHead,
        body: RelayedBody<Upload>,
        on_answer: impl Fn(),
    ) -> Result<UpstreamAnswer, ProxyError> {
        let connection = match self.pool.take() {
            Some(idle) => idle,
            // The TLS handshake's future is large. Boxing it keeps every other call small.
            None => Box::pin(pool::connect(&self.upstream)).await?,
        };
        let answer = connection.send(head, body, on_answer).await;
        let (mut head, mut body) = answer.map_err(broke_off)?.into_parts();
        remove_hop_by_hop(&mut head.headers);
        let read = self.buffers.read(&mut body).await.map_err(broke_off)?;
        let (start, is_whole) = (read.start, read.rest.is_none());
        if !is_whole {
            let rest = Some(body.boxed_unsync());
            return Ok(Response::from_parts(head, RelayedBody { start, rest }));
        }
        if let Some(connection) = body.into_connection() {
            self.pool.put(connection);
        }
        Ok(Response::from_parts(head, RelayedBody::whole(start)))
    }
}

fn broke_off(error: HttpError) -> ProxyError {
    match error {
        HttpError::RequestBody(_) => ProxyError::RequestBroken(root_cause(&error)),
        HttpError::Malformed(reason) => {
            UpstreamError::BrokeOff(format!("the answer is not HTTP, because {reason}")).into()
        }
        _ => UpstreamError::BrokeOff(root_cause(&error)).into(),
    }
}

/// Whether a header applies to one connection only and must not be forwarded. `Expect` is among
/// these because we have already asked for the body.
fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "expect"
            | "keep-alive"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
            | "te"
            | "trailer"
            | "transfer-encoding"
            | "upgrade"
    )
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let mut to_remove: Vec<_> =
        headers.keys().filter(|name| is_hop_by_hop(name)).cloned().collect();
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
