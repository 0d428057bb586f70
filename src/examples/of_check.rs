//! What `check` says of wiring, of risks, and of faults that cannot be staged on loopback.

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::example::Example;
use crate::{
    assess::{self, OtherBlockers},
    counters::{CallCounts, Latency},
    fixture::{self, NOW, allowed, dropped_ping, only_in, probe_with_ping, rules},
    gate::Filter,
    model::{
        Code::{self, *},
        Fault, Finding, ListError, ObjectRef, Origin, Problem, Provider, RealCallsReport, Report,
        Service, ServiceState, Snapshot, Status, Via,
    },
    output::{self, Detail, Layout},
    probe::{CallResult, Observation, Ping},
    resolve::Resolver,
    risks::{self, Churn},
    source::refused::RefusedWorkloads,
    test_write::{TestObject, TestWrites, TryResult},
    tls::{CertInfo, Verified},
    verdict::{CountedCalls, Evidence, ReplicaEvidence},
};

/// A cluster, and what is known of each of its backends.
pub struct Scene {
    pub snapshot: Snapshot,
    probe: Observation,
    counted: CountedCalls,
    test_writes: Option<TestWrites>,
    churn: Option<Finding>,
    pub drained_nodes: Vec<String>,
    pub refused: RefusedWorkloads,
}

impl Scene {
    /// One webhook with these fields, in a namespace that it does not intercept.
    pub fn new(mut fields: Value, objects: &[Value]) -> Self {
        let defaults = json!({"namespaceSelector": only_in("shop"), "rules": rules("CREATE", "apps", "deployments")});
        for (key, value) in defaults.as_object().unwrap() {
            fields.as_object_mut().unwrap().entry(key).or_insert(value.clone());
        }
        let probe = after_handshake(probe_with_ping(allowed(), Ping::Reached));
        Self {
            snapshot: fixture::installed(&fields, objects),
            probe,
            counted: CountedCalls::default(),
            test_writes: None,
            churn: None,
            drained_nodes: Vec::new(),
            refused: RefusedWorkloads::default(),
        }
    }

    pub fn wired(fields: Value) -> Self {
        let pod = pod(json!({"conditions": [{"type": "Ready", "status": "True"}]}));
        Self::new(fields, &[service(json!({})), pod, fixture::slice("https", &["10.0.0.1"])])
    }

    fn probed(self, probe: Observation) -> Self {
        Self { probe, ..self }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn in_files(self) -> Self {
        self.with(|scene| scene.snapshot.origin = Origin::Files)
    }

    pub fn report(&self) -> Report {
        let snapshot = &self.snapshot;
        let mut risks = risks::evaluate(snapshot).of_webhooks;
        let plans = Resolver::default().plans(snapshot, |_| true, &HashSet::new());
        let webhooks = plans.iter().map(|plan| {
            let risks = risks.remove(&plan.webhook.id).into_iter().flatten();
            let replicas: Vec<_> = (plan.targets.iter())
                .map(|target| ReplicaEvidence::from_one_probe(self.probe.clone(), &target.call))
                .collect();
            let evidence = Evidence {
                test_writes: self.test_writes.as_ref(),
                counted: self.counted.clone(),
                ..Evidence::from_probes(plan, replicas.iter().collect())
            };
            assess::webhook(&evidence, snapshot, risks.chain(self.churn.clone()).collect(), NOW)
        });
        let via = (snapshot.origin == Origin::Cluster).then_some(Via::Direct);
        let mut webhooks: Vec<_> = webhooks.collect();
        assess::as_if_drained(&mut webhooks, &self.drained_nodes, snapshot);
        let webhooks = webhooks.into_iter().map(Arc::new).collect();
        let blockers = OtherBlockers {
            bindings: &snapshot.policies,
            test_writes: &[],
            refused: &self.refused,
        };
        assess::report(snapshot, webhooks, via, &Filter::default(), NOW, |report| {
            blockers.add_to(report, snapshot, NOW)
        })
    }
}

/// Adds what a probe notes when it has verified a certificate and sent its review.
fn after_handshake(mut probe: Observation) -> Observation {
    let (subject, issuer, fingerprint, names) = Default::default();
    let not_after = Timestamp::constant(1_810_000_000, 0);
    let leaf = CertInfo { subject, issuer, fingerprint, names, not_before: NOW, not_after };
    probe.details.verified = Some(Arc::new(Verified { leaf, issuers: Vec::new() }));
    probe.details.review_sent = true;
    probe
}

fn hang() -> Observation {
    let too_slow = Problem::fault(
        ResponseTimeout,
        "It takes the request, but gives no full answer within 10 s.",
    );
    after_handshake(probe_with_ping(CallResult::Failed(too_slow), Ping::Reached))
}

fn service(spec: Value) -> Value {
    fixture::service(&spec)
}

pub fn pod(status: Value) -> Value {
    let metadata = json!({
        "namespace": "a", "name": "hook-0", "labels": {"app": "hook", "pod-template-hash": "6d5f"},
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "hook-6d5f"}],
    });
    fixture::pod("hook-0", &json!({"metadata": metadata, "status": status}))
}

