//! Blocking HTTP/1.1, independent of the libraries that the product uses for it.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::Arc,
};

use rustls::{ClientConfig, ClientConnection, StreamOwned, pki_types::ServerName};
use serde_json::Value;

use super::{Cert, WAIT_TIMEOUT, provider};

pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// Names are in lower case.
#[derive(Clone, Debug, Default)]
pub struct Headers(pub Vec<(String, String)>);

impl Headers {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Response {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("HTTP {} is not JSON ({error}): {}", self.status, self.text()),
        }
    }

    #[track_caller]
    pub fn expect_success(self) -> Self {
        assert!((200..300).contains(&self.status), "HTTP {}: {}", self.status, self.text());
        self
    }
}

/// A client of one server. Each request makes a connection, unless you keep one from `connect`.
#[derive(Clone)]
pub struct Client {
    pub address: String,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    headers: Vec<(String, String)>,
}

impl Client {
    pub fn plain(address: impl ToString) -> Self {
        Self { address: address.to_string(), tls: None, headers: Vec::new() }
    }

    /// Requires a certificate for `server_name` from `ca`.
    pub fn tls(address: impl ToString, server_name: &str, ca: &Cert) -> Self {
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(ca.roots())
            .with_no_client_auth();
        Self::with_config(address, server_name, config)
    }

    pub fn with_config(address: impl ToString, server_name: &str, config: ClientConfig) -> Self {
        let name = server_name.to_owned().try_into().unwrap();
        Self { tls: Some((Arc::new(config), name)), ..Self::plain(address) }
    }

    /// A client that sends this header too, in place of any other of that name.
    pub fn header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(key, _)| !key.eq_ignore_ascii_case(name));
        client.headers.push((name.into(), value.into()));
        client
    }

    pub fn bearer(&self, token: &str) -> Self {
        self.header("Authorization", &format!("Bearer {token}"))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, b"").unwrap()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Response {
        let client = self.header("Content-Type", "application/json");
        client.send("POST", path, body.to_string().as_bytes()).unwrap()
    }

    /// Whether a GET gives 200, for a server that may not be up.
    pub fn is_ok(&self, path: &str) -> bool {
        self.send("GET", path, b"").is_ok_and(|response| response.status == 200)
    }

    pub fn send(&self, method: &str, path: &str, body: &[u8]) -> io::Result<Response> {
        self.connect()?.send(method, path, body)
    }

    pub fn connect(&self) -> io::Result<Connection> {
        let socket = TcpStream::connect(&self.address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(WAIT_TIMEOUT))?;
        let stream: Box<dyn Stream> = match self.tls.clone() {
            Some((config, name)) => {
                Box::new(StreamOwned::new(ClientConnection::new(config, name).unwrap(), socket))
            }
            None => Box::new(socket),
        };
        let mut headers = self.headers.clone();
        if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("host")) {
            headers.push(("Host".into(), self.address.clone()));
        }
        Ok(Connection { stream: BufReader::new(stream), headers })
    }
}

pub struct Connection {
    /// Tests write to this directly to send malformed or incomplete requests.
    pub stream: BufReader<Box<dyn Stream>>,
    headers: Vec<(String, String)>,
}

impl Connection {
    pub fn send(&mut self, method: &str, path: &str, body: &[u8]) -> io::Result<Response> {
        let start = format!("{method} {path} HTTP/1.1");
        write_message(self.stream.get_mut(), &start, &self.headers, body)?;
        let (start, headers) = read_head(&mut self.stream)?;
        let status = start.split(' ').nth(1).and_then(|status| status.parse().ok());
        let status = status.ok_or_else(|| io::Error::other(format!("not HTTP: {start}")))?;
        let body =
            if method == "HEAD" { Vec::new() } else { read_body(&mut self.stream, &headers)? };
        Ok(Response { status, headers, body })
    }
}

pub(super) fn write_message(
    stream: &mut dyn Write,
    start: &str,
    headers: &[(String, String)],
    body: &[u8],
) -> io::Result<()> {
    let mut message = Vec::new();
    write!(message, "{start}\r\nContent-Length: {}\r\n", body.len())?;
    for (name, value) in headers {
        write!(message, "{name}: {value}\r\n")?;
    }
    message.extend(b"\r\n");
    message.extend(body);
    stream.write_all(&message)?;
    stream.flush()
}

/// The first line of a request or response, and its headers.
pub fn read_head(stream: &mut impl BufRead) -> io::Result<(String, Headers)> {
    let start = read_line(stream)?;
    let mut headers = Headers::default();
    while let Some((name, value)) = read_line(stream)?.split_once(':') {
        headers.0.push((name.to_lowercase(), value.trim().to_owned()));
    }
    Ok((start, headers))
}

pub(super) fn read_body(stream: &mut impl BufRead, headers: &Headers) -> io::Result<Vec<u8>> {
    if headers.get("transfer-encoding") != Some("chunked") {
        let length = headers.get("content-length").unwrap_or("0");
        return read_bytes(stream, length.parse().map_err(io::Error::other)?);
    }
    let mut body = Vec::new();
    loop {
        let length = usize::from_str_radix(&read_line(stream)?, 16).map_err(io::Error::other)?;
        body.extend(read_bytes(stream, length)?);
        read_line(stream)?;
        if length == 0 {
            return Ok(body);
        }
    }
}

fn read_bytes(stream: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

fn read_line(stream: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    match stream.read_line(&mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line.trim_end().to_owned()),
    }
}
