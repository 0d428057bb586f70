//! The route through the API server's `pods/proxy`. It takes the same network path as the API
//! server's calls to webhooks.

use std::time::Duration;

use futures::FutureExt;
use http::{HeaderName, StatusCode, header};
use hyper_util::client::legacy::connect::capture_connection;
use kube::core::Status;
use tokio::time::{Instant, sleep, timeout};

use super::{
    exchange::Route,
    message::{HttpRequest, HttpResponse},
    observation::{Ping, ProbeDetails},
    session::response_timeout_fault,
};
use crate::{
    client::{self, Client, ClientError},
    model::{Code, ObjectRef, Problem, Unknown, UnknownReason, text},
    rejection::{Denier, Rejection, RejectionKind, Stage},
    resolve::Target,
};

/// Time for the API server's own work on a request, and for jitter on the way to it.
const SLACK: Duration = Duration::from_secs(1);
const CONNECTION_DEADLINE: Duration = Duration::from_secs(10);
/// How long a probe waits in all for an API server that answers 429.
pub const BUSY_DEADLINE: Duration = Duration::from_secs(12);
const HEARTBEAT_DEADLINE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub struct PodProxy<'a> {
    pub client: &'a Client,
    pub target: &'a Target,
    pub pod: &'a ObjectRef,
    /// The round-trip time between admitwatch and the API server.
    pub round_trip: Duration,
    /// How long a request through the proxy takes if the backend answers at once. It is subtracted
    /// from the webhook's time.
    overhead: Duration,
}

/// A request that has ended, and how long it took.
type Exchanged = (Result<HttpResponse, Problem>, Duration);

impl<'a> PodProxy<'a> {
    pub fn new(
        client: &'a Client,
        target: &'a Target,
        pod: &'a ObjectRef,
        round_trip: Duration,
    ) -> Self {
        Self { client, target, pod, round_trip, overhead: Duration::ZERO }
    }

    /// Assumes that the overhead is one round trip. This is for a request before which no ping has
    /// measured it.
    pub fn with_least_overhead(self) -> Self {
        Self { overhead: self.round_trip, ..self }
    }

    /// Asks the API server to reach the backend's port, and measures the overhead.
    ///
    /// A slow server must not be mistaken for a firewall. So this waits at least until shortly
    /// after `other_route`, our own attempt to reach the backend, has ended.
    pub async fn ping(
        &mut self,
        connect_timeout: Duration,
        other_route: impl Future<Output = ()>,
        details: &mut ProbeDetails,
    ) -> Ping {
        let (other_route, least_time) = (other_route.shared(), connect_timeout + self.extra_time());
        let limit = || {
            let after_other_route = other_route.clone().then(|()| sleep(SLACK));
            async move { tokio::join!(sleep(least_time), after_other_route).0 }
        };
        let (ping, took) = match self.exchange(&HttpRequest::ping(), limit, details).await {
            Ok(Some((Ok(_), took))) => (Ping::Reached, took),
            Ok(Some((Err(problem), took))) if problem.is(Code::ConnectionClosed) => {
                (Ping::Cut, took)
            }
            // The server was reached, and only has an odd way to refuse a GET.
            Ok(Some((Err(problem), took)))
                if problem.is(Code::ResponseInvalid) || problem.is(Code::ResponseTimeout) =>
            {
                (Ping::Reached, took)
            }
            Ok(Some((Err(problem), _))) | Err(problem) => return Ping::Failed(problem),
            Ok(None) => {
                let waited = text::duration(connect_timeout);
                let detail = format!("The API server gets no reply from it within {waited}.");
                return Ping::Failed(Problem::fault(Code::ConnectTimeout, detail));
            }
        };
        // The ping includes the API server's handshake with the backend, and the review after it does
        // not. So a slow ping is capped, or it would hide a slow review.
        self.overhead = took.min(self.round_trip + self.target.admission_delay + SLACK / 10);
        ping
    }

    /// The longest delay that going through the API server may add to one request.
    pub fn extra_time(&self) -> Duration {
        SLACK + 2 * self.round_trip + self.target.admission_delay
    }

    /// A missing answer counts against the backend only if the API server itself still answers.
    async fn require_api_server(&self) -> Result<(), Problem> {
        match self.client.server_version(HEARTBEAT_DEADLINE + 4 * self.round_trip).await {
            Ok(_) | Err(ClientError::Status(_)) => Ok(()),
            Err(_) => Err(api_server_does_not_answer()),
        }
    }

