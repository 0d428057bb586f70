//! `--auth kubernetes`, against a real API server whose reviews a real webhook blocks.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::harness::{http::Client, *};

fn serve_with_auth(cluster: &Cluster, args: &[&str]) -> (Serve, Client) {
    let (cert, key) = cluster.ca.issue(&["localhost"]).files("serve");
    let fixed = ["--via=direct", "--tls-cert", &cert, "--tls-key", &key];
    let serve = cluster.serve(&[&fixed, args].concat());
    let client = Client::tls(&serve.tls_address, "localhost", &cluster.ca);
    (serve, client)
}

fn may_get(paths: &[&str]) -> [Value; 1] {
    [json!({"nonResourceURLs": paths, "verbs": ["get"]})]
}

/// How many TokenReviews the API server has answered.
fn token_reviews(cluster: &Cluster) -> u64 {
    let metrics = cluster.api.get("/metrics").text();
    let counters = metrics.lines().filter(|line| {
        line.starts_with("apiserver_request_total{") && line.contains(r#"resource="tokenreviews""#)
    });
    counters.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[test]
fn rbac_decides_each_route_and_a_flood_changes_nothing() {
    with_cluster(|cluster| {
        let scraper = cluster.account("scraper", &may_get(&["/metrics"]));
        let reader = cluster.account("reader", &may_get(&["/", "/report", "/gate"]));
        let (_serve, anonymous) = serve_with_auth(cluster, &["--auth-cache=10m"]);
        let statuses = |client: &Client| {
            ["/metrics", "/report", "/", "/gate", "/livez", "/readyz"].map(|p| client.get(p).status)
        };
        assert_eq!(statuses(&anonymous), [401, 401, 401, 200, 200, 200]);
        assert_eq!(statuses(&anonymous.bearer("forged")), [401, 401, 401, 401, 200, 200]);
        assert_eq!(statuses(&anonymous.bearer(&scraper.token)), [200, 403, 403, 403, 200, 200]);
        assert_eq!(statuses(&anonymous.bearer(&reader.token)), [403, 200, 200, 200, 200, 200]);
        assert_eq!(anonymous.get("/gate").json(), json!({"gate": "open"}));
        assert!(anonymous.bearer(&reader.token).get("/gate").json()["reason"].is_string());
        assert_eq!(anonymous.get("/report").headers.get("www-authenticate"), Some("Bearer"));

        let (start, before) = (Instant::now(), token_reviews(cluster));
        side_by_side(0..8, |sender| {
            for number in 0..50 {
                let forged = anonymous.bearer(&format!("forged-{sender}-{number}"));
                assert!(matches!(forged.get("/metrics").status, 401 | 429));
                assert_eq!(anonymous.bearer(&scraper.token).get("/metrics").status, 200);
            }
        });
        let reviews = token_reviews(cluster) - before;
        assert!((1..=30 + 10 * start.elapsed().as_secs()).contains(&reviews), "{reviews} reviews");
    });
}

#[test]
fn known_callers_outlast_a_dead_wildcard_webhook() {
    with_cluster(|cluster| {
        let rights = may_get(&["/metrics", "/gate"]);
        let [known, unseen] = ["known", "unseen"].map(|name| cluster.account(name, &rights));
        let wildcard = json!({"rules": rules("*", "*", "*"), "namespaceSelector": null});
        let hook = Hook::new("wildcard").webhook(wildcard).install_backend(cluster);
        let (serve, client) = serve_with_auth(cluster, &["--auth-cache=1s", "--interval=2s"]);
        let (_strict, no_grace) = serve_with_auth(cluster, &["--auth-cache=1s", "--auth-grace=0s"]);
        let scrape =
            |client: &Client, account: &Account| client.bearer(&account.token).get("/metrics");
        assert_eq!([&client, &no_grace].map(|client| scrape(client, &known).status), [200; 2]);

        hook.replicas[0].server.stop();
        cluster.create(&hook.configuration);
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": "x"}});
        wait_until("reviews are blocked", || cluster.try_create(&review).call_failed());
        wait_until("the decision is too old", || scrape(&no_grace, &known).status == 401);
        wait_until("a scrape shows the outage", || {
            scrape(&client, &known).expect_success().text().contains("\nadmitwatch_gate_open 0\n")
        });
        assert_eq!(scrape(&client, &unseen).status, 401);
        let gate = client.bearer(&unseen.token).get("/gate");
        assert_eq!((gate.status, gate.json()), (503, json!({"gate": "closed"})));

        hook.replicas[0].server.set_transport(Transport::silent());
        hook.replicas[0].server.restart();
        thread::sleep(Duration::from_secs(1));
        assert_eq!([&known, &unseen].map(|account| scrape(&client, account).status), [200, 401]);

        cluster.delete(&hook.configuration);
        wait_until("a new token is reviewed", || scrape(&client, &unseen).status == 200);
        cluster.patch(&known.role, json!({"rules": []}));
        wait_until("a revoked right is gone", || scrape(&client, &known).status == 403);

        let log = serve.process.stderr();
        assert!(log.contains("tokens cannot be reviewed"), "{log}");
        assert!(!log.contains(&known.token) && !log.contains(&unseen.token));
    });
}
