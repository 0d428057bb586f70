//! The verdict on each aggregated API agrees with a real request to it.

use super::{api_service, check, explain, named};
use crate::harness::*;

/// Like a real one, it serves only the callers that the API server vouches for.
fn serve_discovery(call: &Call) -> Reply {
    let list = json!({"kind": "APIResourceList", "apiVersion": "v1", "resources": []});
    match (call.headers.get("x-remote-user"), call.path().starts_with("/apis/")) {
        (None, _) => Reply::json(
            401,
            &json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "Unauthorized", "code": 401}),
        ),
        (Some(_), true) => Reply::json(200, &list),
        (Some(_), false) => Reply::text(404, "not found"),
    }
}

#[test]
fn each_has_its_broken_link_named_and_closes_only_a_strict_gate() {
    with_cluster(|cluster| {
        let server = |name| Hook::new(name).answer(serve_discovery);
        let by_stranger = |_: &Cert, host: &str| Cert::ca("stranger").issue(&[host]);
        let cases = [
            (server("sound"), json!({}), Verdict::Healthy),
            (
                server("unverified").cert(by_stranger),
                json!({"caBundle": null, "insecureSkipTLSVerify": true}),
                Verdict::Healthy,
            ),
            (server("untrusted").cert(by_stranger), json!({}), Verdict::Failing("cert-untrusted")),
            (
                server("port"),
                json!({"service": {"port": 444}}),
                Verdict::Failing("service-port-missing"),
            ),
            (
                server("unready").pods([Pod::default().not_ready()]),
                json!({}),
                Verdict::Failing("endpoints-not-ready"),
            ),
            (
                server("closed").pods([Pod::default().not_listening()]),
                json!({}),
                Verdict::Failing("connection-refused"),
            ),
            (
                server("refusing").answer(|_| Reply::text(403, "no")),
                json!({}),
                Verdict::Failing("aggregated-api-unavailable"),
            ),
        ];
        let staged = side_by_side(cases, |(hook, spec, verdict)| {
            let hook = hook.install_backend(cluster);
            let api = cluster.create(&api_service(&hook, spec));
            wait_until("the API server has checked it", || {
                cluster.get(&api)["status"]["conditions"][0].is_object()
            });
            (hook, verdict)
        });
        let works = |name: &str| cluster.api.is_ok(&format!("/apis/{name}.example.com/v1"));
        wait_until("the sound ones are served", || works("sound") && works("unverified"));

        for via in ["--via=direct", "--via=api-server"] {
            let report = cluster.check(&[via]);
            assert_eq!(
                [&report["gate"], &report["webhooks"], &report["causes"]],
                [&json!("open"), &json!([]), &json!([])]
            );
            for (hook, verdict) in &staged {
                let entry = named(&report, "apiServices", &format!("v1.{}.example.com", hook.name));
                assert!(verdict.describes(entry), "{} {via}: {entry:#}", hook.name);
                assert_eq!(works(&hook.name), matches!(verdict, Verdict::Healthy), "{}", hook.name);
            }
        }
        assert!(staged.iter().flat_map(|(hook, _)| hook.calls()).all(|call| call.method == "GET"));
        assert_eq!(check(cluster, &["--strict", "v1.sound.example.com"])["gate"], "open");
        assert_eq!(check(cluster, &["--resource=things.closed.example.com"])["gate"], "closed");
        // Without a port-forward nobody sees the certificate, and the condition does not vouch for it.
        let reader = cluster.account("reader", &[json!({"apiGroups": ["*"], "resources": ["services", "endpointslices", "pods", "namespaces", "apiservices", "customresourcedefinitions", "mutatingwebhookconfigurations", "validatingwebhookconfigurations"], "verbs": ["get", "list"]})]);
        let unseen = cluster.check(&["--via=api-server", "--kubeconfig", &reader.kubeconfig]);
        let statuses = ["sound", "unverified"].map(|name| {
            &named(&unseen, "apiServices", &format!("v1.{name}.example.com"))["status"]
        });
        assert_eq!(statuses, ["unknown", "healthy"], "{unseen:#}");
        let (_, of_sound) = explain(
            cluster,
            &["the server is currently unable to handle the request (get pods.sound.example.com)"],
        );
        assert!(
            of_sound["causes"].as_array().unwrap().iter().all(|cause| cause["basis"] != "cluster"),
            "{of_sound:#}"
        );
        let by_namespace = check(cluster, &["--strict", "port-system"]);
        assert_eq!(
            by_namespace["reason"],
            "APIService v1.port.example.com is failing (service-port-missing)."
        );

        let helms_error = "unable to retrieve the complete list of server APIs: closed.example.com/v1: stale GroupVersion discovery: closed.example.com/v1";
        for target in [helms_error, "apiservice/v1.closed.example.com"] {
            let (_, explained) = explain(cluster, &[target]);
            assert_eq!(explained["causes"][0]["code"], "connection-refused", "{explained:#}");
        }

        let serve = cluster.serve(&["--via=direct", "--interval=1s"]);
        let is_failing = r#"admitwatch_api_service_status{api_service="v1.port.example.com",status="failing"} 1"#;
        assert!(serve.get("/metrics").text().contains(is_failing));
        assert_eq!([serve.get("/gate").status, serve.get("/gate?strict=true").status], [200, 503]);
        let fault = finding(&by_namespace["apiServices"][0], "service-port-missing");
        cluster.paste_twice(&commands_of(fault));
        wait_until("the printed fix has worked", || {
            works("port") && !serve.get("/metrics").text().contains(is_failing)
        });
    });
}