    /// `None` if a `limit` ends first. If the API server is too busy to pass the request on, it is
    /// sent again, with a new limit.
    async fn exchange<Limit: Future<Output = ()>>(
        &self,
        request: &HttpRequest,
        limit: impl Fn() -> Limit,
        details: &mut ProbeDetails,
    ) -> Result<Option<Exchanged>, Problem> {
        let give_up = Instant::now() + BUSY_DEADLINE;
        loop {
            let Some((response, took)) = self.exchange_once(request, limit()).await? else {
                return Ok(None);
            };
            let Some(busy) = response.as_ref().ok().filter(|response| is_api_server_busy(response))
            else {
                return Ok(Some((
                    response.and_then(|r| self.require_backend_response(r, details)),
                    took,
                )));
            };
            let pause = busy.retry_after().unwrap_or_default().max(SLACK);
            if pause > give_up.saturating_duration_since(Instant::now()) {
                let detail = format!("The API server is too busy: {}.", busy.described());
                return Err(Problem::unknown(UnknownReason::ApiServerUnavailable, detail));
            }
            sleep(pause).await;
        }
    }

    /// `limit` starts once the request is sent.
    async fn exchange_once(
        &self,
        request: &HttpRequest,
        limit: impl Future<Output = ()>,
    ) -> Result<Option<Exchanged>, Problem> {
        let port = self.target.address.port;
        let mut request = request.to_http(None)?;
        let mut connection = capture_connection(&mut request);
        let mut response = std::pin::pin!(self.client.send_to_pod(self.pod, port, request));
        // The time that we need to connect to the API server is not the webhook's, so it is not counted.
        let connected = async {
            tokio::select! {
                biased;
                _ = async { connection.wait_for_connection_metadata().await.is_some() } => None,
                response = &mut response => Some(response),
            }
        };
        let early = timeout(CONNECTION_DEADLINE, connected)
            .await
            .map_err(|_| api_server_does_not_answer())?;
        let started = Instant::now();
        let whole_response = async {
            let response = match early {
                Some(response) => response,
                None => response.await,
            };
            let failed =
                |error| route_failed(format!("The request to pods/proxy failed: {error}."));
            HttpResponse::read(response.map_err(failed)?).await
        };
        tokio::select! {
            biased;
            response = whole_response => Ok(Some((response, started.elapsed()))),
            () = limit => self.require_api_server().await.map(|()| None),
        }
    }

    /// Returns the response if it came from the backend, and a problem if it came from the API
    /// server. Only their wording distinguishes them.
    fn require_backend_response(
        &self,
        mut response: HttpResponse,
        details: &mut ProbeDetails,
    ) -> Result<HttpResponse, Problem> {
        // The API server adds the `pods/proxy` URL prefix to a redirect's location, so remove it.
        let prefix = client::pod_proxy_path(self.pod, self.target.address.port);
        if let Some((_, path)) = response.header(header::LOCATION).split_once(&prefix) {
            let path = path.to_owned();
            response.set_location(&path);
        }
        if is_error_without_status(&response) {
            let answer = response.described();
            let detail = format!("The API server, or a gateway before it, answers {answer}.");
            // A gateway that forbids pods/proxy is like a missing right, and not like an outage.
            let is_refusal = response.status.is_client_error()
                && response.status != StatusCode::TOO_MANY_REQUESTS;
            let reason = if is_refusal {
                UnknownReason::RouteFailed
            } else {
                UnknownReason::ApiServerUnavailable
            };
            return Err(Problem::unknown(reason, detail));
        }
        let status = response.kubernetes_status().filter(|_| !response.status.is_success());
        match status.and_then(|status| api_server_problem(&status, self.pod, "pods/proxy", details))
        {
            Some(problem) => Err(problem),
            None => Ok(response),
        }
    }
}

impl Route for PodProxy<'_> {
    async fn send(
        &self,
        request: &HttpRequest,
        time_limit: Duration,
        details: &mut ProbeDetails,
    ) -> Result<HttpResponse, Problem> {
        let limit = || async { sleep(time_limit + self.overhead + SLACK).await };
        let timed_out = || Err(response_timeout_fault(&self.target.call).into());
        let exchanged = self.exchange(request, limit, details).await?;
        let (response, took) =
            exchanged.unwrap_or_else(|| (timed_out(), time_limit + self.overhead));
        let took = took.saturating_sub(self.overhead);
        if !matches!(response, Err(Problem::Unknown(_))) {
            details.timings.answer = Some(took);
        }
        response.and_then(|response| if took > time_limit { timed_out() } else { Ok(response) })
    }
}

