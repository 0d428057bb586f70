//! Running admitwatch, and reading its report.

use serde_json::Value;

use super::{Cluster, Process, Program, free_address, http::Client, http::Response, wait_until};

pub const BINARY: &str = env!("CARGO_BIN_EXE_admitwatch");

/// admitwatch with no cluster.
pub fn admitwatch(args: &[&str]) -> Program {
    Program::new(BINARY, args)
}

impl Cluster {
    /// admitwatch as the administrator, outside the cluster.
    pub fn admitwatch(&self, args: &[&str]) -> Program {
        self.program(BINARY, args)
    }

    /// The report of `check -o json`, whether its gate is open or closed.
    #[track_caller]
    pub fn check(&self, args: &[&str]) -> Value {
        let run = self.admitwatch(&["check", "-o", "json"]).args(args).run();
        let report = run.json();
        run.expect_status(i32::from(report["gate"] == "closed"));
        report
    }

    /// Starts `serve`, and waits for its first report.
    pub fn serve(&self, args: &[&str]) -> Serve {
        Serve::start(self.admitwatch(&["serve"]).args(args)).ready()
    }
}

/// A running `serve`, `proxy` or `demo --serve`.
pub struct Serve {
    pub process: Process,
    /// The plain port.
    pub http: Client,
    /// HOST:PORT of the TLS port.
    pub tls_address: String,
}

impl Serve {
    /// Adds `--listen` and `--http-listen`, on loopback, and waits until the plain port answers.
    pub fn start(program: Program) -> Self {
        let (http, tls_address) = (Client::plain(free_address()), free_address());
        let process =
            program.args(["--listen", &tls_address, "--http-listen", &http.address]).spawn();
        Self { process, http, tls_address }.answering("/livez")
    }

    pub fn ready(self) -> Self {
        self.answering("/readyz")
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.http.get(path)
    }

    #[track_caller]
    pub fn report(&self) -> Value {
        self.get("/report").expect_success().json()
    }

    fn answering(mut self, path: &str) -> Self {
        wait_until(&format!("{path} answers"), || {
            assert!(self.process.is_running(), "admitwatch stopped");
            self.http.is_ok(path)
        });
        self
    }
}

/// A report's entry for the first webhook of a configuration, or null.
pub fn webhook<'a>(report: &'a Value, configuration: &str) -> &'a Value {
    let mut webhooks = report["webhooks"].as_array().into_iter().flatten();
    webhooks.find(|webhook| webhook["configuration"] == configuration).unwrap_or(&Value::Null)
}

pub fn findings(entry: &Value) -> impl Iterator<Item = &Value> {
    entry["findings"].as_array().into_iter().flatten()
}

/// The codes of an entry's findings, worst first.
pub fn codes(entry: &Value) -> Vec<&str> {
    findings(entry).map(|finding| finding["code"].as_str().unwrap()).collect()
}

#[track_caller]
pub fn finding<'a>(entry: &'a Value, code: &str) -> &'a Value {
    match findings(entry).find(|finding| finding["code"] == code) {
        Some(finding) => finding,
        None => panic!("no {code} in {entry:#}"),
    }
}
