//! Tests, against a mock server, of behaviour that no command's output shows. The tests in
//! tests/it/access/ use a real API server.

use std::{
    collections::HashSet,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::future::join_all;
use http::{Method, Request, Response};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::{
    Client, ClientError, connect,
    requests::{JSON, JsonRequest},
};
use crate::{
    model::{KubeContext, ObjectRef},
    tls::KeyPair,
};

/// A client of a server that speaks these protocols. `answer` also gets the connection's number.
async fn client_of(
    protocols: &[&str],
    answer: impl Fn(&Request<Incoming>, usize) -> Response<String> + Clone + Send + Sync + 'static,
) -> Client {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = format!("https://{}", listener.local_addr().unwrap());
    let mut tls = (*KeyPair::self_signed(&["api"]).unwrap().server_config().unwrap()).clone();
    tls.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
    let acceptor = TlsAcceptor::from(Arc::new(tls));
    tokio::spawn(async move {
        for number in 0.. {
            let handshake = acceptor.accept(listener.accept().await.unwrap().0);
            let answer = answer.clone();
            let service = service_fn(move |request| {
                let response = answer(&request, number);
                async move {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                    Ok::<_, Infallible>(response)
                }
            });
            tokio::spawn(async move {
                let Ok(stream) = handshake.await else { return Ok(()) };
                if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
                    let server = http2::Builder::new(TokioExecutor::new());
                    server.serve_connection(TokioIo::new(stream), service).await
                } else {
                    http1::Builder::new().serve_connection(TokioIo::new(stream), service).await
                }
            });
        }
    });
    let kubeconfig = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
        "users": [{"name": "a", "user": {"token": "mine", "as": "jo"}}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    connect(Some(file.path()), KubeContext::default()).await.unwrap()
}

/// The connections over which one request, and then eight at once, arrive.
async fn connections(client: &Client) -> HashSet<u64> {
    let ask = || async { client.get("/", JSON).await.unwrap().as_u64().unwrap() };
    let first = ask().await;
    join_all((0..8).map(|_| ask())).await.into_iter().chain([first]).collect()
}

#[tokio::test]
async fn only_a_client_on_one_connection_shares_it_and_with_no_other_client() {
    let number = |request: &Request<Incoming>, number: usize| {
        assert_eq!(request.headers()["authorization"], "Bearer mine");
        assert_eq!(request.headers()["impersonate-user"], "jo");
        Response::new(number.to_string())
    };
    let client = client_of(&["h2", "http/1.1"], number).await;
    let pooled = connections(&client).await;
    let one = connections(&client.on_one_connection()).await;
    let another = connections(&client.on_one_connection()).await;
    assert!(pooled.len() > 1 && one.len() == 1 && another.len() == 1, "{pooled:?} {one:?}");
    assert!(one.is_disjoint(&pooled) && one != another);

    let without_http2 = client_of(&["http/1.1"], number).await;
    assert!(connections(&without_http2.on_one_connection()).await.len() > 1);
}

#[tokio::test]
async fn warnings_come_with_a_success_and_with_an_error() {
    let client = client_of(&[], |request, _| {
        let head = Response::builder().status(&request.uri().path()[1..]);
        head.header("Warning", r#"299 - "mind \"this\"""#).body("{}".into()).unwrap()
    })
    .await;
    for (path_and_query, expected) in [("/200", None), ("/403", Some(403))] {
        let request = JsonRequest { method: Method::GET, path_and_query, accept: JSON, body: None };
        let (answer, warnings) = client.send_for_warnings(&request).await;
        assert_eq!(answer.err().map(status_code), expected);
        assert_eq!(warnings, [r#"mind "this""#]);
    }
}

fn status_code(error: ClientError) -> u16 {
    let ClientError::Status(status) = error else { panic!("{error}") };
    status.code
}

#[tokio::test]
async fn a_heartbeat_and_a_request_to_a_pod_are_sent_once_to_a_busy_server() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let client = client_of(&[], move |_, _| {
        counted.fetch_add(1, Ordering::Relaxed);
        Response::builder().status(429).header("Retry-After", "1").body("busy".into()).unwrap()
    })
    .await;
    let heartbeat = client.server_version(Duration::from_secs(30)).await;
    assert_eq!(heartbeat.map_err(status_code), Err(429));
    let pod = ObjectRef::new("shop", "hook");
    let response = client.send_to_pod(&pod, 443, Request::new(Bytes::new())).await.unwrap();
    assert_eq!((response.status().as_u16(), requests.load(Ordering::Relaxed)), (429, 2));
}
