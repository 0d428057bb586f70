//! Programs that a test needs, and what happens where one is missing.

use std::{env, ffi::OsString, fs::OpenOptions, io::Write, path::PathBuf};

pub(super) const SKIPPED: &str = "SKIPPED ";

/// Whether `program` is installed. If not, the skip is announced, and under `CI=true` the test fails.
///
/// `if !require("helm") { return; }`
#[must_use]
pub fn require(program: &str) -> bool {
    let found = path_of(program).is_some();
    if !found {
        skip(&format!("needs {program}: {}", how_to_get(program)));
    }
    found
}

pub fn path_of(program: &str) -> Option<PathBuf> {
    env::split_paths(&search_path()).map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn how_to_get(program: &str) -> String {
    let package = match program {
        "etcd"
        | "kubectl"
        | "helm"
        | "kube-apiserver"
        | "kube-controller-manager"
        | "kube-proxy" => {
            return "install micromamba and run scripts/test, or put it in KUBEBUILDER_ASSETS"
                .into();
        }
        "opa" | "kopf" | "helm3" => {
            return "install micromamba and run scripts/test, or put it on the PATH".into();
        }
        "ip" => "iproute2",
        "nft" => "nftables",
        "unshare" | "nsenter" | "prlimit" => "util-linux",
        "script" => "bsdutils",
        "shasum" => "perl",
        "promtool" => "prometheus",
        "h2load" => "nghttp2-client",
        same => same,
    };
    format!("apt-get install {package}")
}

pub(super) fn skip(reason: &str) {
    let test = super::isolation::test_name();
    assert!(env::var("CI").as_deref() != Ok("true"), "CI may skip nothing, but {test} {reason}");
    announce(&format!("{SKIPPED}{test} {reason}"));
    if let Some(list) = env::var_os("ADMITWATCH_TEST_SKIPS") {
        let mut list = OpenOptions::new().create(true).append(true).open(list).unwrap();
        list.write_all(format!("{test} {reason}\n").as_bytes()).unwrap();
    }
}

/// Unlike `eprintln!`, this is not captured by the test runner.
pub(super) fn announce(line: &str) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// KUBEBUILDER_ASSETS, PATH, and the sbin folders, which hold `nft` and `ip` but are often missing
/// from an ordinary user's PATH.
pub(super) fn search_path() -> OsString {
    let path = env::var_os("PATH").unwrap_or_default();
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    let system = ["/usr/sbin", "/sbin"].map(PathBuf::from);
    env::join_paths(assets.into_iter().chain(env::split_paths(&path)).chain(system)).unwrap()
}