pub fn example(code: Code, about: &str, report: &Report) -> Example {
    let command = if report.origin == Origin::Files { "check -v -f" } else { "check -v" };
    let text = output::report::text(report, Detail::Verbose, Layout::default());
    Example::new(code, &format!("{command}: {about}"), &text, report)
}

pub fn examples() -> Vec<Example> {
    let scenes = wiring().into_iter().chain(network_and_load()).chain(test_writes()).chain(risks());
    scenes.map(|(code, about, scene)| example(code, about, &scene.report())).collect()
}

fn wiring() -> Vec<(Code, &'static str, Scene)> {
    let behind = |objects: &[Value]| Scene::new(json!({}), objects);
    let port = |port: Value| service(json!({"ports": [port]}));
    let other_port = || behind(&[port(json!({"name": "https", "port": 8443}))]);
    let crashing = pod(json!({"containerStatuses": [{
        "name": "hook", "restartCount": 7, "state": {"waiting": {"reason": "CrashLoopBackOff"}},
    }]}));
    let state = |change: fn(&mut ServiceState)| {
        move |scene: &mut Scene| change(scene.snapshot.services.values_mut().next().unwrap())
    };
    let config = |ca_bundle: &str| json!({"clientConfig": {"service": {"namespace": "a", "name": "hook"}, "caBundle": ca_bundle}});
    let url = |url: &str| Scene::new(json!({"clientConfig": {"url": url}}), &[]);
    let endpoints = fixture::slice("https", &["10.0.0.1"]);
    vec![
        (ServiceMissing, "the Service is gone", behind(&[])),
        (
            ServiceMissing,
            "the Service is in another namespace",
            behind(&[]).with(state(|state| {
                let id = ObjectRef::new("b", "hook");
                state.namesakes = vec![Arc::new(Service { id, ..Service::default() })];
            })),
        ),
        (ServiceMissing, "the Service is not in the files", behind(&[]).in_files()),
        (ServicePortMissing, "the Service has another port", other_port()),
        (ServicePortMissing, "the Service has another port", other_port().in_files()),
        (
            ServiceTypeUnsupported,
            "a headless Service",
            behind(&[service(json!({"clusterIP": "None"})), pod(json!({})), endpoints]),
        ),
        (
            TargetPortUnresolved,
            "no container has the named port",
            behind(&[port(json!({"port": 443, "targetPort": "web"})), pod(json!({}))]),
        ),
        (
            NoEndpoints,
            "the selector misses the pod",
            behind(&[service(json!({"selector": {"app": "old"}})), pod(json!({}))]).with(state(
                |state| state.unselected_pods = std::mem::take(state.pods.as_mut().unwrap()),
            )),
        ),
        (NoEndpoints, "the Service has no selector", behind(&[service(json!({"selector": {}}))])),
        (EndpointsNotReady, "the pod crashes", behind(&[service(json!({})), crashing])),
        (CaBundleInvalid, "a chart's placeholder", Scene::wired(config("Cg=="))),
        (DnsFailed, "a URL that only cluster DNS knows", url("https://hook.a.svc/admit")),
        (InvalidObject, "a URL without TLS", url("http://hook.example.com").in_files()),
        (TimeoutOutOfRange, "60 s", Scene::wired(json!({"timeoutSeconds": 60})).in_files()),
        (NotCalled, "correct wiring", Scene::wired(json!({})).in_files()),
        (
            ProbeInconclusive,
            "the endpoints may not be read",
            Scene::wired(json!({})).with(state(|state| {
                state.slices = Err(ListError { message: "forbidden".into(), is_forbidden: true })
            })),
        ),
    ]
}

