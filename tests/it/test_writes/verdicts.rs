//! What a test write decides, against what a real write then does.

use super::*;
use crate::{conversion, harness::Verdict::*};

fn write_like_stored(cluster: &Cluster, hook: &Staged) -> Written {
    let mut object = config_map("new");
    merge(&mut object, json!({"metadata": {"namespace": hook.name}}));
    cluster.try_create(&object)
}

#[test]
fn stored_objects_judge_the_handler() {
    with_cluster(|cluster| {
        let answering = |name: &str, answer: fn(&Call) -> Reply| Hook::new(name).answer(answer);
        let no_labels =
            json!([{"name": "team", "expression": "object.metadata.labels.team != 'infra'"}]);
        let add_label = |call: &Call| {
            let patch = base64(r#"[{"op": "add", "path": "/metadata/labels/a", "value": "b"}]"#);
            Reply::review(call, json!({"patchType": "JSONPatch", "patch": patch}))
        };
        let cases = [
            (Hook::new("works"), Healthy),
            (
                Hook::new("on-update").webhook(json!({"rules": rules("UPDATE", "", "configmaps")})),
                Healthy,
            ),
            (answering("panics", |call| denial(call, 500, PANIC)), Failing("handler-error")),
            (
                answering("panics-open", |call| denial(call, 500, PANIC)).fail_open(),
                Failing("handler-error"),
            ),
            (
                answering("raises", |call| denial(call, 500, "the database is down")),
                Failing("handler-error"),
            ),
            (
                answering("panics-on-real", |c| {
                    if is_stored(c) { denial(c, 500, PANIC) } else { Reply::allow(c) }
                }),
                Degraded("handler-error"),
            ),
            (
                answering("panics-on-made-up", |c| {
                    if is_stored(c) { Reply::allow(c) } else { denial(c, 500, PANIC) }
                }),
                Healthy,
            ),
            (
                answering("hangs-on-made-up", |c| {
                    if is_stored(c) { Reply::allow(c) } else { Reply::Hang }
                })
                .timeout(3),
                Healthy,
            ),
            (
                answering(
                    "slow-on-real",
                    |c| if is_stored(c) { Reply::Hang } else { Reply::allow(c) },
                )
                .timeout(3),
                Degraded("response-timeout"),
            ),
            (
                answering("unauthorized", |_| Reply::text(401, "the token is stale")),
                Failing("http-error"),
            ),
            (
                answering("knows-api-server", |c| {
                    if c.is_real() { Reply::allow(c) } else { Reply::text(401, "") }
                }),
                Healthy,
            ),
            (
                Hook::new("condition").webhook(json!({"matchConditions": no_labels})),
                Degraded("match-condition-failed"),
            ),
            (answering("patches", add_label).mutating().fail_open(), Degraded("response-invalid")),
        ];
        let staged = side_by_side(cases, |(hook, verdict)| (with_stored(cluster, hook), verdict));
        let denies = with_stored(
            cluster,
            answering("denies", |call| {
                denial(call, 403, &format!("{} has no owner", call.request()["name"]))
            }),
        );
        let picky = with_stored(
            cluster,
            answering("denies-one", |call| match call.request()["name"].as_str() {
                Some("second") => Reply::allow(call),
                _ => denial(call, 500, "too big"),
            }),
        );

        for via in ["direct", "api-server"] {
            let report = cluster.check(&["--via", via]);
            for (hook, verdict) in &staged {
                verdict.expect(&report, &hook.name);
                assert_eq!(
                    webhook(&report, &hook.name)["confirmedBy"],
                    "test-write",
                    "{}",
                    hook.name
                );
            }
            assert_eq!(webhook(&report, &denies.name)["status"], "healthy");
            assert_eq!(problems(webhook(&report, &denies.name)), ["denies-everything"]);
            Healthy.expect(&report, &picky.name);
            let said = |name| webhook(&report, name)["findings"][0].to_string();
            assert!(
                said("raises").contains("the database is down")
                    && said("raises").contains(" logs ")
            );
            assert!(said("unauthorized").contains("the token is stale"));
        }
        cluster.admitwatch(&["check", "panics-open"]).run().expect_status(1);
        for (hook, verdict) in &staged {
            assert_eq!(
                write_like_stored(cluster, hook).admitted(),
                matches!(verdict, Healthy),
                "{}",
                hook.name
            );
        }

        let report = cluster.check(&["--test-write=never", "panics", "unauthorized", "works"]);
        Unknown("handler-error").expect(&report, "panics");
        Unknown("http-error").expect(&report, "unauthorized");
        assert_eq!(webhook(&report, "works")["restsOn"], "It rests on a probe of 1 replica.");
    });
}

#[test]
fn without_any_probe_the_counters_tell_what_a_fail_open_call_did() {
    with_cluster(|cluster| {
        let dead = || Hook::new("dead").pods([Pod::default().not_listening()]).fail_open();
        let _hooks = [dead(), Hook::new("alive").fail_open(), Hook::new("closed")]
            .map(|hook| with_stored(cluster, hook));
        let _picky =
            Hook::new("picky").answer(|_| Reply::text(500, "")).fail_open().install(cluster);
        let may_write = rights(&["list", "create"], &["configmaps"]);
        let statuses = |name: &str, more: &[Value]| {
            let report =
                cluster.check(&["--kubeconfig", &cluster.account(name, &reader(more)).kubeconfig]);
            let statuses = ["dead", "alive", "closed", "picky"]
                .map(|name| webhook(&report, name)["status"].clone());
            (statuses, report["notes"].to_string())
        };
        let (with_metrics, _) = statuses("sees-metrics", &[may_write.clone(), may_read_metrics()]);
        assert_eq!(with_metrics, ["failing", "healthy", "healthy", "unknown"]);
        let (without_metrics, notes) = statuses("writes", &[may_write]);
        assert_eq!(without_metrics, ["unknown", "unknown", "healthy", "unknown"]);
        assert!(notes.contains("it fails open"), "{notes}");
        let (only_reading, notes) = statuses("reads", &[]);
        assert_eq!(only_reading, ["unknown"; 4]);
        assert!(notes.contains("this account may not create configmaps"), "{notes}");
    });
}

#[test]
fn weaker_signs_of_a_broken_handler_are_not_taken_for_health() {
    with_cluster(|cluster| {
        let fails_real_calls =
            |call: &Call| if call.is_real() { Reply::text(500, "") } else { Reply::allow(call) };
        let empty = Hook::new("empty").answer(fails_real_calls).install(cluster);
        let raises =
            |call: &Call| denial(call, 500, &format!("call {} failed", call.request()["uid"]));
        let _raises = with_stored(cluster, Hook::new("raises").answer(raises));
        let lacks_right = r#"pods is forbidden: User "system:serviceaccount:ci:deploy" cannot get resource "pods""#;
        let checks_caller = move |call: &Call| match is_stored(call) {
            true => denial(call, 403, lacks_right),
            false => Reply::allow(call),
        };
        let _checks_caller = with_stored(cluster, Hook::new("checks-caller").answer(checks_caller));

        let report = cluster.check(&["--via", "direct"]);
        Unknown("http-error").expect(&report, "empty");
        Healthy.expect(&report, "checks-caller");
        let may_write = rights(&["list", "create"], &["configmaps"]);
        let cannot_probe = cluster.account("cannot-probe", &reader(&[may_write])).kubeconfig;
        Failing("handler-error").expect(&cluster.check(&["--kubeconfig", &cannot_probe]), "raises");

        (0..10).for_each(|_| assert!(empty.write().call_failed()));
        let report = cluster.check(&["--via", "direct", "--test-write=never"]);
        Unknown("real-calls-failing").expect(&report, "empty");
    });
}

#[test]
fn serve_opens_no_gate_before_its_test_write() {
    with_cluster(|cluster| {
        let serve = cluster.serve(&["--via", "direct", "--interval", "1s", "--test-write=auto"]);
        let slow_panic = |call: &Call| match is_stored(call) {
            true => denial(call, 500, PANIC).after(std::time::Duration::from_secs(1)),
            false => Reply::allow(call),
        };
        let _hook = with_stored(cluster, Hook::new("new").answer(slow_panic));
        wait_until("the test write has failed", || {
            assert_ne!(serve.get("/gate?webhook=new.example.com").status, 200);
            serve.report().to_string().contains("handler-error")
        });
    });
}

#[test]
fn a_call_that_works_clears_no_certificate_and_no_other_replica() {
    with_cluster(|cluster| {
        let stale = with_stored(cluster, Hook::new("stale"));
        let mut half = with_stored(cluster, Hook::new("half"));
        assert!(stale.write().admitted() && half.write().admitted());
        stale.replicas[0].server.set_transport(&Cert::ca("other").issue(&[&stale.host]));
        half.add_replica(Pod::default().not_listening());
        wait_until("the new pod is an endpoint", || {
            webhook(&cluster.check(&["half"]), "half")["backends"][1].is_object()
        });
        assert!(stale.write().admitted(), "the API server has kept its connection");
        let report = cluster.check(&[]);
        Failing("cert-untrusted").expect(&report, "stale");
        Degraded("connection-refused").expect(&report, "half");
    });
}

#[test]
fn a_copy_is_cleaned_so_that_it_reaches_validating_webhooks() {
    with_cluster(|cluster| {
        let container = |name| json!({"name": name, "image": "app:1"});
        let pod = json!({"containers": [container("app"), container("sidecar")]});
        let object = |version, kind, spec| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "web"}, "spec": spec});
        let template =
            json!({"spec": {"restartPolicy": "Never", "containers": [container("app")]}});
        let cases = [
            ("pods", "", object("v1", "Pod", pod)),
            (
                "services",
                "",
                object("v1", "Service", json!({"type": "NodePort", "ports": [{"port": 80}]})),
            ),
            ("jobs", "batch", object("batch/v1", "Job", json!({"template": template}))),
        ];
        let _hooks = cases.map(|(plural, group, stored)| {
            Hook::new(plural)
                .webhook(json!({"rules": rules("CREATE", group, plural)}))
                .install_after(cluster, &[stored])
        });
        let inject = base64(
            json!([{"op": "add", "path": "/spec/containers/-", "value": container("sidecar")}])
                .to_string(),
        );
        let _injector = Hook::new("injector")
            .mutating()
            .answer(move |call| Reply::review(call, json!({"patchType": "JSONPatch", "patch": inject})))
            .webhook(json!({"rules": rules("CREATE", "", "pods"), "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "pods"}}}))
            .install(cluster);

        let report = cluster.check(&[]);
        for (name, kind) in [
            ("pods", "Pod pods"),
            ("services", "Service services"),
            ("jobs", "Job jobs"),
            ("injector", "Pod pods"),
        ] {
            let basis = webhook(&report, name)["restsOn"].to_string();
            assert!(basis.contains(&format!("(CREATE of a copy of {kind}/web)")), "{basis}");
        }
    });
}

#[test]
fn a_read_of_a_stored_object_judges_a_converter() {
    with_cluster(|cluster| {
        let fails = |call: &Call| {
            Reply::review(
                call,
                json!({"result": {"status": "Failure", "message": "unknown version"}}),
            )
        };
        let hook = Hook::new("widgets").answer(fails).install_backend(cluster);
        conversion::install_crd(cluster, &hook);
        let (name, widget) = ("widgets.example.com", conversion::widget("v1"));
        wait_until("the CRD is served", || cluster.api.is_ok("/apis/example.com/v1"));
        let can_read = || cluster.api.is_ok(&object_path(&conversion::widget("v2")));

        hook.set_answer(move |call| {
            match call.request()["objects"][0]["metadata"]["name"].as_str() {
                Some("one") => conversion::convert(call),
                _ => fails(call),
            }
        });
        wait_until("a widget is stored", || cluster.try_create(&widget).admitted());
        Unknown("probe-inconclusive").expect(&cluster.check(&["--test-write=never"]), name);
        Healthy.expect(&cluster.check(&[]), name);
        assert!(can_read());

        hook.set_answer(fails);
        let report = cluster.check(&[]);
        Failing("conversion-failed").expect(&report, name);
        assert!(!can_read() && report.to_string().contains("unknown version"));
    });
}
