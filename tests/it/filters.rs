//! `-n` and `--resource`, which choose the webhooks, and `--ignore-code`, which drops findings.

use crate::harness::{Verdict::*, *};

fn configurations(report: &Value) -> Vec<&str> {
    let webhooks = report["webhooks"].as_array().unwrap().iter();
    webhooks.map(|webhook| webhook["configuration"].as_str().unwrap()).collect()
}

fn in_namespaces(names: &[&str]) -> Value {
    let named = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": names});
    json!({"namespaceSelector": {"matchLabels": null, "matchExpressions": [named]}})
}

#[test]
fn a_namespace_and_a_resource_choose_the_webhooks_as_the_gate_does() {
    with_cluster(|cluster| {
        let shop = Hook::new("shop").answer(|_| Reply::text(404, "")).install(cluster);
        let apps = json!({"rules": rules("UPDATE", "apps", "deployments")});
        let _apps = Hook::new("apps").webhook(apps).webhook(in_namespaces(&["shop", "apps"]));
        let _apps = _apps.install(cluster);
        let _other = Hook::new("other").install(cluster);

        assert_eq!(configurations(&cluster.check(&["--resource", "deployments"])), ["apps"]);
        assert_eq!(shop.replicas[0].server.connections(), 0);

        let serve = cluster.serve(&[]);
        for (query, expected) in [
            ("namespace=shop", ["apps", "shop"].as_slice()),
            ("namespace=other", &["other"]),
            ("resource=ConfigMap", &["other", "shop"]),
            ("namespace=shop&resource=deployments.apps", &["apps"]),
            ("namespace=shop&resource=deployments.v1.apps", &["apps"]),
            ("namespace=shop&resource=configmaps", &["shop"]),
            ("namespace=shop&resource=widgets.example.com", &[]),
            ("namespace=shop&resource=widgets.v3io.io", &[]),
            ("namespace=typo", &[]),
        ] {
            let flags: Vec<_> = query.split('&').map(|pair| format!("--{pair}")).collect();
            let report = cluster.check(&flags.iter().map(String::as_str).collect::<Vec<_>>());
            assert_eq!(configurations(&report), expected, "{query}");
            assert_eq!(report["gate"], serve.get(&format!("/gate?{query}")).json()["gate"]);
            assert_eq!(report["context"], "admin");
        }

        let text = cluster.admitwatch(&["check", "-n", "typo"]).run().expect_status(0).stdout;
        assert!(text.contains("Namespace typo does not exist"), "{text}");
        assert!(text.contains("leaves out 3 webhooks that cannot match a write in typo"), "{text}");
        let row = cluster.admitwatch(&["check", "--all-contexts", "-n", "typo"]).run().stdout;
        assert!(
            row.starts_with("! admin") && row.contains("Namespace typo does not exist"),
            "{row}"
        );
        crate::conversion::install_crd(cluster, &shop);
        for (flags, words) in [
            (["--resource", "deploy"].as_slice(), "No resource is named deploy"),
            (&["--resource", "deploy.v1.apps"], "No resource is named deploy"),
            (&["--resource", "deployments.v2.apps"], "No resource is named deployments"),
            (&["--resource", "deployments.apps.v1beta1"], "No resource is named deployments"),
            (&["--resource", "wd.v1.example.com"], "No resource is named wd"),
            (&["--resource", "wg.v1.example.com"], "its group has widgets"),
            (&["--resource", "ing.networking.k8s.io"], "No resource is named ing"),
            (&["--resource", "pods/exce"], "No resource is named pods/exce"),
            (&["--resource", "widgets.example.com/mine"], "No resource is named widgets/mine"),
            (&["--resource", "wg.example.com"], "its group has widgets"),
            (&["shop", "-n", "shop-system"], "-n is the namespace of the write"),
            (&["--resource", "pods,secrets"], "expected a resource"),
            (&["-n", ""], "--namespace: expected a namespace's name"),
            (&["--resource", "pods", "-f", "-"], "cannot be used with"),
        ] {
            let run = cluster.admitwatch(&["check"]).args(flags).run().expect_status(2);
            assert!(run.stdout.is_empty() && run.stderr.contains(words), "{run}");
        }
    });
}

#[test]
fn a_resource_that_is_yet_to_come_may_have_a_version_before_its_group() {
    with_cluster(|cluster| {
        let _hooks = [("plain", "example.com"), ("like-a-version", "v1.example.com")].map(
            |(name, group)| {
                Hook::new(name)
                    .webhook(json!({"rules": rules("CREATE", group, "widgets")}))
                    .install(cluster)
            },
        );
        let chosen_by = |resource| cluster.check(&["--resource", resource]);
        assert_eq!(configurations(&chosen_by("widgets.example.com")), ["plain"]);
        assert_eq!(
            configurations(&chosen_by("widgets.v1.example.com")),
            ["like-a-version", "plain"]
        );
    });
}