fn route_failed(detail: impl Into<String>) -> Unknown {
    Unknown::new(UnknownReason::RouteFailed, detail)
}

fn api_server_does_not_answer() -> Problem {
    Problem::unknown(UnknownReason::ApiServerUnavailable, "The API server itself does not answer.")
}

fn is_api_server_busy(response: &HttpResponse) -> bool {
    let api_server_rejection =
        || response.kubernetes_status().as_ref().and_then(Rejection::from_wording_of);
    response.status == StatusCode::TOO_MANY_REQUESTS
        && (is_error_without_status(response)
            || api_server_rejection()
                .is_some_and(|rejection| rejection.kind == RejectionKind::ServerError))
}

/// Some of the API server's filters answer in plain text. Errors from a gateway in front of it are
/// recognised by the missing Audit-Id header, which the API server adds to every response.
fn is_error_without_status(response: &HttpResponse) -> bool {
    let starts = |words: &str| response.body.starts_with(words.as_bytes());
    let from_gateway = response.header(HeaderName::from_static("audit-id")).is_empty();
    match response.status.as_u16() {
        429 => from_gateway || starts("Too many requests, please") || starts("The apiserver "),
        500 => from_gateway || starts("Internal Server Error: \"/api/"),
        400.. => from_gateway,
        _ => false,
    }
}

/// Interprets the `status` with which a request to a pod's `subresource` was answered. Returns
/// `None` if the message is not worded like the API server's, because it may then come from the
/// backend.
pub fn api_server_problem(
    status: &Status,
    pod: &ObjectRef,
    subresource: &'static str,
    details: &mut ProbeDetails,
) -> Option<Problem> {
    let rejection = Rejection::from_wording_of(status)?;
    let stage = rejection.stage();
    let because_of_webhook = |name: &str, verb: &str| {
        route_failed(format!(
            "Webhook {} {verb} requests to {subresource}.",
            text::excerpt(name, 253)
        ))
    };
    let unknown = match rejection.kind {
        RejectionKind::PodUnreachable { code, cause } => {
            // The API server has not sent the request to the pod yet, so any timeout happened while
            // connecting.
            let code =
                code.filter(|code| *code != Code::CallTimeout).unwrap_or(Code::ConnectTimeout);
            let detail = format!(
                "The API server's attempt ends in \"{}\".",
                text::excerpt(&text::without_tokens(&cause), 300)
            );
            return Some(Problem::fault(code, detail));
        }
        RejectionKind::FailedCall(call) => {
            let unknown = because_of_webhook(call.callee.webhook()?, "fails on");
            details.failed_request = Some(Box::new(call));
            unknown
        }
        RejectionKind::Denied { by: Denier::Webhook(name), .. }
        | RejectionKind::HandlerCrashed { webhook: name, .. } => {
            because_of_webhook(&name, "denies")
        }
        // A backend that is built on the API server's libraries returns the same Forbidden message
        // for its own URL path, but names no resource.
        RejectionKind::Forbidden { resource } => {
            resource?;
            let reason =
                UnknownReason::MissingPermission { subresource, namespace: pod.namespace.clone() };
            Unknown::new(reason, format!("This account may not get and create {subresource}."))
        }
        // A request to a subresource like this one has no object to decode or to validate.
        _ if matches!(stage, Stage::Decoding | Stage::Validation) => return None,
        _ => {
            let said = text::excerpt(&status.message, 400);
            let detail = format!("The API server answers a request to {subresource} with: {said}.");
            // For a port-forward, the API server also answers 500 if it cannot reach the kubelet.
            match status.code >= 500 && subresource == "pods/proxy" {
                true => Unknown::new(UnknownReason::ApiServerUnavailable, detail),
                false => route_failed(detail),
            }
        }
    };
    Some(unknown.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_403_is_the_backends_only_if_it_names_a_path() {
        let is_backends = |what: &str| {
            let status = Status::failure(&format!(r#"User "u" cannot get {what}"#), "");
            let (pod, mut details) = Default::default();
            api_server_problem(&status.with_code(403), &pod, "pods/proxy", &mut details).is_none()
        };
        assert!(is_backends(r#"path "/admit""#));
        assert!(!is_backends(r#"resource "pods/proxy""#) && !is_backends(r#"resource "pods""#));
    }
}
