//! Handles one call: reads it, asks the breaker, forwards it, and answers before the deadline.

use std::{convert::Infallible, sync::Arc};

use http::{HeaderValue, Request, StatusCode, header::CONNECTION};
use tokio::time::{sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{
    body::{Buffers, RelayedBody, Upload},
    call::ProxiedCall,
    deadline::Timeout,
    failure::{ProxyError, UpstreamError, root_cause},
    fallback::Fallback,
    forward::{AnswerProgress, Forwarder, UpstreamAnswer},
    outcome::CallOutcome,
    paths::PathTable,
    review::{CallerId, ReviewStart},
    settings::{OnFailure, ProxySettings},
    slots::Slots,
    upstream::Upstream,
    waiting::Waiting,
};
use crate::{
    model::text,
    server::{Listener, RequestBody},
};

/// Connections allowed beyond `max_calls`, for calls that are still arriving.
const SPARE_CONNECTIONS: usize = 96;

pub struct Proxy {
    pub(super) forwarder: Arc<Forwarder>,
    pub(super) paths: PathTable,
    pub(super) settings: ProxySettings,
    slots: Arc<Slots>,
}

impl Proxy {
    pub fn new(upstream: Upstream, settings: ProxySettings) -> Arc<Self> {
        let buffers = Buffers::new(settings.max_body_bytes, settings.max_buffered_bytes);
        Arc::new(Self {
            forwarder: Arc::new(Forwarder::new(upstream, buffers)),
            paths: PathTable::new(settings.breaker_failures),
            slots: Slots::new(settings.max_calls),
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
                Ok::<_, Infallible>(response)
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
        self.slots.count_taken()
    }

    async fn handle(&self, request: Request<RequestBody>) -> UpstreamAnswer {
        let timeout = Timeout::of_query(request.uri().query());
        let path = self.paths.get(&text::without_tokens(request.uri().path()), timeout.is_given());
        let mut call = ProxiedCall::begin(path, timeout, self.settings.webhook_timeout);
        let answer = self.answer(&mut call, request).await;
        if answer.status() == StatusCode::NOT_FOUND {
            let path = call.path.clone();
            drop(call);
            self.paths.not_found(path);
        }
        answer
    }

    async fn answer(
        &self,
        call: &mut ProxiedCall,
        request: Request<RequestBody>,
    ) -> UpstreamAnswer {
        let (uri, sender) = (request.uri().clone(), request.body().sender);
        let request = match self.receive(call, request).await {
            Ok(request) => request,
            Err(failure) => return self.fallback(call, uri.path(), &failure, None),
        };
        let start = request.body().start.clone();
        let review = ReviewStart::read(&start);
        let (caller, progress) = (review.caller(sender), Arc::new(AnswerProgress::default()));
        call.caller = review.names_a_user().then_some(caller);
        match self.forward(call, caller, request, &progress).await {
            Ok(answer) => {
                call.outcome = Some(CallOutcome::of_answer(&answer));
                answer
            }
            Err(failure) => {
                // If the webhook has begun to answer, it may be denying the write, so we never admit it.
                let may_admit =
                    self.settings.on_failure == OnFailure::Allow && !progress.has_begun();
                self.fallback(call, uri.path(), &failure, may_admit.then_some(&review))
            }
        }
    }

    async fn receive(
        &self,
        call: &ProxiedCall,
        request: Request<RequestBody>,
    ) -> Result<Request<RelayedBody<Upload>>, ProxyError> {
        let ((head, body), listed) =
            (request.map(Upload::from).into_parts(), &self.settings.relayed_paths);
        if !listed.is_empty() && !listed.iter().any(|listed| listed.matches(head.uri.path())) {
            return Err(ProxyError::PathNotRelayed);
        }
        let body = (timeout_at(call.began + call.time_limit(), self.forwarder.buffers.read(body))
            .await)
            .map_err(|_| ProxyError::RequestTooSlow(call.time_limit()))?
            .map_err(|error| ProxyError::RequestBroken(root_cause(&error)))?;
        Ok(Request::from_parts(head, body))
    }

    async fn forward(
        &self,
        call: &mut ProxiedCall,
        caller: CallerId,
        request: Request<RelayedBody<Upload>>,
        progress: &Arc<AnswerProgress>,
    ) -> Result<UpstreamAnswer, ProxyError> {
        let (attempt, is_streamed) = (call.attempt()?, request.body().rest.is_some());
        let (waiter, max_calls) = (Arc::new(()), self.slots.max);
        let mut slot = self.slots.take(call.path.label.clone(), caller, &waiter);
        let (forwarder, own_progress) = (self.forwarder.clone(), progress.clone());
        let exchange = async move {
            tokio::select! {
                biased;
                result = forwarder.exchange(request, &own_progress) => result,
                () = slot.lost() => Err(ProxyError::GaveWay(max_calls)),
            }
        };
        let mut waiting = Waiting::new(attempt, Box::pin(exchange), is_streamed);
        let mut limit = call.time_limit();
        let mut result = waiting.until(call.began + limit).await;
        if result.is_none() && progress.has_begun() {
            limit = call.timeout.with_grace();
            result = waiting.until(call.began + limit).await;
        }
        result.unwrap_or(Err(UpstreamError::Timeout(limit).into()))
    }

    fn fallback(
        &self,
        call: &mut ProxiedCall,
        path: &str,
        failure: &ProxyError,
        review: Option<&ReviewStart>,
    ) -> UpstreamAnswer {
        let target = format!("{}{}", self.forwarder.upstream.url, text::without_tokens(path));
        let (outcome, response) =
            Fallback { failure, target, failing_for: call.failing_for() }.answer(review);
        call.outcome = Some(outcome);
        response.map(RelayedBody::whole)
    }
}
