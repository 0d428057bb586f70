//! `check --all-contexts` and `--contexts`.

use std::fs;

use crate::harness::*;

/// A context's name, its server if that is not the test's cluster, and its user.
type Context = (String, Option<String>, Value);

fn live(name: &str) -> Context {
    (name.into(), None, json!({"token": ADMIN_TOKEN}))
}

fn served_by(name: &str, address: impl ToString) -> Context {
    (name.into(), Some(format!("https://{}", address.to_string())), json!({}))
}

fn with_plugin(name: &str, script: &str) -> Context {
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "IfAvailable",
        "command": "sh", "args": ["-c", script],
    });
    (name.into(), None, json!({"exec": exec}))
}

/// Writes a kubeconfig that has no current context, and gives its path.
fn kubeconfig(cluster: &Cluster, contexts: &[Context]) -> String {
    let each = |entry: &dyn Fn(&Context) -> Value| contexts.iter().map(entry).collect::<Value>();
    let config = json!({
        "apiVersion": "v1", "kind": "Config",
        "clusters": each(&|(name, server, _)| json!({"name": name, "cluster": {
            "server": server.clone().unwrap_or(format!("https://{API_SERVER}")),
            "certificate-authority-data": base64(&cluster.ca.pem),
        }})),
        "users": each(&|(name, _, user)| json!({"name": name, "user": user})),
        "contexts": each(&|(name, ..)| json!({"name": name, "context": {"cluster": name, "user": name}})),
    });
    file("several.kubeconfig", config.to_string())
}

#[test]
fn each_context_has_a_row_and_the_last_line_counts_them() {
    with_cluster(|cluster| {
        let working = Hook::new("working").install(cluster);
        let _gone = Hook::new("gone").without_service().install(cluster);
        let contexts = [live("prod a"), served_by("dead", "127.0.0.1:1"), live("prod/b")];
        let path = kubeconfig(cluster, &contexts);
        let check = |flags: &[&str]| {
            cluster.admitwatch(&["check", "--kubeconfig", &path]).args(flags).run()
        };

        let all = check(&["--all-contexts", "-o", "json"]).expect_status(1);
        assert_eq!(all.stderr, "");
        let all = all.json();
        let [first, dead, last] = all["clusters"].as_array().unwrap().as_slice() else {
            panic!("{all:#}")
        };
        assert_eq!((&all["schemaVersion"], &dead["context"]), (&json!(1), &json!("dead")));
        assert!(dead["error"].as_str().unwrap().contains("127.0.0.1:1"), "{dead}");
        for (report, name, quoted) in [(first, "prod a", "'prod a'"), (last, "prod/b", "prod/b")] {
            assert_eq!((&report["context"], &report["gate"]), (&json!(name), &json!("closed")));
            let bypass = webhook(report, "gone")["findings"][0]["wayOut"]["patch"].to_string();
            assert!(bypass.contains(quoted) && bypass.contains(&path), "{bypass}");
        }
        assert!(working.real_reviews().is_empty());
        check(&["--contexts", "prod?b", "--test-write", "auto"]).expect_status(1);
        assert!(!working.real_reviews().is_empty());

        for (flags, status, last_line) in [
            ("--all-contexts", 1, "closed. 3 contexts: 0 open, 2 closed, 1"),
            ("--all-contexts -n working", 2, "closed. 3 contexts: 2 open, 0 closed, 1"),
            ("--contexts prod* working", 0, "open. 2 contexts: 2 open, 0 closed, 0"),
            ("--contexts prod* --contexts *b -v", 1, "closed. 2 contexts: 0 open, 2 closed, 0"),
        ] {
            let run = check(&flags.split(' ').collect::<Vec<_>>()).expect_status(status);
            let expected = format!("Gate {last_line} could not be checked.");
            assert_eq!(run.stdout.lines().last(), Some(expected.as_str()), "{run}");
        }
        for (flags, words) in [
            ("--contexts prod* --contexts stage*", "no context matches stage*; there are prod a"),
            ("--contexts [", "--contexts"),
            ("--all-contexts --context dead", "cannot be used with"),
        ] {
            let run = check(&flags.split(' ').collect::<Vec<_>>()).expect_status(2);
            assert!(run.stdout.is_empty() && run.stderr.contains(words), "{run}");
        }

        // The row's command checks that context, and spares the webhook that the first run spared.
        let connections = working.replicas[0].server.connections();
        let rows = check(&["--contexts", "prod a", "--ignore", "working"]).stdout;
        assert!(rows.contains("gone-system/webhook: service-missing, blocks configmaps"), "{rows}");
        let (_, command) = rows.split_once("\n    admitwatch ").unwrap();
        let pasted = format!("{} {} -o json", binary(), command.lines().next().unwrap());
        let alone = cluster.program("sh", &["-c", &pasted]).run().expect_status(1).json();
        assert_eq!(alone["context"], "prod a");
        assert_eq!(working.replicas[0].server.connections(), connections);
    });
}

#[test]
fn a_row_shows_while_other_clusters_and_a_plugin_hang() {
    if !require("script") {
        return;
    }
    with_cluster(|cluster| {
        let _working = Hook::new("working").install(cluster);
        let mute = Server::start(([127, 0, 0, 1], 0), Transport::silent());
        let mut contexts = vec![with_plugin("login", "echo 'Your PIN?' >&2; exec sleep 600")];
        // There are more of these than clusters that are checked at full speed at one time.
        contexts.extend((0..20).map(|n| served_by(&format!("mute-{n}"), mute.address)));
        contexts.push(live("live"));
        let check = format!("check --all-contexts --kubeconfig {}", kubeconfig(cluster, &contexts));

        for redirection in ["", "-o json > report"] {
            let mut terminal = cluster.admitwatch_on_terminal(&format!("{check} {redirection}"));
            terminal.wait_for("✓ live");
            terminal.wait_for("Checked 1 of 22 contexts; waiting for login, mute-0");
            terminal.press_ctrl_c();
            let shown = terminal.wait().expect_status(130).stdout;
            assert_eq!(shown.matches("✓ live").count(), 1, "{shown}");
            assert!(!shown.contains("Your PIN?"), "{shown}");
            let last_line =
                "Gate closed. 22 contexts: 1 open, 0 closed, 21 could not be checked.\n";
            assert_eq!(shown.ends_with(last_line), redirection.is_empty(), "{shown}");
        }
        let report: Value =
            serde_json::from_slice(&fs::read(scratch().join("report")).unwrap()).unwrap();
        assert_eq!(report["clusters"][21]["gate"], "open");
        assert!(report["clusters"][1].to_string().contains("interrupted"), "{report:#}");
    });
}
