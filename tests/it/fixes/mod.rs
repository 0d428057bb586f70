//! Every kind of printed command is pasted twice on a staged cluster. It does what its fix says, and
//! changes nothing else.

mod bypass;
mod certificates;
mod charts;
mod wiring;
mod workloads;

use crate::harness::*;

const VALIDATING: &str = "ValidatingWebhookConfiguration";

fn check(cluster: &Cluster, name: &str) -> Value {
    cluster.check(&["--via", "direct", name])
}

/// The only cause among the webhooks of this name.
#[track_caller]
fn cause(cluster: &Cluster, name: &str) -> Value {
    let mut report = check(cluster, name);
    assert_eq!(report["causes"].as_array().unwrap().len(), 1, "{report:#}");
    report["causes"][0].take()
}

fn installed_broken(cluster: &Cluster, hook: Hook) -> Staged<'_> {
    let hook = hook.install(cluster);
    wait_until("writes fail", || !hook.write().admitted());
    hook
}

/// The metadata that Helm gives the objects of a release.
fn of_release(name: &str) -> Value {
    json!({"metadata": {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": "ops"},
    }})
}

fn backups() -> Vec<String> {
    let files = std::fs::read_dir(scratch()).unwrap().map(|file| file.unwrap().path());
    files
        .map(|path| path.display().to_string())
        .filter(|path| path.ends_with(".backup.yaml"))
        .collect()
}