#[test]
fn a_test_write_keeps_clear_of_the_webhooks_that_are_left_out() {
    with_cluster(|cluster| {
        let of_default = Hook::new("aside").webhook(in_namespaces(&["default"])).mutating();
        let of_config_maps = Hook::new("maps").webhook(in_namespaces(&["shop"])).mutating();
        let mut wide = rules("CREATE", "", "configmaps");
        wide[0]["resources"] = json!(["configmaps", "serviceaccounts"]);
        let wide = Hook::new("shop").webhook(json!({"rules": wide}));
        let wide = wide.webhook(in_namespaces(&["default", "shop", "kube-system", "kube-public"]));
        let stored = |kind| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}});
        let _wide = wide.install_after(cluster, &[stored("ConfigMap"), stored("ServiceAccount")]);
        let mut in_default = stored("ConfigMap");
        in_default["metadata"]["namespace"] = json!("default");
        cluster.create(&in_default);
        let [of_default, of_config_maps] = [of_default, of_config_maps].map(|h| h.install(cluster));

        let report = cluster.check(&["--resource", "serviceaccounts"]);
        assert_eq!(webhook(&report, "shop")["confirmedBy"], "test-write");
        assert!(of_config_maps.calls().is_empty() && of_default.calls().is_empty());
        let report = cluster.check(&["-n", "shop"]);
        assert_eq!(webhook(&report, "shop")["confirmedBy"], "test-write");
        assert!(of_default.calls().is_empty());
    });
}

#[test]
fn an_ignored_code_is_dropped_everywhere_and_changes_no_status() {
    with_cluster(|cluster| {
        let expiring = |ca: &Cert, host: &str| {
            let mut params = leaf_params(&[host]);
            (params.not_before, params.not_after) = (days(-360), days(5));
            ca.sign(params)
        };
        let _expiring = Hook::new("expiring").cert(expiring).install(cluster);
        let _unknown = Hook::new("unknown").answer(|_| Reply::text(400, "who?")).install(cluster);
        let _gone = Hook::new("gone").without_service().install(cluster);
        let _bypassed = Hook::new("bypassed").without_service().install(cluster);
        let broken = cluster.check(&["bypassed"]);
        let patch = webhook(&broken, "bypassed")["findings"][0]["wayOut"]["patch"].as_str();
        cluster.program("sh", &["-c", patch.unwrap()]).run().expect_status(0);
        let dropped = ["cert-expiring", "single-point-of-failure", "bypass-active"];
        let flag =
            format!("--ignore-code=probe-inconclusive,service-missing,{}", dropped.join(","));
        let flag = flag.as_str();
        let serves = [cluster.serve(&[]), cluster.serve(&[flag])];
        let outputs = |flags: &[&str], serve: &Serve| {
            let check = |format| cluster.admitwatch(&["check", "-v", "-o", format]).args(flags);
            let printed = ["text", "json"].map(|form| check(form).run().expect_status(1).stdout);
            let served = ["/", "/report", "/metrics"].map(|path| serve.get(path).text());
            printed.into_iter().chain(served).collect::<Vec<_>>()
        };
        for (all, fewer) in outputs(&[], &serves[0]).iter().zip(outputs(&[flag], &serves[1])) {
            assert!(dropped.iter().all(|code| all.contains(code)), "{all}");
            assert!(!dropped.iter().any(|code| fewer.contains(code)), "{fewer}");
            assert!(fewer.contains("service-missing"), "{fewer}");
        }

        let report = cluster.check(&[flag]);
        Failing("service-missing").expect(&report, "gone");
        let unknown = webhook(&report, "unknown");
        assert!(unknown["status"] == "unknown" && codes(unknown).is_empty(), "{unknown:#}");
        assert_eq!(report["bypasses"], json!([]));
        assert!(report["notes"].to_string().contains("cannot drop an error"), "{report:#}");

        for (name, flags, gate) in [
            ("expiring", &[][..], "closed"),
            ("expiring", &[flag], "open"),
            ("unknown", &[flag], "closed"),
        ] {
            assert_eq!(cluster.check(&[&[name, "--strict"], flags].concat())["gate"], gate);
        }
        let strict_gate = |serve: &Serve| serve.get("/gate?webhook=expiring&strict=true").status;
        assert_eq!([&serves[0], &serves[1]].map(strict_gate), [503, 200]);
    });
}

#[test]
fn preflight_drops_a_code_where_it_is_a_warning_and_keeps_it_where_it_blocks() {
    with_cluster(|cluster| {
        let _open = Hook::new("open").without_service().fail_open().install(cluster);
        let _closed = Hook::new("closed").without_service().install(cluster);
        let preflight = |namespace: &str, flags: &[&str], status| {
            let program = cluster.admitwatch(&["preflight", "-f-", "-ojson", "-n", namespace]);
            let manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
            program.args(flags).stdin(manifest).run().expect_status(status).json()
        };
        let flag = "--ignore-code=service-missing";
        assert_eq!(codes(&preflight("open", &[], 0)["objects"][0]), ["service-missing"]);
        let quiet = preflight("open", &[flag], 0);
        assert!(!quiet.to_string().contains("service-missing"), "{quiet:#}");
        assert!(quiet["reason"].as_str().unwrap().contains("0 warnings"), "{quiet:#}");
        preflight("open", &["--strict"], 1);
        preflight("open", &[flag, "--strict"], 0);
        assert_eq!(codes(&preflight("closed", &[flag], 1)["objects"][0]), ["service-missing"]);
    });
}

#[test]
fn an_unknown_code_is_a_usage_error() {
    for command in [["check"].as_slice(), &["serve"], &["preflight", "-f-"]] {
        let run = admitwatch(command).args(["--ignore-code", "expiring"]).run().expect_status(2);
        assert!(run.stderr.contains("no finding has this code"), "{run}");
        assert!(run.stderr.contains("cert-expiring"), "{run}");
    }
}
