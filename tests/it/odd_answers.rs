//! Denials in unusual HTTP. A real API server decides which of them are valid, and both the sidecar and
//! a probe have to agree with it.

use crate::{harness::*, sidecar::api_server::install};

/// `BODY` stands for the denial, `LENGTH` for its size, and `HEX` for that size in hexadecimal.
#[rustfmt::skip]
const VALID: [(&str, &str); 18] = [
    ("until-closed", "HTTP/1.1 200 OK\r\n\r\nBODY"),
    ("many-headers", "HTTP/1.1 200 OK\r\nMANYContent-Length: LENGTH\r\n\r\nBODY"),
    ("folded", "HTTP/1.1 200 OK\r\nA: b\r\n  c\r\nContent-Length:\r\n\tLENGTH\r\n\r\nBODY"),
    ("space-before-colon", "HTTP/1.1 200 OK\r\nContent-Length : 3\r\nContent-Type : text/html\r\n\r\nBODY"),
    ("space-in-name", "HTTP/1.1 200 OK\r\nA Note: b\r\n\r\nBODY"),
    ("latin-1-value", "HTTP/1.1 200 \u{e9}\r\nA: \u{e9}\r\nB:\r\n\r\nBODY"),
    ("two-spaces", "HTTP/1.1  200  OK\r\n\r\nBODY"),
    ("no-reason", "HTTP/1.1 200\r\n\r\nBODY"),
    ("version-2", "HTTP/2.0 200 OK\r\n\r\nBODY"),
    ("line-feeds", "HTTP/1.1 200 OK\nContent-Length: LENGTH\n\nBODY"),
    ("interim", "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nA: b\r\n\r\nHTTP/1.1 200 OK\r\n\r\nBODY"),
    ("length-twice", "HTTP/1.1 200 OK\r\nContent-Length: LENGTH\r\nContent-Length: LENGTH\r\n\r\nBODY"),
    ("length-with-zeros", "HTTP/1.1 200 OK\r\nContent-Length: 00LENGTH\r\n\r\nBODY"),
    ("bytes-after-body", "HTTP/1.1 200 OK\r\nContent-Length: LENGTH\r\n\r\nBODY}}"),
    ("old-not-chunked", "HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nBODY"),
    ("chunked-and-length", "HTTP/1.1 200 OK\r\nContent-Length: 3\r\nTransfer-Encoding: CHUNKED\r\n\r\nHEX\r\nBODY\r\n0\r\n\r\n"),
    ("chunk-extension", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nHEX;a=b\r\nBODY\r\n0 \r\n\r\n"),
    ("trailer", "HTTP/1.1 200 OK\r\nTrailer: A\r\nTransfer-Encoding: chunked\r\n\r\nHEX\r\nBODY\r\n0\r\nA: b\r\n\r\n"),
];

#[rustfmt::skip]
const INVALID: [(&str, &str); 21] = [
    ("blank-line-first", "\r\nHTTP/1.1 200 OK\r\n\r\nBODY"),
    ("lower-case", "http/1.1 200 OK\r\n\r\nBODY"),
    ("tab-after-status", "HTTP/1.1 200\tOK\r\n\r\nBODY"),
    ("first-header-folded", "HTTP/1.1 200 OK\r\n A: b\r\n\r\nBODY"),
    ("no-colon", "HTTP/1.1 200 OK\r\nA\r\n\r\nBODY"),
    ("quote-in-name", "HTTP/1.1 200 OK\r\n\"A\": b\r\n\r\nBODY"),
    ("return-in-value", "HTTP/1.1 200 OK\r\nA: b\r\r\n\r\nBODY"),
    ("lengths-differ", "HTTP/1.1 200 OK\r\nContent-Length: LENGTH\r\nContent-Length: 0LENGTH\r\n\r\nBODY"),
    ("length-list", "HTTP/1.1 200 OK\r\nContent-Length: LENGTH, LENGTH\r\n\r\nBODY"),
    ("length-with-sign", "HTTP/1.1 200 OK\r\nContent-Length: +LENGTH\r\n\r\nBODY"),
    ("length-too-large", "HTTP/1.1 200 OK\r\nContent-Length: 1LENGTH\r\n\r\nBODY"),
    ("identity", "HTTP/1.1 200 OK\r\nTransfer-Encoding: identity\r\n\r\nBODY"),
    ("two-encodings", "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\nHEX\r\nBODY\r\n0\r\n\r\n"),
    ("old-chunked", "HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nHEX\r\nBODY\r\n0\r\n\r\n"),
    ("chunk-too-long", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nHEX\r\nBODY \r\n0\r\n\r\n"),
    ("no-last-chunk", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nHEX\r\nBODY\r\n"),
    ("no-last-line", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nHEX\r\nBODY\r\n0\r\n"),
    ("last-line-feed", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nHEX\r\nBODY\r\n0\r\n\n"),
    ("trailer-line-feeds", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nHEX\r\nBODY\r\n0\r\nA: b\n\n"),
    ("many-trailers", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nHEX\r\nBODY\r\n0\r\nMANY\r\n"),
    ("forbidden-trailer", "HTTP/1.1 200 OK\r\nTrailer: Content-Length\r\nTransfer-Encoding: chunked\r\n\r\nHEX\r\nBODY\r\n0\r\n\r\n"),
];

/// Whether these are valid depends on the API server's version.
#[rustfmt::skip]
const OUTDATED: [(&str, &str); 5] = [
    ("no-name", "HTTP/1.1 200 OK\r\n: b\r\n\r\nBODY"),
    ("empty-lengths", "HTTP/1.1 200 OK\r\nContent-Length:\r\nContent-Length:\r\n\r\nBODY"),
    ("chunked-and-bad-length", "HTTP/1.1 200 OK\r\nContent-Length: a\r\nTransfer-Encoding: chunked\r\n\r\nHEX\r\nBODY\r\n0\r\n\r\n"),
    ("empty-length", "HTTP/1.1 200 OK\r\nContent-Length:\r\n\r\nBODY"),
    ("size-line-feed", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nHEX\nBODY\r\n0\n\r\n"),
];

fn deny_as(template: &'static str) -> impl Fn(&Call) -> Reply + Send + Sync + 'static {
    move |call| {
        let denial =
            call.answer(json!({"allowed": false, "status": {"message": "no"}})).to_string();
        let answer = template
            .replace("MANY", &(0..2000).map(|n| format!("X-{n}: a\r\n")).collect::<String>())
            .replace("LENGTH", &denial.len().to_string())
            .replace("HEX", &format!("{:X}", denial.len()))
            .replace("BODY", &denial);
        Reply::raw(move |stream| {
            stream.write_all(answer.as_bytes())?;
            stream.flush()
        })
    }
}

fn cases() -> impl Iterator<Item = (&'static str, &'static str, bool)> {
    let valid = VALID.into_iter().map(|(name, template)| (name, template, true));
    valid.chain(INVALID.into_iter().map(|(name, template)| (name, template, false)))
}

fn status_of_a_write(cluster: &Cluster, namespace: &str) -> u16 {
    let path = format!("/api/v1/namespaces/{namespace}/configmaps?dryRun=All");
    cluster.api.post(&path, &json!({"metadata": {"name": "a"}})).status
}

/// Whether the denial arrives. Otherwise the call to the webhook fails.
fn is_denied(cluster: &Cluster, namespace: &str) -> bool {
    let status = status_of_a_write(cluster, namespace);
    assert!([400, 500].contains(&status), "{namespace}: {status}");
    status == 400
}

#[test]
fn the_api_server_a_probe_and_the_sidecar_take_the_same_answers() {
    with_cluster(|cluster| {
        let _hooks: Vec<_> = cases()
            .map(|(name, template, _)| Hook::new(name).answer(deny_as(template)).install(cluster))
            .collect();
        let report = cluster.check(&["--via=direct", "--test-write=never"]);
        let proxied = install(cluster, Hook::new("proxied"), &[]);
        let mut disagreements = Vec::new();
        for (name, template, is_valid) in cases() {
            proxied.webhook.set_answer(deny_as(template));
            let judges = [
                ("the API server", is_denied(cluster, name)),
                ("the sidecar", is_denied(cluster, "proxied")),
                ("a probe", webhook(&report, name)["status"] == "healthy"),
            ];
            let wrong = judges.into_iter().filter(|(_, accepts)| *accepts != is_valid);
            disagreements.extend(wrong.map(|(judge, _)| format!("{judge}, on {name}")));
        }
        assert_eq!(disagreements, [""; 0]);
    });
}

#[test]
fn the_sidecar_admits_no_write_that_would_have_been_refused_without_it() {
    with_cluster(|cluster| {
        let ignore = install(cluster, Hook::new("ignore").fail_open(), &[]);
        let allow = install(cluster, Hook::new("allow"), &["--on-failure=allow"]);
        for (name, template, is_valid) in cases() {
            ignore.webhook.set_answer(deny_as(template));
            allow.webhook.set_answer(deny_as(template));
            // `Ignore` admits the write after an invalid answer. `allow` never overrides an answer.
            let expected = if is_valid { [400, 400] } else { [201, 500] };
            let statuses =
                ["ignore", "allow"].map(|namespace| status_of_a_write(cluster, namespace));
            assert_eq!(statuses, expected, "{name}");
        }
    });
}

#[test]
fn what_only_older_api_servers_take_passes_the_sidecar_and_fails_a_probe() {
    with_cluster(|cluster| {
        let proxied = install(cluster, Hook::new("proxied"), &[]);
        for (name, template) in OUTDATED {
            let _hook = Hook::new(name).answer(deny_as(template)).install(cluster);
            let report = cluster.check(&["--via=direct", "--test-write=never", name]);
            assert_eq!(webhook(&report, name)["status"], "failing", "{name}");
            proxied.webhook.set_answer(deny_as(template));
            assert!(is_denied(cluster, "proxied"), "{name}");
        }
    });
}
