//! Many faults at once: the causes are ranked, and the text fits a screen or two.

use crate::harness::*;

fn in_namespaces(names: &[&str]) -> Value {
    let requirement =
        json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": names});
    json!({"matchLabels": null, "matchExpressions": [requirement]})
}

fn on(group: &str, resource: &str) -> Value {
    json!({"rules": rules("CREATE", group, resource)})
}

#[test]
fn six_causes_are_ranked_by_what_they_block_and_fit_in_80_lines() {
    with_cluster(|cluster| {
        let workloads = json!([{
            "operations": ["CREATE"], "apiGroups": ["", "apps", "batch"], "apiVersions": ["v1"],
            "resources": ["cronjobs", "daemonsets", "deployments", "jobs", "pods", "statefulsets"],
        }]);
        let other_port = json!({"ports": [{"name": "https", "port": 8443}]});
        let hooks = [
            Hook::new("a-leftover").webhooks(8).without_service().webhook(on("db.example.com", "clusters")),
            Hook::new("b-open").fail_open().replicas(0).webhook(on("", "pods")),
            Hook::new("c-crashing").webhooks(2).pods([Pod::default().not_ready()]),
            Hook::new("d-port").service(other_port).webhook(on("networking.k8s.io", "ingresses")),
            Hook::new("e-path").answer(|_| Reply::text(404, "")).webhook(on("", "secrets")),
            Hook::new("f-policy")
                .webhooks(6)
                .pods([0, 1, 2].map(|_| Pod::default().not_listening()))
                .webhook(json!({"rules": workloads, "namespaceSelector": in_namespaces(&["f-policy", "c-crashing-system"])})),
            Hook::new("working").webhooks(12),
        ];
        let _hooks = hooks.map(|hook| hook.install(cluster));

        let report = cluster.check(&["--via", "direct"]);
        assert_eq!(report["webhooks"].as_array().unwrap().len(), 31);
        let causes = report["causes"].as_array().unwrap();
        let ranked: Vec<_> =
            causes.iter().map(|cause| cause["service"].as_str().unwrap()).collect();
        let names = ["f-policy", "c-crashing", "d-port", "e-path", "b-open", "a-leftover"];
        assert_eq!(ranked, names.map(|name| format!("{name}-system/webhook")));
        assert_eq!(
            causes[0]["blocks"],
            "pods, cronjobs.batch, daemonsets.apps, deployments.apps, jobs.batch, statefulsets.apps \
             in namespaces f-policy, c-crashing-system"
        );
        assert_eq!(causes[0]["webhooks"].as_array().unwrap().len(), 6);
        assert_eq!(causes[1]["after"], json!([ranked[0]]));
        assert_eq!(causes[2]["after"], json!([]));
        assert!(
            causes[2]["changed"].as_str().unwrap().ends_with(" was last written"),
            "{:#}",
            causes[2]
        );
        assert_eq!(causes[5]["blocks"], "clusters.db.example.com (no longer served)");

        let check = cluster.admitwatch(&["check", "--via", "direct"]).env("COLUMNS", "100");
        let text = check.run().expect_status(1).stdout;
        let lines: Vec<_> = text.lines().collect();
        assert!(lines.len() <= 80, "{text}");
        assert!(
            lines.iter().all(
                |line| line.chars().count() <= 100 || line.trim_start().starts_with("kubectl ")
            )
        );
        assert_eq!(text.matches("f-policy-5.example.com/admitwatch-bypass").count(), 2, "{text}");
        let summary = &lines[lines.len() - 7..];
        assert!(ranked.iter().zip(summary).all(|(service, line)| line.contains(service)));
        assert!(summary[0].contains("pods") && summary[6].starts_with("Gate closed."));
    });
}

#[test]
fn a_cause_comes_after_a_lesser_one_that_would_refuse_its_fix() {
    with_cluster(|cluster| {
        let wrong_target = json!({"ports": [{"name": "https", "port": 443, "targetPort": "web"}]});
        let _pods =
            Hook::new("pods").service(wrong_target).webhook(on("", "pods")).install(cluster);
        let on_services = json!({"rules": rules("UPDATE", "", "services"), "namespaceSelector": in_namespaces(&["pods-system"])});
        let _services = Hook::new("services").replicas(0).webhook(on_services).install(cluster);

        let report = cluster.check(&["--via", "direct"]);
        let [first, second] = &report["causes"].as_array().unwrap()[..] else {
            panic!("{report:#}")
        };
        assert_eq!(first["service"], "services-system/webhook");
        assert_eq!(second["after"], json!(["services-system/webhook"]));
        let refused = cluster.paste(commands_of(second)[0]);
        assert!(refused.stderr.contains("services.example.com"), "{refused}");
    });
}

#[test]
fn causes_that_block_each_other_keep_the_order_of_their_harm_and_fit_a_narrow_terminal() {
    with_cluster(|cluster| {
        let crashing = |name: &str, rules: Value, namespaces: &[&str]| {
            let fields = json!({"rules": rules, "namespaceSelector": in_namespaces(namespaces)});
            Hook::new(name)
                .pods([Pod::default().not_ready()])
                .webhook(fields)
                .install_backend(cluster)
        };
        let own_namespaces = ["a", "b", "c", "d", "e"].map(|name| format!("{name}-system"));
        let hooks = [
            crashing("a", rules("DELETE", "", "pods"), &["a"]),
            crashing("b", rules("CREATE", "", "pods"), &["nowhere"]),
            crashing("c", rules("CREATE", "", "secrets"), &["c"]),
            crashing("d", rules("CREATE", "", "pods/binding"), &["d"]),
            crashing("e", rules("CREATE", "", "pods"), &["f-system"]),
            crashing(
                "f",
                rules("CREATE", "*", "*"),
                &own_namespaces.each_ref().map(String::as_str),
            ),
        ];
        hooks.iter().for_each(|hook| drop(cluster.create(&hook.configuration)));

        let report = cluster.check(&["--via", "direct"]);
        let causes = report["causes"].as_array().unwrap();
        let ranked: String =
            causes.iter().map(|cause| &cause["service"].as_str().unwrap()[..1]).collect();
        assert_eq!(ranked, "fdeacb");
        assert_eq!(causes[0]["after"], json!(["e-system/webhook"]));
        assert_eq!(causes[3]["blocks"], "the deletion of pods in namespace a");

        let check = cluster.admitwatch(&["check", "--via", "direct"]).env("COLUMNS", "80");
        let text = check.run().expect_status(1).stdout;
        assert!(text.lines().count() <= 80, "{text}");
        let (_, summary) = text.split_once("Fix in this order").unwrap();
        assert!(summary.contains("pods, leases, nodes, all resources"), "{summary}");
    });
}
