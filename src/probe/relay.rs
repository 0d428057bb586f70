//! The route through the API server's pods/proxy, which takes the path of its webhook calls.

use std::time::Duration;

use futures::FutureExt;
use http::{HeaderName, header};
use hyper_util::client::legacy::connect::capture_connection;
use kube::Client;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Fault, Observed,
    conversation::Route,
    message::{Ask, Reply},
    session::too_slow,
};
use crate::{
    admission::call_error,
    model::{Code, ObjectRef, text},
    resolve::Target,
};

/// For the API server's own work on a request, and for jitter on the way to it.
const SLACK: Duration = Duration::from_secs(1);
const CONNECTION_DEADLINE: Duration = Duration::from_secs(10);
const HEARTBEAT_DEADLINE: Duration = Duration::from_secs(3);
const UNREACHED: &str = "error trying to reach service: ";

#[derive(Clone, Copy)]
pub struct Relay<'a> {
    pub client: &'a Client,
    pub target: &'a Target,
    pub pod: &'a ObjectRef,
    /// From here to the API server and back.
    pub round_trip: Duration,
    /// What a request through here takes when the backend answers at once. It is not held against the webhook.
    pub baseline: Duration,
    /// The ping's connection was cut, by the server or by something on the way to it.
    pub cut: bool,
}

impl Relay<'_> {
    /// Asks the API server to reach the port. Any answer from the backend will do, so this asks for nothing.
    ///
    /// A slow server is no firewall, so this also waits a little beyond `own_attempt` to reach it.
    pub async fn ping(
        self,
        connect_timeout: Duration,
        own_attempt: impl Future<Output = ()>,
        observed: &mut Observed,
    ) -> Result<Self, Fault> {
        let limit = async {
            let outlast = own_attempt.then(|()| sleep(SLACK));
            tokio::join!(sleep(connect_timeout + self.allowance()), outlast);
        };
        let exchanged = self.exchange(&Ask::get("/"), limit, observed).await?;
        let cut =
            matches!(&exchanged, Some((Err(fault), _)) if fault.code == Code::ConnectionClosed);
        let baseline = match exchanged {
            Some((Ok(_), took)) => took,
            // It got there, and the server has a way of its own to refuse a GET.
            Some((Err(fault), took))
                if matches!(
                    fault.code,
                    Code::ConnectionClosed | Code::ResponseInvalid | Code::ResponseTimeout
                ) =>
            {
                took
            }
            Some((Err(fault), _)) => return Err(fault),
            None => {
                let waited = text::duration(connect_timeout);
                return Err(Fault::new(
                    Code::ConnectTimeout,
                    format!("The API server gets no reply from it within {waited}."),
                ));
            }
        };
        // The API server's first handshake with the backend is in a ping, and not in the review after it.
        let usual = self.round_trip + self.target.admission_delay + SLACK / 10;
        Ok(Self { baseline: baseline.min(usual), cut, ..self })
    }

    /// What the way through the API server may add to one exchange.
    pub fn allowance(&self) -> Duration {
        SLACK + 2 * self.round_trip + self.target.admission_delay
    }

    /// A silence is the backend's only if the API server itself still answers.
    pub async fn confirm_api_server(&self) -> Result<(), Fault> {
        match timeout(HEARTBEAT_DEADLINE + 4 * self.round_trip, self.client.apiserver_version())
            .await
        {
            Ok(Ok(_) | Err(kube::Error::Api(_))) => Ok(()),
            _ => Err(api_server_silent()),
        }
    }

    /// The reply and how long it took; `None` if `limit`, which starts with the request, ends first.
    async fn exchange(
        &self,
        ask: &Ask,
        limit: impl Future<Output = ()>,
        observed: &mut Observed,
    ) -> Result<Option<(Result<Reply, Fault>, Duration)>, Fault> {
        let ObjectRef { namespace, name } = self.pod;
        let [namespace, name] = [namespace, name]
            .map(|part| form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>());
        let prefix = format!(
            "/api/v1/namespaces/{namespace}/pods/https:{name}:{}/proxy",
            self.target.address.port
        );
        let request =
            ask.head(&format!("{prefix}{}", ask.path_and_query)).body(ask.body.clone().into());
        let mut request = request.map_err(|error| {
            Fault::inconclusive(format!("admitwatch cannot send this request: {error}."))
        })?;
        let mut connection = capture_connection(&mut request);
        let mut response = std::pin::pin!(self.client.send(request));
        // The clock starts once we have a connection: ours to the API server is not the webhook's doing.
        let early = tokio::select! {
            biased;
            _ = async { connection.wait_for_connection_metadata().await.is_some() } => None,
            response = &mut response => Some(response),
            () = sleep(CONNECTION_DEADLINE) => return Err(api_server_silent()),
        };
        let started = Instant::now();
        let reply = async {
            let response = match early {
                Some(response) => response,
                None => response.await,
            };
            let failed = |error| {
                Fault::inconclusive(format!(
                    "The request to the API server failed: {}.",
                    text::root_cause(&error)
                ))
            };
            Reply::read(response.map_err(failed)?).await
        };
        tokio::select! {
            biased;
            reply = reply => Ok(Some((
                reply.and_then(|reply| backend_reply(reply, &prefix, observed)),
                started.elapsed(),
            ))),
            () = limit => self.confirm_api_server().await.map(|()| None),
        }
    }
}

