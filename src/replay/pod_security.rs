//! The checks of Pod Security, by the names that its errors give them.

use serde_json::Value;

use super::defaults::{CONTAINERS, is_zero};
use crate::fields::pattern;

const RESTRICTED_VOLUME_TYPES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

/// Whether `pod` fails a check. `details` are the words in brackets after the check's name, and they
/// quote the values that are not allowed. `None` for a check that is not known here.
pub fn fails(pod: &Value, check: &str, details: &str, restricted: bool) -> Option<bool> {
    let spec = &pod["spec"];
    let containers = pattern::all(spec, CONTAINERS);
    let in_containers = |path: &str| pattern::all(spec, &format!("{CONTAINERS}/{path}"));
    let in_any_context = |path: &str| {
        let path = format!("securityContext/{path}");
        [pattern::all(spec, &path), in_containers(&path)].concat().into_iter()
    };
    // A container's own setting takes the place of the pod's.
    let in_effect = |pointer: &'static str| {
        containers.iter().map(move |container| container.pointer(pointer).or(spec.pointer(pointer)))
    };
    let is_set = |value: &Value| !is_zero(value);
    let is_quoted = |value: &Value| value.as_str().is_some_and(|text| details.contains(text));
    Some(match check {
        "host namespaces" => {
            pattern::all(spec, "hostNetwork|hostPID|hostIPC").into_iter().any(is_set)
        }
        "privileged" => in_any_context("privileged").any(is_set),
        "hostProcess" => in_any_context("windowsOptions/hostProcess").any(is_set),
        "hostPath volumes" => !pattern::all(spec, "volumes/*/hostPath").is_empty(),
        "hostPort" => in_containers("ports/*/hostPort").into_iter().any(is_set),
        "probe or lifecycle host" => {
            let handlers = ["*/httpGet|tcpSocket/host", "lifecycle/*/httpGet|tcpSocket/host"];
            handlers.into_iter().flat_map(in_containers).any(is_set)
        }
        "non-default capabilities" => in_any_context("capabilities/add/*").any(is_quoted),
        "forbidden sysctls" => in_any_context("sysctls/*/name").any(is_quoted),
        "procMount" => in_any_context("procMount").any(|mount| mount != "Default"),
        "seLinuxOptions" => {
            in_any_context("seLinuxOptions/user|role").any(is_set)
                || in_any_context("seLinuxOptions/type").any(is_quoted)
        }
        "forbidden AppArmor profile" | "forbidden AppArmor profiles" => {
            in_any_context("appArmorProfile/type").any(|profile| profile == "Unconfined")
                || pattern::all(pod, "metadata/annotations/*")
                    .iter()
                    .any(|value| *value == "unconfined")
        }
        "seccompProfile" => {
            in_any_context("seccompProfile/type").any(|profile| profile == "Unconfined")
                || (restricted
                    && in_effect("/securityContext/seccompProfile").any(|own| own.is_none()))
        }
        "runAsUser=0" => in_any_context("runAsUser").any(|user| user == 0),
        "runAsNonRoot != true" => {
            in_any_context("runAsNonRoot").any(|flag| flag == false)
                || in_effect("/securityContext/runAsNonRoot").any(|own| own.is_none())
        }
        "allowPrivilegeEscalation != false" => containers
            .iter()
            .any(|container| container["securityContext"]["allowPrivilegeEscalation"] != false),
        "unrestricted capabilities" => {
            let drops_all = |container: &&Value| {
                pattern::all(container, "securityContext/capabilities/drop/*")
                    .iter()
                    .any(|name| *name == "ALL")
            };
            !containers.iter().all(drops_all)
                || in_any_context("capabilities/add/*").any(|name| name != "NET_BIND_SERVICE")
        }
        "restricted volume types" => pattern::all(spec, "volumes/*").iter().any(|volume| {
            RESTRICTED_VOLUME_TYPES.iter().all(|allowed| volume.get(allowed).is_none())
        }),
        _ => return None,
    })
}
