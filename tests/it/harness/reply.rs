//! The calls that a test's webhook server receives, and the replies that it can send.

use std::{
    io::{self, Write},
    net::IpAddr,
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use super::{http::Headers, merge};

#[derive(Clone, Debug)]
pub struct Call {
    pub from: IpAddr,
    pub server_name: Option<String>,
    pub method: String,
    /// With the query.
    pub target: String,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Call {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    /// The body, or null where it is not JSON.
    pub fn review(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn request(&self) -> Value {
        self.review()["request"].clone()
    }

    /// Whether the call came from the API server, rather than from a probe of admitwatch.
    pub fn is_real(&self) -> bool {
        self.headers.get("user-agent").is_some_and(|agent| agent.starts_with("kube-apiserver"))
    }

    /// A review that allows the request, with `changes` merged into its `response`.
    pub fn answer(&self, changes: Value) -> Value {
        let review = self.review();
        let mut response = json!({"uid": review["request"]["uid"], "allowed": true});
        merge(&mut response, changes);
        json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response})
    }
}

type Script = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()>>;

pub enum Reply {
    Http {
        status: u16,
        headers: Vec<(String, String)>,
        body: Vec<u8>,
    },
    /// Sends nothing until the client closes the connection.
    Hang,
    /// Closes the connection, as Go's server does when a handler panics.
    Close,
    /// Runs a script that writes any bytes, then closes the connection.
    Raw(Script),
}

impl Reply {
    pub fn allow(call: &Call) -> Self {
        Self::review(call, json!({}))
    }

    pub fn deny(call: &Call) -> Self {
        Self::review(call, json!({"allowed": false, "status": {"message": "against policy"}}))
    }

    /// See `Call::answer`.
    pub fn review(call: &Call, changes: Value) -> Self {
        Self::json(200, &call.answer(changes))
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::text(status, body.to_string()).header("Content-Type", "application/json")
    }

    pub fn text(status: u16, body: impl Into<Vec<u8>>) -> Self {
        let headers = vec![("Content-Type".into(), "text/plain".into())];
        Self::Http { status, headers, body: body.into() }
    }

    pub fn raw(script: impl FnOnce(&mut dyn Write) -> io::Result<()> + 'static) -> Self {
        Self::Raw(Box::new(script))
    }

    /// Sets a header, in place of any other of that name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        if let Self::Http { headers, .. } = &mut self {
            headers.retain(|(key, _)| key != name);
            headers.push((name.into(), value.into()));
        }
        self
    }

    pub fn after(self, delay: Duration) -> Self {
        thread::sleep(delay);
        self
    }
}
