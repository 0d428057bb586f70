//! The same writes through a real API server, with and without the proxy. They must end alike.

use std::{io::Write, thread, time::Duration};

use super::{api_server::*, *};

/// Answers as the ConfigMap's label `case` says. Each of the odd answers is a denial that Go reads.
fn by_case(call: &Call) -> Reply {
    let denial =
        call.answer(json!({"allowed": false, "status": {"message": "MESSAGE"}})).to_string();
    let with_body = |body: String| {
        let head =
            format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}", body.len());
        Reply::raw(move |stream| write!(stream, "{head}\r\n\r\n{body}"))
    };
    match call.request()["object"]["metadata"]["labels"]["case"].as_str().unwrap_or_default() {
        "denied" => Reply::deny(call),
        "slow" => Reply::deny(call).after(Duration::from_secs(2)),
        "huge" => with_body(denial + &" ".repeat(17 << 20)),
        "surrogate" => with_body(denial.replace("MESSAGE", r"\\ud83d \ud83d\ude00 \ud83d")),
        "hang" => Reply::Hang,
        "crash" => Reply::Close,
        _ => Reply::allow(call),
    }
}

const DENIALS: [&str; 3] = ["denied", "huge", "surrogate"];

/// The HTTP status of the write, or `None` if the API server broke the connection off.
fn write(client: &Client, namespace: &str, case: &str, query: &str) -> Option<u16> {
    let object = json!({"metadata": {"generateName": "try-", "labels": {"case": case}}});
    let path = format!("/api/v1/namespaces/{namespace}/configmaps?dryRun=All{query}");
    client.send("POST", &path, object.to_string().as_bytes()).ok().map(|answer| answer.status)
}

#[test]
fn no_write_ends_worse_than_without_the_proxy() {
    with_cluster(|cluster| {
        let hook = |name| Hook::new(name).timeout(5);
        let _direct = [hook("fail"), hook("ignore").fail_open()]
            .map(|hook| hook.answer(by_case).install(cluster));
        let proxied = [
            install(cluster, hook("proxied-fail"), &[]),
            install(cluster, hook("proxied-ignore").fail_open(), &[]),
            install(cluster, hook("proxied-allow"), &["--on-failure=allow"]),
        ];
        proxied.iter().for_each(|one| one.webhook.set_answer(by_case));
        cluster.account(
            "tenant",
            &[json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]})],
        );
        let tenant = cluster.api.bearer(&cluster.token("default", "tenant"));

        side_by_side(
            ["fail", "ignore", "proxied-fail", "proxied-ignore", "proxied-allow"],
            |namespace| {
                let assert_decided = |client: &Client, when: &str| {
                    let statuses =
                        ["fine", "denied"].map(|case| write(client, namespace, case, ""));
                    assert_eq!(statuses, [Some(201), Some(400)], "{namespace}, {when}");
                };
                wait_until("the tenant's writes meet the webhook", || {
                    write(&tenant, namespace, "denied", "") == Some(400)
                });
                for case in DENIALS {
                    assert_eq!(
                        write(&cluster.api, namespace, case, ""),
                        Some(400),
                        "{namespace}, {case}"
                    );
                }
                for _ in 0..6 {
                    assert_ne!(
                        write(&tenant, namespace, "slow", "&timeout=1s"),
                        Some(201),
                        "{namespace}"
                    );
                    write(&tenant, namespace, "crash", "");
                }
                assert_decided(&tenant, "after its own crashes");
                side_by_side(0..6, |_| write(&tenant, namespace, "hang", ""));
                thread::scope(|scope| {
                    scope.spawn(|| write(&tenant, namespace, "hang", ""));
                    (0..10).for_each(|_| assert_decided(&cluster.api, "after another's hangs"));
                });
            },
        );
    });
}

#[test]
fn unfinished_uploads_keep_no_review_from_the_webhook() {
    isolated(|| {
        let sidecar = Sidecar::start(&[]);
        sidecar.webhook.set_answer(Reply::deny);
        let _uploads = side_by_side(0..8, |_| {
            let mut connection = sidecar.client.connect().unwrap();
            let head = format!("POST /other HTTP/1.1\r\nContent-Length: {}\r\n\r\n", 16 << 20);
            let stream = connection.stream.get_mut();
            stream.write_all(&[head.as_bytes(), &vec![b' '; (16 << 20) - 1]].concat()).unwrap();
            stream.flush().unwrap();
            connection
        });
        wait_until("they fill the memory", || {
            sidecar.sum("buffered_bytes", "") > f64::from(127 << 20)
        });
        let mut large = review("1");
        large["request"]["object"] = "x".repeat(2 << 20).into();
        assert_eq!(sidecar.client.post(ADMIT, &large).json()["response"]["allowed"], false);
    });
}

#[test]
fn a_probe_reads_a_denial_with_a_lone_surrogate() {
    with_cluster(|cluster| {
        let answer = |call: &Call| {
            let mut review = call.review();
            review["request"]["object"] = json!({"metadata": {"labels": {"case": "surrogate"}}});
            by_case(&Call { body: review.to_string().into_bytes(), ..call.clone() })
        };
        let _hook = Hook::new("odd").answer(answer).install(cluster);
        let report = cluster.check(&["--via=direct", "--test-write=never"]);
        assert_eq!(webhook(&report, "odd")["status"], "healthy", "{report:#}");
    });
}
