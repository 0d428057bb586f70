//! Running programs, to their end or in the background.

use std::{
    env,
    ffi::OsStr,
    fmt, fs,
    io::{Seek, Write},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::{WAIT_TIMEOUT, requirements::search_path, wait_within};

/// Runs a shell script that must succeed, and gives its output.
#[track_caller]
pub fn sh(script: &str) -> String {
    Program::new("sh", &["-ec", script]).run().expect_status(0).stdout
}

pub struct Program(Command);

impl Program {
    /// A program whose environment has none of the developer's kubeconfig and proxy settings.
    pub fn new(program: impl AsRef<OsStr>, args: &[&str]) -> Self {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if upper.ends_with("_PROXY") || upper.starts_with("KUBERNETES_") {
                command.env_remove(name);
            }
        }
        command.args(args).stdin(Stdio::null());
        command.env("PATH", search_path()).env("KUBECONFIG", "/nonexistent/kubeconfig");
        Self(command)
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.0.env_remove(name);
        self
    }

    pub fn current_dir(mut self, folder: impl AsRef<std::path::Path>) -> Self {
        self.0.current_dir(folder);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        file.rewind().unwrap();
        self.0.stdin(file);
        self
    }

    #[track_caller]
    pub fn run(self) -> Run {
        self.spawn().wait()
    }

    pub fn spawn(mut self) -> Process {
        let name = self.0.get_program().to_string_lossy().into_owned();
        let stem = format!("{}-", name.rsplit('/').next().unwrap());
        let log = |suffix| {
            let mut log = tempfile::Builder::new();
            log.prefix(&stem).suffix(suffix).disable_cleanup(super::isolation::is_isolated());
            log.tempfile().unwrap()
        };
        let (stdout, stderr) = (log(".out"), log(".err"));
        self.0.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child = self.0.spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Process { name, child, stdout, stderr, started: Instant::now() }
    }
}

/// A running program that is killed on drop. If the test is failing, the end of its stderr is
/// shown.
pub struct Process {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    started: Instant,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Sends "TERM", "STOP", "CONT" or the like.
    pub fn signal(&self, signal: &str) {
        sh(&format!("kill -{signal} {}", self.id()));
    }

    /// A number from /proc/PID/status, such as "VmHWM" (peak memory in KiB) or "Threads".
    pub fn proc_status(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap().split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn open_files(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap().count()
    }

    #[track_caller]
    pub fn wait(self) -> Run {
        self.wait_within(WAIT_TIMEOUT)
    }

    #[track_caller]
    pub fn wait_within(mut self, timeout: Duration) -> Run {
        let exit =
            wait_within(timeout, &format!("{} ends", self.name), || self.child.try_wait().unwrap());
        Run {
            status: exit.code().unwrap_or(-1),
            stdout: self.stdout(),
            stderr: self.stderr(),
            elapsed: self.started.elapsed(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let log = self.stderr();
            let lines: Vec<_> = log.lines().collect();
            let shown = if self.name.ends_with("admitwatch") { 30 } else { 3 };
            for line in &lines[lines.len().saturating_sub(shown)..] {
                eprintln!("{}: {line:.400}", self.name.rsplit('/').next().unwrap());
            }
        }
    }
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned()
}

/// How a program ended.
pub struct Run {
    /// -1 where a signal ended it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

impl Run {
    #[track_caller]
    pub fn expect_status(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("the output is not JSON ({error}): {self}"),
        }
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit {}\n--- stdout\n{}\n--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}
