//! Walks a webhook's wiring as the API server does, to its backends or to the first broken link.

mod call;
mod endpoints;
mod review;
mod service;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt,
    net::Ipv6Addr,
    sync::Arc,
    time::Duration,
};

pub use call::{Call, proxy_interceptors};
use serde_json::Value;

use crate::{
    model::{
        Code, Destination, Finding, ObjectRef, Origin, ServiceType, Severity, Snapshot, Webhook,
        text,
    },
    tls::Trust,
};

/// How the operator wants webhooks probed. Each name is a webhook's or a configuration's.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub ignored: Vec<String>,
    pub handshake_only: Vec<String>,
    pub objects: BTreeMap<String, Value>,
}

impl Policy {
    /// A mistyped name would leave a webhook probed in a way that the operator ruled out.
    pub fn notes(&self, snapshot: &Snapshot) -> Vec<String> {
        let ignored = self.ignored.iter().map(|name| ("--ignore", name));
        let spared = self.handshake_only.iter().map(|name| ("--handshake-only", name));
        let supplied = self.objects.keys().map(|name| ("--probe-object", name));
        (ignored.chain(spared).chain(supplied))
            .filter(|(_, name)| !snapshot.webhooks.iter().any(|webhook| webhook.id.is_named(name)))
            .map(|(flag, name)| format!("{flag}: no webhook or configuration is named {name}."))
            .collect()
    }
}

/// What to probe for one webhook, or why there is nothing to probe.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub webhook: Arc<Webhook>,
    pub targets: Vec<Arc<Target>>,
    /// The broken link, or why the walk could not go on. With targets: why their success proves little.
    pub obstacle: Option<Finding>,
}