fn network_and_load() -> Vec<(Code, &'static str, Scene)> {
    let wired = || Scene::wired(json!({}));
    let no_reply = Problem::fault(ConnectTimeout, "Connecting gets no reply within 5 s.");
    let counting = |counted| wired().with(|scene| scene.counted = fixture::counted(counted));
    vec![
        (
            ConnectTimeout,
            "dropped packets",
            wired().probed(probe_with_ping(CallResult::Failed(no_reply), dropped_ping())),
        ),
        (
            ControlPlaneUnreachable,
            "a firewall on GKE",
            wired()
                .probed(after_handshake(probe_with_ping(allowed(), dropped_ping())))
                .with(|scene| scene.snapshot.provider = Some(Provider::Gke)),
        ),
        (ResponseTimeout, "a hang", wired().probed(hang())),
        (
            LatencyNearTimeout,
            "a slow probe",
            wired().with(|s| s.probe.details.timings.answer = Some(Duration::from_secs(9))),
        ),
        (
            LatencyNearTimeout,
            "slow real calls",
            counting(CallCounts {
                allowed: 2.0,
                latency: Latency {
                    seconds: 17.0,
                    buckets: vec![(10.0, 2.0), (f64::INFINITY, 2.0)],
                },
                ..CallCounts::default()
            }),
        ),
        (
            RealCallsFailing,
            "real calls fail, and the probe works",
            counting(CallCounts { allowed: 45.0, failed: 5.0, ..CallCounts::default() }),
        ),
    ]
}

