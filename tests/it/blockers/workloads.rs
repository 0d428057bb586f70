//! Workloads that get no pods, in `check` and in `explain KIND/NAME`.

use super::{check, config_map, explain, on_pods, with_controllers, workload};
use crate::harness::*;

const CONTROLLERS: [&str; 6] =
    ["deployment", "replicaset", "statefulset", "daemonset", "job", "cronjob"];

/// "KIND NAMESPACE/NAME WEBHOOK CODE" for each entry.
fn blocked(report: &Value) -> Vec<String> {
    let line = |entry: &Value| {
        let [kind, namespace, name, webhook, code] =
            ["kind", "namespace", "name", "webhook", "code"]
                .map(|field| entry[field].as_str().unwrap_or("-"));
        format!("{kind} {namespace}/{name} {webhook} {code}")
    };
    report["blocked"].as_array().unwrap().iter().map(line).collect()
}

/// The namespace and the kind of every object that has a `FailedCreate` Event.
fn with_events(cluster: &Cluster) -> Vec<String> {
    let events = cluster.api.get("/api/v1/events?fieldSelector=reason%3DFailedCreate").json();
    let about = events["items"].as_array().unwrap().iter().map(|event| &event["involvedObject"]);
    about
        .map(|object| format!("{} {}", object["namespace"], object["kind"]).replace('"', ""))
        .collect()
}

fn count_pods(cluster: &Cluster, namespace: &str) -> usize {
    cluster.api.get(&format!("/api/v1/namespaces/{namespace}/pods")).json()["items"]
        .as_array()
        .unwrap()
        .len()
}

#[test]
fn each_kind_is_listed_under_its_top_owner_until_it_is_mended() {
    with_controllers(&CONTROLLERS, |cluster| {
        let down =
            on_pods("down").answer(|_| Reply::text(404, "404 page not found")).install(cluster);
        let _strict = on_pods("strict").answer(Reply::deny).install(cluster);
        let _no_sets = Hook::new("no-sets")
            .webhook(json!({"rules": rules("CREATE", "apps", "replicasets")}))
            .answer(Reply::deny)
            .install(cluster);
        cluster.create_namespace("fine");
        cluster.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {
            "name": "restricted", "labels": {"pod-security.kubernetes.io/enforce": "restricted"},
        }}));
        // The node has to take the DaemonSet's pod, although no kubelet has made it ready.
        let tolerant = json!({"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}});
        let behind_down = [
            workload("Deployment", "down", json!({})),
            workload("StatefulSet", "down", json!({"replicas": 3})),
            workload("DaemonSet", "down", tolerant),
            workload("Job", "down", json!({})),
        ];
        let mut of_operator = workload("Deployment", "strict", json!({}));
        of_operator["metadata"]["ownerReferences"] = json!([{"apiVersion": "example.com/v1", "kind": "Shop", "name": "main", "uid": "1", "controller": true}]);
        let others = ["no-sets", "restricted", "fine"]
            .map(|namespace| workload("Deployment", namespace, json!({})));
        for object in behind_down.iter().chain(&others).chain([&of_operator]) {
            cluster.create(object);
        }
        wait_until("every controller has failed", || {
            let events = with_events(cluster);
            let conditions = cluster.api.get("/apis/apps/v1/deployments").text();
            ["ReplicaSet", "StatefulSet", "DaemonSet", "Job"]
                .iter()
                .all(|kind| events.contains(&format!("down {kind}")))
                && conditions.matches("\"reason\":\"FailedCreate\"").count() == 3
                && conditions.contains("ReplicaSetCreateError")
                && count_pods(cluster, "fine") == 1
        });

        let report = check(cluster, &[]);
        let not_mended = [
            "Deployment no-sets/web no-sets.example.com denied",
            "Deployment restricted/web - denied",
            "Shop strict/main strict.example.com denied",
        ];
        let of_down = ["DaemonSet", "Deployment", "Job", "StatefulSet"]
            .map(|kind| format!("{kind} down/web down.example.com path-not-found"));
        assert_eq!(blocked(&report), [&of_down[..], &not_mended.map(String::from)].concat());
        assert!(
            report["blocked"].as_array().unwrap().iter().all(|entry| entry["since"].is_string()),
            "{report:#}"
        );
        assert_eq!(blocked(&check(cluster, &["-n", "restricted"])), [not_mended[1]]);
        assert_eq!(blocked(&check(cluster, &["strict"])), [not_mended[2]]);
        assert_eq!(check(cluster, &["--ignore=down"])["gate"], "open");

        for target in ["deploy/web", "sts/web", "ds/web", "job/web", "Deployment.apps/web"] {
            let (status, explained) = explain(cluster, &[target, "-n", "down"]);
            let cause = &explained["causes"][0];
            let seen = [&cause["code"], &cause["webhook"], &cause["basis"]];
            assert_eq!(
                seen,
                ["path-not-found", "down.example.com", "cluster"],
                "{target}: {explained:#}"
            );
            assert!(
                status == 0 && cause["evidence"][0].as_str().unwrap().contains("has 0 of its"),
                "{cause:#}"
            );
        }
        let (_, of_namespace) = explain(cluster, &["ns/restricted"]);
        assert!(
            of_namespace["causes"][0]["message"].as_str().unwrap().contains("PodSecurity"),
            "{of_namespace:#}"
        );
        let (status, fine) = explain(cluster, &["deploy/web", "-n", "fine"]);
        let conclusion = fine["conclusion"].as_str().unwrap();
        assert!(
            status == 1
                && conclusion.starts_with("Admission is not what holds up Deployment fine/web."),
            "{fine:#}"
        );
        cluster.admitwatch(&["explain", "deploy/typo", "-n", "fine"]).run().expect_status(2);

        // The StatefulSet then waits for its first pod to become ready, so it still lacks two.
        let serve = cluster.serve(&["--via=direct", "--interval=1s"]);
        wait_until("serve lists them too", || blocked(&serve.report()) == blocked(&report));
        down.set_answer(Reply::allow);
        for object in &behind_down {
            cluster.patch(object, json!({"metadata": {"annotations": {"retry": "now"}}}));
        }
        wait_until("they have their pods", || count_pods(cluster, "down") == 4);
        wait_until("serve has dropped them", || blocked(&serve.report()) == not_mended);
        assert!(with_events(cluster).contains(&"down StatefulSet".into()));
        assert_eq!(blocked(&check(cluster, &[])), not_mended);
        assert_eq!(explain(cluster, &["sts/web", "-n", "down"]).0, 1);
    });
}

