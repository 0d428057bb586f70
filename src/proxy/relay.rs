//! Handles one call: reads it, asks the breaker, forwards it, and answers before the deadline.

use std::{convert::Infallible, net::IpAddr, sync::Arc};

use futures::future::join;
use http::{HeaderValue, Request, StatusCode, Uri, header::CONNECTION};
use tokio::time::{sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{
    body::{Buffers, RelayedBody, Upload},
    call::ProxiedCall,
    caller_id::CallerId,
    deadline::Timeout,
    failure::{ProxyError, root_cause},
    fallback::Fallback,
    forward::{Forwarder, UpstreamAnswer},
    outcome::CallOutcome,
    paths::PathTable,
    review::ReviewStart,
    settings::{OnFailure, ProxySettings},
    slots::Slots,
    upstream::Upstream,
    waiting::Waiting,
};
use crate::{
    model::text,
    server::{Listener, RequestBody},
    webhook_http::RequestHead,
};

/// Connections allowed beyond `max_calls`, for calls that are still arriving.
const SPARE_CONNECTIONS: usize = 96;

pub struct Proxy {
    pub(super) forwarder: Arc<Forwarder>,
    pub(super) paths: PathTable,
    pub(super) settings: ProxySettings,
    slots: Arc<Slots>,
}

/// A request whose body is still to be read. It is much smaller than a `Request`, which matters because
/// every future that it passes through holds a copy.
struct ArrivedRequest {
    uri: Uri,
    head: RequestHead,
    body: Upload,
    sender: IpAddr,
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
        let forwarder = self.forwarder.clone();
        let shared = Arc::new((self, stop.clone()));
        let handler = tower::service_fn(move |request: Request<RequestBody>| {
            let shared = shared.clone();
            let (mut head, body) = request.into_parts();
            let request = ArrivedRequest {
                head: shared.0.forwarder.head_for_webhook(&mut head),
                uri: head.uri,
                sender: body.sender,
                body: body.into(),
            };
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
        tokio::select! {
            _ = join(listener.serve(handler, closing.clone()), delay) => {}
            () = forwarder.pool.sweep() => {}
        }
    }

    pub fn calls_in_flight(&self) -> usize {
        self.slots.count_taken()
    }

    async fn handle(&self, request: ArrivedRequest) -> UpstreamAnswer {
        let timeout = Timeout::of_query(request.uri.query());
        let path = self.paths.get(request.uri.path(), timeout.is_given());
        let mut call = ProxiedCall::begin(path, timeout, self.settings.webhook_timeout);
        let answer = self.answer(&mut call, request).await;
        if answer.status() == StatusCode::NOT_FOUND {
            let path = call.path.clone();
            drop(call);
            self.paths.not_found(path);
        }
        answer
    }

    async fn answer(&self, call: &mut ProxiedCall, request: ArrivedRequest) -> UpstreamAnswer {
        let ArrivedRequest { uri, head, body, sender } = request;
        let body = match self.receive(call, uri.path(), body).await {
            Ok(body) => body,
            Err(failure) => return self.fallback(call, uri.path(), &failure, None),
        };
        let start = body.start.clone();
        let caller = CallerId::of(&start, sender);
        call.caller = caller.user.map(|_| caller);
        let (result, answer_has_begun) = match self.forward(call, caller, head, body) {
            Ok(mut waiting) => (waiting.for_answer(call).await, waiting.answer_has_begun()),
            Err(failure) => (Err(failure), false),
        };
        match result {
            Ok(answer) => {
                call.outcome = Some(CallOutcome::of_answer(&answer));
                answer
            }
            Err(failure) => {
                // If the webhook has begun to answer, it may be denying the write, so we never admit it.
                let may_admit = self.settings.on_failure == OnFailure::Allow && !answer_has_begun;
                let review = may_admit.then(|| ReviewStart::read(&start));
                self.fallback(call, uri.path(), &failure, review.as_ref())
            }
        }
    }

    async fn receive(
        &self,
        call: &ProxiedCall,
        path: &str,
        body: Upload,
    ) -> Result<RelayedBody<Upload>, ProxyError> {
        let listed = &self.settings.relayed_paths;
        if !listed.is_empty() && !listed.iter().any(|listed| listed.matches(path)) {
            return Err(ProxyError::PathNotRelayed);
        }
        // A sender that keeps hyper busy without ever sending data can delay this timer. The listener
        // closes such a connection.
        timeout_at(call.began + call.time_limit(), self.forwarder.buffers.read(body))
            .await
            .map_err(|_| ProxyError::RequestTooSlow(call.time_limit()))?
            .map_err(|error| ProxyError::RequestBroken(root_cause(&error)))
    }

    fn forward(
        &self,
        call: &mut ProxiedCall,
        caller: CallerId,
        head: RequestHead,
        body: RelayedBody<Upload>,
    ) -> Result<Waiting, ProxyError> {
        let (attempt, is_streamed) = (call.attempt()?, body.rest.is_some());
        let slot = self.slots.take(call.path.label.clone(), caller);
        let (forwarder, signals, max_calls) =
            (self.forwarder.clone(), slot.signals.clone(), self.slots.max);
        let exchange = async move {
            tokio::select! {
                biased;
                result = forwarder.exchange(head, body, || slot.signals.note_answer()) => result,
                () = slot.signals.must_give_way() => Err(ProxyError::GaveWay(max_calls)),
            }
        };
        Ok(Waiting::new(attempt, Box::pin(exchange), is_streamed, signals))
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
