//! The route from here straight to a backend.

use std::{io, net::SocketAddr, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use rustls::ClientConfig;
use tokio::{
    net::TcpStream,
    time::{Instant, timeout, timeout_at},
};

use super::{
    Fault, Observed,
    conversation::Route,
    message::{Ask, Reply},
    session::{HANDSHAKE_LIMIT, Session},
};
use crate::{
    model::{Code, text},
    resolve::{Address, Target},
};

/// A name's addresses are tried this far apart, so that one dead address does not use up the deadline.
const STAGGER: Duration = Duration::from_millis(300);
const ADDRESSES_TRIED: u32 = 4;

pub struct Direct<'a> {
    pub target: &'a Target,
    pub tls: &'a ClientConfig,
    pub connect_timeout: Duration,
}

impl Direct<'_> {
    pub async fn open(&self, observed: &mut Observed) -> Result<Session<TcpStream>, Fault> {
        let started = Instant::now();
        let stream = dial(&self.target.address, self.connect_timeout).await;
        observed.phases.connect = Some(started.elapsed());
        let call = &self.target.call;
        Session::open(stream?, self.tls, call, call.timeout.min(HANDSHAKE_LIMIT), observed).await
    }
}

impl Route for Direct<'_> {
    async fn send(
        &self,
        ask: &Ask,
        patience: Duration,
        observed: &mut Observed,
    ) -> Result<Reply, Fault> {
        self.open(observed).await?.send(ask, &self.target.call, patience, observed).await
    }
}

async fn dial(address: &Address, patience: Duration) -> Result<TcpStream, Fault> {
    let deadline = Instant::now() + patience;
    let unresolved =
        |cause: String| Fault::new(Code::DnsFailed, format!("The name does not resolve: {cause}."));
    let found = timeout(patience, tokio::net::lookup_host((address.host.as_str(), address.port)))
        .await
        .map_err(|_| unresolved(format!("no reply within {}", text::duration(patience))))?
        .map_err(|error| own_fault(&error).unwrap_or_else(|| unresolved(error.to_string())))?;
    let mut attempts: FuturesUnordered<_> =
        found.zip(0..ADDRESSES_TRIED).map(|(to, turn)| connect(to, turn)).collect();
    let mut fault = unresolved("it has no address".into());
    let dropped = || {
        Fault::new(
            Code::ConnectTimeout,
            format!("Connecting gets no reply within {}.", text::duration(patience)),
        )
    };
    while let Some(attempt) = timeout_at(deadline, attempts.next()).await.map_err(|_| dropped())? {
        match attempt {
            Ok(stream) => return Ok(stream),
            Err(error) => fault = connect_fault(&error),
        }
    }
    Err(fault)
}

async fn connect(to: SocketAddr, turn: u32) -> io::Result<TcpStream> {
    if turn > 0 {
        tokio::time::sleep(STAGGER * turn).await;
    }
    let stream = TcpStream::connect(to).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn connect_fault(error: &io::Error) -> Fault {
    use io::ErrorKind::*;
    match error.kind() {
        ConnectionRefused | ConnectionReset => {
            Fault::new(Code::ConnectionRefused, "The connection is refused.")
        }
        HostUnreachable | NetworkUnreachable | TimedOut | PermissionDenied => {
            Fault::new(Code::ConnectTimeout, format!("Connecting fails: {error}."))
        }
        _ => Fault::inconclusive(format!("admitwatch could not open a connection: {error}.")),
    }
}

/// The resolver passes on an operating system's error, such as a lack of descriptors, only when it is ours.
fn own_fault(error: &io::Error) -> Option<Fault> {
    error
        .raw_os_error()
        .map(|_| Fault::inconclusive(format!("admitwatch could not look up the name: {error}.")))
}
