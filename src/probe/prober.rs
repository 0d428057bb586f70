//! Chooses the routes to a backend, and takes them.

use std::{net::IpAddr, sync::Arc, time::Duration};

use futures::FutureExt;
use jiff::Timestamp;
use rustls::ClientConfig;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    direct::Direct,
    exchange::{self, AskError},
    limiter::Limiter,
    observation::{CallResult, Observation, Ping, PortForwardResult, ProbeDetails, Routes},
    pod_proxy::PodProxy,
    port_forward,
    session::HANDSHAKE_LIMIT,
    shared_paths::SharedPaths,
};
use crate::{
    admission::{answer::Answer, review::Review},
    client::Client,
    model::{Problem, Timings, Unknown, UnknownReason, Via, text},
    resolve::Target,
};

/// For this long after a 403, `pods/proxy` is not tried again in a namespace. Each try would add a
/// line to the audit log.
const FORBIDDEN_CACHE_TTL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct ProbeSettings {
    pub via: Via,
    pub connect_timeout: Duration,
    pub tls: Arc<ClientConfig>,
    /// admitwatch is assumed to reach the host of a webhook's URL whenever the API server does.
    pub near_api_server: bool,
    /// The API server runs on this machine. Otherwise a webhook on its loopback, as GKE and EKS have,
    /// cannot be dialled.
    pub shares_loopback: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewRoute {
    Direct,
    PodProxy,
}

/// Whether a direct probe also asks the API server to reach the pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathTest {
    Own,
    /// Skip the test if the API server has reached a pod on the same node and port within this time.
    SharedWithin(Duration),
}

pub struct Prober {
    settings: ProbeSettings,
    /// The API server, and how long a round trip to it takes.
    cluster: Option<(Client, Duration)>,
    limiter: Limiter,
    shared_paths: SharedPaths,
    forbidden_namespaces: moka::sync::Cache<String, Unknown>,
}

impl Prober {
    /// Must be called on the runtime that will run the probes.
    pub fn new(settings: ProbeSettings, cluster: Option<(Client, Duration)>) -> Self {
        let forbidden_namespaces = moka::sync::Cache::builder()
            .max_capacity(4096)
            .time_to_live(FORBIDDEN_CACHE_TTL)
            .build();
        Self {
            settings,
            cluster,
            limiter: Limiter::start(),
            shared_paths: SharedPaths::default(),
            forbidden_namespaces,
        }
    }

    /// Without a `review`, only a TLS handshake is made.
    pub async fn probe(
        &self,
        target: &Target,
        review: Option<&Review>,
        path_test: PathTest,
    ) -> Observation {
        let pod = target.pod.as_ref().filter(|_| !target.is_secondary_address);
        let proxy = (self.cluster.as_ref().zip(pod))
            .map(|((client, round_trip), pod)| PodProxy::new(client, target, pod, *round_trip));
        let span = tracing::debug_span!(
            "probe",
            call = format!("{}{}", target.call.authority, text::without_tokens(&target.call.path)),
            backend = %target.address,
            pod = target.pod.as_ref().map(|pod| &pod.name),
        );
        // Boxed, so that thousands of probes that wait for their turn take little memory.
        let probe =
            || Box::pin(self.take_routes(target, review, proxy, path_test).instrument(span));
        let sockets = 1 + u32::from(proxy.is_some());
        let ((routes, mut details), stalled) = self.limiter.run(sockets, probe).await;
        let Timings { connect, tls, answer } = &mut details.timings;
        for took in [connect, tls, answer].into_iter().flatten() {
            *took = took.saturating_sub(stalled);
        }
        Observation { at: Timestamp::now(), routes, details, stalled }
    }

    /// Sends one review, and gives the whole answer and how long the webhook took for it.
    pub async fn ask(
        &self,
        target: &Target,
        route: ReviewRoute,
        review: &Review,
    ) -> (Result<Answer, AskError>, Option<Duration>) {
        let mut details = ProbeDetails::default();
        let cluster = self.cluster.as_ref().zip(target.pod.as_ref());
        let answer = match (route, cluster) {
            (ReviewRoute::Direct, _) => {
                exchange::ask(&self.direct(target), &target.call, review, &mut details).await
            }
            (ReviewRoute::PodProxy, Some(((client, round_trip), pod))) => {
                let proxy = PodProxy::new(client, target, pod, *round_trip).with_least_overhead();
                exchange::ask(&proxy, &target.call, review, &mut details).await
            }
            (ReviewRoute::PodProxy, None) => Err(AskError::Failed(no_pod_proxy().into())),
        };
        (answer, details.timings.answer)
    }

