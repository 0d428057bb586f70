//! The fixes for a missing Service and for wrong ports.

use super::*;
use crate::harness::Verdict::Healthy;

fn with_ports(name: &str, port: u16, target: Value) -> Hook {
    let metrics = json!({"name": "https-metrics", "port": 8080});
    Hook::new(name)
        .service(json!({"ports": [metrics, {"name": "https", "port": port, "targetPort": target}]}))
}

#[test]
fn a_patch_of_a_port_repairs_all_the_webhooks_of_a_cause() {
    with_cluster(|cluster| {
        let service_port = |kind: &str, name: &str, webhook: &str| {
            format!("{kind} /{name} .webhooks[{webhook}.example.com].clientConfig.service.port")
        };
        let target_port =
            |name| format!("Service {name}-system/webhook .spec.ports[https].targetPort");
        for (hook, changed) in [
            (
                with_ports("port", 8443, json!("https")).webhooks(2),
                vec![
                    service_port(VALIDATING, "port", "port-1"),
                    service_port(VALIDATING, "port", "port"),
                ],
            ),
            (
                with_ports("mutating", 9443, json!("https")).mutating(),
                vec![service_port("MutatingWebhookConfiguration", "mutating", "mutating")],
            ),
            (with_ports("name", 443, json!("webhook")), vec![target_port("name")]),
            (with_ports("number", 443, json!(9443)).webhooks(2), vec![target_port("number")]),
        ] {
            let hook = installed_broken(cluster, hook);
            let cause = cause(cluster, &hook.name);
            assert_eq!(cluster.paste_twice(&commands_of(&cause)[..1]), changed);
            wait_until("the fix has repaired it", || hook.write().admitted());
            Healthy.expect(&check(cluster, &hook.name), &hook.name);
        }

        let local = json!({"internalTrafficPolicy": "Local"});
        let _hook = Hook::new("local").service(local).install(cluster);
        let report = cluster.check(&["--via", "direct", "--test-write", "never", "local"]);
        let caveat = finding(webhook(&report, "local"), "service-type-unsupported");
        assert_eq!(
            cluster.paste_twice(&commands_of(caveat)),
            ["Service local-system/webhook .spec.internalTrafficPolicy"]
        );
    });
}

#[test]
fn nothing_is_wired_to_what_only_looks_similar() {
    with_cluster(|cluster| {
        let only_metrics = json!({"ports": [{"name": "https-metrics", "port": 8443}]});
        for hook in [
            Hook::new("selector").service(json!({"selector": {"app": "old"}})),
            Hook::new("metrics").service(only_metrics),
        ] {
            let hook = installed_broken(cluster, hook);
            assert_eq!(cluster.paste_twice(&commands_of(&cause(cluster, &hook.name))), [""; 0]);
        }

        let elsewhere = json!({"clientConfig": {"service": {"namespace": "default"}}});
        let hook = Hook::new("misplaced").webhook(elsewhere).configuration(of_release("shop"));
        let hook = installed_broken(cluster, hook);
        cluster.patch(&hook.service, of_release("another"));
        assert!(!cause(cluster, "misplaced")["fix"].to_string().contains("kubectl patch"));

        cluster.patch(&hook.service, of_release("shop"));
        assert_eq!(
            cluster.paste_twice(&commands_of(&cause(cluster, "misplaced"))),
            [format!(
                "{VALIDATING} /misplaced .webhooks[misplaced.example.com].clientConfig.service.namespace"
            )]
        );
        wait_until("the Service of the same release is found", || hook.write().admitted());
    });
}

#[test]
fn a_leftover_is_deleted_only_after_a_backup_that_brings_it_back() {
    with_cluster(|cluster| {
        let hook = installed_broken(cluster, Hook::new("leftover").webhooks(2).without_service());
        let webhooks = cluster.get(&hook.configuration)["webhooks"].take();
        let cause_of_all = cause(cluster, "leftover");
        let commands = commands_of(&cause_of_all);

        let unwritable = format!("cd /proc && {}", commands[0]);
        assert_ne!(cluster.paste(&unwritable).status, 0);
        assert_eq!(cluster.get(&hook.configuration)["webhooks"], webhooks);

        assert_eq!(cluster.paste_twice(&commands), [format!("{VALIDATING} /leftover")]);
        cluster.kubectl(&["apply", "-f", &backups()[0]]).run().expect_status(0);
        cluster.paste(commands[0]);
        assert_eq!(
            cluster.get(&hook.configuration)["webhooks"],
            webhooks,
            "a late paste deleted it"
        );

        let working = Hook::new("working").install_backend(cluster);
        let both = json!({"webhooks": [working.configuration["webhooks"][0], webhooks[0]]});
        cluster.patch(&hook.configuration, both);
        let changed = cluster.paste_twice(&commands_of(&cause(cluster, "leftover")));
        let of_dead_webhook = format!("{VALIDATING} /leftover .webhooks[leftover.example.com]");
        assert!(changed.iter().all(|field| field.starts_with(&of_dead_webhook)), "{changed:#?}");
        wait_until("writes pass", || hook.write().admitted());
    });
}

#[test]
fn a_pasted_command_reaches_the_cluster_that_was_checked() {
    with_cluster(|cluster| {
        let prod = cluster.kubeconfig_for("prod east", ADMIN_TOKEN);
        let text = std::fs::read_to_string(&prod).unwrap();
        let switched =
            text.replace(r#""current-context":"prod east""#, r#""current-context":"gone""#);
        assert!(switched.contains("gone"));
        let folder = scratch().join("elsewhere");
        std::fs::create_dir(&folder).unwrap();
        let (first, second) = (folder.join("first"), file("second", "{}"));
        let choices = [
            ("flag", "--kubeconfig=first", ""),
            ("one", "-v", "first"),
            ("two", "-v", &format!("first:{second}")),
        ];
        for (name, flag, variable) in choices {
            let hook = installed_broken(cluster, with_ports(name, 8443, json!("https")));
            std::fs::write(&first, &text).unwrap();
            let check = || admitwatch(&["check", name, flag]).env("KUBECONFIG", variable);
            let report = report_of(|| check().current_dir(&folder));

            // By the time of the paste the current context is another, and so is the directory.
            std::fs::write(&first, &switched).unwrap();
            assert_eq!(cluster.paste_twice(&commands_of(&report["causes"][0])).len(), 1);
            wait_until("the fix has repaired it", || hook.write().admitted());
        }
    });
}