#[test]
fn a_refusal_that_left_no_event_is_still_found() {
    with_controllers(&CONTROLLERS, |cluster| {
        let on_events =
            [rules("CREATE", "", "pods")[0].clone(), rules("CREATE", "", "events")[0].clone()];
        let _down = Hook::new("down")
            .webhook(json!({"rules": on_events}))
            .pods([Pod::default().not_listening()])
            .install(cluster);
        for kind in ["Deployment", "StatefulSet"] {
            cluster.create(&workload(kind, "down", json!({})));
        }
        wait_until("the Deployment has failed", || {
            cluster.api.get("/apis/apps/v1/deployments").text().contains("FailedCreate")
        });
        assert_eq!(with_events(cluster), [""; 0]);

        assert_eq!(
            blocked(&check(cluster, &[])),
            ["Deployment down/web down.example.com connection-refused"]
        );
        let (status, explained) = explain(cluster, &["sts/web", "-n", "down"]);
        assert_eq!(
            (status, &explained["causes"][0]["code"]),
            (0, &json!("connection-refused")),
            "{explained:#}"
        );
        // Without the dry run nothing is known, which is not the same as a clean result.
        let (status, unknown) = explain(cluster, &["sts/web", "-n", "down", "--test-write=never"]);
        assert!(status == 2 && unknown["couldNotTell"] == true, "{unknown:#}");
    });
}

#[test]
fn a_controllers_other_writes_can_hold_a_workload_up_too() {
    with_controllers(&[&CONTROLLERS[..], &["garbagecollector"]].concat(), |cluster| {
        let cases = [
            ("no-scaling", "Deployment", rules("UPDATE", "apps", "replicasets")),
            ("no-deleting", "Deployment", rules("DELETE", "", "pods")),
            ("foreground", "Deployment", rules("DELETE", "", "pods")),
        ];
        side_by_side(cases, |(name, kind, rules)| {
            let hook = Hook::new(name).webhook(json!({"rules": rules})).install(cluster);
            let web = cluster.create(&workload(kind, name, json!({"replicas": 2})));
            wait_until("it has its pods", || cluster.get(&web)["status"]["updatedReplicas"] == 2);
            hook.set_answer(|_| Reply::text(404, "404 page not found"));
            assert_eq!(
                explain(cluster, &["deploy/web", "-n", name]).0,
                1,
                "{name} has nothing left to do"
            );
            if name == "foreground" {
                cluster
                    .kubectl(&[
                        "delete",
                        "deploy/web",
                        "-n",
                        name,
                        "--cascade=foreground",
                        "--wait=false",
                    ])
                    .run()
                    .expect_status(0);
            } else {
                cluster.patch(&web, json!({"spec": {"replicas": 1}}));
            }
            let answer = |status| {
                let (own, explained) = explain(cluster, &["deploy/web", "-n", name]);
                assert!(
                    own == status && explained.to_string().contains(&format!("{name}.example.com")),
                    "{name}: {explained:#}"
                );
            };
            if name == "foreground" {
                // No probe asks about a delete, and the garbage collector writes no Event.
                answer(2);
                hook.replicas[0].server.stop();
            }
            if name == "no-deleting" {
                wait_until("it has an Event", || {
                    cluster.api.get("/api/v1/events").text().contains("FailedDelete")
                });
            }
            answer(0);
        });
    });
}