    fn direct<'a>(&'a self, target: &'a Target) -> Direct<'a> {
        Direct { target, tls: &self.settings.tls, connect_timeout: self.connect_timeout(target) }
    }

    async fn take_routes(
        &self,
        target: &Target,
        review: Option<&Review>,
        proxy: Option<PodProxy<'_>>,
        path_test: PathTest,
    ) -> (Routes, ProbeDetails) {
        tracing::debug!(sends_review = review.is_some(), "starting");
        let no_route = |unknown: Unknown| {
            tracing::debug!(reason = unknown.detail, "there is no route to the backend");
            (Routes::None(unknown), ProbeDetails::default())
        };
        let is_external = target.call.external;
        let is_path_known = matches!(path_test, PathTest::SharedWithin(age) if self.shared_paths.has_worked_within(target, age));
        if self.settings.via == Via::Direct && proxy.is_some() && is_path_known {
            let (call, details) = self.directly(target, review).await;
            // If we cannot connect to this pod, the result of another pod on its node does not apply,
            // so it gets its own test below.
            if !cannot_connect(&call) {
                return (self.direct_route(target, call, Some(Ping::Reached)), details);
            }
        }
        // The routes through the API server are boxed, so that a probe holds memory only for the one it takes.
        match (self.settings.via, proxy) {
            (Via::Direct, Some(proxy)) => Box::pin(self.directly_with_ping(proxy, review)).await,
            (Via::ApiServer, Some(proxy)) => Box::pin(self.through_api_server(proxy, review)).await,
            (Via::ApiServer, None) if !is_external => no_route(no_pod_proxy()),
            (_, None)
                if is_external
                    && is_loopback(&target.address.host)
                    && !self.settings.shares_loopback =>
            {
                let detail = "It is on the API server's own loopback, which nothing else can dial.";
                no_route(Unknown::new(UnknownReason::NoRoute, detail))
            }
            (_, None) => {
                let (call, details) = self.directly(target, review).await;
                let ping = self.cluster.as_ref().map(|_| Ping::Failed(no_pod_proxy().into()));
                (self.direct_route(target, call, ping), details)
            }
        }
    }

    fn direct_route(&self, target: &Target, call: CallResult, ping: Option<Ping>) -> Routes {
        Routes::Direct {
            call,
            ping,
            from_outside: target.call.external && !self.settings.near_api_server,
            has_client_certificate: self.settings.tls.client_auth_cert_resolver.has_certs(),
        }
    }

    fn connect_timeout(&self, target: &Target) -> Duration {
        self.settings.connect_timeout.min(target.call.timeout)
    }

    async fn directly(
        &self,
        target: &Target,
        review: Option<&Review>,
    ) -> (CallResult, ProbeDetails) {
        let route = self.direct(target);
        let mut details = ProbeDetails::default();
        let result = match review {
            Some(review) => exchange::ask(&route, &target.call, review, &mut details).await.into(),
            None => {
                let handshake = async { route.open(&mut details).await?.close().await };
                handshake.await.map_or_else(CallResult::Failed, |()| CallResult::HandshakeOnly)
            }
        };
        log_route("direct", &result);
        (result, details)
    }

    async fn directly_with_ping(
        &self,
        proxy: PodProxy<'_>,
        review: Option<&Review>,
    ) -> (Routes, ProbeDetails) {
        let (target, mut ping_details) = (proxy.target, ProbeDetails::default());
        let ((call, details), ping, _) = self
            .run_alongside_ping(
                self.directly(target, review),
                proxy,
                CancellationToken::new(),
                &mut ping_details,
            )
            .await;
        self.shared_paths.record(target, matches!(ping, Ping::Reached));
        if cannot_connect(&call) && !matches!(ping, Ping::Failed(_)) {
            // A NetworkPolicy can allow the control plane and block admitwatch. In that case, probe
            // through the API server.
            return Box::pin(self.through_api_server(proxy, review)).await;
        }
        let details = ProbeDetails { failed_request: ping_details.failed_request, ..details };
        (self.direct_route(target, call, Some(ping)), details)
    }

