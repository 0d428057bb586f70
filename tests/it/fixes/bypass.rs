//! A bypass lets writes through, is remembered, and can be undone exactly.

use super::*;

fn step<'a>(cause: &'a Value, name: &str) -> &'a str {
    cause["wayOut"][name].as_str().unwrap()
}

fn stored(cluster: &Cluster, hook: &Staged) -> (Value, Value) {
    let mut configuration = cluster.get(&hook.configuration);
    (configuration["webhooks"].take(), configuration["metadata"]["annotations"].take())
}

#[test]
fn one_bypass_and_one_undo_serve_all_the_webhooks_of_a_cause() {
    with_cluster(|cluster| {
        let working = Hook::new("working").install_backend(cluster);
        let hang = Hook::new("hang").webhooks(2).timeout(4).answer(|_| Reply::Hang);
        let mut hook = hang.install_backend(cluster);
        let mut mutating = hook.configuration.clone();
        mutating["kind"] = "MutatingWebhookConfiguration".into();
        let webhooks = hook.configuration["webhooks"].as_array_mut().unwrap();
        webhooks.insert(0, working.configuration["webhooks"][0].clone());
        [&hook.configuration, &mutating]
            .into_iter()
            .for_each(|object| drop(cluster.create(object)));
        wait_until("writes fail", || hook.write().call_failed());
        let state = || (stored(cluster, &hook), cluster.get(&mutating)["webhooks"].take());
        let before = state();
        let cause = cause(cluster, "hang");

        let changed = cluster.paste_twice(&[step(&cause, "backup"), step(&cause, "patch")]);
        let endings = [".failurePolicy", ".timeoutSeconds", "example.com/admitwatch-bypass"];
        assert_eq!(changed.len(), 4 * endings.len(), "{changed:#?}");
        assert!(changed.iter().all(|field| endings.iter().any(|end| field.ends_with(end))));
        assert!(!changed.concat().contains("working"));
        hook.set_answer(|_| Reply::text(500, ""));
        wait_until("writes pass", || hook.write().admitted());

        hook.set_answer(Reply::allow);
        let report = check(cluster, "hang");
        let [bypass] = &report["bypasses"].as_array().unwrap()[..] else { panic!("{report:#}") };
        assert!(bypass["since"].is_string() && bypass["webhooks"].as_array().unwrap().len() == 4);
        assert_eq!(commands_of(bypass), [step(&cause, "undo")]);
        let text = cluster.admitwatch(&["check", "--via", "direct"]).run().expect_status(0).stdout;
        assert!(text.contains("for at least") && text.contains(step(&cause, "undo")), "{text}");

        assert_eq!(cluster.paste_twice(&commands_of(bypass)), changed);
        assert_eq!(state(), before);
        assert_eq!(check(cluster, "hang")["bypasses"], json!([]));

        // The backup was pasted a second time after the patch, and is applied after another.
        cluster.paste(step(&cause, "patch"));
        for backup in backups() {
            cluster.kubectl(&["replace", "-f", &backup]).run().expect_status(0);
        }
        assert_eq!(state(), before);
        assert_eq!(check(cluster, "hang")["bypasses"], json!([]));
    });
}

#[test]
fn a_fault_that_blocks_under_ignore_is_switched_off_and_one_undo_reverts_both_bypasses() {
    with_cluster(|cluster| {
        let hook = Hook::new("patch").mutating().answer(|_| Reply::text(500, ""));
        let hook = installed_broken(cluster, hook);
        let before = stored(cluster, &hook);
        cluster.paste_twice(&[step(&cause(cluster, "patch"), "patch")]);
        wait_until("writes pass", || hook.write().admitted());

        let patch = br#"[{"op": "remove", "path": "/data/absent"}]"#.to_vec();
        let bad = json!({"patchType": "JSONPatch", "patch": patch});
        hook.set_answer(move |call| Reply::review(call, bad.clone()));
        assert!(!hook.write().admitted());
        let cause = cause(cluster, "patch");
        assert_eq!(
            (&cause["failurePolicy"], &cause["blocks"]),
            (&json!("Fail"), &json!("configmaps in namespace patch"))
        );
        cluster.paste_twice(&[step(&cause, "patch")]);
        wait_until("writes pass", || hook.write().admitted());

        let report = check(cluster, "patch");
        assert_eq!((&report["gate"], &report["causes"]), (&json!("open"), &json!([])));
        assert_eq!(commands_of(&report["bypasses"][0]), [step(&cause, "undo")]);
        cluster.paste_twice(&[step(&cause, "undo")]);
        assert_eq!(stored(cluster, &hook), before);
    });
}

#[test]
fn a_bypass_counts_until_a_later_deployment_sets_the_same_value() {
    with_cluster(|cluster| {
        let hook = installed_broken(cluster, Hook::new("late").replicas(0));
        let cause = cause(cluster, "late");
        let set_policy = |policy: &str, manager: &str| {
            let patch =
                json!({"webhooks": [{"name": "late.example.com", "failurePolicy": policy}]});
            let patch =
                ["patch", VALIDATING, "late", "--field-manager", manager, "-p", &patch.to_string()];
            cluster.kubectl(&patch).run().expect_status(0);
        };
        let bypasses = || check(cluster, &hook.name)["bypasses"].as_array().unwrap().len();
        set_policy("Ignore", "kubectl-edit");
        cluster.paste_twice(&[step(&cause, "patch")]);
        assert_eq!(bypasses(), 1);

        // The times in managedFields are whole seconds.
        std::thread::sleep(std::time::Duration::from_secs(1));
        for policy in ["Fail", "Ignore"] {
            set_policy(policy, "helm");
            assert_eq!(bypasses(), 0, "{policy}");
        }
    });
}

#[test]
fn an_annotation_that_cannot_be_read_is_reported_and_neither_used_nor_overwritten() {
    with_cluster(|cluster| {
        let hook = Hook::new("odd").answer(|_| Reply::text(500, ""));
        let hook = installed_broken(cluster, hook);
        for (annotation, words) in [
            (r#"{"version":1,"failurePolicy":"Fail\"}]}'; touch marker; '"}"#, "is damaged"),
            (r#"{"version":2,"failurePolicy":"Fail"}"#, "format version 2"),
        ] {
            let annotations = json!({"odd.example.com/admitwatch-bypass": annotation});
            cluster.patch(&hook.configuration, json!({"metadata": {"annotations": annotations}}));
            let report = check(cluster, "odd");
            let (bypass, cause) = (&report["bypasses"][0], &report["causes"][0]);
            assert!(bypass["message"].as_str().unwrap().contains(words), "{bypass:#}");
            assert!(!report.to_string().contains("marker"));
            assert_eq!(cluster.paste_twice(&commands_of(bypass)), [""; 0]);
            for command in [step(cause, "patch"), step(cause, "undo")] {
                let policy = format!("{VALIDATING} /odd .webhooks[odd.example.com].failurePolicy");
                assert_eq!(cluster.paste_twice(&[command]), [policy]);
            }
        }
    });
}
