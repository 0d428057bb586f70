//! Sends one request to the webhook and reads its answer. Both are relayed unchanged, apart from
//! their hop-by-hop headers.

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, Request, Response, Uri, Version,
    header::{
        CONNECTION, CONTENT_LENGTH, EXPECT, HOST, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, TE,
        TRAILER, TRANSFER_ENCODING, UPGRADE,
    },
};
use http_body_util::Full;
use hyper::body::Incoming;
use tokio::time::Instant;

use super::{
    body::Buffers,
    failure::{BodyError, ProxyError, UpstreamError, root_cause},
    pool::{Pool, UpstreamConnection},
    upstream::Upstream,
};

/// Headers that apply to one connection only and must not be forwarded. `Expect` is among them
/// because we have already read the whole body.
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

pub struct Forwarder {
    pub upstream: Upstream,
    pub buffers: Buffers,
    pool: Pool,
}

impl Forwarder {
    pub fn new(upstream: Upstream, buffers: Buffers) -> Self {
        Self { upstream, buffers, pool: Pool::default() }
    }

    pub async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ProxyError> {
        let (connection, answer) = self.send(self.for_upstream(request)).await?;
        let (mut head, mut body) = answer.into_parts();
        let body = self.buffers.read(&mut body).await.map_err(|error| match error {
            BodyError::Broken(cause) => UpstreamError::BrokeOff(cause).into(),
            over_limit => ProxyError::Answer(over_limit),
        })?;
        self.pool.put(connection, Instant::now());
        remove_hop_by_hop(&mut head.headers);
        head.version = Version::HTTP_11;
        Ok(Response::from_parts(head, body))
    }

    async fn send(
        &self,
        mut request: Request<Full<Bytes>>,
    ) -> Result<(UpstreamConnection, Response<Incoming>), ProxyError> {
        loop {
            let (mut connection, is_reused) = match self.pool.take(Instant::now()) {
                Some(idle) => (idle, true),
                // The TLS handshake's future is large. Boxing it keeps every other call small.
                None => (Box::pin(UpstreamConnection::open(&self.upstream)).await?, false),
            };
            let mut error = match connection.sender.try_send_request(request).await {
                Ok(answer) => return Ok((connection, answer)),
                Err(error) => error,
            };
            // hyper returns the request only if it wrote none of it, so a retry never sends a call
            // twice.
            request = (error.take_message().filter(|_| is_reused))
                .ok_or_else(|| UpstreamError::BrokeOff(root_cause(error.error())))?;
        }
    }

    fn for_upstream(&self, request: Request<Bytes>) -> Request<Full<Bytes>> {
        let (mut head, body) = request.into_parts();
        remove_hop_by_hop(&mut head.headers);
        head.version = Version::HTTP_11;
        if head.uri.authority().is_some() {
            head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        }
        if !head.headers.contains_key(HOST) {
            head.headers.extend(self.upstream.url.authority.parse().map(|host| (HOST, host)));
        }
        Request::from_parts(head, Full::new(body))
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