    async fn through_api_server(
        &self,
        proxy: PodProxy<'_>,
        review: Option<&Review>,
    ) -> (Routes, ProbeDetails) {
        let (mut details, mut ping_details) = (ProbeDetails::default(), ProbeDetails::default());
        let handshake_given_up = Instant::now() + HANDSHAKE_LIMIT;
        let ping_ended = CancellationToken::new();
        let forward = async {
            let result = port_forward::check_certificate(
                proxy,
                &self.settings.tls,
                &ping_ended,
                &mut details,
            )
            .await;
            // A frozen server and dropped packets look alike until the API server gives up its own
            // handshake. The ping lasts as long as this does, so waiting here lets it get that far.
            if result == PortForwardResult::Stalled {
                sleep_until(handshake_given_up).await;
                details.timings.tls = Some(HANDSHAKE_LIMIT);
            }
            tracing::debug!(route = "port-forward", ?result, "the route ended");
            result
        };
        let (port_forward, ping, proxy) =
            self.run_alongside_ping(forward, proxy, ping_ended.clone(), &mut ping_details).await;
        details.failed_request = details.failed_request.or(ping_details.failed_request);
        // pods/proxy verifies no certificate, so a review must not go to a server whose certificate
        // we have rejected.
        let may_send = !matches!(ping, Ping::Failed(_))
            && !matches!(port_forward, PortForwardResult::Refused(_));
        let review = match review.filter(|_| may_send) {
            Some(review) => {
                Some(exchange::ask(&proxy, &proxy.target.call, review, &mut details).await.into())
            }
            None => None,
        };
        review.iter().for_each(|result| log_route("pods/proxy", result));
        (Routes::ThroughApiServer { port_forward, ping, review }, details)
    }

    /// Tests the network route from the API server to the backend while `other_route` talks to the
    /// backend. The returned proxy holds the measured overhead of a request through it.
    async fn run_alongside_ping<'a, T>(
        &self,
        other_route: impl Future<Output = T>,
        mut proxy: PodProxy<'a>,
        ping_ended: CancellationToken,
        details: &mut ProbeDetails,
    ) -> (T, Ping, PodProxy<'a>) {
        let namespace = &proxy.pod.namespace;
        if let Some(forbidden) = self.forbidden_namespaces.get(namespace) {
            ping_ended.cancel();
            return (other_route.await, Ping::Failed(forbidden.into()), proxy);
        }
        let (running, ended) = oneshot::channel::<()>();
        let other_route = other_route.inspect(|_| drop(running));
        let ping = proxy.ping(self.connect_timeout(proxy.target), ended.map(drop), details);
        let (other_result, ping) = tokio::join!(other_route, ping.inspect(|_| ping_ended.cancel()));
        tracing::debug!(route = "pods/proxy", result = ?ping, "the API server's path was tested");
        if let Ping::Failed(Problem::Unknown(unknown)) = &ping
            && matches!(unknown.reason, UnknownReason::MissingPermission { .. })
        {
            self.forbidden_namespaces.insert(namespace.clone(), unknown.clone());
        }
        (other_result, ping, proxy)
    }
}

fn cannot_connect(call: &CallResult) -> bool {
    matches!(call, CallResult::Failed(Problem::Fault(fault)) if fault.code.is_failure_to_connect())
}

fn no_pod_proxy() -> Unknown {
    let detail = "pods/proxy cannot test this backend, because it reaches only pods, and only at their primary IP address.";
    Unknown::new(UnknownReason::NoRoute, detail)
}

/// Only codes are logged, because a webhook's own words can quote the object of the review.
fn log_route(route: &str, result: &CallResult) {
    let (result, code) = match result {
        CallResult::HandshakeOnly => ("the handshake works", None),
        CallResult::Answered(_) => ("it answers", None),
        CallResult::ObjectRejected(fault) => ("it fails on the probe's object", Some(fault.code)),
        CallResult::MayAffectOnlyProbe(fault) | CallResult::Failed(Problem::Fault(fault)) => {
            ("it fails", Some(fault.code))
        }
        CallResult::Failed(Problem::Unknown(_)) => ("it could not be tested", None),
    };
    tracing::debug!(route, result, code = code.map(|code| code.as_str()), "the route ended");
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}
