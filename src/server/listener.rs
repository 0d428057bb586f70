//! A bound port, and the loop that accepts on it.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use rustls::ServerConfig;
use tokio::{
    net::{TcpListener, TcpSocket},
    time::{Instant, MissedTickBehavior, interval, sleep},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{
    activity::Activity,
    connection::{AcceptedConnection, Handler},
    open_connections::OpenConnections,
};

/// With this limit, two listeners use at most half of the usual 1,024 open files.
const DEFAULT_MAX_CONNECTIONS: usize = 256;
const BACKLOG: u32 = 1024;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// How long shutdown waits for requests in flight. The API server's calls last 30 s at most.
const DRAIN_LIMIT: Duration = Duration::from_secs(31);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(5);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {reason}; choose another address with {flag}")]
pub struct BindError {
    flag: &'static str,
    address: SocketAddr,
    reason: io::Error,
}

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    max_connections: usize,
    last_warning: Option<Instant>,
}

impl Listener {
    /// Binds a plain listener. `flag` is what the user would change if that fails.
    pub fn bind(flag: &'static str, address: SocketAddr) -> Result<Self, BindError> {
        Self::listen(address).map_err(|reason| BindError { flag, address, reason })
    }

    /// A plain listener on any free port of 127.0.0.1.
    pub fn on_loopback() -> io::Result<Self> {
        Self::listen((std::net::Ipv4Addr::LOCALHOST, 0).into())
    }

    fn listen(address: SocketAddr) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Self {
            address: socket.local_addr()?,
            socket: socket.listen(BACKLOG)?,
            tls: None,
            max_connections: DEFAULT_MAX_CONNECTIONS,
            last_warning: None,
        })
    }

    pub fn with_tls(self, config: Arc<ServerConfig>) -> Self {
        Self { tls: Some(config.into()), ..self }
    }

    /// At the limit, a new connection evicts a slow or idle one. A connection that waits for its
    /// handler is never evicted, so handlers must keep the number of those below this limit.
    pub fn with_max_connections(self, max_connections: usize) -> Self {
        Self { max_connections, ..self }
    }

    /// The bound address, with the real port where port 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop` is cancelled, then closes the port and finishes the requests in flight.
    /// A handler that holds requests for long should watch `stop` too.
    pub async fn serve(mut self, handler: impl Handler, stop: CancellationToken) {
        let mut connections = OpenConnections::default();
        let mut sweeps = interval(SWEEP_INTERVAL);
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let accepted = tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(()) = connections.reap() => continue,
                _ = sweeps.tick() => { connections.close_timed_out(false); continue }
                accepted = self.socket.accept() => accepted,
            };
            match accepted {
                Ok((stream, client)) if self.make_room(&mut connections) => {
                    let activity = Activity::opening();
                    let (handler, stop) = (handler.clone(), stop.clone());
                    let connection = AcceptedConnection {
                        handler,
                        activity: activity.clone(),
                        client: client.ip(),
                        stop,
                    };
                    connections.spawn(
                        client.ip(),
                        activity,
                        connection.serve(stream, self.tls.clone()),
                    );
                }
                Ok(_refused) => {}
                Err(error) => self.recover(&error, &mut connections).await,
            }
            // Under a flood of connections, yielding lets the new connection's task start and the
            // evicted one's task close its socket.
            tokio::task::yield_now().await;
        }
        drop(self);
        drain(connections).await;
    }

    fn make_room(&mut self, connections: &mut OpenConnections) -> bool {
        if connections.len() < self.max_connections {
            return true;
        }
        self.warn("at the limit of open connections; closing slow and idle ones");
        connections.evict()
    }

    async fn recover(&mut self, error: &io::Error, connections: &mut OpenConnections) {
        if error.kind() == io::ErrorKind::ConnectionAborted {
            return;
        }
        // Any other error means too few files or too little memory. Evicting a connection may fix
        // it.
        self.warn(&format!("cannot accept a connection: {error}"));
        // We pause before evicting, so that the client that got the last file can be answered.
        sleep(PAUSE_AFTER_ERROR).await;
        connections.evict();
    }

    fn warn(&mut self, message: &str) {
        if self.last_warning.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            self.last_warning = Some(Instant::now());
            tracing::warn!(listener = %self.address, "{message}");
        }
    }
}

async fn drain(mut connections: OpenConnections) {
    let deadline = Instant::now() + DRAIN_LIMIT;
    let mut sweeps = interval(SWEEP_INTERVAL);
    while Instant::now() < deadline {
        tokio::select! {
            reaped = connections.reap() => if reaped.is_none() { return },
            _ = sweeps.tick() => connections.close_timed_out(true),
        }
    }
}
