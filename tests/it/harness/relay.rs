//! Simulates a slow link or an HTTP proxy between a client and the API server.

use std::{
    io::{self, BufReader, Read, Write},
    net::{Ipv4Addr, Shutdown, TcpStream},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use super::{API_SERVER, Server, Transport, http};

/// A TCP relay to the API server that delays each direction by `one_way`.
pub fn slow_link(one_way: Duration) -> Server {
    Server::start((Ipv4Addr::LOCALHOST, 0), Transport::raw(move |client| relay(client, one_way)))
}

/// An HTTP proxy that tunnels every CONNECT to the API server, whatever host it names.
pub fn http_proxy() -> Server {
    let tunnel = Transport::raw(|mut client| {
        let (start, _) = http::read_head(&mut BufReader::new(client))?;
        assert!(start.starts_with("CONNECT "), "{start}");
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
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
