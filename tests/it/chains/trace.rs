//! What `trace` shows, and how it checks itself.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

const PASSWORD: &str = "c0rrect<horse>&\"battery\"";

#[test]
fn each_webhook_has_its_step_from_a_laptop_too() {
    with_chains(Options::default(), |chains| {
        let wants = |label: &str| json!({"objectSelector": {"matchLabels": {label: "on"}}});
        chains.mutating("shop-a", json!({}), adds("/metadata/labels/mesh", json!("on")));
        chains.mutating("shop-b", wants("mesh"), |pod| {
            with(injects(mesh())(pod), json!({"warnings": ["old \u{1b}[2J mesh"]}))
        });
        chains.mutating("shop-c", wants("vault"), allow);
        chains.mutating("shop-d", json!({"failurePolicy": "Ignore"}), down);
        chains.mutating("shop-e", on("CREATE", "", "secrets"), allow);
        let has_identity = "has(object.metadata.uid) && has(object.metadata.creationTimestamp)";
        chains.validating(
            "shop-v",
            json!({"matchConditions": [{"name": "stored", "expression": has_identity}]}),
            allow,
        );
        chains.mutating("closed-a", json!({"clientConfig": {"service": {"port": 444}}}), allow);
        chains.validating("closed-v", json!({}), allow);
        chains.settle();
        let deployment = workload("Deployment", "shop", "web", json!({}));
        let expected = ["shop-a patched", "shop-b patched", "shop-d failed-open", "shop-v allowed"];

        let trace = chains.trace(&deployment);
        assert_eq!(
            (text(&trace["kind"]), steps(&trace)),
            ("Pod", expected.map(String::from).into())
        );
        assert_eq!(
            json!([trace["matchesApiServer"], codes(&trace)]),
            json!([true, ["http-error"]])
        );
        assert_eq!(
            chains.reviews("shop-b")[0]["userInfo"]["username"],
            "system:serviceaccount:default:tracer"
        );
        assert!(chains.reviews("shop-c").is_empty());

        let shown = chains.run_on("trace", &deployment, &[]).expect_status(0).stdout;
        for words in [
            "+ metadata.labels.mesh:",
            "+ spec.containers[mesh]:",
            "its objectSelector wants vault=on",
            r"warning: old \u{1b}[2J mesh",
            "in the name of system:serviceaccount:default:tracer",
        ] {
            assert!(shown.contains(words), "no {words} in {shown}");
        }
        assert!(!shown.contains("shop-e") && !shown.contains("terminationMessagePath"), "{shown}");

        let closed = chains.trace(&pod("closed", json!({})));
        assert_eq!(steps(&closed), ["closed-a failed", "closed-v not-reached"]);
        assert_eq!(codes(&closed), ["service-port-missing"]);

        let reviews = chains.reviews("shop-a").len();
        let spared = last_trace(chains.run_on(
            "trace",
            &pod("shop", json!({})),
            &["-o", "json", "--handshake-only", "shop-a"],
        ));
        assert_eq!((text(&spared["result"]), &*steps(&spared)[0]), ("unknown", "shop-a untried"));
        assert_eq!(chains.reviews("shop-a").len(), reviews);

        let owner = chains.cluster.create(&with(deployment, json!({"kind": "ReplicaSet"})));
        let owners = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": owner["metadata"]["uid"], "controller": true}]);
        chains.cluster.create(&with(
            pod("shop", json!({})),
            json!({"metadata": {"ownerReferences": owners}}),
        ));
        chains.cluster.create(&with(pod("shop", json!({})), json!({"metadata": {"name": "bare"}})));
        become_laptop();
        for name in ["rs/web", "pod/web", "pods/bare"] {
            let trace =
                last_trace(chains.admitwatch(&["trace", name, "-n", "shop", "-o", "json"]).run());
            assert_eq!(steps(&trace), expected, "{name}");
        }
        for (name, error) in [
            ("pod/gone", "there is no Pod named gone in namespace shop"),
            ("pot/web", "no kind named pot"),
        ] {
            let run = chains.admitwatch(&["trace", name, "-n", "shop"]).run().expect_status(2);
            assert!(run.stderr.contains(error), "{run}");
        }
        chains.expect_nothing_stored();
    });
}

