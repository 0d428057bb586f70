use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::*;
use crate::{
    counters::{CallCounts, Latency},
    fixture::{self, NOW, allowed, direct_probe, dropped_ping, failed, probe_with_ping},
    gate::Filter,
    model::{
        Code, KubeContext, ObjectRef, Pod, Problem, Provider, Snapshot, Status, Step, Tunnel,
        WebhookReport,
    },
    probe::{Observation, Ping, PortForwardResult, Routes},
    resolve::Resolver,
    tls::{CertInfo, Verified},
    verdict::{CountedCalls, Evidence, ReplicaEvidence},
};

fn works() -> Observation {
    direct_probe(allowed())
}

fn fails(code: Code) -> Observation {
    direct_probe(failed(code))
}

fn certificate(from_day: i64, until_day: i64) -> CertInfo {
    let day = |offset: i64| NOW + SignedDuration::from_hours(24 * offset);
    let (subject, issuer, fingerprint, names) = Default::default();
    CertInfo {
        subject,
        issuer,
        fingerprint,
        names,
        not_before: day(from_day),
        not_after: day(until_day),
    }
}

fn snapshot(replicas: usize, more: &[Value]) -> Snapshot {
    let slice = fixture::slice("https", &["10.0.0.1", "10.0.0.2"][..replicas]);
    fixture::installed(&json!({}), &[&[fixture::service(&json!({})), slice], more].concat())
}

fn assessed(
    snapshot: &Snapshot,
    probes: &[Observation],
    counted: Option<CountedCalls>,
) -> WebhookReport {
    let plan = &Resolver::default().plans(snapshot, |_| true, &HashSet::new())[0];
    let each = probes.iter().zip(&plan.targets);
    let replicas: Vec<_> = each
        .map(|(probe, target)| ReplicaEvidence::from_one_probe(probe.clone(), &target.call))
        .collect();
    let of_probes = Evidence::from_probes(plan, replicas.iter().collect());
    let evidence = Evidence { counted: counted.unwrap_or_default(), ..of_probes };
    webhook(&evidence, snapshot, Vec::new(), NOW)
}

fn outline(report: &WebhookReport) -> (Status, Vec<Code>) {
    (report.status, report.findings.iter().map(|finding| finding.code).collect())
}

#[test]
fn every_command_of_a_report_names_the_context() {
    let context = KubeContext { name: Some("prod".into()), ..KubeContext::default() };
    let snapshot = Snapshot { context, ..snapshot(1, &[]) };
    let finding = assessed(&snapshot, &[fails(Code::HttpError)], None).findings.remove(0);
    let ([_, Step::Run(logs)], Some(bypass)) = (finding.fix.steps(), &finding.bypass) else {
        panic!("{finding:?}")
    };
    for command in [logs, &bypass.backup, &bypass.patch, &bypass.undo] {
        assert!(command.to_string().contains(" --context prod"), "{command}");
    }
}