fn test_writes() -> Vec<(Code, &'static str, Scene)> {
    let tested = |fields: Value, probed: CallResult, result: TryResult| {
        let probe = after_handshake(probe_with_ping(probed, Ping::Reached));
        let writes = fixture::test_writes(TestObject::Stored, &[result]);
        Scene::wired(fields).probed(probe).with(|scene| scene.test_writes = Some(writes))
    };
    let usual = || json!({});
    let panic = "panic: runtime error: index out of range [recovered]";
    let crash = || {
        CallResult::ObjectRejected(Fault::new(
            HandlerError,
            format!("Its handler fails, and denies with: \"{panic}\"."),
        ))
    };
    let no_policy =
        TryResult::Denied { has_server_error_code: false, reason: "no policy is loaded".into() };
    let condition =
        json!({"matchConditions": fixture::condition("object.metadata.labels.team != 'a'")});
    let no_key = TryResult::ConditionFailed { error: "no such key: labels".into() };
    let proxy = fixture::failed_call(r#"Post "https://hook.a.svc:443/": Gateway Timeout"#);
    vec![
        (
            HandlerError,
            "a stored object crashes it too",
            tested(usual(), crash(), TryResult::Crashed { reason: panic.into() }),
        ),
        (HandlerError, "a stored object is allowed", tested(usual(), crash(), TryResult::Allowed)),
        (
            DeniesEverything,
            "its policy is gone",
            tested(usual(), fixture::denied(403, "no policy is loaded"), no_policy),
        ),
        (
            MatchConditionFailed,
            "a stored object has no labels",
            tested(condition, allowed(), no_key),
        ),
        (
            HttpProxyInPath,
            "NO_PROXY lacks .svc",
            tested(usual(), allowed(), TryResult::CallFailed(proxy)),
        ),
    ]
}

fn risks() -> Vec<(Code, &'static str, Scene)> {
    let on_pods_in = |namespace| json!({"rules": rules("CREATE", "", "pods"), "namespaceSelector": only_in(namespace)});
    let cycle = Scene::wired(on_pods_in("b")).with(|scene| {
        let other = fixture::webhook("b", &on_pods_in("a"));
        let state = scene.snapshot.services.values().next().unwrap().clone();
        scene.snapshot.services.insert(other.service().unwrap().clone(), state);
        scene.snapshot.webhooks.push(other);
    });
    let slow = json!({"mutating": true, "timeoutSeconds": 20, "rules": rules("CREATE", "apps", "deployments")});
    let slow_pair = Scene::wired(slow.clone()).in_files().with(|scene| {
        scene.snapshot.webhooks.push(fixture::webhook("b", &slow));
    });
    let everything = json!({"rules": rules("*", "*", "*"), "namespaceSelector": fixture::selector("kubernetes.io/metadata.name", "NotIn", &["a"])});
    let mut churn = Churn::default();
    for timeout in [3, 10].into_iter().cycle().take(12) {
        churn.observe(&[fixture::webhook("a", &json!({"timeoutSeconds": timeout}))], NOW);
    }
    let fought_over = Scene::wired(json!({}))
        .with(|scene| scene.churn = churn.finding(&scene.snapshot.webhooks[0].id, NOW));
    let bypassed = |annotation: &str| {
        let owned = json!({"f:webhooks": {r#"k:{"name":"a"}"#: {"f:failurePolicy": {}}}});
        let write = json!({"manager": "admitwatch-bypass", "time": "2027-01-15T05:00:00Z", "fieldsV1": owned});
        let metadata =
            json!({"annotations": {"a/admitwatch-bypass": annotation}, "managedFields": [write]});
        Scene::wired(json!({"failurePolicy": "Ignore", "metadata": metadata}))
    };
    vec![
        (SelfDeadlock, "it intercepts its own pods", Scene::wired(on_pods_in("a"))),
        (SelfDeadlock, "it intercepts its own pods", Scene::wired(on_pods_in("a")).in_files()),
        (DependencyCycle, "two webhooks intercept each other's pods", cycle),
        (ControlPlaneIntercepted, "a rule for all resources", Scene::wired(everything)),
        (TimeoutBudgetExceeded, "two mutating webhooks of 20 s", slow_pair),
        (ConfigurationChurn, "the timeout changes back and forth", fought_over),
        (BypassActive, "the outage is over", bypassed(r#"{"version":1,"failurePolicy":"Fail"}"#)),
        (BypassActive, "a damaged annotation", bypassed(r#"{"version":1,"failurePolicy":"#)),
        (BypassActive, "a later format", bypassed(r#"{"version":2}"#)),
        (SinglePointOfFailure, "one pod", Scene::wired(on_pods_in("shop"))),
    ]
}

/// A report as `serve` keeps it, with every field that has a metric.
pub fn monitored_report() -> Report {
    let mut report = Scene::wired(json!({})).probed(hang()).report();
    report.tasks = 12;
    let webhook = Arc::make_mut(&mut report.webhooks[0]);
    webhook.history.record_probe(NOW, Duration::from_millis(1500));
    webhook.history.record_change(NOW, Status::Failing);
    webhook.ca_expires_at = Some(Timestamp::constant(1_900_000_000, 0));
    webhook.real_calls = Some(RealCallsReport {
        calls: 30,
        failures: 10,
        failed_open: 0,
        over_seconds: 40,
        mean_seconds: Some(Duration::from_millis(3500)),
        p99_at_most_seconds: None,
    });
    report
}
