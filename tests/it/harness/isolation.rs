//! Runs a test in Linux namespaces of its own.

use std::{
    env,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{self, Command, ExitStatus, Stdio},
    thread,
    time::Duration,
};

use super::{
    requirements::{SKIPPED, announce, require, search_path, skip},
    sh,
};

/// This variable is set only inside the namespaces. It names the test's folder, which the outer
/// process removes afterwards.
const SCRATCH: &str = "ADMITWATCH_TEST_SCRATCH";
const NAMESPACES: [&str; 7] =
    ["--user", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"];
const TIME_LIMIT: Duration = Duration::from_secs(600);

/// Runs the calling test with loopback as its only network. `with_cluster` includes this.
pub fn isolated(test: impl FnOnce()) {
    isolated_for(TIME_LIMIT, test);
}

pub fn isolated_for(time_limit: Duration, test: impl FnOnce()) {
    if is_isolated() {
        thread::spawn(move || {
            thread::sleep(time_limit);
            announce("the test hangs");
            process::exit(1);
        });
        set_up_namespaces();
        test();
    } else if can_isolate() {
        rerun_test();
    }
}

/// As `isolated`, for a whole program with no test runner, and with no time limit.
pub fn isolated_main(main: impl FnOnce()) {
    if is_isolated() {
        set_up_namespaces();
        return main();
    }
    let passed = can_isolate() && rerun(|command| command.args(env::args_os().skip(1))).success();
    process::exit(i32::from(!passed));
}

pub(super) fn is_isolated() -> bool {
    env::var_os(SCRATCH).is_some()
}

pub(super) fn test_name() -> String {
    thread::current().name().unwrap_or("a test").to_owned()
}

/// The isolated test's own folder.
pub fn scratch() -> PathBuf {
    env::var_os(SCRATCH).expect("only an isolated test has a folder").into()
}

/// Writes a file into `scratch()`, and gives its path.
pub fn file(name: &str, content: impl AsRef<[u8]>) -> String {
    let path = scratch().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path.to_str().unwrap().to_owned()
}

fn can_isolate() -> bool {
    if !["unshare", "ip"].into_iter().all(require) {
        return false;
    }
    let trial = unshare().args(["ip", "link", "set", "lo", "up"]).output().unwrap();
    if !trial.status.success() {
        let refusal = String::from_utf8_lossy(&trial.stderr);
        skip(&format!("needs user namespaces ({}): see docs/testing.md", refusal.trim()));
    }
    trial.status.success()
}

fn unshare() -> Command {
    let mut command = Command::new("unshare");
    command.args(NAMESPACES).env("PATH", search_path());
    command
}

fn rerun_test() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let sink = || File::options().append(true).open(log.path()).unwrap();
    let status = rerun(|command| {
        command.args([&test_name(), "--exact", "--include-ignored", "--nocapture"]);
        command.stdout(sink()).stderr(sink())
    });
    let output = String::from_utf8_lossy(&fs::read(log.path()).unwrap()).into_owned();
    output.lines().filter(|line| line.starts_with(SKIPPED)).for_each(announce);
    // The prefix keeps the inner test runner's summary from being mistaken for the outer one's.
    output.lines().for_each(|line| println!("| {line}"));
    assert!(status.success() && output.contains(" 1 passed;"), "failed in its namespace");
}

fn rerun(configure: impl FnOnce(&mut Command) -> &mut Command) -> ExitStatus {
    let keep = env::var_os("ADMITWATCH_TEST_KEEP").is_some();
    let folder =
        tempfile::Builder::new().prefix("admitwatch-").disable_cleanup(keep).tempdir().unwrap();
    if keep {
        announce(&format!("{} keeps its files in {}", test_name(), folder.path().display()));
    }
    let mut command = unshare();
    command.arg(env::current_exe().unwrap()).stdin(Stdio::piped());
    command.env(SCRATCH, folder.path()).env("TMPDIR", folder.path());
    let mut child = configure(&mut command).spawn().unwrap();
    let _open_stdin = child.stdin.take();
    child.wait().unwrap()
}

/// Prepares fresh namespaces: loopback, and names that resolve from a private hosts file alone.
fn set_up_namespaces() {
    assert_eq!(process::id(), 1, "{SCRATCH} is set outside the test's namespaces");
    // PID 1 of a namespace ignores Ctrl-C. So it exits when its standard input closes, which
    // happens when the parent process ends.
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(1);
    });
    sh("ip link set lo up");
    for (name, content) in [("hosts", "127.0.0.1 localhost\n"), ("nsswitch.conf", "hosts: files\n")]
    {
        if Path::new("/etc").join(name).exists() {
            sh(&format!("mount --bind '{}' /etc/{name}", file(name, content)));
        }
    }
}
