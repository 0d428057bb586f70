//! Makes the plan for each webhook, starting from its configuration.

use std::{
    collections::{HashMap, HashSet},
    hash::BuildHasher,
    sync::Arc,
    time::Duration,
};

use super::{
    call::{self, Call},
    plan::{Plan, Target},
    pod_proxy,
    policy::ProbePolicy,
    review, service,
    wiring::{Backend, Followed},
};
use crate::{
    admission::review::Review,
    model::{Code, Destination, Finding, Link, ObjectRef, Origin, ServiceType, Snapshot, Webhook},
    tls::{BundleError, Trust},
};

#[derive(Default)]
pub struct Resolver {
    pub policy: ProbePolicy,
    /// Parsed caBundles. Each is kept across snapshots for as long as a webhook has it.
    trusts: HashMap<Arc<[u8]>, Result<Trust, BundleError>>,
    /// The reviews that are in use, by a hash of their JSON. Most are alike, and each takes several
    /// kilobytes, so plans share them.
    reviews: HashMap<u64, Arc<Review>>,
}

/// The backends that a webhook's configuration leads to, and the call to make to them.
struct Wiring {
    call: Arc<Call>,
    backends: Vec<Backend>,
    caveat: Option<Finding>,
}

impl Resolver {
    pub fn new(policy: ProbePolicy) -> Self {
        Self { policy, ..Self::default() }
    }

    /// A plan for each wanted webhook that is not ignored, in the snapshot's order. The pods in
    /// `reviews_paused` get only handshakes.
    pub fn plans(
        &mut self,
        snapshot: &Snapshot,
        wanted: impl Fn(&Webhook) -> bool,
        reviews_paused: &HashSet<ObjectRef>,
    ) -> Vec<Plan> {
        let bundles: HashSet<_> =
            snapshot.callees().filter_map(|w| w.ca_bundle.as_ref().ok()).collect();
        self.trusts.retain(|bundle, _| bundles.contains(bundle));
        self.reviews.retain(|_, review| Arc::strong_count(review) > 1);
        let mut maker = TargetMaker { snapshot, reviews_paused, delays: HashMap::new() };
        let mut plans = Vec::new();
        for webhook in snapshot.callees() {
            if !wanted(webhook) || webhook.id.is_among(&self.policy.ignored) {
                continue;
            }
            let mut links_passed = Vec::new();
            let (targets, wiring_finding) = match self.follow(webhook, snapshot, &mut links_passed)
            {
                Err(finding) => (Vec::new(), Some(*finding)),
                Ok(Wiring { call, backends, caveat }) => {
                    let target = |backend| Arc::new(maker.target(webhook, backend, call.clone()));
                    (backends.into_iter().map(target).collect(), caveat)
                }
            };
            plans.push(Plan { webhook: webhook.clone(), targets, wiring_finding, links_passed });
        }
        plans
    }

    fn follow(
        &mut self,
        webhook: &Webhook,
        snapshot: &Snapshot,
        passed: &mut Vec<Link>,
    ) -> Followed<Wiring> {
        let at_configuration =
            |finding: Box<Finding>| Box::new(finding.at(webhook.configuration.location.clone()));
        timeout_in_range(webhook).map_err(at_configuration)?;
        let trust = self.trust(webhook, snapshot).map_err(at_configuration)?;
        let review =
            review::choose(webhook, snapshot, &self.policy).map(|review| self.shared(review));
        let (mut call, address) = Call::new(webhook, trust, review).map_err(at_configuration)?;
        passed.push(Link::Configuration);

        let (backends, caveat) = match &webhook.destination {
            Destination::Url(_) => {
                (vec![Backend::external(address)], call::cluster_name_in_url(&call))
            }
            Destination::Service { service, port, .. } => {
                service::follow(webhook, service, *port, snapshot, passed)?
            }
        };
        if snapshot.origin == Origin::Files {
            let message = "The wiring is correct, as far as manifests show.";
            let finding = caveat.unwrap_or_else(|| Finding::with_advice(Code::NotCalled, message));
            return Err(at_configuration(finding.into()));
        }
        let service = snapshot.service_of(webhook).and_then(|state| state.known_service());
        call.external |= service.is_some_and(|s| matches!(s.kind, ServiceType::ExternalName(_)));
        Ok(Wiring { call: Arc::new(call), backends, caveat })
    }

