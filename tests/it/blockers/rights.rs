//! The shipped roles see every blocker, and an account without the rights gets a note.

use super::{
    api_service, config_map, named, needing, on_pods, policy_and_binding, with_controllers,
    workload,
};
use crate::harness::*;

#[test]
fn the_shipped_roles_are_enough_and_fewer_rights_give_a_note() {
    with_controllers(&["job"], |cluster| {
        if cluster.minor_version() < 30 {
            return;
        }
        cluster.create_namespace("admitwatch");
        cluster
            .kubectl(&["apply", "-f", "manifests/rbac.yaml", "-f", "manifests/on-call.yaml"])
            .run()
            .expect_status(0);
        let strict = on_pods("strict").answer(Reply::deny).install(cluster);
        cluster.create(&api_service(&strict, json!({"service": {"port": 444}})));
        cluster.create(&config_map("default", "there"));
        let (of_policy, of_binding) = needing("there");
        policy_and_binding("limits", of_policy, of_binding)
            .iter()
            .for_each(|object| drop(cluster.create(object)));
        cluster.create(&workload("Job", "strict", json!({})));
        for role in ["admitwatch-on-call", "admitwatch-on-call-probes"] {
            cluster
                .kubectl(&[
                    "create",
                    "clusterrolebinding",
                    role,
                    "--user=on-call",
                    "--clusterrole",
                    role,
                ])
                .run()
                .expect_status(0);
        }
        wait_until("the Job has failed", || {
            cluster.api.get("/api/v1/events").text().contains("FailedCreate")
        });

        for flags in [
            ["--as=on-call", "--via=api-server"],
            ["--as=system:serviceaccount:admitwatch:admitwatch", "--via=direct"],
        ] {
            let report = cluster.check(&flags);
            Verdict::Healthy.expect(&report, "strict");
            let seen = [
                &report["apiServices"][0]["status"],
                &named(&report, "policies", "limits")["status"],
                &report["blocked"][0]["kind"],
            ];
            assert_eq!(seen, ["failing", "healthy", "Job"], "{report:#}");
            assert!(!report["notes"].to_string().contains("may not list"), "{report:#}");
        }
        cluster
            .admitwatch(&["explain", "job/web", "-n", "strict", "--as=on-call"])
            .run()
            .expect_status(0);
        cluster.admitwatch(&["check", "--if-drained", NODE, "--as=on-call"]).run().expect_status(1);

        let older = cluster.account(
            "older",
            &reader(&[rights(&["list", "watch"], &["deployments", "statefulsets", "events"])]),
        );
        let serve = Serve::start(admitwatch(&[
            "serve",
            "--via=direct",
            "--interval=1s",
            "--kubeconfig",
            &older.kubeconfig,
        ]))
        .ready();
        wait_until("the note names the Jobs too", || {
            serve.report()["notes"]
                .to_string()
                .contains("apiservices, jobs, validatingadmissionpolicies")
        });
        assert!(serve.report()["stale"].is_null());
        assert_eq!(
            [
                serve.get("/gate").status,
                serve.get("/gate?strict=true&resource=pods&namespace=default").status
            ],
            [200, 200]
        );
    });
}
