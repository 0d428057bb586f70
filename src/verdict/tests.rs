use std::{collections::HashSet, time::Duration};

use serde_json::json;

use super::*;
use crate::{
    counters::CallCounts,
    fixture::{self, allowed, denied, direct_probe, dropped_ping, failed, probe, probe_with_ping},
    model::{
        Clue,
        Code::{self, *},
        Fault, Link, LinkState, Snapshot,
        Status::{self, *},
        Unknown, UnknownReason,
    },
    probe::{CallResult, Observation, Ping, PortForwardResult, Routes},
    rejection::FailedCall,
    resolve::Resolver,
    source::reduce::{Object, ObjectKind, reduce},
    test_write::{TestObject, TestObject::*, TestWrites, TryResult},
};

/// The evidence of one row of the table.
#[derive(Default)]
struct Scene {
    /// For each replica, its probes in their order.
    replicas: Vec<Vec<Observation>>,
    /// `None` for correct wiring.
    snapshot: Option<Snapshot>,
    failed_request: Option<FailedCall>,
    test_writes: Option<TestWrites>,
    counted: CountedCalls,
}

impl Scene {
    fn verdict(self) -> Verdict {
        let addresses = &["10.0.0.1", "10.0.0.2"][..self.replicas.len()];
        let wired = || {
            fixture::installed(
                &json!({}),
                &[fixture::service(&json!({})), fixture::slice("https", addresses)],
            )
        };
        let plan = &Resolver::default().plans(
            &self.snapshot.unwrap_or_else(wired),
            |_| true,
            &HashSet::new(),
        )[0];
        let mut replicas = vec![ReplicaEvidence::default(); plan.targets.len()];
        for ((evidence, probes), target) in
            replicas.iter_mut().zip(self.replicas).zip(&plan.targets)
        {
            probes.into_iter().for_each(|probe| evidence.add(probe, &target.call));
        }
        verdict(&Evidence {
            failed_request: self.failed_request.as_ref(),
            test_writes: self.test_writes.as_ref(),
            counted: self.counted,
            ..Evidence::from_probes(plan, replicas.iter().collect())
        })
    }

    fn tested(self, object: TestObject, results: &[TryResult]) -> Self {
        Self { test_writes: Some(fixture::test_writes(object, results)), ..self }
    }

    /// A test write of a stored object has passed, and only these counts tell what the call did.
    fn tested_with_counts(self, counts: CallCounts) -> Self {
        let writes = fixture::test_writes(Stored, &[TryResult::Unconfirmed { why: String::new() }]);
        Self { test_writes: Some(TestWrites { counted: Some(counts), ..writes }), ..self }
    }

    fn counting(self, counts: CallCounts) -> Self {
        Self { counted: fixture::counted(counts), ..self }
    }

    fn last_worked(self, last_worked: LastWorked) -> Self {
        Self { counted: CountedCalls { last_worked: Some(last_worked), ..self.counted }, ..self }
    }
}

/// One replica with these probes.
fn one(probes: &[Observation]) -> Scene {
    Scene { replicas: vec![probes.into()], ..Scene::default() }
}

fn two(first: CallResult, second: CallResult) -> Scene {
    Scene {
        replicas: vec![vec![direct_probe(first)], vec![direct_probe(second)]],
        ..Scene::default()
    }
}

fn object_rejected() -> CallResult {
    CallResult::ObjectRejected(Fault::new(HttpError, "It answers 500."))
}

fn review_of(result: CallResult) -> Observation {
    let mut probe = direct_probe(result);
    probe.details.review_sent = true;
    probe
}

fn no_right() -> Unknown {
    Unknown::new(
        UnknownReason::MissingPermission { subresource: "pods/proxy", namespace: "a".into() },
        "No right.",
    )
}

fn through_api_server(
    port_forward: PortForwardResult,
    ping: Ping,
    review: Option<CallResult>,
) -> Scene {
    one(&[probe(Routes::ThroughApiServer { port_forward, ping, review })])
}

