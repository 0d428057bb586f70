//! A webhook server on a real socket, which a test can change while it runs.

use std::{
    io::{self, BufReader, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex, Weak},
    thread::{self, JoinHandle},
};

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use socket2::{Domain, Socket, Type};

use super::{Call, Cert, Reply, http};

pub type Answer = Arc<dyn Fn(&Call) -> Reply + Send + Sync>;
type Handler = Arc<dyn Fn(&TcpStream) -> io::Result<()> + Send + Sync>;

/// The protocol that a server uses. A `&Cert` or a `ServerConfig` converts into it.
#[derive(Clone)]
pub enum Transport {
    Tls(Arc<ServerConfig>),
    Plain,
    /// Passes each accepted socket to the handler.
    Raw(Handler),
}

impl Transport {
    pub fn raw(handler: impl Fn(&TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self::Raw(Arc::new(handler))
    }

    /// Accepts connections, and never sends anything.
    pub fn silent() -> Self {
        Self::raw(|mut socket| io::copy(&mut socket, &mut io::sink()).map(drop))
    }
}

impl From<&Cert> for Transport {
    fn from(cert: &Cert) -> Self {
        cert.server_config().into()
    }
}

impl From<ServerConfig> for Transport {
    fn from(config: ServerConfig) -> Self {
        Self::Tls(Arc::new(config))
    }
}

/// Allows every review on every path, until told otherwise. Stops on drop.
pub struct Server {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    listening: Mutex<Option<(Socket, JoinHandle<()>)>>,
}

struct State {
    transport: Transport,
    answer: Answer,
    /// `None` once recording is off.
    calls: Option<Vec<Call>>,
    accepted: usize,
    open: Vec<Weak<TcpStream>>,
}

impl Server {
    /// Port 0 takes any free one.
    pub fn start(address: impl Into<SocketAddr>, transport: impl Into<Transport>) -> Self {
        let listener = listen(address.into());
        let state = State {
            transport: transport.into(),
            answer: Arc::new(Reply::allow),
            calls: Some(Vec::new()),
            accepted: 0,
            open: Vec::new(),
        };
        let address = listener.local_addr().unwrap();
        let server =
            Self { address, state: Arc::new(Mutex::new(state)), listening: Mutex::new(None) };
        server.accept_from(listener);
        server
    }

    pub fn set_answer(&self, answer: impl Fn(&Call) -> Reply + Send + Sync + 'static) {
        self.state.lock().unwrap().answer = Arc::new(answer);
    }

    /// Swaps the certificate or protocol for new connections. Open ones stay, until `disconnect`.
    pub fn set_transport(&self, transport: impl Into<Transport>) {
        self.state.lock().unwrap().transport = transport.into();
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.lock().unwrap().calls.clone().expect("recording is off")
    }

    /// For a server under load, which would otherwise keep every call.
    pub fn stop_recording(&self) {
        self.state.lock().unwrap().calls = None;
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.state.lock().unwrap().accepted
    }

    pub fn disconnect(&self) {
        for socket in self.state.lock().unwrap().open.iter().filter_map(Weak::upgrade) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    /// Closes the port and every connection.
    pub fn stop(&self) {
        if let Some((listener, acceptor)) = self.listening.lock().unwrap().take() {
            // This ends the blocked accept.
            listener.shutdown(Shutdown::Both).unwrap();
            acceptor.join().unwrap();
        }
        self.disconnect();
    }

    pub fn restart(&self) {
        self.stop();
        self.accept_from(listen(self.address));
    }

    fn accept_from(&self, listener: TcpListener) {
        let handle = listener.try_clone().unwrap().into();
        let shared = self.state.clone();
        let acceptor = thread::spawn(move || {
            while let Ok((socket, _)) = listener.accept() {
                let socket = Arc::new(socket);
                let mut state = shared.lock().unwrap();
                state.accepted += 1;
                state.open.retain(|socket| socket.strong_count() > 0);
                state.open.push(Arc::downgrade(&socket));
                let (transport, shared) = (state.transport.clone(), shared.clone());
                thread::spawn(move || serve(&socket, transport, &shared));
            }
        });
        *self.listening.lock().unwrap() = Some((handle, acceptor));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The standard library's backlog is too short for hundreds of probes at once.
fn listen(address: SocketAddr) -> TcpListener {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&address.into()).unwrap();
    socket.listen(4096).unwrap();
    socket.into()
}

fn serve(mut socket: &TcpStream, transport: Transport, state: &Mutex<State>) -> io::Result<()> {
    const TLS_HANDSHAKE: u8 = 0x16;
    socket.set_nodelay(true)?;
    let peer = socket.peer_addr()?;
    match transport {
        Transport::Raw(handler) => handler(socket),
        Transport::Tls(config) => {
            let mut tls = ServerConnection::new(config).unwrap();
            if let Err(error) = tls.complete_io(&mut socket) {
                // Closing with unread bytes would reset the connection, and lose the alert.
                socket.shutdown(Shutdown::Write)?;
                return io::copy(&mut socket, &mut io::sink()).and(Err(error));
            }
            let server_name = tls.server_name().map(str::to_owned);
            let mut stream = StreamOwned::new(tls, socket);
            let served = answer_calls(&mut stream, peer, server_name, state);
            stream.conn.send_close_notify();
            served.and(stream.flush())
        }
        Transport::Plain => {
            let mut first = [0];
            socket.peek(&mut first)?;
            if first != [TLS_HANDSHAKE] {
                return answer_calls(socket, peer, None, state);
            }
            socket.write_all(b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n")?;
            io::copy(&mut socket, &mut io::sink()).map(drop)
        }
    }
}

fn answer_calls(
    stream: impl Read + Write,
    peer: SocketAddr,
    server_name: Option<String>,
    state: &Mutex<State>,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let (start, headers) = http::read_head(&mut stream)?;
        let body = http::read_body(&mut stream, &headers)?;
        let mut words = start.split(' ').map(str::to_owned);
        let (method, target) = (words.next().unwrap(), words.next().unwrap_or_default());
        let server_name = server_name.clone();
        let call = Call { from: peer.ip(), server_name, method, target, headers, body };
        let answer = {
            let mut state = state.lock().unwrap();
            if let Some(calls) = &mut state.calls {
                calls.push(call.clone());
            }
            state.answer.clone()
        };
        match answer(&call) {
            Reply::Http { status, headers, body } => {
                let start = format!("HTTP/1.1 {status} Status");
                let body = if call.method == "HEAD" { &[] } else { body.as_slice() };
                http::write_message(stream.get_mut(), &start, &headers, body)?;
            }
            Reply::Hang => return io::copy(&mut stream, &mut io::sink()).map(drop),
            Reply::Close => return Ok(()),
            Reply::Raw(script) => return script(stream.get_mut()),
        }
    }
}