#[test]
fn a_webhook_that_may_deny_the_removal_of_a_finalizer_is_not_ruled_out() {
    with_cluster(|cluster| {
        let _hook = Hook::new("shop")
            .webhook(json!({"rules": rules("UPDATE", "", "configmaps")}))
            .answer(Reply::deny)
            .install(cluster);
        let mut held = config_map("shop", "held");
        held["metadata"]["finalizers"] = json!(["example.com/keep"]);
        cluster.delete(&cluster.create(&held));
        let (status, explained) = explain(cluster, &["cm/held", "-n", "shop"]);
        assert!(
            status == 2 && explained["notes"].to_string().contains("shop.example.com may deny"),
            "{explained:#}"
        );
    });
}

#[test]
fn a_patch_that_makes_pods_invalid_is_named_once_and_so_is_a_denial_of_many_workloads() {
    with_controllers(&CONTROLLERS, |cluster| {
        let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": {"name": "web", "image": "twin:1"}}]);
        let twin = move |call: &Call| {
            Reply::review(
                call,
                json!({"patchType": "JSONPatch", "patch": base64(patch.to_string())}),
            )
        };
        let _twin = on_pods("twin").mutating().answer(twin).install(cluster);
        let _strict = on_pods("strict").answer(Reply::deny).install(cluster);
        cluster.create(&workload("StatefulSet", "twin", json!({})));
        for name in ["a", "b", "c", "d", "e"] {
            let mut job = workload("Job", "strict", json!({}));
            job["metadata"]["name"] = name.into();
            cluster.create(&job);
        }
        wait_until("every controller has failed", || blocked(&check(cluster, &[])).len() == 6);

        let (_, explained) = explain(cluster, &["sts/web", "-n", "twin"]);
        let blamed = &explained["causes"][0];
        assert_eq!(
            [&blamed["code"], &blamed["webhook"], &blamed["basis"]],
            ["mutation-refused", "twin.example.com", "cluster"],
            "{explained:#}"
        );

        let (_, explained) = explain(cluster, &["ns/strict"]);
        assert_eq!(explained["causes"].as_array().unwrap().len(), 1, "{explained:#}");
        assert!(
            explained["causes"][0]["evidence"].to_string().contains("in 2 more places"),
            "{explained:#}"
        );

        // This account may read its own workloads, and no webhook configuration.
        let reads = json!({"apiGroups": ["", "batch"], "resources": ["jobs", "pods", "events"], "verbs": ["get", "list"]});
        let tenant = cluster.account("tenant", &[reads]);
        let (status, explained) =
            explain(cluster, &["job/a", "-n", "strict", "--kubeconfig", &tenant.kubeconfig]);
        assert_eq!(
            (status, &explained["causes"][0]["webhook"]),
            (0, &json!("strict.example.com")),
            "{explained:#}"
        );
    });
}

#[test]
fn an_operators_error_is_found_beside_a_ready_condition_and_in_a_nested_field() {
    with_cluster(|cluster| {
        crate::manifests::define(cluster, "example.com", "Widget", "widgets");
        let dead = Hook::new("dead").pods([Pod::default().not_listening()]).install(cluster);
        let error =
            wait_for("writes fail", || Some(dead.write()).filter(Written::call_failed)).message;
        let ready = json!({"type": "Ready", "status": "True"});
        let unsynced = json!({"type": "Synced", "status": "False", "message": error});
        for (name, status, exit_status) in [
            ("unsynced", json!({"conditions": [ready, unsynced]}), 0),
            ("nested", json!({"operationState": {"message": error}}), 0),
            ("recovered", json!({"conditions": [ready], "lastError": error}), 1),
        ] {
            cluster.create(&json!({
                "apiVersion": "example.com/v1", "kind": "Widget",
                "metadata": {"name": name, "namespace": "default"}, "status": status,
            }));
            let (status, explained) = explain(cluster, &[&format!("widget/{name}")]);
            assert_eq!(status, exit_status, "{name}: {explained:#}");
        }
    });
}
