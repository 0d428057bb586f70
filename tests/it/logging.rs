//! `--log-level`: what a debug log shows, and what it never does.

use crate::harness::*;

/// The lines of a JSON log that have this message.
fn lines(log: &str, message: &str) -> Vec<Value> {
    let all = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("{line}")));
    all.filter(|line| line["message"].as_str().unwrap().starts_with(message)).collect()
}

const DEBUG: [&str; 4] = ["--log-level", "debug", "--log-format", "json"];

#[test]
fn every_command_takes_a_log_level() {
    for command in ["check", "serve", "preflight", "explain", "proxy", "demo"] {
        let help = admitwatch(&[command, "--help"]).run().expect_status(0);
        assert!(help.stdout.contains("--log-level"), "{help}");
    }
}

#[test]
fn at_debug_one_probe_can_be_followed_and_no_secret_is_logged() {
    with_cluster(|cluster| {
        let echoes = |call: &Call| {
            Reply::review(
                call,
                json!({"allowed": false, "status": {"message": call.request()["object"].to_string()}}),
            )
        };
        let _hooks = [
            Hook::new("echo")
                .webhook(json!({"rules": rules("CREATE", "", "secrets")}))
                .answer(echoes),
            Hook::new("old").answer(|_| Reply::text(404, "not here")),
        ]
        .map(|hook| hook.install(cluster));

        let check = || cluster.admitwatch(&["check", "--via", "direct"]);
        assert_eq!(check().run().expect_status(1).stderr, "");
        let log = check().args(DEBUG).run().expect_status(1).stderr;
        let of_old = |line: &&Value| {
            line["spans"][0]["name"] == "webhook"
                && line["spans"][0]["webhook"] == "old.example.com"
        };
        let ended = lines(&log, "the route ended");
        let direct = ended.iter().find(of_old).unwrap_or_else(|| panic!("{log}"));
        assert_eq!(
            [&direct["route"], &direct["code"], &direct["span"]["name"]],
            ["direct", "path-not-found", "probe"]
        );
        assert!(
            lines(&log, "the API server's path was tested").iter().any(|line| of_old(&line)),
            "{log}"
        );
        assert!(
            lines(&log, "listed").iter().any(|line| line["span"]["resource"] == "services"),
            "{log}"
        );

        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a", "namespace": "echo"}, "stringData": {"password": "hunter2"}});
        let run = cluster
            .admitwatch(&["preflight", "-f", "-"])
            .args(DEBUG)
            .stdin(secret.to_string())
            .run()
            .expect_status(1);
        assert_eq!(lines(&run.stderr, "dry run")[0]["result"], "rejected at Webhook", "{run}");
        assert_eq!(
            lines(&run.stderr, "it is skipped, because none of its rules")[0]["webhook"],
            "old.example.com"
        );
        for hidden in ["hunter2", &base64("hunter2"), ADMIN_TOKEN] {
            assert!(!log.contains(hidden) && !run.stderr.contains(hidden), "{hidden}: {run}");
        }
    });
}

#[test]
fn at_debug_a_failed_watch_and_the_next_list_can_be_followed() {
    with_cluster(|cluster| {
        let serve = cluster.serve(&[&DEBUG[..], &["--interval", "1s"]].concat());
        let count = |message| {
            let log = serve.process.stderr();
            // The last line may be half written.
            lines(log.rsplit_once('\n').map_or("", |(whole, _)| whole), message).len()
        };
        let lists_at_start = count("listed");
        cluster.kill_api_server();
        wait_until("the failed watch is logged", || count("the list or watch failed") > 0);
        cluster.start_api_server();
        wait_until("the next list is logged", || count("listed") > lists_at_start);
    });
}