/// One backend of one webhook.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub address: Address,
    pub pod: Option<ObjectRef>,
    pub node: Option<String>,
    /// The address is not the pod's first, which alone pods/proxy dials.
    pub secondary: bool,
    /// A restarted container is a new backend.
    pub restarts: u32,
    /// It restarted right after a review, and gets no more of them.
    pub fragile: bool,
    /// How long other webhooks can hold up a request to this pod's proxy subresource.
    pub admission_delay: Duration,
    pub call: Arc<Call>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.parse::<Ipv6Addr>() {
            Ok(ip) => write!(f, "[{ip}]:{}", self.port),
            Err(_) => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

/// Where the wiring leads.
struct Backend {
    address: Address,
    pod: Option<ObjectRef>,
    node: Option<String>,
}

#[derive(Default)]
pub struct Resolver {
    pub policy: Policy,
    /// Parsed caBundles, which outlive a snapshot for as long as a webhook has them.
    trusts: HashMap<Arc<[u8]>, Result<Trust, String>>,
}

impl Resolver {
    pub fn new(policy: Policy) -> Self {
        Self { policy, trusts: HashMap::new() }
    }

    /// A plan for each wanted webhook that is not ignored, in the snapshot's order.
    pub fn plans(
        &mut self,
        snapshot: &Snapshot,
        wanted: impl Fn(&Webhook) -> bool,
        fragile: &HashSet<ObjectRef>,
    ) -> Vec<Plan> {
        let bundles: HashSet<_> =
            snapshot.webhooks.iter().filter_map(|w| w.ca_bundle.as_ref().ok()).collect();
        self.trusts.retain(|bundle, _| bundles.contains(bundle));
        let mut delays = HashMap::new();
        let mut plans = Vec::new();
        for webhook in &snapshot.webhooks {
            if !wanted(webhook) || self.policy.ignored.iter().any(|name| webhook.id.is_named(name))
            {
                continue;
            }
            let (targets, obstacle) = match self.walk(webhook, snapshot) {
                Err(finding) => (Vec::new(), Some(*finding)),
                Ok((call, backends, caveat)) => {
                    let pods =
                        snapshot.backing(webhook).map_or(&[][..], |backing| backing.known_pods());
                    let targets = backends.into_iter().map(|Backend { address, pod, node }| {
                        let known = pods.iter().find(|known| Some(&known.id) == pod.as_ref());
                        let admission_delay = pod.as_ref().map_or(Duration::ZERO, |pod| {
                            *delays
                                .entry(pod.namespace.clone())
                                .or_insert_with(|| call::admission_delay(pod, snapshot))
                        });
                        let fragile = pod.as_ref().is_some_and(|pod| fragile.contains(pod));
                        let restarts = known.map_or(0, |pod| pod.restarts);
                        let first = known.and_then(|pod| pod.address);
                        let secondary =
                            first.is_some_and(|first| address.host.parse() != Ok(first));
                        Arc::new(Target {
                            address,
                            pod,
                            node,
                            secondary,
                            restarts,
                            fragile,
                            admission_delay,
                            call: call.clone(),
                        })
                    });
                    (targets.collect(), caveat)
                }
            };
            plans.push(Plan { webhook: webhook.clone(), targets, obstacle });
        }
        plans
    }

    fn walk(
        &mut self,
        webhook: &Webhook,
        snapshot: &Snapshot,
    ) -> Walk<(Arc<Call>, Vec<Backend>, Option<Finding>)> {
        let at_configuration =
            |finding: Finding| Box::new(finding.at(webhook.configuration.location.clone()));
        timeout_in_range(webhook).map_err(|finding| at_configuration(*finding))?;
        let trust =
            self.trust(webhook, snapshot.origin).map_err(|finding| at_configuration(*finding))?;
        let review = review::choose(webhook, snapshot, &self.policy);
        let (mut call, address) =
            Call::new(webhook, trust, review).map_err(|finding| at_configuration(*finding))?;
        let (backends, caveat) = match &webhook.destination {
            Destination::Url(_) => {
                (vec![Backend { address, pod: None, node: None }], call::cluster_name_in_url(&call))
            }
            Destination::Service { service, port, .. } => {
                service::walk(webhook, service, *port, snapshot)?
            }
        };
        let service =
            snapshot.backing(webhook).and_then(|backing| backing.service.as_ref().ok()?.as_ref());
        call.external |=
            service.is_some_and(|service| matches!(service.kind, ServiceType::ExternalName(_)));
        if snapshot.origin == Origin::Files {
            let sound = || {
                Finding::generic(Code::NotCalled, "The wiring is sound, as far as manifests show.")
            };
            return Err(at_configuration(caveat.unwrap_or_else(sound)));
        }
        Ok((Arc::new(call), backends, caveat))
    }

    fn trust(&mut self, webhook: &Webhook, origin: Origin) -> Walk<Trust> {
        let trust = match &webhook.ca_bundle {
            Ok(pem) => {
                self.trusts.entry(pem.clone()).or_insert_with(|| Trust::from_bundle(pem)).clone()
            }
            Err(error) => Err(format!("it is not base64 ({error})")),
        };
        let reason = match trust {
            Ok(trust) => return Ok(trust),
            Err(reason) => reason,
        };
        let injector = &webhook.configuration.ca_injector;
        // In a manifest, a placeholder is usual where an injector will overwrite it.
        if let (Origin::Files, Some(_), Ok(_), Ok(trust)) =
            (origin, injector, &webhook.ca_bundle, Trust::from_bundle(b""))
        {
            return Ok(trust);
        }
        let message =
            format!("The caBundle of {} is unusable: {reason}.", webhook.id.configuration);
        let fix = match origin {
            Origin::Files => "Set caBundle to the CA's PEM in base64, or leave it out for an injector to fill in.".into(),
            Origin::Cluster => webhook.ca_bundle_fix(),
        };
        let writer = webhook
            .configuration
            .managers
            .first()
            .map(|m| format!("The configuration was last written by {m}."));
        Err(Box::new(Finding::new(Code::CaBundleInvalid, message, fix).with_evidence(writer)))
    }
}

/// A step of the walk, which ends at the first finding.
type Walk<T> = Result<T, Box<Finding>>;

fn timeout_in_range(webhook: &Webhook) -> Walk<()> {
    if (1..=Webhook::MAX_TIMEOUT_SECONDS).contains(&webhook.timeout_seconds) {
        return Ok(());
    }
    let message = format!(
        "timeoutSeconds is {}, so the API server would refuse the configuration.",
        webhook.timeout_seconds
    );
    Err(Box::new(Finding { fatal: true, ..Finding::generic(Code::TimeoutOutOfRange, message) }))
}

/// A step that could not be read never counts as passed.
fn unread(what: &str, reason: &str) -> Box<Finding> {
    let message = format!("Could not read {what}: {}", text::excerpt(reason, 400));
    let fix = "Use an account that may list services, endpointslices and pods in the webhook's namespace.";
    Box::new(Finding::new(Code::ProbeInconclusive, message, fix).with_severity(Severity::Info))
}

#[cfg(test)]
mod tests;
