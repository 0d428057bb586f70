//! `check`: its exit statuses, its flags and its text.

use std::time::Duration;

use crate::harness::{Verdict::*, *};

#[track_caller]
fn could_not_check(program: Program, cause: &str) {
    let run = program.run().expect_status(2);
    assert!(run.stdout.is_empty() && run.stderr.lines().count() == 1, "{run}");
    assert!(run.stderr.contains(cause), "no word of {cause}: {run}");
}

#[test]
fn without_a_cluster_it_says_why_in_one_line() {
    isolated(|| {
        let pointing_at = |server: &str| {
            let config = json!({
                "current-context": "c", "clusters": [{"name": "c", "cluster": {"server": server}}],
                "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            });
            admitwatch(&["check", "--kubeconfig", &file("kubeconfig", config.to_string())])
        };
        could_not_check(admitwatch(&["check"]), "kubeconfig");
        could_not_check(admitwatch(&["check", "--kubeconfig", "/no/such/file"]), "/no/such/file");
        could_not_check(admitwatch(&["check", "--kubeconfig", &file("bad", "{[")]), "kubeconfig");
        could_not_check(pointing_at("https://127.0.0.1:1"), "127.0.0.1:1");
        could_not_check(pointing_at("https://127.0.0.1:1").args(["--context", "prod"]), "prod");
        let mute = Server::start(([127, 0, 0, 1], 0), Transport::silent());
        could_not_check(pointing_at(&format!("https://{}", mute.address)), "API server");
    });
}

#[test]
fn the_exit_status_is_the_gate() {
    with_cluster(|cluster| {
        let status = |args: &[&str]| cluster.admitwatch(&["check"]).args(args).run().status;
        assert_eq!(cluster.check(&[])["webhooks"], json!([]));
        assert_eq!(status(&["--strict"]), 0);

        let expiring = |ca: &Cert, host: &str| {
            let mut params = leaf_params(&[host]);
            (params.not_before, params.not_after) = (days(-360), days(5));
            ca.sign(params)
        };
        let slow = |call: &Call| Reply::allow(call).after(Duration::from_millis(12_100));
        let hooks = [
            Hook::new("working"),
            Hook::new("broken").without_service(),
            Hook::new("fails-open").without_service().fail_open(),
            Hook::new("unknown").answer(|_| Reply::text(400, "which team?")),
            Hook::new("expiring").cert(expiring),
            Hook::new("slow").answer(slow).timeout(15),
        ];
        let _hooks = side_by_side(hooks, |hook| hook.install(cluster));
        let expected = [
            ("working", 0, 0),
            ("broken", 1, 1),
            ("fails-open", 0, 1),
            ("unknown", 0, 1),
            ("expiring", 0, 1),
        ];
        for (name, lenient, strict) in expected {
            assert_eq!((status(&[name]), status(&[name, "--strict"])), (lenient, strict), "{name}");
        }
        assert_eq!(status(&["working.example.com", "fails-open"]), 0);
        assert_eq!(status(&["working", "broken.example.com"]), 1);
        assert_eq!(status(&["--via", "carrier-pigeon"]), 2);

        let report = cluster.check(&["--via", "direct"]);
        for (name, warning) in [("expiring", "cert-expiring"), ("slow", "latency-near-timeout")] {
            let entry = webhook(&report, name);
            assert_eq!((&entry["status"], codes(entry)[0]), (&json!("healthy"), warning));
        }

        could_not_check(cluster.admitwatch(&["check", "working", "typo"]), "typo");
        let nobody = cluster.account("nobody", &[]).kubeconfig;
        could_not_check(
            cluster.admitwatch(&["check"]).env("KUBECONFIG", nobody),
            "webhookconfigurations",
        );
        let stranger = cluster.kubeconfig_for("stranger", "expired-token");
        could_not_check(cluster.admitwatch(&["check", "--kubeconfig", &stranger]), "credentials");
    });
}

#[test]
fn text_puts_problems_first_and_a_shared_cause_once() {
    with_cluster(|cluster| {
        let _working = Hook::new("a-working").install(cluster);
        let broken =
            Hook::new("z-broken").service(json!({"ports": [{"port": 8080}]})).install(cluster);
        let mut twin = broken.configuration.clone();
        twin["metadata"]["name"] = json!("z-twin");
        twin["webhooks"][0]["name"] = json!("twin.example.com");
        cluster.create(&twin);

        let text = cluster.admitwatch(&["check"]).run().expect_status(1).stdout;
        let position = |name| text.find(name).unwrap_or_else(|| panic!("no {name} in {text}"));
        assert!(position("twin.example.com") < position("a-working.example.com"), "{text}");
        assert_eq!(text.matches("service-port-missing").count(), 1, "{text}");
        assert!(text.contains("8080") && text.contains("z-broken-system/webhook"), "{text}");
        assert!(text.lines().last().unwrap().to_lowercase().contains("closed"), "{text}");
        assert!(!text.contains('\x1b'));

        let plugin = scratch().join("kubectl-admitwatch");
        std::os::unix::fs::symlink(binary(), plugin).unwrap();
        let as_plugin =
            cluster.program("sh", &["-c", "PATH=$HOME:$PATH kubectl admitwatch check a-working"]);
        assert!(as_plugin.run().expect_status(0).stdout.contains("a-working.example.com"));
    });
}

#[test]
fn wait_outlasts_an_install_and_a_repair() {
    with_cluster(|cluster| {
        let waiting = cluster.admitwatch(&["check", "-o", "json", "--wait", "80s", "late"]).spawn();
        let late = Hook::new("late").answer(|_| Reply::text(503, "starting")).install(cluster);
        wait_until("it has been asked", || late.calls().iter().any(|call| call.method == "POST"));
        late.set_answer(Reply::allow);
        Healthy.expect(&waiting.wait().expect_status(0).json(), "late");

        late.set_answer(|_| Reply::text(503, "down"));
        let run =
            cluster.admitwatch(&["check", "-o", "json", "--wait", "3s"]).run().expect_status(1);
        Failing("http-error").expect(&run.json(), "late");
        assert!(run.elapsed >= Duration::from_secs(2));
        cluster.admitwatch(&["check", "--wait", "1s", "never"]).run().expect_status(2);
    });
}

#[test]
fn flags_change_what_a_webhook_is_sent() {
    with_cluster(|cluster| {
        let check = |args: &[&str]| cluster.check(&[&["--via", "direct"], args].concat());

        let broken = Hook::new("broken").answer(|_| Reply::text(404, "")).install(cluster);
        let _working = Hook::new("working").install(cluster);
        assert_eq!(check(&["--ignore", "broken"])["gate"], "open");
        assert_eq!(broken.replicas[0].server.connections(), 0);
        let report = check(&["--handshake-only", "broken.example.com"]);
        Healthy.expect(&report, "broken");
        finding(webhook(&report, "broken"), "handshake-only");
        assert!(!codes(webhook(&report, "working")).contains(&"handshake-only"));
        assert!(broken.calls().iter().all(|call| call.request().is_null()));

        let picky = |call: &Call| match call.request()["object"]["data"]["team"].as_str() {
            Some(_) => Reply::allow(call),
            None => Reply::text(400, "which team?"),
        };
        let _picky = Hook::new("picky").answer(picky).install(cluster);
        Unknown("probe-inconclusive").expect(&check(&["picky"]), "picky");
        let sample = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: sample}\ndata: {team: a}\n";
        let flag = format!("--probe-object=picky={}", file("sample.yaml", sample));
        Healthy.expect(&check(&["picky", &flag]), "picky");
        could_not_check(
            cluster.admitwatch(&["check", "--probe-object=picky=/no/file"]),
            "/no/file",
        );

        let (mutual, clients) = (Hook::new("mutual"), Cert::ca("clients"));
        let server = mutual.ca.issue(&[&mutual.host()]).mutual_server_config(&clients);
        let _mutual = mutual.transport(server).install(cluster);
        let (cert, key) = clients.issue(&["admitwatch"]).files("client");
        let check = |args: &[&str]| check(&[&["--test-write=never"], args].concat());
        Unknown("client-cert-required").expect(&check(&["mutual"]), "mutual");
        Healthy.expect(&check(&["mutual", "--client-cert", &cert, "--client-key", &key]), "mutual");
        let no_key = cluster.admitwatch(&["check", "--client-cert", &cert, "--client-key", &cert]);
        could_not_check(no_key, "client.crt");
    });
}

#[test]
fn a_strangers_odd_object_hides_no_webhook() {
    with_cluster(|cluster| {
        // With five Services in a namespace, all of its EndpointSlices and Services are listed.
        let in_shared =
            |name| json!({"clientConfig": {"service": {"namespace": "default", "name": name}}});
        let names = ["a", "b", "c", "d", "e"];
        let _hooks =
            side_by_side(names, |name| Hook::new(name).webhook(in_shared(name)).install(cluster));
        let last_second = json!([{"manager": "a", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {}}, "time": "9999-12-31T23:59:59Z"}]);
        for name in names {
            let metadata =
                json!({"name": name, "namespace": "default", "managedFields": last_second});
            cluster.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 443}]}}));
        }
        cluster.create(&json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
            "metadata": {"name": "odd", "namespace": "default"},
            "addressType": "IPv4", "ports": [{"port": 80800}], "endpoints": [{"addresses": ["10.244.9.9"]}],
        }));
        Verdict::Failing("no-endpoints").expect(&cluster.check(&[]), "a");
    });
}
