//! What a bypass says of the next upgrade is what Helm then does.

use super::*;

#[test]
fn the_words_on_the_next_upgrade_are_true() {
    if !require("helm") {
        return;
    }
    with_cluster(|cluster| {
        for (name, server_side, sets_policy, words, upgrade_status, policy_after) in [
            ("conflict", true, true, "The chart sets failurePolicy, so an upgrade", 1, "Ignore"),
            ("kept", true, false, "The chart does not set this", 0, "Ignore"),
            (
                "reverted",
                false,
                true,
                "the next upgrade of Helm release reverted reverts this",
                0,
                "Fail",
            ),
        ] {
            let policy = json!({"failurePolicy": sets_policy.then_some("Fail")});
            let hook = Hook::new(name).webhook(policy).answer(|_| Reply::text(500, ""));
            let hook = hook.install_backend(cluster);
            std::fs::create_dir_all(scratch().join("chart/templates")).unwrap();
            file("chart/Chart.yaml", "{apiVersion: v2, name: hook, version: 1.0.0}");
            file("chart/templates/hook.yaml", format!("{:#}", hook.configuration));
            let method = format!("--server-side={server_side}");
            let helm = ["upgrade", "--install", name, "./chart", &method];
            let upgrade = || cluster.program("helm", &helm).current_dir(scratch()).run();
            upgrade().expect_status(0);
            wait_until("writes fail", || hook.write().call_failed());

            let bypass = cause(cluster, name)["wayOut"].take();
            assert!(bypass["restoredBy"].as_str().unwrap().contains(words), "{bypass:#}");
            cluster.paste_twice(&[bypass["patch"].as_str().unwrap()]);
            upgrade().expect_status(upgrade_status);
            assert_eq!(
                cluster.get(&hook.configuration)["webhooks"][0]["failurePolicy"],
                policy_after
            );
            let reminders = check(cluster, name)["bypasses"].as_array().unwrap().len();
            assert_eq!(reminders, usize::from(policy_after == "Ignore"), "{name}");

            cluster.paste_twice(&[bypass["undo"].as_str().unwrap()]);
            upgrade().expect_status(0);
        }
    });
}