#[test]
fn a_hang_gets_a_bypass_that_also_shortens_the_wait() {
    let bypass =
        |code| assessed(&snapshot(1, &[]), &[fails(code)], None).findings.remove(0).bypass.unwrap();
    let patch = |code| {
        let words = shlex::split(&bypass(code).patch.to_string()).unwrap();
        serde_json::from_str::<serde_json::Value>(&words[4]).unwrap()["webhooks"][0].take()
    };
    assert_eq!(patch(Code::PathNotFound), json!({"name": "a", "failurePolicy": "Ignore"}));
    assert_eq!(
        patch(Code::ResponseTimeout),
        json!({"name": "a", "failurePolicy": "Ignore", "timeoutSeconds": 3})
    );
    let undo = bypass(Code::ResponseTimeout).undo.to_string();
    assert!(
        undo.contains(r#"[{"failurePolicy":"Fail","name":"a","timeoutSeconds":10}]"#),
        "{undo}"
    );
}

#[test]
fn names_the_likely_cause() {
    let plain = || fixture::pod("hook-0", &json!({}));
    let owned = |pod, name: &str| {
        fixture::pod(
            pod,
            &json!({"metadata": {"namespace": "a", "name": pod, "ownerReferences": [{"kind": "DaemonSet", "name": name}]}}),
        )
    };
    let meshed =
        fixture::pod("hook-0", &json!({"spec": {"containers": [{"name": "istio-proxy"}]}}));
    let cases = [
        (
            vec![plain(), policy(json!({"ports": [{"port": 443}]}))],
            Code::ConnectTimeout,
            Some("lock selects the pod and does not open port 9443"),
        ),
        (
            vec![plain(), policy(json!({"from": [{"podSelector": {}}]}))],
            Code::ControlPlaneUnreachable,
            Some("only to pods"),
        ),
        (
            vec![plain(), policy(json!({"ports": [{"port": 9000, "endPort": 9999}]}))],
            Code::ConnectTimeout,
            None,
        ),
        (vec![plain(), policy(json!({"ports": [{"port": "https"}]}))], Code::ConnectTimeout, None),
        (vec![meshed], Code::ConnectionClosed, Some("istio-proxy intercepts port 9443")),
        (
            vec![owned("hook-0", "agent"), owned("hook-1", "hook")],
            Code::PathNotFound,
            Some("catches another workload"),
        ),
    ];
    for (objects, code, words) in cases {
        let evidence = assessed(&snapshot(2, &objects), &[fails(code), works()], None)
            .findings
            .remove(0)
            .evidence;
        match words {
            Some(words) => assert!(evidence[0].contains(words), "{evidence:?}"),
            None => assert!(evidence[0].starts_with("Other replicas work"), "{evidence:?}"),
        }
    }
}

#[test]
fn a_bundle_that_one_replica_satisfies_is_left_alone() {
    let mut good = works();
    good.details.verified =
        Some(Arc::new(Verified { leaf: certificate(-1, 90), issuers: Vec::new() }));
    let fix = |other| {
        assessed(&snapshot(2, &[]), &[fails(Code::CertUntrusted), other], None)
            .findings
            .remove(0)
            .fix
            .to_string()
    };
    assert!(fix(good).starts_with("Restart the pod"));
    assert!(fix(fails(Code::CertUntrusted)).contains("put it into the caBundle"));
}

#[test]
fn the_firewall_rule_is_the_providers_and_names_the_pods_port() {
    for (provider, rule) in [
        (Provider::Gke, "--allow tcp:9443"),
        (Provider::Eks, "--port 9443"),
        (Provider::Aks, "-port-ranges 9443"),
    ] {
        let mut snapshot = snapshot(1, &[]);
        snapshot.provider = Some(provider);
        let fix = assessed(&snapshot, &[probe_with_ping(allowed(), dropped_ping())], None)
            .findings
            .remove(0)
            .fix
            .to_string();
        assert!(
            fix.contains(rule) && fix.contains("10250") && fix.contains("hostNetwork"),
            "{fix}"
        );
    }
}

#[test]
fn warns_only_near_the_end_of_a_lifetime_or_a_timeout() {
    let warnings = |leaf, ca, answer_ms| {
        let mut probe = works();
        probe.details.verified = Some(Arc::new(Verified { leaf, issuers: vec![ca] }));
        probe.details.timings.answer = Some(Duration::from_millis(answer_ms));
        outline(&assessed(&snapshot(1, &[]), &[probe], None))
    };
    let long = || certificate(-3600, 31);
    assert_eq!(warnings(certificate(-2, 5), long(), 7999), (Status::Healthy, vec![]));
    assert_eq!(warnings(certificate(-360, 5), long(), 1).1, [Code::CertExpiring]);
    assert_eq!(warnings(long(), certificate(-3600, 29), 1).1, [Code::CertExpiring]);
    assert_eq!(warnings(long(), long(), 8000), (Status::Healthy, vec![Code::LatencyNearTimeout]));
}

#[test]
fn real_calls_give_a_finding_when_they_fail_or_are_slow() {
    let with =
        |counts| outline(&assessed(&snapshot(1, &[]), &[works()], Some(fixture::counted(counts))));
    let failed = |failed| CallCounts { failed, allowed: 50.0, ..CallCounts::default() };
    assert_eq!(with(failed(1.0)), (Status::Healthy, vec![Code::RealCallsFailing]));
    assert_eq!(with(failed(3.0)), (Status::Degraded, vec![Code::RealCallsFailing]));
    // The timeout is 10 s. Of 100 calls, 80 are quick, and the others lie in the bucket from 2.5 to 10 s.
    let slow = |each: f64| {
        let buckets = vec![(0.1, 80.0), (2.5, 80.0), (10.0, 100.0), (f64::INFINITY, 100.0)];
        let latency = Latency { seconds: 80.0 * 0.05 + 20.0 * each, buckets };
        CallCounts { allowed: 100.0, latency, ..CallCounts::default() }
    };
    assert_eq!(with(slow(8.5)), (Status::Healthy, vec![Code::LatencyNearTimeout]));
    assert_eq!(with(slow(7.5)), (Status::Healthy, vec![]));
}

fn fix_of(snapshot: &Snapshot, probe: Observation) -> (Code, String) {
    let finding = assessed(snapshot, &[probe], None).findings.remove(0);
    (finding.code, finding.fix.to_string())
}

fn policy(ingress: Value) -> Value {
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "lock"}, "spec": {"ingress": [ingress]}})
}

