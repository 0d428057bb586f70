//! The call itself, and what the API server accepts as an answer.

use std::{collections::HashSet, io::Write, sync::Mutex, thread, time::Duration};

use flate2::{Compression, write::GzEncoder};

use super::*;

const PATCH: &str = r#"[{"op": "add", "path": "/data", "value": {"patched": "yes"}}]"#;
const INVALID: &str = "response-invalid";
const INCONCLUSIVE: &str = "probe-inconclusive";

pub fn cases() -> Vec<Case> {
    [requests(), statuses(), bodies(), reviews(), patches(), cut_short()]
        .into_iter()
        .flatten()
        .collect()
}

fn answering(name: &str, answer: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Hook {
    Hook::new(name).answer(answer)
}

fn allowing(call: &Call) -> String {
    call.answer(json!({})).to_string()
}

/// Serves `served` alone, and is configured with `path`.
fn routed(name: &str, path: Value, served: &'static str) -> Hook {
    let route = move |call: &Call| {
        if call.path() == served { Reply::allow(call) } else { Reply::text(404, "not found") }
    };
    answering(name, route).webhook(json!({"clientConfig": {"service": {"path": path}}}))
}

fn redirecting(name: &str, status: u16, location: &'static str) -> Hook {
    answering(name, move |call| match call.path() {
        "/admit" => Reply::text(status, "").header("Location", location),
        _ => Reply::allow(call),
    })
}

fn requests() -> Vec<Case> {
    let strict = answering("strict", |call| match call.headers.get("content-type") {
        Some("application/json") if call.method == "POST" => Reply::allow(call),
        _ => Reply::text(415, "want JSON"),
    });
    let beta_only = answering("beta-first", |call| match call.review()["apiVersion"].as_str() {
        Some("admission.k8s.io/v1beta1") => Reply::allow(call),
        _ => Reply::text(503, "unknown version"),
    });
    // Both work for real objects, and answer the empty control request as Go's servers do.
    let picky = |name, dislike: fn() -> Reply| {
        answering(name, move |call| match (call.is_real(), call.body.is_empty()) {
            (true, _) => Reply::allow(call),
            (false, true) => Reply::text(400, "empty body"),
            (false, false) => dislike(),
        })
    };
    vec![
        works(strict),
        works(beta_only.webhook(json!({"admissionReviewVersions": ["v9", "v1beta1", "v1"]}))),
        works(routed("no-path", Value::Null, "/")),
        works(routed("trailing-slash", json!("/a/b/"), "/a/b")),
        fails("path-not-found", routed("needs-slash", json!("/admit/"), "/admit/")),
        fails("path-not-found", routed("other-path", json!("/admit"), "/validate")),
        works(redirecting("moved-307", 307, "/moved")),
        works(redirecting("moved-308", 308, "/moved")),
        fails(INVALID, redirecting("moved-302", 302, "/moved")),
        fails("http-error", redirecting("moved-forever", 307, "/admit")),
        undecidable(INCONCLUSIVE, Calls::Work, picky("picky", || Reply::text(500, "no such app"))),
        undecidable(INCONCLUSIVE, Calls::Work, picky("panics", || Reply::Close)),
    ]
}

fn statuses() -> Vec<Case> {
    let status = |status: u16| {
        answering(&format!("status-{status}"), move |call| Reply::text(status, allowing(call)))
    };
    let seen = Mutex::new(HashSet::new());
    let busy_once = answering("busy-once", move |call| {
        if seen.lock().unwrap().insert(call.request()["uid"].to_string()) {
            return Reply::text(429, "busy").header("Retry-After", "1");
        }
        Reply::allow(call)
    });
    let busy = answering("busy", |_| Reply::text(503, "busy").header("Retry-After", "0"));
    // What the API server itself says of a pod that is gone.
    let mimic = answering("mimic", |_| {
        let message = "pods \"webhook-0\" not found";
        Reply::json(
            404,
            &json!({"apiVersion": "v1", "kind": "Status", "message": message, "code": 404}),
        )
    });
    let mut cases = vec![
        works(busy_once),
        fails("http-error", busy),
        fails("path-not-found", mimic).but_on_laptop(Verdict::Unknown(INCONCLUSIVE)),
    ];
    cases.extend([201, 202, 206].map(|code| works(status(code))));
    cases.extend([207, 429, 502, 503, 504].map(|code| fails("http-error", status(code))));
    cases.extend([400, 500].map(|code| undecidable(INCONCLUSIVE, Calls::Fail, status(code))));
    cases.extend([401, 403].map(|c| undecidable("http-error", Calls::Fail, status(c))));
    cases
}

fn raw(name: &str, bytes: fn(String) -> String) -> Hook {
    answering(name, move |call| {
        let bytes = bytes(allowing(call));
        Reply::raw(move |stream| stream.write_all(bytes.as_bytes()))
    })
}

fn bodies() -> Vec<Case> {
    let text = |name, body: fn(String) -> String| {
        answering(name, move |call| Reply::text(200, body(allowing(call))))
    };
    let gzip = answering("gzip", |call| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(allowing(call).as_bytes()).unwrap();
        Reply::text(200, encoder.finish().unwrap()).header("Content-Encoding", "gzip")
    });
    let yaml = answering("yaml", |call| {
        let head = "apiVersion: admission.k8s.io/v1\nkind: AdmissionReview\nresponse:";
        Reply::text(200, format!("{head}\n  uid: {}\n  allowed: true\n", call.request()["uid"]))
    });
    let chunked = raw("chunked", |body| {
        let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked";
        format!("{head}\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n", body.len())
    });
    vec![
        works(text("as-text", |body| body)),
        works(text("padded", |body| format!("\n {body}{}", " ".repeat(100_000)))),
        undecidable(INCONCLUSIVE, Calls::Work, text("huge", |body| body + &" ".repeat(2 << 20))),
        works(gzip),
        works(yaml),
        works(chunked),
        works(raw("until-close", |body| format!("HTTP/1.0 200 OK\r\n\r\n{body}"))),
        works(raw("hints", |body| {
            format!("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.0 200 OK\r\n\r\n{body}")
        })),
        fails(INVALID, text("empty", |_| String::new())),
        fails(INVALID, answering("no-content", |_| Reply::text(204, ""))),
        fails(INVALID, text("just-ok", |_| "ok".into())),
        fails(INVALID, text("page", |_| "<html><body>Welcome</body></html>".into())),
        fails(INVALID, text("twice", |body| body.repeat(2))),
        fails(INVALID, text("capitals", |body| body.replace("response", "Response"))),
        fails(
            INVALID,
            answering("bad-type", |call| Reply::allow(call).header("Content-Type", "a/b/c")),
        ),
    ]
}

