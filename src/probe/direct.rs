//! The route from here straight to a backend.

use std::{io, net::SocketAddr, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use rustls::ClientConfig;
use tokio::{
    net::TcpStream,
    time::{Instant, timeout, timeout_at},
};

use super::{
    exchange::Route,
    message::{HttpRequest, HttpResponse},
    observation::ProbeDetails,
    session::{HANDSHAKE_LIMIT, Session},
};
use crate::{
    model::{Code, Problem, UnknownReason, text},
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
    pub async fn open(&self, details: &mut ProbeDetails) -> Result<Session<TcpStream>, Problem> {
        let started = Instant::now();
        let stream = dial(&self.target.address, self.connect_timeout).await;
        details.timings.connect = Some(started.elapsed());
        let call = &self.target.call;
        Session::open(stream?, self.tls, call, call.timeout.min(HANDSHAKE_LIMIT), details).await
    }
}

impl Route for Direct<'_> {
    async fn send(
        &self,
        request: &HttpRequest,
        time_limit: Duration,
        details: &mut ProbeDetails,
    ) -> Result<HttpResponse, Problem> {
        self.open(details).await?.send(request, &self.target.call, time_limit, details).await
    }
}

async fn dial(address: &Address, time_limit: Duration) -> Result<TcpStream, Problem> {
    let deadline = Instant::now() + time_limit;
    let unresolved = |cause: String| {
        Problem::fault(Code::DnsFailed, format!("The name does not resolve: {cause}."))
    };
    let found = timeout(time_limit, tokio::net::lookup_host((address.host.as_str(), address.port)))
        .await
        .map_err(|_| unresolved(format!("no reply within {}", text::duration(time_limit))))?
        .map_err(|error| {
            local_resource_problem(&error).unwrap_or_else(|| unresolved(error.to_string()))
        })?;
    let mut attempts: FuturesUnordered<_> =
        found.zip(0..ADDRESSES_TRIED).map(|(to, turn)| connect(to, turn)).collect();
    let mut problem = unresolved("it has no address".into());
    let dropped = || {
        Problem::fault(
            Code::ConnectTimeout,
            format!("Connecting gets no reply within {}.", text::duration(time_limit)),
        )
    };
    while let Some(attempt) = timeout_at(deadline, attempts.next()).await.map_err(|_| dropped())? {
        match attempt {
            Ok(stream) => return Ok(stream),
            Err(error) => problem = connect_problem(&error),
        }
    }
    Err(problem)
}

async fn connect(to: SocketAddr, turn: u32) -> io::Result<TcpStream> {
    if turn > 0 {
        tokio::time::sleep(STAGGER * turn).await;
    }
    let stream = TcpStream::connect(to).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn connect_problem(error: &io::Error) -> Problem {
    use io::ErrorKind::*;
    match error.kind() {
        ConnectionRefused | ConnectionReset => {
            Problem::fault(Code::ConnectionRefused, "The connection is refused.")
        }
        HostUnreachable | NetworkUnreachable | TimedOut | PermissionDenied => {
            Problem::fault(Code::ConnectTimeout, format!("Connecting fails: {error}."))
        }
        _ => Problem::unknown(
            UnknownReason::OutOfResources,
            format!("admitwatch could not open a connection: {error}."),
        ),
    }
}

/// An error with an OS error code, such as running out of file descriptors, is a problem of this
/// process and not a DNS failure.
fn local_resource_problem(error: &io::Error) -> Option<Problem> {
    error.raw_os_error().map(|_| {
        Problem::unknown(
            UnknownReason::OutOfResources,
            format!("admitwatch could not look up the name: {error}."),
        )
    })
}
