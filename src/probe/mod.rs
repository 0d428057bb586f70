//! The only place that dials webhooks. Chooses the routes to a backend.

mod conversation;
mod direct;
mod message;
mod outcome;
mod pace;
mod relay;
mod session;
mod tunnel;
mod weigh;

use std::{net::IpAddr, sync::Arc, time::Duration};

use direct::Direct;
use futures::FutureExt;
use kube::Client;
pub use outcome::{Fault, Observed, Outcome, Path, Verdict};
use pace::Pace;
use relay::Relay;
use rustls::ClientConfig;
use session::HANDSHAKE_LIMIT;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep_until},
};
use tunnel::Look;

use crate::{admission::review::Review, model::Via, resolve::Target};

/// How long a refused path test is not tried again in a namespace, which spares the audit log.
const REFUSAL_REMEMBERED: Duration = Duration::from_secs(60);
const NO_RELAY: &str =
    "The API server can be asked to reach only a pod, and only at its first address.";

#[derive(Clone)]
pub struct Settings {
    pub via: Via,
    pub connect_timeout: Duration,
    pub tls: Arc<ClientConfig>,
    /// The addresses of URL webhooks mean here what they mean to the API server.
    pub near_api_server: bool,
    /// The API server is on our loopback. GKE and EKS have webhooks on theirs.
    pub shares_loopback: bool,
}

pub struct Prober {
    settings: Settings,
    /// The API server, and the round trip to it.
    cluster: Option<(Client, Duration)>,
    pace: Pace,
    refused: moka::sync::Cache<String, Fault>,
}

impl Prober {
    /// Must be made on the runtime that probes.
    pub fn new(settings: Settings, cluster: Option<(Client, Duration)>) -> Self {
        let refused = moka::sync::Cache::builder()
            .max_capacity(4096)
            .time_to_live(REFUSAL_REMEMBERED)
            .build();
        Self { settings, cluster, pace: Pace::start(), refused }
    }

    /// With `handshake_only`, no review is sent even if the target has one.
    pub async fn probe(&self, target: &Target, handshake_only: bool) -> Outcome {
        let review =
            target.call.review.as_ref().ok().filter(|_| !handshake_only && !target.fragile);
        let pod = target.pod.as_ref().filter(|_| !target.secondary);
        let relay = self.cluster.as_ref().zip(pod).map(|((client, round_trip), pod)| Relay {
            client,
            target,
            pod,
            round_trip: *round_trip,
            baseline: Duration::ZERO,
            cut: false,
        });
        // Boxed, so that thousands of backends that wait for their turn stay small.
        let probe = || Box::pin(self.choose_routes(target, review, relay));
        let (mut outcome, stalled) = self.pace.run(1 + u32::from(relay.is_some()), probe).await;
        weigh::discount_stall(&mut outcome, stalled, target.call.timeout);
        outcome
    }

    async fn choose_routes(
        &self,
        target: &Target,
        review: Option<&Review>,
        relay: Option<Relay<'_>>,
    ) -> Outcome {
        let untested = |verdict, observed, reason: Option<&str>| Outcome {
            verdict,
            observed,
            path: Path::Untested(reason.map(Into::into)),
        };
        match (self.settings.via, relay) {
            (Via::Direct, Some(relay)) => Box::pin(self.directly_and_by_relay(relay, review)).await,
            (Via::ApiServer, Some(relay)) => Box::pin(self.through_api_server(relay, review)).await,
            (Via::ApiServer, None) if !target.call.external => {
                let fault = Fault::inconclusive(NO_RELAY);
                untested(fault.into(), Observed::default(), None)
            }
            (_, None)
                if target.call.external
                    && is_loopback(&target.address.host)
                    && !self.settings.shares_loopback =>
            {
                let fault = Fault::inconclusive(
                    "It is on the API server's own loopback, which nothing else can dial.",
                );
                untested(fault.into(), Observed::default(), None)
            }
            (_, None) => {
                let (verdict, observed) = self.directly(target, review).await;
                let far = target.call.external && !self.settings.near_api_server;
                let verdict = if far { weigh::from_outside(verdict) } else { verdict };
                untested(verdict, observed, self.cluster.as_ref().map(|_| NO_RELAY))
            }
        }
    }

