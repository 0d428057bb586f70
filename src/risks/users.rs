//! The users as which Kubernetes' own components write. Match conditions often exempt these users.

use crate::model::{User, Workload};

pub fn component(name: &str) -> User {
    User::new(format!("system:{name}"), &[])
}

pub fn kubelet() -> User {
    User::new("system:node:any", &["system:nodes"])
}

/// The controller that creates the pods of a workload.
pub fn pod_creator(workload: &Workload) -> Option<User> {
    let controller = match (workload.group.as_str(), workload.kind.as_str()) {
        ("apps", "Deployment" | "ReplicaSet") => "replicaset-controller",
        ("apps", "DaemonSet") => "daemon-set-controller",
        ("apps", "StatefulSet") => "statefulset-controller",
        ("batch", "Job") => "job-controller",
        _ => return None,
    };
    let groups = ["system:serviceaccounts", "system:serviceaccounts:kube-system"];
    Some(User::new(format!("system:serviceaccount:kube-system:{controller}"), &groups))
}
