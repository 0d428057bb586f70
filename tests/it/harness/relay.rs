//! Simulates a slow link or a proxy between a client and the API server.

use std::{
    io::{self, BufReader, Read, Write},
    net::{Ipv4Addr, Shutdown, TcpStream},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use super::{API_SERVER, Server, Transport, base64, http};

/// A TCP relay to the API server that delays each direction by `one_way`.
pub fn slow_link(one_way: Duration) -> Server {
    Server::start((Ipv4Addr::LOCALHOST, 0), Transport::raw(move |client| relay(client, one_way)))
}

/// An HTTP proxy that tunnels every CONNECT to the API server, whatever host it names. It
/// wants `login`, which is USER:PASSWORD, or else that none is sent.
pub fn http_proxy(login: Option<&str>) -> Server {
    let wanted = login.map(|login| format!("Basic {}", base64(login)));
    let tunnel = Transport::raw(move |mut client| {
        let (start, headers) = http::read_head(&mut BufReader::new(client))?;
        assert!(start.starts_with("CONNECT "), "{start}");
        if headers.get("proxy-authorization") != wanted.as_deref() {
            return client.write_all(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n");
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        relay(client, Duration::ZERO)
    });
    Server::start((Ipv4Addr::LOCALHOST, 0), tunnel)
}

/// A SOCKS5 proxy to the API server for the user `me` with the password `p@ss`.
pub fn socks_proxy() -> Server {
    let tunnel = Transport::raw(|mut client| {
        // The client waits for each reply, so one read gives one message.
        let mut exchange = |reply: &[u8]| {
            let mut message = [0; 512];
            let length = client.read(&mut message)?;
            client.write_all(reply).map(|()| message[..length].to_vec())
        };
        exchange(&[5, 2])?;
        assert_eq!(exchange(&[1, 0])?, b"\x01\x02me\x04p@ss");
        exchange(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        relay(client, Duration::ZERO)
    });
    Server::start((Ipv4Addr::LOCALHOST, 0), tunnel)
}

fn relay(client: &TcpStream, delay: Duration) -> io::Result<()> {
    let server = TcpStream::connect(API_SERVER)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| copy_with_delay(client, &server, delay));
        copy_with_delay(&server, client, delay);
    });
    Ok(())
}

/// Reading continues while earlier bytes wait, so the delay adds latency without limiting
/// bandwidth.
fn copy_with_delay(mut from: &TcpStream, mut to: &TcpStream, delay: Duration) {
    let (sender, in_flight) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut buffer = [0; 16 * 1024];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let _ = sender.send((Instant::now() + delay, buffer[..length].to_vec()));
            }
        });
        for (due, bytes) in in_flight {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let _ = to.write_all(&bytes);
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