    fn connect_timeout(&self, target: &Target) -> Duration {
        self.settings.connect_timeout.min(target.call.timeout)
    }

    async fn directly(&self, target: &Target, review: Option<&Review>) -> (Verdict, Observed) {
        let route = Direct {
            target,
            tls: &self.settings.tls,
            connect_timeout: self.connect_timeout(target),
        };
        let mut observed = Observed::default();
        let verdict = match review {
            Some(review) => conversation::review(&route, &target.call, review, &mut observed).await,
            None => {
                let handshake = async { route.open(&mut observed).await?.close().await };
                handshake.await.map_or_else(Verdict::from, |()| Verdict::Works(None))
            }
        };
        (verdict, observed)
    }

    async fn directly_and_by_relay(&self, relay: Relay<'_>, review: Option<&Review>) -> Outcome {
        let mut relayed = Observed::default();
        let ((verdict, mut observed), ping) =
            self.beside_ping(self.directly(relay.target, review), relay, &mut relayed).await;
        observed.refusal = relayed.refusal;
        let unreachable = verdict.fault().is_some_and(Fault::is_unreachable);
        let (verdict, path) = match ping {
            // A NetworkPolicy admits the control plane and not us.
            Ok(_) if unreachable => {
                let outcome = self.through_api_server(relay, review).await;
                return Outcome { path: Path::Works, ..outcome };
            }
            Ok(Relay { cut: true, .. }) => weigh::direct_with_cut_relay(
                verdict,
                self.settings.tls.client_auth_cert_resolver.has_certs(),
            ),
            Ok(_) => (verdict, Path::Works),
            Err(fault) => weigh::direct_without_relay(verdict, fault),
        };
        Outcome { verdict, observed, path }
    }

    /// Tests the API server's path while `own` talks to the backend by another.
    async fn beside_ping<'a, T>(
        &self,
        own: impl Future<Output = T>,
        relay: Relay<'a>,
        observed: &mut Observed,
    ) -> (T, Result<Relay<'a>, Fault>) {
        if let Some(refusal) = self.refused.get(&relay.pod.namespace) {
            return (own.await, Err(refusal));
        }
        let (busy, done) = oneshot::channel::<()>();
        let own = own.inspect(|_| drop(busy));
        let ping = relay.ping(self.connect_timeout(relay.target), done.map(drop), observed);
        let (own, ping) = tokio::join!(own, ping);
        if let Err(fault @ Fault { missing_right: Some(_), .. }) = &ping {
            self.refused.insert(relay.pod.namespace.clone(), fault.clone());
        }
        (own, ping)
    }

    async fn through_api_server(&self, relay: Relay<'_>, review: Option<&Review>) -> Outcome {
        let (mut observed, mut relayed) = (Observed::default(), Observed::default());
        let handshake_given_up = Instant::now() + HANDSHAKE_LIMIT;
        let look = async {
            let look = tunnel::look(relay, &self.settings.tls, &mut observed).await;
            // Only the API server's own time-out tells a frozen server from dropped packets.
            if matches!(look, Look::Stalled) {
                sleep_until(handshake_given_up).await;
                observed.phases.tls = Some(HANDSHAKE_LIMIT);
            }
            look
        };
        let (look, ping) = self.beside_ping(look, relay, &mut relayed).await;
        observed.refusal = observed.refusal.or(relayed.refusal);
        let call = &relay.target.call;
        let (verdict, path) = match ping {
            Ok(relay) => {
                let relayed = match review.filter(|_| !matches!(look, Look::Broken(_))) {
                    Some(review) => conversation::review(&relay, call, review, &mut observed).await,
                    None => Verdict::Works(None),
                };
                (weigh::tunnel_and_relay(look, relayed), Path::Works)
            }
            Err(fault) => {
                (weigh::tunnel_without_relay(look, fault.clone(), call), weigh::path(&fault))
            }
        };
        Outcome { verdict, observed, path }
    }
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}
