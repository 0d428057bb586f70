//! What `check` says after it has probed real TLS servers on loopback.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::{Json, Router, http::StatusCode, routing::post};
use base64::{Engine, prelude::BASE64_STANDARD};
use regex::Regex;
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, net::TcpSocket};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{example::Example, of_check};
use crate::{
    check,
    demo::servers::CertificateAuthority,
    fixture::{self, only_in, rules},
    model::{
        ApiResource,
        Code::{self, *},
        Timings,
    },
    server::Listener,
    tls::KeyPair,
};

const HOST: &str = "hook.a.svc";

pub async fn examples() -> Vec<Example> {
    let ca = CertificateAuthority::new("example-ca", 100).unwrap();
    let issue = |host, from, until| ca.issue(host, from, until).unwrap();
    let valid = issue(HOST, -1, 90);
    let previous_ca = CertificateAuthority::new("previous-ca", 400).unwrap();
    let outdated = previous_ca.issue(HOST, -200, 165).unwrap();
    let allowing = |key_pair: &KeyPair| serve(Some(key_pair), answering(json!({"allowed": true})));
    let with_response = |response| serve(Some(&valid), answering(response));
    let with_status = |status: StatusCode| {
        serve(Some(&valid), Router::new().route("/", post(async move || (status, "no thanks"))))
    };
    // A socket that is bound and does not listen refuses connections, and keeps its port.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let bad_patch = BASE64_STANDARD.encode(r#"[{"op": "remove", "path": "/data/absent"}]"#);
    let bad_patch = json!({"allowed": true, "patchType": "JSONPatch", "patch": bad_patch});
    let unchecked = json!({"allowed": true, "warnings": ["admitwatch: admitted unchecked"]});
    let denial = |message| json!({"allowed": false, "status": {"code": 500, "message": message}});
    let ignoring = json!({"mutating": true, "failurePolicy": "Ignore"});
    let usual = || json!({});

    let scenes = [
        (ConnectionRefused, "nothing listens", closed.local_addr().unwrap(), usual()),
        (TlsHandshakeFailed, "plain HTTP", serve(None, Router::new()), usual()),
        (CertUntrusted, "the CA was replaced", allowing(&outdated), usual()),
        (CertExpired, "an old certificate", allowing(&issue(HOST, -93, -3)), usual()),
        (CertNotYetValid, "a wrong clock", allowing(&issue(HOST, 2, 90)), usual()),
        (CertNameMismatch, "another name", allowing(&issue("hook.b.svc", -1, 90)), usual()),
        (CertExpiring, "five days are left", allowing(&issue(HOST, -360, 5)), usual()),
        (HttpError, "HTTP 401", with_status(StatusCode::UNAUTHORIZED), usual()),
        (PathNotFound, "HTTP 404", with_status(StatusCode::NOT_FOUND), usual()),
        (HttpError, "HTTP 503", with_status(StatusCode::SERVICE_UNAVAILABLE), usual()),
        (ProbeInconclusive, "HTTP 400", with_status(StatusCode::BAD_REQUEST), usual()),
        (ConnectionClosed, "a hang-up", hanging_up(&valid), usual()),
        (ResponseInvalid, "HTTP 200 without a review", with_status(StatusCode::OK), usual()),
        (ResponseInvalid, "a patch that does not apply", with_response(bad_patch), ignoring),
        (AdmittedUnchecked, "the sidecar admits", with_response(unchecked), usual()),
        (Denied, "a denial with code 500", with_response(denial("too big")), usual()),
        (HandlerError, "a panic", with_response(denial("panic: nil map")), usual()),
        (HandshakeOnly, "side effects", allowing(&valid), json!({"sideEffects": "Some"})),
    ];
    let mut examples = Vec::new();
    for (code, about, address, fields) in scenes {
        examples.push(probed(code, about, address, &ca, fields).await);
    }
    examples
}

async fn probed(
    code: Code,
    about: &str,
    at: SocketAddr,
    ca: &CertificateAuthority,
    fields: Value,
) -> Example {
    let service = json!({"namespace": "a", "name": "hook"});
    let mut webhook = json!({
        "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 30,
        "rules": rules("CREATE", "", "configmaps"), "namespaceSelector": only_in("shop"),
        "clientConfig": {"service": service, "caBundle": BASE64_STANDARD.encode(ca.pem())},
    });
    webhook.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let (mut pod, mut slice) = (of_check::pod(json!({})), fixture::slice("https", &["127.0.0.1"]));
    pod["spec"]["containers"][0]["ports"][0]["containerPort"] = at.port().into();
    slice["ports"][0]["port"] = at.port().into();
    let mut snapshot = fixture::installed(&webhook, &[fixture::service(&json!({})), pod, slice]);
    snapshot.resources =
        Arc::new(vec![ApiResource::new("", "v1", "configmaps", "ConfigMap", true)]);
    let mut report = check::without_api_server(&snapshot, fixture::probe_settings()).await;
    let backend = &mut Arc::make_mut(&mut report.webhooks[0]).backends[0];
    let Timings { connect, tls, answer } = &mut backend.seconds;
    [connect, tls, answer].into_iter().flatten().for_each(|took| *took = Duration::from_millis(2));
    report.causes.iter_mut().for_each(|cause| cause.webhooks = report.webhooks.clone());
    let mut example = of_check::example(code, about, &report);
    let time = Regex::new(r"\d{4}-\d\d-\d\dT[\d:]{8}Z").unwrap();
    for form in [&mut example.text, &mut example.json] {
        *form = time.replace_all(form, "TIME").replace(&at.port().to_string(), "9443");
    }
    example
}

/// Answers each review with these fields in its response.
fn answering(response: Value) -> Router {
    let answer = async move |Json(review): Json<Value>| {
        let mut response = response;
        response["uid"] = review["request"]["uid"].clone();
        Json(
            json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}),
        )
    };
    Router::new().route("/", post(answer))
}

fn serve(key_pair: Option<&KeyPair>, routes: Router) -> SocketAddr {
    let mut listener = Listener::bind("loopback", (Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    if let Some(key_pair) = key_pair {
        listener = listener.with_tls(key_pair.server_config().unwrap());
    }
    let address = listener.address();
    tokio::spawn(listener.serve(routes, CancellationToken::new()));
    address
}

/// Closes each connection as soon as a request starts to arrive.
fn hanging_up(key_pair: &KeyPair) -> SocketAddr {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let listener = socket.listen(8).unwrap();
    let address = listener.local_addr().unwrap();
    let acceptor = TlsAcceptor::from(key_pair.server_config().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            acceptor.accept(stream).await.unwrap().read_u8().await.unwrap();
        }
    });
    address
}
