//! How often a credential plugin runs, and who sees what it prints.

use std::{fs, time::Duration};

use jiff::Timestamp;

use super::*;

/// A kubeconfig whose plugin runs each of `scripts` in turn, and the last from then on.
struct CountedPlugin {
    kubeconfig: String,
    log: String,
}

impl CountedPlugin {
    fn new(cluster: &Cluster, scripts: &[String]) -> Self {
        let log = file("plugin-runs", "");
        let (last, first) = scripts.split_last().unwrap();
        let arms: String = (1..).zip(first).map(|(n, run)| format!("{n}) {run};; ")).collect();
        let script = format!("echo >> {log}; case $(wc -l < {log}) in {arms} *) {last};; esac");
        Self { kubeconfig: cluster.kubeconfig_with("counted", json!({}), plugin(&script)), log }
    }

    fn runs(&self) -> usize {
        fs::read(&self.log).unwrap().len()
    }
}

fn token_for(token: &str, seconds: u64) -> String {
    let ends = Timestamp::now() + Duration::from_secs(seconds);
    print_credential(json!({"token": token, "expirationTimestamp": ends}))
}

#[test]
fn a_plugin_runs_once_for_each_credential() {
    with_cluster(|cluster| {
        let _hook = Hook::new("policy").install(cluster);
        let _locked =
            Hook::new("locked").answer(|_| Reply::text(401, "who?")).fail_open().install(cluster);
        let runs_of = |scripts: &[String], status| {
            let plugin = CountedPlugin::new(cluster, scripts);
            let check = cluster.admitwatch(&["check", "--kubeconfig", &plugin.kubeconfig]);
            check.run().expect_status(status);
            plugin.runs()
        };
        let lasting = || token_for(ADMIN_TOKEN, 50);
        assert_eq!(runs_of(&[lasting()], 0), 1, "a backend's 401 is no reason to log in");
        assert_eq!(runs_of(&[token_for("revoked", 50), lasting()], 0), 2);
        assert_eq!(runs_of(&[token_for("revoked", 50)], 2), 2);
        // The third run is for the two requests of discovery, which start together.
        let spent = || token_for(ADMIN_TOKEN, 0);
        assert_eq!(runs_of(&[spent(), spent(), format!("sleep 1; {}", lasting())], 0), 3);
    });
}

#[test]
fn a_plugins_certificate_is_replaced_when_it_expires() {
    with_cluster(|cluster| {
        let hook = Hook::new("policy").install(cluster);
        let ends = days(0) + Duration::from_secs(8);
        let scripts = [ends, days(1)].map(|not_after| {
            let Cert { pem, key_pem, .. } = operator(cluster, |it| it.not_after = not_after);
            print_credential(json!({"clientCertificateData": pem, "clientKeyData": key_pem}))
        });
        let plugin = CountedPlugin::new(cluster, &scripts);
        let serve = cluster.serve(&["--interval", "1s", "--kubeconfig", &plugin.kubeconfig]);
        serve.wait_for("policy", Verdict::Healthy);
        wait_until("the first certificate is long over", || {
            assert_eq!(serve.get("/gate?strict=true").status, 200, "{:#}", serve.report());
            days(0) > ends + Duration::from_secs(3)
        });
        hook.set_answer(|_| Reply::text(404, ""));
        serve.wait_for("policy", Verdict::Failing("path-not-found"));
        assert_eq!(plugin.runs(), 2);
    });
}

/// The secret is in two halves, so that it is not in the plugin's arguments.
const LEAK: &str = "printf 'hunt%s' er2; printf 'hunt%s' er2 >&2; exit 1";

#[test]
fn a_plugin_that_fails_early_or_late_shows_nothing() {
    with_cluster(|cluster| {
        for successes in [0, 2, 5] {
            let mut scripts = vec![token_for(ADMIN_TOKEN, 0); successes];
            scripts.push(LEAK.into());
            let plugin = CountedPlugin::new(cluster, &scripts);
            let run = cluster
                .admitwatch(&["preflight", "-f", "-", "--log-level", "debug"])
                .env("KUBECONFIG", &plugin.kubeconfig)
                .stdin("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
                .run()
                .expect_status(2);
            assert!(run.stderr.contains("the credential plugin sh ended with"), "{run}");
            assert!(!run.to_string().contains(SECRET), "{run}");
        }
    });
}

#[test]
fn a_plugin_may_ask_only_on_a_terminal() {
    if !require("script") {
        return;
    }
    with_cluster(|cluster| {
        let asks = "echo 'Your PIN?' >&2; read pin; [ \"$pin\" = 1234 ] &&";
        let user = plugin(&format!("{asks} {}", print_credential(admin())));
        let kubeconfig = cluster.kubeconfig_with("asking", json!({}), user);
        for (redirection, may_ask) in [("", true), ("< /dev/null", false), ("2> log", false)] {
            let command = format!("{} check --kubeconfig {kubeconfig} {redirection}", binary());
            let on_terminal = cluster.program("script", &["-qec", &command, "/dev/null"]);
            let log = file("log", "");
            let run = on_terminal.current_dir(scratch()).stdin("1234\n").run();
            let shown = run.stdout.clone() + &fs::read_to_string(log).unwrap();
            assert_eq!((run.status == 0, shown.contains("Your PIN?")), (may_ask, may_ask), "{run}");
        }
    });
}
