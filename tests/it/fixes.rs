//! Printed commands, pasted into a shell: a fix repairs the cluster, and a bypass can be undone.

use crate::harness::{Verdict::*, *};

#[track_caller]
fn paste(cluster: &Cluster, command: &str) {
    let run = cluster.program("sh", &["-ec", command]).current_dir(scratch()).run();
    assert_eq!(run.status, 0, "{command}\n{run}");
}

fn first_finding(cluster: &Cluster, hook: &Staged) -> Value {
    webhook(&cluster.check(&["--via", "direct", &hook.name]), &hook.name)["findings"][0].clone()
}

/// The commands of a fix's first suggestion.
fn first_commands(finding: &Value) -> String {
    let is_command = |line: &&str| line.starts_with("  ");
    let lines = finding["fix"].as_str().unwrap().lines();
    lines.skip_while(|line| !is_command(line)).take_while(is_command).collect::<Vec<_>>().join("\n")
}

/// Puts a working webhook in front of the staged one, which a fix must leave alone.
fn install_second<'a>(cluster: &'a Cluster, hook: Hook, working: &Staged) -> Staged<'a> {
    let mut staged = hook.install_backend(cluster);
    let webhooks = staged.configuration["webhooks"].as_array_mut().unwrap();
    webhooks.insert(0, working.configuration["webhooks"][0].clone());
    cluster.create(&staged.configuration);
    wait_until("writes fail", || staged.write().call_failed());
    staged
}

#[test]
fn the_first_suggestion_of_a_fix_repairs_the_webhook() {
    with_cluster(|cluster| {
        let ports = |name, port: u16, target: Value| {
            let metrics = json!({"name": "metrics", "port": 8080});
            Hook::new(name).service(
                json!({"ports": [metrics, {"name": "https", "port": port, "targetPort": target}]}),
            )
        };
        let misplaced = json!({"clientConfig": {"service": {"namespace": "default"}}});
        let misplaced = Hook::new("misplaced").webhook(misplaced).install(cluster);
        wait_until("writes fail", || misplaced.write().call_failed());
        // Before the others, whose Services have the same name.
        paste(cluster, &first_commands(&first_finding(cluster, &misplaced)));
        wait_until("the misplaced Service is found", || misplaced.write().admitted());

        let leftover =
            json!({"clientConfig": {"service": {"name": "removed", "namespace": "gone"}}});
        let hooks = [
            ports("port", 8443, json!("https")),
            ports("mutating-port", 9443, json!("https")).mutating(),
            ports("target-name", 443, json!("webhook")),
            ports("target-number", 443, json!(9443)),
            Hook::new("selector").service(json!({"selector": {"app": "old", "tier": "web"}})),
            Hook::new("leftover").webhook(leftover),
        ];
        side_by_side(hooks, |hook| {
            let hook = hook.install(cluster);
            wait_until("writes fail", || hook.write().call_failed());
            paste(cluster, &first_commands(&first_finding(cluster, &hook)));
            wait_until(&format!("the fix has repaired {}", hook.name), || hook.write().admitted());
            if hook.name != "leftover" {
                Healthy.expect(&cluster.check(&[&hook.name]), &hook.name);
            }
        });
    });
}

#[test]
fn the_bypass_lets_writes_through_and_its_undo_restores_the_configuration() {
    with_cluster(|cluster| {
        let working = Hook::new("working").install_backend(cluster);
        let release = json!({"metadata": {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {"meta.helm.sh/release-name": "mon", "meta.helm.sh/release-namespace": "ops"},
        }});
        let hooks = [
            Hook::new("validating").replicas(0).configuration(release.clone()),
            Hook::new("mutating")
                .mutating()
                .answer(|_| Reply::Hang)
                .timeout(4)
                .configuration(release),
        ];
        for hook in hooks {
            let hook = install_second(cluster, hook, &working);
            let webhooks = || cluster.get(&hook.configuration)["webhooks"].take();
            let before = webhooks();
            let report = cluster.check(&[&format!("{}.example.com", hook.name)]);
            let bypass = &webhook(&report, &hook.name)["findings"][0]["wayOut"];
            let step = |name: &str| bypass[name].as_str().unwrap();
            assert!(step("restoredBy").contains("mon"), "{bypass:#}");

            paste(cluster, step("backup"));
            assert!(
                sh(&format!("cat '{}'/*{}*.yaml", scratch().display(), hook.name))
                    .contains("failurePolicy: Fail")
            );
            paste(cluster, step("patch"));
            wait_until("writes pass", || hook.write().admitted());
            assert_eq!(webhooks()[0], before[0], "the working webhook was changed");
            paste(cluster, step("undo"));
            assert_eq!(webhooks(), before);
            wait_until("writes fail again", || hook.write().call_failed());
        }
    });
}

#[test]
fn a_patch_that_cannot_apply_blocks_under_ignore_and_its_bypass_switches_the_webhook_off() {
    with_cluster(|cluster| {
        let patch = br#"[{"op": "remove", "path": "/data/absent"}]"#.to_vec();
        let bad = json!({"patchType": "JSONPatch", "patch": patch});
        let hook = Hook::new("bad-patch")
            .mutating()
            .fail_open()
            .answer(move |call| Reply::review(call, bad.clone()));
        let hook = hook.install(cluster);
        wait_until("writes fail", || !hook.write().admitted());
        let before = cluster.get(&hook.configuration)["webhooks"].take();

        let report = cluster.check(&["--via", "direct"]);
        assert_eq!(report["gate"], "closed");
        let bypass = &finding(webhook(&report, "bad-patch"), "response-invalid")["wayOut"];
        paste(cluster, bypass["patch"].as_str().unwrap());
        wait_until("writes pass", || hook.write().admitted());
        paste(cluster, bypass["undo"].as_str().unwrap());
        assert_eq!(cluster.get(&hook.configuration)["webhooks"], before);
    });
}

#[test]
fn a_pasted_command_reaches_the_cluster_that_was_checked() {
    with_cluster(|cluster| {
        let port = json!({"ports": [{"name": "https", "port": 8443, "targetPort": "https"}]});
        let hook = Hook::new("port").service(port).install(cluster);
        wait_until("writes fail", || hook.write().call_failed());
        let kubeconfig = cluster.kubeconfig_for("prod east", ADMIN_TOKEN);
        let report = cluster.check(&["--kubeconfig", &kubeconfig]);

        // By the time of the paste, the file's current context is another, and the shell has no cluster.
        let switched = std::fs::read_to_string(&kubeconfig).unwrap();
        let switched =
            switched.replace(r#""current-context":"prod east""#, r#""current-context":"gone""#);
        assert!(switched.contains("gone"));
        std::fs::write(&kubeconfig, switched).unwrap();
        let command = first_commands(&webhook(&report, "port")["findings"][0]);
        Program::new("sh", &["-ec", &command]).run().expect_status(0);
        wait_until("the fix has repaired it", || hook.write().admitted());
    });
}
