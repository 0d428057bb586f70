//! A fake kubelet that serves only the port-forward route, over WebSocket.
//!
//! A message's first byte is its channel. The first message on each channel holds the port.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    thread,
};

use futures::{SinkExt, StreamExt};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket, TcpStream},
};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::{
    Message,
    handshake::server::{Callback, ErrorResponse, Request, Response},
};

use super::{Cert, NODE_IP, http::Client};

const DATA: u8 = 0;
const ERRORS: u8 = 1;

pub fn start(cert: &Cert, api: Client) {
    let acceptor = TlsAcceptor::from(Arc::new(cert.server_config()));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind((NODE_IP, 10250))).unwrap();
    thread::spawn(move || {
        runtime.block_on(async {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(forward(socket, acceptor.clone(), api.clone()));
            }
        });
    });
}

/// Notes the request's path and query, and agrees to the protocol.
struct Upgrade<'a>(&'a mut String);

impl Callback for Upgrade<'_> {
    fn on_request(self, request: &Request, mut reply: Response) -> Result<Response, ErrorResponse> {
        *self.0 = request.uri().to_string();
        reply.headers_mut().insert("Sec-WebSocket-Protocol", "v4.channel.k8s.io".parse().unwrap());
        Ok(reply)
    }
}

async fn forward(socket: TcpStream, acceptor: TlsAcceptor, api: Client) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    let mut target = String::new();
    let tls = acceptor.accept(socket).await?;
    let mut client = tokio_tungstenite::accept_hdr_async(tls, Upgrade(&mut target)).await?;
    let ["", "portForward", namespace, pod, "port", port] =
        target.split(['/', '?', '=']).collect::<Vec<_>>()[..]
    else {
        anyhow::bail!("not a port-forward: {target}");
    };
    let port: u16 = port.parse()?;
    for channel in [DATA, ERRORS] {
        client.send(message(channel, &port.to_le_bytes())).await?;
    }
    let path = format!("/api/v1/namespaces/{namespace}/pods/{pod}");
    let stored = tokio::task::spawn_blocking(move || api.get(&path).json()).await?;
    let address = stored["status"]["podIP"].as_str().unwrap_or_default().parse()?;
    let Ok(mut backend) = connect(SocketAddr::new(address, port)).await else {
        let error = format!(
            "error forwarding port {port} to pod {pod}, uid : failed to connect to \
             localhost:{port}, IPv4: dial tcp4 127.0.0.1:{port}: connect: connection refused"
        );
        client.send(message(ERRORS, error.as_bytes())).await?;
        return Ok(client.close(None).await?);
    };
    let mut buffer = vec![0; 32 * 1024];
    loop {
        tokio::select! {
            sent = client.next() => match sent.transpose()? {
                Some(Message::Binary(bytes)) => backend.write_all(&bytes[1..]).await?,
                Some(Message::Close(_)) | None => return Ok(()),
                Some(_) => {}
            },
            read = backend.read(&mut buffer) => match read {
                Ok(0) | Err(_) => return Ok(client.close(None).await?),
                Ok(length) => client.send(message(DATA, &buffer[..length])).await?,
            },
        }
    }
}

/// Dials from loopback, as a container runtime does from inside the pod.
async fn connect(backend: SocketAddr) -> io::Result<TcpStream> {
    let (socket, source) = match backend {
        SocketAddr::V4(_) => (TcpSocket::new_v4()?, IpAddr::from(Ipv4Addr::LOCALHOST)),
        SocketAddr::V6(_) => (TcpSocket::new_v6()?, IpAddr::from(Ipv6Addr::LOCALHOST)),
    };
    socket.bind(SocketAddr::new(source, 0))?;
    socket.set_nodelay(true)?;
    socket.connect(backend).await
}

fn message(channel: u8, bytes: &[u8]) -> Message {
    Message::binary([&[channel], bytes].concat())
}
