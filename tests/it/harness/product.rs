//! Running admitwatch.

use serde_json::Value;

use super::{
    Cluster, Process, Program, Verdict, free_address, http::Client, http::Response, wait_for,
    wait_until, webhook,
};

/// The binary under test. The benchmarks set ADMITWATCH_BINARY to a release build, because the
/// binary that cargo builds for tests also has the features of dev-dependencies.
pub fn binary() -> String {
    std::env::var("ADMITWATCH_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_admitwatch").into())
}

/// admitwatch with no cluster.
pub fn admitwatch(args: &[&str]) -> Program {
    Program::new(binary(), args)
}

/// Runs `check` and returns its report, after asserting that the exit status matches the gate.
///
/// On an overloaded machine admitwatch reports a lack of CPU instead of a verdict. The check is
/// then repeated.
#[track_caller]
pub fn report_of(check: impl Fn() -> Program) -> Value {
    let run = wait_for("admitwatch has had enough CPU", || {
        Some(check().args(["-o", "json"]).run()).filter(|run| !run.stdout.contains("lack of CPU"))
    });
    let report = run.json();
    run.expect_status(i32::from(report["gate"] == "closed"));
    report
}

impl Cluster {
    /// admitwatch as the administrator, outside the cluster.
    pub fn admitwatch(&self, args: &[&str]) -> Program {
        self.program(&binary(), args)
    }

    /// The report of `check -o json`, whether its gate is open or closed.
    #[track_caller]
    pub fn check(&self, args: &[&str]) -> Value {
        report_of(|| self.admitwatch(&["check"]).args(args))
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

    /// Waits until a configuration's first webhook is as `verdict` says.
    #[track_caller]
    pub fn wait_for(&self, configuration: &str, verdict: Verdict) {
        wait_until(&format!("{configuration} is {verdict:?}"), || {
            verdict.describes(webhook(&self.report(), configuration))
        });
    }

    #[track_caller]
    pub fn wait_for_gate(&self, status: u16) {
        wait_until(&format!("the gate answers {status}"), || self.get("/gate").status == status);
    }

    fn answering(mut self, path: &str) -> Self {
        wait_until(&format!("{path} answers"), || {
            assert!(self.process.is_running(), "admitwatch stopped");
            self.http.is_ok(path)
        });
        self
    }
}
