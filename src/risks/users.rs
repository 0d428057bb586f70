//! Who makes the cluster's own writes. Match conditions often exempt these users.

use crate::matching::User;

pub fn component(name: &str) -> User {
    user(format!("system:{name}"), &[])
}

pub fn kubelet() -> User {
    user("system:node:any".into(), &["system:nodes"])
}

/// The controller that creates the pods of a workload such as `deployment/web`.
pub fn pod_creator(workload: &str) -> Option<User> {
    let controller = match workload.split_once('/')?.0 {
        "deployment" | "replicaset" => "replicaset-controller",
        "daemonset" => "daemon-set-controller",
        "statefulset" => "statefulset-controller",
        _ => return None,
    };
    let groups = ["system:serviceaccounts", "system:serviceaccounts:kube-system"];
    Some(user(format!("system:serviceaccount:kube-system:{controller}"), &groups))
}

fn user(name: String, groups: &[&str]) -> User {
    let groups = groups.iter().chain(&["system:authenticated"]).map(ToString::to_string);
    User { name, groups: groups.collect() }
}