#[test]
fn what_the_steps_do_not_explain_is_shown_with_its_likely_cause() {
    let flags = [
        "--enable-admission-plugins=AlwaysPullImages",
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ];
    with_chains(
        Options { api_server_flags: flags.map(String::from).into(), ..Options::default() },
        |chains| {
            let for_maps = || on("CREATE", "", "configmaps");
            let calls = AtomicUsize::new(0);
            chains.mutating("random-a", for_maps(), move |map| {
                let id = calls.fetch_add(1, Ordering::Relaxed).to_string();
                adds("/data", json!({"id": id, format!("key-{id}"): "a"}))(map)
            });
            chains.mutating("typo-a", for_maps(), adds("/imutable", json!(true)));
            chains.namespace("policy");
            let policy = |kind, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1beta1", "kind": kind, "metadata": {"name": "owner"}, "spec": spec});
            let mutation = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": "[JSONPatch{op: 'add', path: '/metadata/labels/owner', value: 'a'}]"}});
            let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "policy"}});
            chains.cluster.create(&policy("MutatingAdmissionPolicy", json!({
            "matchConstraints": {"resourceRules": rules("CREATE", "", "configmaps"), "namespaceSelector": selector},
            "reinvocationPolicy": "Never", "mutations": [mutation],
        })));
            chains
                .cluster
                .create(&policy("MutatingAdmissionPolicyBinding", json!({"policyName": "owner"})));
            let map = |namespace| object("v1", "ConfigMap", namespace, json!({}));
            wait_until("the policy is in force", || {
                chains
                    .cluster
                    .api
                    .post("/api/v1/namespaces/policy/configmaps?dryRun=All", &map("policy"))
                    .text()
                    .contains("owner")
            });
            chains.settle();

            assert_eq!(chains.trace(&map("random"))["matchesApiServer"], true);
            for (object, path, cause) in [
                (
                    pod("random", json!({})),
                    "spec.containers[web].imagePullPolicy",
                    "plugin AlwaysPullImages",
                ),
                (map("policy"), "metadata.labels.owner", "MutatingAdmissionPolicy owner"),
                (map("typo"), "imutable", "the API server itself"),
            ] {
                let trace = chains.trace(&object);
                assert_eq!(
                    json!([trace["matchesApiServer"], trace["unexplained"][0]["path"]]),
                    json!([false, path])
                );
                assert!(text(&trace["possibleCauses"][0]).contains(cause), "{trace:#}");
            }
            assert_eq!(named_by(&chains.trace(&map("typo")), "mutation-overwritten"), ["typo-a"]);
        },
    );
}

#[test]
fn only_a_value_that_somebody_set_counts_as_overwritten() {
    with_chains(Options::default(), |chains| {
        chains.mutating(
            "shop-a",
            json!({}),
            adds("/spec/containers/0/imagePullPolicy", json!("Always")),
        );
        chains.mutating("shop-b", json!({}), removes("/spec/nodeSelector"));
        chains.mutating("rivals-a", json!({}), adds("/spec/schedulerName", json!("first")));
        chains.mutating("rivals-b", json!({}), adds("/spec/schedulerName", json!("second")));
        chains.settle();
        let overwriters = |namespace, spec| {
            named_by(
                &chains.trace(&workload("Deployment", namespace, "web", spec)),
                "mutation-overwritten",
            )
        };
        assert_eq!(overwriters("shop", json!({})), [""; 0]);
        assert_eq!(overwriters("rivals", json!({})), ["rivals-b"]);
        let web = container("web", json!({"imagePullPolicy": "IfNotPresent"}));
        assert_eq!(
            overwriters("shop", json!({"containers": [web], "nodeSelector": {"disk": "ssd"}})),
            ["shop-a", "shop-b"]
        );

        chains.cluster.create(&workload(
            "Deployment",
            "shop",
            "web",
            json!({"nodeSelector": {"disk": "ssd"}}),
        ));
        let of_stored = last_trace(
            chains.admitwatch(&["trace", "deployment/web", "-n", "shop", "-o", "json"]).run(),
        );
        assert_eq!(named_by(&of_stored, "mutation-overwritten"), ["shop-b"]);
    });
}