/// Answers a working review with `changes` merged into it.
fn changed(name: &str, changes: Value) -> Hook {
    answering(name, move |call| {
        let mut review = call.answer(json!({}));
        merge(&mut review, changes.clone());
        Reply::json(200, &review)
    })
}

fn responding(name: &str, response: Value) -> Hook {
    changed(name, json!({"response": response}))
}

fn beta(hook: Hook) -> Hook {
    hook.webhook(json!({"admissionReviewVersions": ["v1beta1"]}))
}

fn reviews() -> Vec<Case> {
    let bare = json!({"apiVersion": null, "kind": null, "response": {"uid": null}});
    vec![
        works(answering("denies", Reply::deny)),
        works(responding("undecided", json!({"allowed": null}))),
        works(responding("inner-500", json!({"allowed": false, "status": {"code": 500}}))),
        works(responding("extras", json!({"warnings": ["careful"], "unheardOf": [1]}))),
        works(beta(changed("beta-bare", bare))),
        fails(INVALID, beta(changed("beta-silent", json!({"response": null})))),
        fails(INVALID, changed("no-response", json!({"response": null}))),
        fails(INVALID, changed("no-kind", json!({"apiVersion": null, "kind": null}))),
        fails(INVALID, changed("old-version", json!({"apiVersion": "admission.k8s.io/v1beta1"}))),
        fails(INVALID, responding("no-uid", json!({"uid": null}))),
        fails(INVALID, responding("denies-other-uid", json!({"uid": "1", "allowed": false}))),
        fails(INVALID, responding("quoted-true", json!({"allowed": "true"}))),
        fails(INVALID, responding("one-warning", json!({"warnings": "careful"}))),
    ]
}

fn patches() -> Vec<Case> {
    let patching = |name, patch: Value, kind: Option<&str>| {
        responding(name, json!({"patch": patch, "patchType": kind}))
    };
    let (patch, kind) = (|| json!(base64(PATCH)), Some("JSONPatch"));
    vec![
        works(patching("patches", patch(), kind).mutating()),
        works(patching("patch-as-bytes", json!(PATCH.as_bytes()), kind).mutating()),
        works(patching("patches-nothing", json!(base64("[]")), kind).mutating()),
        works(beta(patching("beta-untyped", patch(), None).mutating())),
        works(beta(patching("beta-validator", patch(), kind))),
        fails(INVALID, patching("validator-patches", patch(), kind)),
        fails(INVALID, patching("untyped", patch(), None).mutating()),
        fails(INVALID, patching("type-alone", Value::Null, kind).mutating()),
        fails(INVALID, patching("merge-patch", patch(), Some("MergePatch")).mutating()),
        fails(INVALID, patching("not-base64", json!(PATCH), kind).mutating()),
        fails(INVALID, patching("not-a-list", json!(base64("{}")), kind).mutating()),
    ]
}

fn cut_short() -> Vec<Case> {
    let trickle = answering("trickles", |_| {
        Reply::raw(|stream| {
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n")?;
            (0..1000).try_for_each(|_| {
                thread::sleep(Duration::from_millis(200));
                stream.write_all(b" ")
            })
        })
    });
    let half = raw("half", |body| format!("HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n{body}"));
    let one_hangs =
        Hook::new("one-hangs").pods([Pod::default(), Pod::default().answer(|_| Reply::Hang)]);
    vec![
        works(
            answering("unhurried", |call| Reply::allow(call).after(Duration::from_secs(12)))
                .timeout(30),
        ),
        fails("response-timeout", answering("hangs", |_| Reply::Hang).timeout(SHORT_TIMEOUT)),
        fails("response-timeout", trickle.timeout(SHORT_TIMEOUT)),
        partly_fails("response-timeout", one_hangs.timeout(SHORT_TIMEOUT)),
        fails("connection-closed", answering("hangs-up", |_| Reply::Close)),
        fails("connection-closed", half).or_on_laptop(Verdict::Unknown(INCONCLUSIVE)),
        fails(INVALID, raw("not-http", |_| "-ERR unknown command\r\n\r\n".into())),
    ]
}