    fn shared(&mut self, review: Review) -> Arc<Review> {
        let key = self.reviews.hasher().hash_one((review.kind, review.body("")));
        let known = self.reviews.get(&key).filter(|known| ***known == review).cloned();
        known.unwrap_or_else(|| self.reviews.entry(key).insert_entry(review.into()).get().clone())
    }

    fn trust(&mut self, webhook: &Webhook, snapshot: &Snapshot) -> Followed<Trust> {
        if webhook.aggregates().is_some_and(|api| api.skips_tls_verification) {
            return Ok(Trust::without_verification());
        }
        let pem = webhook.ca_bundle.as_ref();
        let pem = pem
            .map_err(|e| unusable_bundle(webhook, snapshot, &format!("it is not base64 ({e})")))?;
        let trust =
            self.trusts.entry(pem.clone()).or_insert_with(|| Trust::from_bundle(pem)).clone();
        // A manifest often has a placeholder where an injector will write the real caBundle. In a CRD
        // that does not work, because the API server refuses to put it in place of a valid one.
        let will_be_injected = snapshot.origin == Origin::Files
            && webhook.configuration.ca_injector.is_some()
            && webhook.converts().is_none();
        let trust = trust
            .or_else(|error| if will_be_injected { Trust::from_bundle(b"") } else { Err(error) });
        trust.map_err(|error| unusable_bundle(webhook, snapshot, &error.to_string()))
    }
}

struct TargetMaker<'a> {
    snapshot: &'a Snapshot,
    reviews_paused: &'a HashSet<ObjectRef>,
    /// The admission delay for `pods/proxy` in each namespace. It is cached, because computing it
    /// means matching every webhook.
    delays: HashMap<String, Duration>,
}

impl TargetMaker<'_> {
    fn target(&mut self, webhook: &Webhook, backend: Backend, call: Arc<Call>) -> Target {
        let Backend { address, pod, node } = backend;
        let known =
            self.snapshot.pods_of(webhook).iter().find(|known| Some(&known.id) == pod.as_ref());
        let first_address = known.and_then(|pod| pod.address);
        let admission_delay = pod.as_ref().map_or(Duration::ZERO, |pod| {
            let delay = self.delays.entry(pod.namespace.clone());
            *delay.or_insert_with(|| pod_proxy::admission_delay(pod, self.snapshot))
        });
        Target {
            is_secondary_address: first_address
                .is_some_and(|first| address.host.parse() != Ok(first)),
            stops: known.map_or(0, |pod| pod.stops),
            has_plain_route: known.zip(self.snapshot.service_of(webhook)).is_some_and(
                |(pod, service)| {
                    !pod.host_network
                        && pod.mesh.is_none()
                        && !service.policies.iter().any(|policy| policy.pods.matches(&pod.labels))
                },
            ),
            reviews_paused: pod.as_ref().is_some_and(|pod| self.reviews_paused.contains(pod)),
            address,
            pod,
            node,
            admission_delay,
            call,
        }
    }
}

fn unusable_bundle(webhook: &Webhook, snapshot: &Snapshot, reason: &str) -> Box<Finding> {
    let message = format!("The caBundle of {} is unusable: {reason}.", webhook.id.configuration);
    let fix = match snapshot.origin {
        Origin::Files => {
            "Set caBundle to the CA's PEM in base64, or leave it out for an injector to fill in."
                .into()
        }
        Origin::Cluster => {
            webhook.ca_bundle_fix(snapshot.pods_of(webhook).first().and_then(|pod| pod.restart()))
        }
    };
    let writer = webhook.configuration.managers.first();
    let writer = writer.map(|name| format!("The configuration was last written by {name}."));
    let of_crd = (snapshot.origin == Origin::Files && webhook.converts().is_some()).then(|| {
        "From Kubernetes 1.31, a new CRD with such a caBundle is not served, and an upgrade to it is refused.".into()
    });
    let blocks_despite_ignore = of_crd.is_some();
    let finding = Finding::new(Code::CaBundleInvalid, message, fix)
        .with_evidence(writer.into_iter().chain(of_crd));
    Box::new(Finding { blocks_despite_ignore, ..finding })
}

fn timeout_in_range(webhook: &Webhook) -> Followed<()> {
    let seconds = webhook.timeout_seconds();
    if (1..=Webhook::MAX_TIMEOUT_SECONDS).contains(&seconds) {
        return Ok(());
    }
    let message =
        format!("timeoutSeconds is {seconds}, so the API server would refuse the configuration.");
    let finding = Finding::with_advice(Code::TimeoutOutOfRange, message);
    Err(Box::new(Finding { blocks_despite_ignore: true, ..finding }))
}
