//! Tests the listener over real loopback sockets.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{Router, routing::any};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::Semaphore,
    task::JoinHandle,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use super::Listener;

const QUICK: &str = "GET /quick HTTP/1.1\r\nHost: a\r\n\r\n";
const HELD: &str = "POST /held HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi";
const HALF_A_BODY: &str = "POST /held HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nh";

struct Server {
    address: SocketAddr,
    entered: Arc<Semaphore>,
    release: CancellationToken,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Server {
    fn start(max_connections: usize) -> Self {
        let listener = Listener::bind("--listen", ([127, 0, 0, 1], 0).into()).unwrap();
        let (entered, release) = (Arc::new(Semaphore::new(0)), CancellationToken::new());
        let (enter, released) = (entered.clone(), release.clone());
        let held = move |_body: String| async move {
            enter.add_permits(1);
            released.cancelled().await;
        };
        let routes = Router::new().route("/quick", any(async || ())).route("/held", any(held));
        let (address, stop) = (listener.address(), CancellationToken::new());
        let serving = listener.with_max_connections(max_connections).serve(routes, stop.clone());
        Self { address, entered, release, stop, task: tokio::spawn(serving) }
    }

    async fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    }

    async fn hold(&self) -> TcpStream {
        let stream = self.send(HELD).await;
        self.entered.acquire().await.unwrap().forget();
        stream
    }
}

/// The status of the next answer, or `None` once the server has closed the connection.
async fn status(stream: &mut TcpStream) -> Option<u16> {
    let mut buffer = [0; 1024];
    let read = timeout(Duration::from_secs(600), stream.read(&mut buffer)).await.unwrap().ok()?;
    String::from_utf8_lossy(&buffer[..read]).split(' ').nth(1)?.parse().ok()
}

#[tokio::test]
async fn a_port_in_use_names_the_flag() {
    let error = Listener::bind("--http-listen", Server::start(1).address).err().unwrap();
    assert!(error.to_string().contains("--http-listen"), "{error}");
}

#[tokio::test]
async fn slow_and_idle_clients_are_evicted_but_a_waiting_request_is_not() {
    for sent in ["", "GET /qui", HALF_A_BODY, QUICK] {
        let server = Server::start(4);
        let mut waiting = server.hold().await;
        let mut clients = Vec::new();
        for _ in 0..20 {
            clients.push(server.send(sent).await);
        }
        assert_eq!(status(&mut server.send(QUICK).await).await, Some(200), "{sent:?}");
        server.release.cancel();
        assert_eq!(status(&mut waiting).await, Some(200), "{sent:?}");
    }
}

#[tokio::test]
async fn a_crowd_from_one_address_evicts_no_connection_of_another() {
    let server = Server::start(4);
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 2], 0).into()).unwrap();
    let mut other = socket.connect(server.address).await.unwrap();
    let mut crowd = Vec::new();
    for _ in 0..20 {
        crowd.push(server.send(HALF_A_BODY).await);
    }
    assert_eq!(status(&mut server.send(QUICK).await).await, Some(200));
    other.write_all(QUICK.as_bytes()).await.unwrap();
    assert_eq!(status(&mut other).await, Some(200));
}

#[tokio::test]
async fn a_listener_full_of_waiting_requests_refuses_at_once() {
    let server = Server::start(1);
    let _waiting = server.hold().await;
    assert_eq!(status(&mut server.send(QUICK).await).await, None);
}

#[tokio::test]
async fn oversized_headers_are_refused() {
    let request = |size| format!("GET /quick HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(size));
    let server = Server::start(4);
    assert_eq!(status(&mut server.send(&request(30_000)).await).await, Some(200));
    assert_eq!(status(&mut server.send(&request(34_000)).await).await, Some(431));
}

#[tokio::test]
async fn each_phase_has_its_time_limit() {
    let server = Server::start(8);
    let mut opening = server.send("GET /qui").await;
    let mut receiving = server.send(HALF_A_BODY).await;
    let mut idle = server.send(QUICK).await;
    assert_eq!(status(&mut idle).await, Some(200));
    let mut waiting = server.hold().await;

    tokio::time::pause();
    let start = Instant::now();
    for (stream, limit) in [(&mut opening, 10), (&mut receiving, 35), (&mut idle, 120)] {
        assert_eq!(status(stream).await, None);
        assert!(start.elapsed().as_secs().abs_diff(limit) <= 5, "{:?}", start.elapsed());
    }
    tokio::time::resume();
    server.release.cancel();
    assert_eq!(status(&mut waiting).await, Some(200));
}

#[tokio::test]
async fn the_drain_closes_the_port_and_finishes_requests_in_flight() {
    let server = Server::start(8);
    let mut idle = server.send(QUICK).await;
    assert_eq!(status(&mut idle).await, Some(200));
    let mut waiting = server.hold().await;

    server.stop.cancel();
    assert_eq!(status(&mut idle).await, None);
    assert!(TcpStream::connect(server.address).await.is_err());
    assert!(!server.task.is_finished());
    server.release.cancel();
    assert_eq!(status(&mut waiting).await, Some(200));
    server.task.await.unwrap();
}