#[test]
fn no_command_shows_a_secrets_value() {
    with_chains(Options::default(), |chains| {
        let secret = |namespace| {
            object("v1", "Secret", namespace, json!({"stringData": {"password": PASSWORD}}))
        };
        let echo = || {
            format!(
                "{} or {}",
                json!(PASSWORD).to_string().replace('<', "\\u003c"),
                base64(PASSWORD)
            )
        };
        let on_secrets = |operation| on(operation, "", "secrets");
        chains.mutating("stored-a", on_secrets("*"), move |_| {
            let operations = json!([
                {"op": "add", "path": "/data", "value": {"made": base64("made-by-the-webhook")}},
                {"op": "add", "path": "/metadata/annotations", "value": {"copy": PASSWORD}},
            ]);
            with(patch(operations), json!({"warnings": [echo(), "made-by-the-webhook"]}))
        });
        let calls = AtomicUsize::new(0);
        chains.mutating("random-a", on_secrets("*"), move |secret| {
            let value =
                format!("{}-made-by", calls.fetch_add(1, Ordering::Relaxed).to_string().repeat(9));
            adds("/stringData", json!({"new": value}))(secret)
        });
        chains.validating("random-v", on_secrets("*"), |secret| {
            deny_if(true, &secret["data"].to_string())
        });
        chains.namespace("denied");
        chains.cluster.create(&secret("denied"));
        chains.validating("denied-v", on_secrets("*"), move |_| deny_if(true, &echo()));
        chains.settle();

        for command in ["trace", "preflight"] {
            let shown = chains.run_on(command, &secret("random"), &[]).expect_status(1).stdout;
            let calls = chains
                .server
                .calls()
                .into_iter()
                .map(|call| call.request()["object"]["data"]["new"].take());
            let values: Vec<_> = calls.filter(Value::is_string).collect();
            assert!(
                !values.is_empty() && !values.iter().any(|value| shown.contains(&text(value)[..8])),
                "{shown}"
            );
        }
        let mut runs = Vec::new();
        for format in ["text", "json"] {
            for command in ["trace", "preflight"] {
                runs.extend(
                    ["stored", "denied"].map(|namespace| {
                        chains.run_on(command, &secret(namespace), &["-o", format])
                    }),
                );
            }
            runs.push(
                chains.admitwatch(&["trace", "secret/web", "-n", "denied", "-o", format]).run(),
            );
            runs.push(chains.admitwatch(&["missed", "--resource", "secrets", "-o", format]).run());
        }
        for run in runs {
            let shown = run.to_string();
            assert!(shown.contains("stored-a") || shown.contains("[redacted]"), "{run}");
            for part in [
                "c0rrect",
                "horse",
                "battery",
                &base64(PASSWORD)[..12],
                "made-by",
                &base64("made-by-the-webhook")[..12],
            ] {
                assert!(!shown.contains(part), "{part} in {run}");
            }
        }
        let reviews = chains.reviews("denied-v").len();
        let run = chains.admitwatch(&["missed", "denied-v"]).run().expect_status(2);
        assert!(
            run.stdout.contains("Secrets were left out")
                && chains.reviews("denied-v").len() == reviews,
            "{run}"
        );
    });
}
