//! `missed` lists exactly the objects that got past a webhook.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicUsize, Ordering},
};

use super::*;

fn unique() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("id-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Webhooks that would seem to have missed every pod, if their patch alone were believed.
fn awkward_mutators() -> Vec<(&'static str, Handler)> {
    let unless_opted_out = |pod: &Value| match pod["metadata"]["labels"]["app"] == "opted-out" {
        true => allow(pod),
        false => injects(mesh())(pod),
    };
    let appends = |pod: &Value| {
        adds(
            "/spec/containers/-",
            container("agent", json!({"env": [{"name": "ID", "value": unique()}]})),
        )(pod)
    };
    let stamps = |pod: &Value| adds("/metadata/annotations", json!({"at": unique()}))(pod);
    let names_anew =
        |pod: &Value| adds("/spec/volumes/-", json!({"name": unique(), "emptyDir": {}}))(pod);
    let mirrors = |pod: &Value| {
        adds(
            "/spec/containers/0/image",
            json!(format!("mirror/{}", text(&pod["spec"]["containers"][0]["image"]))),
        )(pod)
    };
    let lengthens = |pod: &Value| {
        let seconds = pod["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap();
        adds("/spec/terminationGracePeriodSeconds", json!(seconds * 2))(pod)
    };
    vec![
        ("shop-mesh", Arc::new(unless_opted_out)),
        ("shop-agent", Arc::new(appends)),
        ("shop-stamp", Arc::new(stamps)),
        ("shop-volume", Arc::new(names_anew)),
        ("shop-mirror", Arc::new(mirrors)),
        ("shop-twice", Arc::new(lengthens)),
        ("shop-strip", Arc::new(removes("/spec/nodeSelector"))),
    ]
}

fn start(chains: &Chains, name: &str, replicas: usize, spec: Value) {
    let deployment =
        workload("Deployment", "shop", name, with(spec, json!({"nodeSelector": {"disk": "ssd"}})));
    chains.cluster.create(&with(deployment, json!({"spec": {"replicas": replicas}})));
    wait_for_pods(chains, name, replicas);
}

fn wait_for_pods(chains: &Chains, name: &str, count: usize) {
    let path = format!("/api/v1/namespaces/shop/pods?labelSelector=app%3D{name}");
    wait_until("the pods exist", || {
        chains.cluster.api.get(&path).json()["items"].as_array().unwrap().len() == count
    });
}

fn missed(chains: &Chains, flags: &[&str]) -> Run {
    chains.admitwatch(&["missed", "--via", "direct"]).args(flags).run()
}

/// For one webhook, each workload with the number of its pods that are listed.
fn listed(report: &Value, configuration: &str) -> Vec<String> {
    let of_webhook = report["objects"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["configuration"] == configuration);
    let owners: Vec<_> =
        of_webhook.map(|entry| entry["owner"].as_str().unwrap_or(text(&entry["name"]))).collect();
    let count =
        |owner: &str| format!("{owner} {}", owners.iter().filter(|other| **other == owner).count());
    owners.iter().copied().collect::<BTreeSet<_>>().into_iter().map(count).collect()
}

#[test]
fn exactly_the_pods_from_the_outage_are_listed() {
    with_chains(
        Options { controllers: vec!["deployment", "replicaset"], ..Options::default() },
        |chains| {
            let open = || json!({"failurePolicy": "Ignore"});
            let mutators = awkward_mutators();
            for (name, handler) in mutators.clone() {
                chains.mutating(name, open(), move |pod| handler(pod));
            }
            chains.validating("shop-policy", open(), no_privileged_containers);
            chains.settle();
            start(chains, "mixed", 2, json!({}));
            let report = missed(chains, &["-o", "json"]).expect_status(0).json();
            assert_eq!(json!([report["examined"], report["objects"]]), json!([2, []]));

            mutators
                .iter()
                .map(|(name, _)| *name)
                .chain(["shop-policy"])
                .for_each(|name| chains.set_handler(name, down));
            chains.cluster.patch(
                &workload("Deployment", "shop", "mixed", json!({})),
                json!({"spec": {"replicas": 3}}),
            );
            wait_for_pods(chains, "mixed", 3);
            start(chains, "many", 12, json!({}));
            // A network plugin's annotation must not pass for the stamp.
            let many = chains
                .cluster
                .api
                .get("/api/v1/namespaces/shop/pods?labelSelector=app%3Dmany")
                .json();
            let path = format!(
                "/api/v1/namespaces/shop/pods/{}/status",
                text(&many["items"][0]["metadata"]["name"])
            );
            let annotation =
                json!({"metadata": {"annotations": {"cni.projectcalico.org/podIP": "10.0.0.9"}}})
                    .to_string();
            let merge_patch =
                chains.cluster.api.header("Content-Type", "application/merge-patch+json");
            merge_patch.send("PATCH", &path, annotation.as_bytes()).unwrap().expect_success();
            start(chains, "opted-out", 1, json!({}));
            start(chains, "root", 1, json!({"containers": [privileged("web")]}));
            let run = missed(chains, &[]).expect_status(2);
            assert!(run.stdout.contains("cannot tell what webhook shop-mesh.example.com"), "{run}");
            assert!(run.stdout.trim_end().ends_with("8 webhooks could not be asked."), "{run}");

            for (name, handler) in mutators.clone() {
                chains.set_handler(name, move |pod| handler(pod));
            }
            chains.set_handler("shop-policy", no_privileged_containers);
            start(chains, "after", 2, json!({}));
            let reviews_before = chains.reviews("shop-policy").len();
            let report = missed(chains, &["-o", "json"]).expect_status(1).json();
            let all = ["many 12", "mixed 1", "opted-out 1", "root 1"]
                .map(|pods| format!("deployment/{pods}"));
            for (name, _) in &mutators {
                let expected =
                    all.iter().filter(|pods| *name != "shop-mesh" || !pods.contains("opted-out"));
                assert_eq!(listed(&report, name), expected.cloned().collect::<Vec<_>>(), "{name}");
            }
            assert_eq!(listed(&report, "shop-policy"), ["deployment/root 1"]);
            // Pods whose volumes have random names are not alike, which leaves one review for each of four.
            let reviews = &chains.reviews("shop-policy")[reviews_before..];
            assert!((4 + all.len()..=5 + all.len()).contains(&reviews.len()), "{}", reviews.len());
            assert!(reviews.iter().all(|review| {
                text(&review["userInfo"]["username"]).ends_with(":replicaset-controller")
            }));
            chains.expect_nothing_stored();

            chains.set_handler("shop-agent", down);
            let shown = missed(chains, &["shop-mesh"]).expect_status(1).stdout;
            assert!(
                shown.contains("shop-agent.example.com is failing") && !shown.contains("rollout"),
                "{shown}"
            );
            let handler = mutators[1].1.clone();
            chains.set_handler("shop-agent", move |pod| handler(pod));

            let shown = missed(chains, &["shop-mesh", "-n", "shop", "--resource", "pods"])
                .expect_status(1)
                .stdout;
            assert!(
                shown.contains("deployment/many in shop: 12 pods") && !shown.contains("shop-agent"),
                "{shown}"
            );
            let restarts: Vec<_> =
                shown.lines().filter(|line| line.contains("rollout restart")).collect();
            assert!(
                restarts.len() == 2 && !restarts.concat().contains("root"),
                "a refused pod must get no restart: {shown}"
            );
            chains
                .cluster
                .paste(restarts.iter().find(|line| line.contains("mixed")).unwrap())
                .expect_status(0);
            wait_for_pods(chains, "mixed", 4);
            let trace =
                shown.lines().find_map(|line| line.trim().strip_prefix("admitwatch ")).unwrap();
            assert!(
                admitwatch(&[])
                    .args(shlex::split(trace).unwrap())
                    .run()
                    .expect_status(1)
                    .stdout
                    .contains("no privileged")
            );
            assert_eq!(
                listed(&missed(chains, &["shop-mesh", "-o", "json"]).json(), "shop-mesh").len(),
                3
            );
        },
    );
}

#[test]
fn other_kinds_are_paged_through_and_a_gap_is_never_a_pass() {
    with_chains(Options::default(), |chains| {
        chains.namespace("maps");
        let map = |name: String, key: &str| {
            object(
                "v1",
                "ConfigMap",
                "maps",
                json!({"metadata": {"name": name}, "data": {key: "1"}}),
            )
        };
        for number in 0..130 {
            chains.cluster.create(&map(
                format!("map-{number:03}"),
                if number % 125 == 3 { "debug" } else { "level" },
            ));
        }
        let no_debug = |map: &Value| deny_if(map["data"].get("debug").is_some(), "no debug");
        chains.validating("maps-create", on("CREATE", "", "configmaps"), no_debug);
        chains.validating("maps-update", on("UPDATE", "", "configmaps"), no_debug);
        chains.validating("maps-unique", on("CREATE", "", "configmaps"), |_| {
            deny_if(true, "the name is already taken")
        });
        let off =
            json!({"matchConditions": [{"name": "admitwatch-way-out", "expression": "false"}]});
        chains.validating("maps-off", with(on("CREATE", "", "configmaps"), off), no_debug);
        let not_for_us = json!({"matchConditions": [{"name": "user", "expression": "!request.userInfo.username.endsWith('tracer')"}]});
        chains.validating("maps-user", with(on("CREATE", "", "configmaps"), not_for_us), no_debug);
        chains.validating("maps-debug", on("UPDATE", "", "pods/ephemeralcontainers"), allow);
        chains.settle();

        let run = missed(chains, &["maps-create", "--rate", "100", "-o", "json"]).expect_status(1);
        assert_eq!(listed(&run.json(), "maps-create"), ["map-003 1", "map-128 1"]);
        assert!(
            run.elapsed >= Duration::from_millis(1290),
            "130 reviews came faster than the rate allows"
        );
        let run = missed(chains, &["maps-update", "--rate", "1000", "-o", "json"]).expect_status(1);
        assert_eq!(listed(&run.json(), "maps-update"), ["map-003 1", "map-128 1"]);
        assert!(chains.reviews("maps-update").iter().all(|review| review["operation"] == "UPDATE"));
        assert_eq!(
            missed(chains, &["maps-create", "--since", "0s", "-o", "json"]).expect_status(0).json()
                ["examined"],
            0
        );

        let auditor = chains.cluster.account("auditor", &reader(&[]));
        let without_rights = chains
            .cluster
            .admitwatch(&["missed", "maps-create", "--kubeconfig", &auditor.kubeconfig])
            .run();
        for (run, reason) in [
            (missed(chains, &["maps-unique", "--rate", "1000"]), "already taken"),
            (missed(chains, &["maps-off"]), "a bypass has switched it off"),
            (
                missed(chains, &["maps-create", "--handshake-only", "maps-create"]),
                "--handshake-only",
            ),
            (missed(chains, &["maps-user"]), "depend on the user"),
            (missed(chains, &["maps-debug"]), "subresources"),
            (without_rights, "a list failed"),
            (missed(chains, &["maps-craete"]), "no webhook or configuration is named"),
            (missed(chains, &["-n", "mpas"]), "no namespace named mpas"),
            (missed(chains, &["--resource", "cm"]), "No resource is named cm"),
        ] {
            assert!(run.status == 2 && run.to_string().contains(reason), "{run}");
        }
    });
}
