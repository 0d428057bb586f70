//! Handles one call: reads it, asks the breaker, forwards it, and answers before the deadline.

use std::{convert::Infallible, pin::Pin, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, Uri, header::CONNECTION};
use http_body_util::Full;
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{
    body::{self, Buffers},
    call::{ProxiedCall, UpstreamAttempt},
    deadline::Timeout,
    failure::{BodyError, ProxyError, UpstreamError},
    fallback::Fallback,
    forward::Forwarder,
    outcome::CallOutcome,
    paths::PathTable,
    settings::{OnFailure, ProxySettings},
    upstream::Upstream,
};
use crate::model::text;
use crate::server::{Listener, RequestBody};

/// Connections allowed beyond `max_calls`, so that a call over that limit gets an error message
/// instead of a closed connection.
const SPARE_CONNECTIONS: usize = 96;
const SENDING_LIMIT: Duration = Duration::from_secs(10);

type UpstreamResult = Result<Response<Bytes>, ProxyError>;

pub struct Proxy {
    pub(super) forwarder: Arc<Forwarder>,
    pub(super) paths: PathTable,
    settings: ProxySettings,
    slots: Arc<Semaphore>,
}

impl Proxy {
    pub fn new(upstream: Upstream, settings: ProxySettings) -> Arc<Self> {
        let buffers = Buffers::new(settings.max_body_bytes, settings.max_buffered_bytes);
        Arc::new(Self {
            forwarder: Arc::new(Forwarder::new(upstream, buffers)),
            paths: PathTable::new(settings.breaker_failures),
            slots: Arc::new(Semaphore::new(settings.max_calls)),
            settings,
        })
    }

    /// Relays until the shutdown delay after `stop` has passed and the last call is answered.
    pub async fn serve(self: Arc<Self>, listener: Listener, stop: CancellationToken) {
        let (shutdown_delay, closing) = (self.settings.shutdown_delay, CancellationToken::new());
        let listener = listener.with_max_connections(self.settings.max_calls + SPARE_CONNECTIONS);
        let shared = Arc::new((self, stop.clone()));
        let handler = tower::service_fn(move |request| {
            let shared = shared.clone();
            async move {
                let (proxy, stop) = &*shared;
                let mut response = proxy.handle(request).await;
                // The API server keeps using its connections to a pod that has left the Service, so
                // we ask it to close them.
                if stop.is_cancelled() {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response.map(Full::new))
            }
        });
        let delay = async {
            stop.cancelled().await;
            sleep(shutdown_delay).await;
            closing.cancel();
        };
        tokio::join!(listener.serve(handler, closing.clone()), delay);
    }

    pub fn calls_in_flight(&self) -> usize {
        self.settings.max_calls.saturating_sub(self.slots.available_permits())
    }

    async fn handle(&self, request: Request<RequestBody>) -> Response<Bytes> {
        let (head, body) = request.into_parts();
        let uri = head.uri.clone();
        let timeout = Timeout::of_query(uri.query());
        let path = self.paths.get(&text::without_tokens(uri.path()), timeout.is_given());
        let mut call = ProxiedCall::begin(path, timeout);
        let body = match self.receive(&call, body).await {
            Ok(body) => body,
            Err(error) => {
                return self.answer_with_fallback(call, &uri, &ProxyError::Request(error), None);
            }
        };
        let review = (self.settings.on_failure == OnFailure::Allow).then(|| body.clone());
        match self.forward(&mut call, Request::from_parts(head, body)).await {
            Ok(answer) => self.relay_answer(call, answer),
            Err(failure) => self.answer_with_fallback(call, &uri, &failure, review.as_deref()),
        }
    }

    async fn receive(&self, call: &ProxiedCall, mut body: RequestBody) -> Result<Bytes, BodyError> {
        let limit = call.time_limit().min(SENDING_LIMIT);
        let read = timeout_at(call.began + limit, self.forwarder.buffers.read(&mut body)).await;
        read.map_err(|_| BodyError::TooSlow(limit))?.inspect_err(|_| body::discard(body))
    }

    async fn forward(&self, call: &mut ProxiedCall, request: Request<Bytes>) -> UpstreamResult {
        let slot = (self.slots.clone().try_acquire_owned())
            .map_err(|_| ProxyError::TooManyCalls(self.settings.max_calls))?;
        let attempt = call.attempt(slot)?;
        let forwarder = self.forwarder.clone();
        let mut exchange = Box::pin(async move { forwarder.exchange(request).await });
        let timed_out = || Err(UpstreamError::Timeout(call.time_limit()).into());
        let waited = timeout_at(call.began + call.time_limit(), &mut exchange).await;
        match (waited, attempt.extended_timeout) {
            (Err(_), Some(extended_timeout)) => {
                if let Some(attempt) = attempt.continue_in_background() {
                    tokio::spawn(await_late_answer(attempt, exchange, extended_timeout));
                }
                timed_out()
            }
            (waited, _) => {
                let result = waited.unwrap_or_else(|_| timed_out());
                attempt.finish(&result);
                result
            }
        }
    }

    fn relay_answer(&self, mut call: ProxiedCall, answer: Response<Bytes>) -> Response<Bytes> {
        call.outcome = CallOutcome::of_answer(&answer);
        if answer.status() == StatusCode::NOT_FOUND {
            let path = call.path.clone();
            drop(call);
            self.paths.not_found(path);
        }
        answer
    }

    fn answer_with_fallback(
        &self,
        mut call: ProxiedCall,
        uri: &Uri,
        failure: &ProxyError,
        review: Option<&[u8]>,
    ) -> Response<Bytes> {
        let target = format!("{}{}", self.forwarder.upstream.url, text::without_tokens(uri.path()));
        let fallback = Fallback { failure, target, failing_for: call.failing_for() };
        let (outcome, response) = fallback.answer(review);
        call.outcome = outcome;
        response
    }
}

/// Keeps waiting after the caller has timed out, so that the breaker learns whether the webhook
/// hangs or only needed more time than that caller allowed.
async fn await_late_answer(
    attempt: UpstreamAttempt,
    exchange: Pin<Box<impl Future<Output = UpstreamResult>>>,
    extended_timeout: Duration,
) {
    let waited = timeout_at(attempt.began + extended_timeout, exchange).await;
    attempt
        .finish(&waited.unwrap_or_else(|_| Err(UpstreamError::Timeout(extended_timeout).into())));
}
