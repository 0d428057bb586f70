use std::{collections::HashSet, time::Duration};

use kube::core::Status as ApiStatus;
use serde_json::json;

use super::*;
use crate::{
    admission::answer::AnswerKind,
    fixture::{self, allowed, direct_probe, dropped_ping, failed, probe, probe_with_ping},
    model::{
        Code::{self, *},
        Fault, Link, LinkState, Snapshot,
        Status::{self, *},
        Unknown, UnknownReason,
    },
    probe::{CallResult, Observation, Ping, PortForwardResult, Routes},
    rejection::{FailedCall, Rejection},
    resolve::Resolver,
    source::{
        cluster::call_counters::Counters,
        reduce::{Object, ObjectKind, reduce},
    },
};

/// The evidence of one row of the table.
#[derive(Default)]
struct Scene {
    /// For each replica, its probes in their order.
    replicas: Vec<Vec<Observation>>,
    /// `None` for correct wiring.
    snapshot: Option<Snapshot>,
    failed_request: Option<FailedCall>,
    real_calls: Option<RealCalls>,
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
        let (failed_request, real_calls) = (self.failed_request.as_ref(), self.real_calls);
        verdict(&Evidence { plan, replicas: replicas.iter().collect(), failed_request, real_calls })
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
        UnknownReason::MissingRight { subresource: "pods/proxy", namespace: "a".into() },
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
    let status = ApiStatus::failure(&format!(r#"failed calling webhook "a": {cause}"#), "");
    Scene {
        failed_request: Rejection::from_status(&status).failed_call().cloned(),
        ..one(&[direct_probe(allowed())])
    }
}

fn counting(failed_closed: f64, ambiguous: bool) -> Scene {
    let counted = Counters { calls: 50.0, failed_closed, ..Counters::default() };
    Scene { real_calls: Some(RealCalls { counted, ambiguous }), ..one(&[direct_probe(allowed())]) }
}

fn converter_without_service(versions: &[&str]) -> Scene {
    let webhook = json!({"clientConfig": {"service": {"namespace": "a", "name": "hook"}}});
    let versions: Vec<_> = versions.iter().map(|name| json!({"name": name})).collect();
    let crd = json!({"metadata": {}, "spec": {"versions": versions, "conversion": {"strategy": "Webhook", "webhook": webhook}}});
    let Object::Webhooks { webhooks, .. } =
        reduce(ObjectKind::Crd, &crd.to_string(), None).unwrap()
    else {
        panic!()
    };
    Scene { snapshot: Some(Snapshot { webhooks, ..Snapshot::default() }), ..Scene::default() }
}

/// What is seen, its evidence, the status, and the link that is marked as broken.
fn table() -> Vec<(&'static str, Scene, Status, Option<Link>)> {
    use PortForwardResult::{Refused, Unavailable, Verified};
    let denied = CallResult::Answered(AnswerKind::Denied { code: 403, message: String::new() });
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
        ("Every replica allows or denies the review", two(allowed(), denied), Healthy, None),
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
            "Probes work, and the API server's call for a request of ours times out",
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
        (
            "Probes work, and the API server counts one or two failures in a minute",
            counting(2.0, false),
            Healthy,
            None,
        ),
        ("Probes work, and it counts three or more", counting(3.0, false), Degraded, answer),
        (
            "The same, but another webhook shares those counters",
            counting(3.0, true),
            Status::Unknown,
            None,
        ),
        (
            "A conversion webhook is broken, and its CRD has two versions",
            converter_without_service(&["v1", "v2"]),
            Failing,
            Some(Link::Service),
        ),
        (
            "The same with one version, so that nothing calls it",
            converter_without_service(&["v1"]),
            Status::Unknown,
            Some(Link::Service),
        ),
    ]
}

#[test]
fn each_row_of_the_table_holds_and_stands_in_the_docs() {
    let mut rows = String::new();
    for (seen, scene, status, broken) in table() {
        let verdict = scene.verdict();
        let marked = verdict.links.iter().find(|(_, state)| *state == LinkState::Broken);
        assert_eq!((verdict.status, marked.map(|(link, _)| *link)), (status, broken), "{seen}");
        rows += &format!(
            "| {seen} | {} | {} |\n",
            status.as_str(),
            broken.map_or("none", Link::as_str)
        );
    }
    let docs =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/architecture.md"));
    assert!(
        docs.unwrap().contains(&format!("--- |\n{rows}\n")),
        "docs/architecture.md needs these rows:\n{rows}"
    );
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
