//! `check` while a webhook hangs: causes show on a terminal as they are found, and Ctrl-C prints what
//! is known. The tests go by the order of events: a webhook hangs until the test lets it answer.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use crate::harness::{Verdict::*, *};

/// Keeps a webhook's calls waiting.
#[derive(Clone, Default)]
struct Hold(Arc<AtomicBool>);

impl Hold {
    fn hook(&self, name: &str, holds: fn(&Call) -> bool) -> Hook {
        let released = self.0.clone();
        Hook::new(name).timeout(30).answer(move |call| {
            wait_until("the call is released", || !holds(call) || released.load(Ordering::SeqCst));
            Reply::allow(call)
        })
    }

    fn release(&self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

fn is_review(call: &Call) -> bool {
    call.method == "POST"
}

fn config_map() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}})
}

fn saved_report() -> Value {
    serde_json::from_slice(&fs::read(scratch().join("report")).unwrap()).unwrap()
}

#[track_caller]
fn wait_for_review(hook: &Staged, earlier_calls: usize) {
    wait_until("it is sent a review", || hook.calls()[earlier_calls..].iter().any(is_review));
}

#[test]
fn causes_show_on_a_terminal_while_a_probe_hangs() {
    if !require("script") {
        return;
    }
    with_cluster(|cluster| {
        let hold = Hold::default();
        let hanging = hold.hook("hanging", is_review).install(cluster);
        let _gone = Hook::new("gone").without_service().install(cluster);
        let _moved = Hook::new("moved").answer(|_| Reply::text(404, "\x1b[2J")).install(cluster);
        // Only its probes fail, so the test write clears it.
        let picky =
            |call: &Call| if call.is_real() { Reply::allow(call) } else { Reply::text(404, "") };
        let _picky = Hook::new("picky").answer(picky).install_after(cluster, &[config_map()]);

        let mut terminal = cluster.admitwatch_on_terminal("check -o json > report");
        terminal.wait_for("Preliminary: gone-system/webhook: service-missing, blocks configmaps");
        terminal.wait_for("Preliminary: moved-system/webhook: path-not-found");
        terminal.wait_for("Preliminary: picky-system/webhook: path-not-found");
        terminal.wait_for("Probed 3 of 4 webhooks; waiting for hanging.example.com");
        hold.release();

        let shown = terminal.wait().expect_status(1).stdout;
        assert_eq!(shown.matches("Preliminary:").count(), 3, "{shown}");
        assert_eq!(shown.matches("Withdrawn:").count(), 1, "{shown}");
        assert!(shown.contains("Withdrawn: picky-system/webhook: path-not-found"), "{shown}");
        let report = saved_report();
        // Had the causes waited for this webhook's timeout, it would be failing.
        assert_eq!(webhook(&report, "hanging")["status"], "healthy");
        assert_eq!(report["causes"].as_array().unwrap().len(), 2, "{report:#}");

        let slow = |call: &Call| Reply::allow(call).after(std::time::Duration::from_secs(1));
        hanging.set_answer(slow);
        assert_eq!(cluster.admitwatch(&["check"]).run().expect_status(1).stderr, "");
    });
}

#[test]
fn a_cause_that_only_a_test_write_finds_does_not_wait_for_another_test_write() {
    if !require("script") {
        return;
    }
    with_cluster(|cluster| {
        let _hanging = Hold::default().hook("hanging", Call::is_real).install(cluster);
        let _working = Hook::new("working").install(cluster);
        let crashes =
            |call: &Call| if call.is_real() { Reply::text(500, "nil") } else { Reply::allow(call) };
        let _crashing =
            Hook::new("crashing").answer(crashes).install_after(cluster, &[config_map()]);

        let mut terminal = cluster.admitwatch_on_terminal("check -o json > report");
        terminal.wait_for("Preliminary: crashing-system/webhook: http-error");
        terminal.wait_for("Sending test writes; waiting for hanging.example.com ");
        terminal.press_ctrl_c();
        terminal.wait().expect_status(130);

        let report = saved_report();
        assert_eq!(report["interrupted"]["notChecked"], json!(["hanging.example.com"]));
        Unknown("probe-inconclusive").expect(&report, "hanging");
        Degraded("http-error").expect(&report, "crashing");
        assert_eq!(webhook(&report, "working")["confirmedBy"], "test-write");
    });
}

#[test]
fn ctrl_c_prints_what_is_known_and_never_opens_the_gate() {
    if !require("script") {
        return;
    }
    with_cluster(|cluster| {
        // It fails open, so the finished check would open the gate.
        let hanging = Hold::default().hook("hanging", is_review).fail_open().install(cluster);
        let _working = Hook::new("working").install(cluster);

        let mut terminal = cluster.admitwatch_on_terminal("check");
        terminal.wait_for("Probed 1 of 2 webhooks; waiting for hanging.example.com");
        terminal.press_ctrl_c();
        let shown = terminal.wait().expect_status(130).stdout;
        assert!(shown.contains("Not yet checked: hanging.example.com."), "{shown}");
        assert!(shown.lines().last().unwrap().starts_with("Gate closed"), "{shown}");
        assert!(!shown.contains("Gate open"), "{shown}");

        let _gone = Hook::new("gone").without_service().install(cluster);
        let earlier_calls = hanging.calls().len();
        let in_pipe = cluster.admitwatch(&["check", "-o", "json", "hanging", "gone"]).spawn();
        wait_for_review(&hanging, earlier_calls);
        in_pipe.signal("INT");
        let report = in_pipe.wait().expect_status(130).json();
        assert_eq!(report["interrupted"]["notChecked"], json!(["hanging.example.com"]));
        assert_eq!(report["causes"][0]["service"], "gone-system/webhook");
        Unknown("probe-inconclusive").expect(&report, "hanging");

        let mut waiting = cluster.admitwatch_on_terminal("check gone --wait 5m -o json > report");
        waiting.wait_for("Waiting: ");
        waiting.press_ctrl_c();
        waiting.wait().expect_status(130);
        Failing("service-missing").expect(&saved_report(), "gone");

        // The pipe is full and nobody reads it, so the first Ctrl-C cannot end the process.
        let (_pipe, path) = named_pipe("unread");
        let fill = format!("dd if=/dev/zero of={path} bs=4096 oflag=nonblock || true");
        sh(&fill);
        let earlier_calls = hanging.calls().len();
        let command = format!("exec {} check > {path}", binary());
        let mut stuck = cluster.program("sh", &["-c", &command]).spawn();
        wait_for_review(&hanging, earlier_calls);
        wait_until("a further Ctrl-C ends it", || {
            stuck.signal("INT");
            !stuck.is_running()
        });
        stuck.wait().expect_status(130);
    });
}

#[test]
fn ctrl_c_before_the_cluster_answers_still_gives_a_report() {
    isolated(|| {
        let mute = Server::start(([127, 0, 0, 1], 0), Transport::silent());
        let config = json!({
            "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": format!("https://{}", mute.address)}}],
        });
        let kubeconfig = file("kubeconfig", config.to_string());
        let check = admitwatch(&["check", "-o", "json", "--kubeconfig", &kubeconfig]).spawn();
        wait_until("it connects", || mute.connections() > 0);
        check.signal("INT");
        let report = check.wait().expect_status(130).json();
        assert_eq!((&report["gate"], &report["context"]), (&json!("closed"), &json!("c")));
        assert!(report["couldNotCheck"].as_str().unwrap().contains("no webhook was checked"));
    });
}