impl Route for Relay<'_> {
    async fn send(
        &self,
        ask: &Ask,
        patience: Duration,
        observed: &mut Observed,
    ) -> Result<Reply, Fault> {
        let limit = async { sleep(patience + self.baseline + SLACK).await };
        let exchanged = self.exchange(ask, limit, observed).await?;
        let (reply, took) = exchanged
            .unwrap_or_else(|| (Err(too_slow(&self.target.call)), patience + self.baseline));
        let took = took.saturating_sub(self.baseline);
        if !reply.as_ref().is_err_and(|fault| fault.code == Code::ProbeInconclusive) {
            observed.phases.answer = Some(took);
        }
        reply.and_then(
            |reply| if took > patience { Err(too_slow(&self.target.call)) } else { Ok(reply) },
        )
    }
}

pub fn api_server_silent() -> Fault {
    Fault::inconclusive("The API server itself does not answer.")
}

/// Tells the backend's reply from the API server's own, which only its wording gives away.
fn backend_reply(mut reply: Reply, prefix: &str, observed: &mut Observed) -> Result<Reply, Fault> {
    if let Some((_, path)) = reply.header(header::LOCATION).split_once(prefix) {
        let path = path.to_owned();
        reply.set_location(&path);
    }
    if is_plain_refusal(&reply) {
        return Err(Fault::inconclusive(format!(
            "The API server, or a gateway before it, answers {}.",
            reply.described()
        )));
    }
    let message = reply.status_message().filter(|_| !reply.status.is_success());
    match message.and_then(|message| {
        api_server_fault(reply.status.as_u16(), &message, "pods/proxy", observed)
    }) {
        Some(fault) => Err(fault),
        None => Ok(reply),
    }
}

/// The API server's filters refuse in plain text, and a gateway's errors lack the API server's Audit-Id.
fn is_plain_refusal(reply: &Reply) -> bool {
    let starts = |words: &str| reply.body.starts_with(words.as_bytes());
    let from_gateway = reply.header(HeaderName::from_static("audit-id")).is_empty();
    match reply.status.as_u16() {
        429 => from_gateway || starts("Too many requests, please") || starts("The apiserver "),
        500 => starts("Internal Server Error: \"/api/"),
        502..=504 => from_gateway,
        _ => false,
    }
}

/// What it means for a probe when the API server answers a request to a pod's `subresource` with this Status.
pub fn api_server_fault(
    status: u16,
    message: &str,
    subresource: &'static str,
    observed: &mut Observed,
) -> Option<Fault> {
    let quoted = text::excerpt(message, 400);
    if let Some(refusal) = call_error::refusal(message) {
        let how = if refusal.cause.is_some() { "fails on" } else { "denies" };
        let detail = format!(
            "Webhook {} {how} requests to {subresource}.",
            text::excerpt(&refusal.webhook, 253)
        );
        observed.refusal = refusal.cause.is_some().then_some(refusal);
        return Some(Fault::inconclusive(detail));
    }
    if let Some(cause) = message.strip_prefix(UNREACHED) {
        let code = match call_error::classify(cause) {
            Some(Code::CallTimeout) | None => Code::ConnectTimeout,
            Some(code) => code,
        };
        return Some(Fault::new(
            code,
            format!("The API server's attempt ends in \"{}\".", text::excerpt(cause, 300)),
        ));
    }
    if status == 403 && message.contains(" is forbidden: ") {
        let missing_right = message.contains(" cannot ").then_some(subresource);
        let detail = missing_right.map_or(format!("The API server refuses: {quoted}."), |right| {
            format!("This account may not get and create {right}.")
        });
        return Some(Fault { missing_right, ..Fault::inconclusive(detail) });
    }
    let its_own = [
        "pods \"",
        "Unauthorized",
        "address not allowed",
        "Timeout: ",
        "Too many requests",
        "etcdserver: ",
        "Internal error occurred: ",
    ];
    (its_own.iter().any(|opening| message.starts_with(opening))).then(|| {
        Fault::inconclusive(format!(
            "The API server answers a request to {subresource} with: {quoted}."
        ))
    })
}