fn after_failed_request(cause: &str) -> Scene {
    Scene { failed_request: Some(fixture::failed_call(cause)), ..works() }
}

fn works() -> Scene {
    one(&[direct_probe(allowed())])
}

fn probed(result: CallResult) -> Scene {
    one(&[direct_probe(result)])
}

fn crashes() -> Scene {
    probed(CallResult::ObjectRejected(Fault::new(HandlerError, "It panics.")))
}

fn call_failed(cause: &str) -> TryResult {
    TryResult::CallFailed(fixture::failed_call(cause))
}

fn counts(allowed: f64, failed: f64) -> CallCounts {
    CallCounts { allowed, failed, ..CallCounts::default() }
}

fn converter_without_service(versions: &[&str]) -> Scene {
    let webhook = json!({"clientConfig": {"service": {"namespace": "a", "name": "hook"}}});
    let versions: Vec<_> =
        versions.iter().map(|name| json!({"name": name, "served": *name != "unserved"})).collect();
    let crd = json!({"metadata": {}, "spec": {"versions": versions, "conversion": {"strategy": "Webhook", "webhook": webhook}}});
    let Object::Webhooks { webhooks, .. } =
        reduce(ObjectKind::Crd, &crd.to_string(), None).unwrap()
    else {
        panic!()
    };
    Scene { snapshot: Some(Snapshot { webhooks, ..Snapshot::default() }), ..Scene::default() }
}