#[test]
fn a_cloud_firewall_is_named_only_if_nothing_else_explains_dropped_packets() {
    let agent = Pod {
        id: ObjectRef::new("kube-system", "agent"),
        labels: fixture::labels("k8s-app=konnectivity-agent"),
        ready: true,
        ..Default::default()
    };
    let agents = || Tunnel::Konnectivity(vec![Arc::new(agent.clone())]);
    let from = |peer: Value| vec![policy(json!({"from": [peer]}))];
    let from_agents = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}},
        "podSelector": {"matchLabels": {"k8s-app": "konnectivity-agent"}},
    });
    let refused = Ping::Failed(Problem::fault(Code::ConnectionRefused, "It is refused."));
    for (tunnel, policies, ping, words) in [
        (Tunnel::None, vec![], dropped_ping(), "gcloud compute"),
        (Tunnel::None, vec![], refused, "Let the control plane reach"),
        (Tunnel::Unknown, vec![], dropped_ping(), "Let the control plane reach"),
        (Tunnel::K3s, vec![], dropped_ping(), "the tunnel of k3s"),
        (
            Tunnel::None,
            vec![policy(json!({"ports": [{"port": 80}]}))],
            dropped_ping(),
            "NetworkPolicy lock that allows TCP port 9443",
        ),
        (agents(), vec![], dropped_ping(), "Ready: 1 of 1 konnectivity agent"),
        (agents(), from(from_agents), dropped_ping(), "No cloud firewall rule"),
        (
            agents(),
            from(json!({"podSelector": {}})),
            dropped_ping(),
            "from the konnectivity-agent pods",
        ),
    ] {
        let objects = [&[fixture::pod("hook-0", &json!({}))], &policies[..]].concat();
        let snapshot = Snapshot { provider: Some(Provider::Gke), tunnel, ..snapshot(1, &objects) };
        let (_, fix) = fix_of(&snapshot, probe_with_ping(allowed(), ping));
        assert!(
            fix.contains(words) && fix.contains("gcloud") == words.contains("gcloud"),
            "{words}: {fix}"
        );
    }
}

#[test]
fn a_tunnel_that_carries_a_port_forward_is_not_blamed() {
    let ping = Ping::Failed(Problem::fault(Code::TunnelUnavailable, "It answers 502."));
    let code_with = |port_forward| {
        let routes = Routes::ThroughApiServer { port_forward, ping: ping.clone(), review: None };
        fix_of(&snapshot(1, &[]), fixture::probe(routes)).0
    };
    assert_eq!(code_with(PortForwardResult::NothingListens), Code::ConnectionRefused);
    assert_eq!(
        code_with(PortForwardResult::Verified { answers: true }),
        Code::ControlPlaneUnreachable
    );
    assert_eq!(code_with(PortForwardResult::Stalled), Code::TunnelUnavailable);
}

#[test]
fn a_new_pod_that_refuses_may_still_be_starting() {
    let says_so = |seconds: i64| {
        let since = NOW - SignedDuration::from_secs(seconds);
        let status = json!({"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": since}]});
        let pod = fixture::pod("hook-0", &json!({"status": status}));
        fix_of(&snapshot(1, &[pod]), fails(Code::ConnectionRefused))
            .1
            .contains("it has no readinessProbe")
    };
    assert_eq!([says_so(5), says_so(600)], [true, false]);
}

#[test]
fn a_wrong_certificate_names_the_secret_that_the_pod_mounts() {
    let volumes = json!([{"secret": {"secretName": "login"}}, {"projected": {"sources": [{"secret": {"name": "hook-tls"}}]}}]);
    let pod = fixture::pod("hook-0", &json!({"spec": {"volumes": volumes}}));
    let mut probe = fails(Code::CertExpired);
    probe.details.refused_certificate = Some(Box::new(certificate(-90, -1)));
    let (_, fix) = fix_of(&snapshot(1, &[pod]), probe);
    assert!(fix.contains("Secret a/hook-tls") && !fix.contains("login"), "{fix}");
}

#[test]
fn a_nodes_certificate_on_10250_is_the_kubelets() {
    let mut slice = fixture::slice("https", &["10.0.0.1"]);
    slice["ports"][0]["port"] = 10250.into();
    slice["endpoints"][0]["nodeName"] = "node-1".into();
    let snapshot = fixture::installed(&json!({}), &[fixture::service(&json!({})), slice]);
    let evidence = |name: &str| {
        let mut probe = fails(Code::CertNameMismatch);
        probe.details.refused_certificate =
            Some(Box::new(CertInfo { names: vec![name.into()], ..certificate(-1, 90) }));
        assessed(&snapshot, &[probe], None).findings.remove(0).evidence.join(" ")
    };
    assert!(evidence("node-1").starts_with("The kubelet answers"));
    assert_eq!(evidence("hook.b.svc"), "");
}

#[test]
fn services_that_are_all_cut_off_point_at_the_tunnel() {
    let snapshot = snapshot(1, &[]);
    let behind = |name: &str, ping| {
        let entry = assessed(&snapshot, &[probe_with_ping(allowed(), ping)], None);
        Arc::new(WebhookReport { webhook: fixture::webhook(name, &json!({})), ..entry })
    };
    let cut_off = |name| behind(name, dropped_ping());
    let blames_tunnel = |webhooks| {
        let report = report(&snapshot, webhooks, None, &Filter::default(), NOW, |_| ());
        report.webhooks[0].findings[0].evidence.join(" ").contains("konnectivity")
    };
    assert!(blames_tunnel(vec![cut_off("a"), cut_off("b")]));
    assert!(!blames_tunnel(vec![cut_off("a"), cut_off("a")]));
    assert!(!blames_tunnel(vec![cut_off("a"), cut_off("b"), behind("c", Ping::Reached)]));
}