/// What is seen, its evidence, the status, and the link that is marked as broken.
type Row = (&'static str, Scene, Status, Option<Link>);

fn rows_of_probes() -> Vec<Row> {
    use PortForwardResult::{Refused, Unavailable, Verified};
    let handshake = || direct_probe(CallResult::HandshakeOnly);
    let from_laptop = probe(Routes::Direct {
        call: failed(DnsFailed),
        ping: None,
        from_outside: true,
        has_client_certificate: false,
    });
    let stalled =
        Observation { stalled: Duration::from_secs(3), ..direct_probe(failed(ResponseTimeout)) };
    let no_service =
        Scene { snapshot: Some(fixture::installed(&json!({}), &[])), ..Scene::default() };
    let untested_path = || probe_with_ping(allowed(), Ping::Failed(no_right().into()));
    let expired = Refused(Fault::new(CertExpired, "It has expired.").into());
    let (network, tls, answer) = (Some(Link::Network), Some(Link::Tls), Some(Link::Answer));
    vec![
        (
            "The wiring is broken, such as by a missing Service",
            no_service,
            Failing,
            Some(Link::Service),
        ),
        ("A replica waits for its first probe", one(&[]), Status::Unknown, None),
        (
            "Every replica allows or denies the review",
            two(allowed(), denied(403, "no")),
            Healthy,
            None,
        ),
        ("Only a handshake may be sent, and it works", one(&[handshake()]), Healthy, None),
        (
            "One replica fails, and another works",
            two(failed(CertExpired), allowed()),
            Degraded,
            tls,
        ),
        ("Every replica fails", two(failed(PathNotFound), failed(HttpError)), Failing, answer),
        (
            "A replica wants a client certificate",
            two(failed(ClientCertRequired), allowed()),
            Status::Unknown,
            None,
        ),
        (
            "The server is up, and fails on the probe's object",
            two(object_rejected(), object_rejected()),
            Status::Unknown,
            None,
        ),
        (
            "The same, and since then only a handshake was sent",
            one(&[review_of(object_rejected()), handshake()]),
            Status::Unknown,
            None,
        ),
        (
            "The same, but another replica answers that review",
            two(object_rejected(), allowed()),
            Degraded,
            answer,
        ),
        (
            "The same, but it has answered that review before",
            one(&[review_of(allowed()), review_of(object_rejected())]),
            Failing,
            answer,
        ),
        (
            "It answers us, and the API server's path may not be tested",
            one(&[untested_path()]),
            Healthy,
            None,
        ),
        (
            "It answers us, and the API server cannot reach it",
            one(&[probe_with_ping(allowed(), dropped_ping())]),
            Failing,
            network,
        ),
        (
            "The same, and since then that path could not be tested",
            one(&[probe_with_ping(allowed(), dropped_ping()), untested_path()]),
            Failing,
            network,
        ),
        (
            "It answers us, and the API server's connection is cut",
            one(&[probe_with_ping(allowed(), Ping::Cut)]),
            Status::Unknown,
            None,
        ),
        (
            "It answers through the API server, and a port-forward verifies its certificate",
            through_api_server(Verified { answers: true }, Ping::Reached, Some(allowed())),
            Healthy,
            None,
        ),
        (
            "It answers through the API server, and no port-forward can be made",
            through_api_server(Unavailable(no_right()), Ping::Reached, Some(allowed())),
            Status::Unknown,
            None,
        ),
        (
            "The API server reaches it, and a port-forward shows a bad certificate",
            through_api_server(expired, Ping::Reached, None),
            Failing,
            tls,
        ),
        (
            "It gives no answer to the API server, nor through a port-forward",
            through_api_server(Verified { answers: false }, dropped_ping(), None),
            Failing,
            answer,
        ),
        (
            "A URL cannot be reached from outside the cluster",
            one(&[from_laptop]),
            Status::Unknown,
            None,
        ),
        (
            "A probe timed out while admitwatch itself got no CPU",
            one(&[stalled]),
            Status::Unknown,
            None,
        ),
        (
            "Its server is up, and answers a probe with HTTP 401",
            probed(CallResult::MayAffectOnlyProbe(Fault::new(HttpError, "It answers 401."))),
            Status::Unknown,
            None,
        ),
        ("Its handler reports a crash for the probe's object", crashes(), Status::Unknown, None),
        (
            "Small requests are answered, and large ones are lost",
            probed(CallResult::Failed(
                Fault::new(ResponseTimeout, "").with_clue(Clue::LargePacketsLost).into(),
            )),
            Degraded,
            answer,
        ),
        (
            "A conversion webhook is broken, and its CRD serves two versions",
            converter_without_service(&["v1", "v2"]),
            Failing,
            Some(Link::Service),
        ),
        (
            "The same with one version in use, so that nothing calls it",
            converter_without_service(&["v1", "unserved"]),
            Status::Unknown,
            Some(Link::Service),
        ),
        (
            "An admission webhook is broken, and has no rules",
            Scene {
                snapshot: Some(fixture::installed(&json!({"rules": []}), &[])),
                ..Scene::default()
            },
            Status::Unknown,
            Some(Link::Service),
        ),
    ]
}

fn rows_of_test_writes() -> Vec<Row> {
    use TryResult::Allowed;
    let (network, tls, answer) = (Some(Link::Network), Some(Link::Tls), Some(Link::Answer));
    let crashed = || TryResult::Crashed { reason: "panic: nil map".into() };
    let server_error =
        |reason: &str| TryResult::Denied { has_server_error_code: true, reason: reason.into() };
    let timeout = || call_failed("context deadline exceeded");
    let no_route = || one(&[probe(Routes::None(no_right()))]);
    let headless = || {
        let objects = [
            fixture::service(&json!({"clusterIP": "None"})),
            fixture::slice("https", &["10.0.0.1"]),
        ];
        Scene { snapshot: Some(fixture::installed(&json!({}), &objects)), ..works() }
    };
    let firewalled = one(&[probe_with_ping(allowed(), dropped_ping())]);
    let condition_failed = TryResult::ConditionFailed { error: String::new() };
    vec![
        (
            "No probe is possible, and a test write works",
            no_route().tested(MadeUp, &[Allowed]),
            Healthy,
            None,
        ),
        (
            "No probe can connect, and it works",
            two(failed(ConnectTimeout), failed(ConnectTimeout)).tested(MadeUp, &[Allowed]),
            Healthy,
            None,
        ),
        (
            "`pods/proxy` cannot connect, and it works",
            firewalled.tested(MadeUp, &[Allowed]),
            Healthy,
            None,
        ),
        (
            "The handler crashes on the probe's object, and allows a stored one",
            crashes().tested(Stored, &[Allowed]),
            Healthy,
            None,
        ),
        (
            "A certificate has expired, and it works",
            probed(failed(CertExpired)).tested(Stored, &[Allowed]),
            Failing,
            tls,
        ),
        (
            "One of two replicas cannot be reached, and it works",
            two(failed(ConnectTimeout), allowed()).tested(Stored, &[Allowed]),
            Degraded,
            network,
        ),
        (
            "The Service is headless, and it works",
            headless().tested(Stored, &[Allowed]),
            Healthy,
            None,
        ),
        (
            "The Service is headless, and its call does not arrive",
            headless().tested(MadeUp, &[timeout()]),
            Failing,
            Some(Link::Service),
        ),
        (
            "Probes work, and its call meets an HTTP proxy",
            works().tested(MadeUp, &[call_failed("proxyconnect tcp: EOF")]),
            Failing,
            network,
        ),
        (
            "Probes work, and its call with a made-up object times out",
            works().tested(MadeUp, &[timeout()]),
            Failing,
            network,
        ),
        (
            "Probes work, and the handler crashes on stored objects",
            works().tested(Stored, &[crashed(), crashed()]),
            Degraded,
            answer,
        ),
        (
            "The handler crashes on the probe's object and on stored ones",
            crashes().tested(Stored, &[crashed()]),
            Failing,
            answer,
        ),
        (
            "The same, but another stored object is allowed",
            crashes().tested(Stored, &[crashed(), Allowed]),
            Degraded,
            answer,
        ),
        (
            "No probe is possible, and the handler crashes on a made-up object",
            no_route().tested(MadeUp, &[crashed()]),
            Status::Unknown,
            None,
        ),
        (
            "The probe's object and stored ones are denied with code 500 and the same words",
            probed(denied(500, "no database")).tested(Stored, &[server_error("no database")]),
            Failing,
            answer,
        ),
        (
            "The same with different words",
            probed(denied(500, "no owner")).tested(Stored, &[server_error("too big")]),
            Healthy,
            None,
        ),
        (
            "A match condition fails on a stored object",
            works().tested(Stored, &[condition_failed]),
            Degraded,
            Some(Link::Configuration),
        ),
        (
            "No probe is possible, it fails open, and the counters show that its call worked",
            no_route().tested_with_counts(counts(1.0, 0.0)),
            Healthy,
            None,
        ),
        (
            "The same, and they show that it failed",
            no_route().tested_with_counts(counts(0.0, 1.0)),
            Failing,
            answer,
        ),
        (
            "The same, and they show nothing",
            no_route().tested_with_counts(counts(0.0, 0.0)),
            Status::Unknown,
            None,
        ),
    ]
}

fn rows_of_counters() -> Vec<Row> {
    let (network, answer) = (Some(Link::Network), Some(Link::Answer));
    let unreachable = || probed(failed(ConnectTimeout));
    let worked = |minutes: u64| LastWorked::Seen {
        ago: Duration::from_secs(60 * minutes),
        proof: Proof::RouteAndHandler,
    };
    let mut shared = works().counting(counts(50.0, 3.0));
    shared.counted.may_belong_to_another_webhook = true;
    let server_errors = || CallCounts { denied_with_server_error: 3.0, ..CallCounts::default() };
    vec![
        (
            "Probes work, and one or two real calls fail in a minute",
            works().counting(counts(50.0, 2.0)),
            Healthy,
            None,
        ),
        (
            "Probes work, and three or more fail",
            works().counting(counts(50.0, 3.0)),
            Degraded,
            answer,
        ),
        ("The same, and none works", works().counting(counts(0.0, 3.0)), Failing, answer),
        ("The same, but another webhook shares those counters", shared, Status::Unknown, None),
        (
            "The same, but as many callers ran out of their own time",
            works().counting(CallCounts { callers_timed_out: 3.0, ..counts(0.0, 3.0) }),
            Healthy,
            None,
        ),
        (
            "The handler crashes on the probe's object, and real calls are denied with code 500",
            crashes().counting(server_errors()),
            Failing,
            answer,
        ),
        (
            "The probe's object is allowed, and real calls are denied with code 500",
            works().counting(server_errors()),
            Healthy,
            None,
        ),
        (
            "Both are denied with code 500, and the words show no crash",
            probed(denied(500, "no")).counting(server_errors()),
            Status::Unknown,
            None,
        ),
        (
            "No probe can connect, and a real call has worked within the last hour",
            unreachable().last_worked(worked(59)),
            Healthy,
            None,
        ),
        ("The same, but longer ago", unreachable().last_worked(worked(61)), Status::Unknown, None),
        (
            "The same, at an unknown time, and none has failed since the API server started",
            unreachable().last_worked(LastWorked::SinceStart),
            Status::Unknown,
            None,
        ),
        (
            "A certificate has expired, and real calls work",
            probed(failed(CertExpired)).counting(counts(50.0, 0.0)),
            Failing,
            Some(Link::Tls),
        ),
        (
            "Probes work, and its call for a probe's request to `pods/proxy` times out",
            after_failed_request("context deadline exceeded"),
            Failing,
            network,
        ),
        (
            "Probes work, and that call gets a bad answer",
            after_failed_request("EOF"),
            Degraded,
            answer,
        ),
    ]
}

#[test]
fn each_row_of_the_tables_holds_and_stands_in_the_docs() {
    let docs =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/architecture.md"));
    for table in [rows_of_probes(), rows_of_test_writes(), rows_of_counters()] {
        let mut rows = String::new();
        for (seen, scene, status, broken) in table {
            let verdict = scene.verdict();
            let marked = verdict.links.iter().find(|(_, state)| *state == LinkState::Broken);
            assert_eq!((verdict.status, marked.map(|(link, _)| *link)), (status, broken), "{seen}");
            rows += &format!(
                "| {seen} | {} | {} |\n",
                status.as_str(),
                broken.map_or("none", Link::as_str)
            );
        }
        let is_there = docs.as_ref().unwrap().contains(&format!("--- |\n{rows}\n"));
        assert!(is_there, "docs/architecture.md needs these rows:\n{rows}");
    }
}

#[test]
fn a_link_is_ticked_only_if_it_was_seen_to_work() {
    let marks = |scene: Scene| {
        scene.verdict().links.iter().map(|(_, state)| state.mark()).collect::<String>()
    };
    let unverified = |code: Code| {
        through_api_server(
            PortForwardResult::Unavailable(no_right()),
            Ping::Reached,
            Some(failed(code)),
        )
    };
    let bad_url = fixture::installed(&json!({"clientConfig": {"url": "http://example.com"}}), &[]);
    // The marks stand for configuration, Service, port, endpoints, network, TLS and answer.
    for (scene, expected) in [
        (one(&[]), "✓✓✓✓···"),
        (one(&[direct_probe(failed(ConnectionRefused))]), "✓✓✓✓✗··"),
        (unverified(PathNotFound), "✓✓✓✓✓·✗"),
        (
            through_api_server(
                PortForwardResult::Verified { answers: true },
                Ping::Failed(no_right().into()),
                None,
            ),
            "✓✓✓✓···",
        ),
        (Scene { snapshot: Some(bad_url), ..Scene::default() }, "✗···"),
    ] {
        assert_eq!(marks(scene), expected);
    }
}
