//! What to do about a replica's fault, with the real names filled in.

use super::{Case, Replica, culprits, firewall};
use crate::{
    model::{Code, Destination, Webhook, text::shell_word},
    probe::Fault,
};

pub(super) fn of(case: &Case, replica: &Replica, fault: &Fault) -> String {
    // Replacing a caBundle that another replica satisfies would break that one.
    let bundle_is_right =
        case.outcomes.iter().flatten().any(|outcome| outcome.observed.verified.is_some());
    let webhook = &case.plan.webhook;
    let advice = fault.code.advice();
    let with = |prose: &str, command: Option<String>| {
        command.map_or(prose.to_owned(), |c| format!("{prose}\n  {c}"))
    };
    match fault.code {
        Code::ControlPlaneUnreachable => firewall::fix(case.snapshot, replica.target),
        Code::ConnectTimeout if replica.target.pod.is_some() => {
            let prose = format!(
                "Open TCP port {} of the pod in firewalls and NetworkPolicies, and check its node.",
                replica.target.address.port
            );
            with(&prose, on_pod(replica, "get pod", " -o wide"))
        }
        Code::ConnectionRefused | Code::TlsHandshakeFailed => {
            let read_log = with(advice, on_pod(replica, "logs", " --all-containers --tail=50"));
            retarget(case, replica)
                .map_or(read_log.clone(), |retarget| format!("{retarget}\n{read_log}"))
        }
        Code::CertUntrusted if bundle_is_right || culprits::is_outdated(replica) => with(
            "Restart the pod, so that it loads the certificate that goes with the caBundle.",
            restart(replica),
        ),
        Code::CertUntrusted => webhook.ca_bundle_fix(),
        Code::CertExpired
            if replica
                .outcome
                .and_then(|o| o.observed.rejected.as_ref())
                .is_some_and(|leaf| leaf.not_after > case.now) =>
        {
            format!(
                "Renew the CA, and issue the serving certificate again. {}",
                webhook.ca_bundle_fix()
            )
        }
        Code::CertExpired => with(
            "Renew the certificate in its Secret unless that has happened, then make the server load it.",
            restart(replica),
        ),
        Code::CertNameMismatch => {
            let prose = format!(
                "Issue the certificate with the subject alternative name {}, unless another server has answered on this port.",
                replica.target.call.server_name
            );
            with(&prose, restart(replica))
        }
        Code::PathNotFound => {
            with(advice, on_pod(replica, "get pod", " -o 'jsonpath={.spec.containers[*].image}'"))
        }
        Code::HttpError
        | Code::ConnectionClosed
        | Code::ResponseInvalid
        | Code::ResponseTimeout
        | Code::AdmittedUnchecked => {
            with(advice, on_pod(replica, "logs", " --all-containers --tail=50"))
        }
        Code::ProbeInconclusive => inconclusive(replica, fault),
        _ => advice.to_owned(),
    }
}

pub(super) fn supply_object(webhook: &Webhook) -> String {
    format!(
        "Give the probe an object that the webhook accepts, with --probe-object {}.",
        shell_word(&format!("{}=FILE", webhook.id.name))
    )
}

fn inconclusive(replica: &Replica, fault: &Fault) -> String {
    match (fault.missing_right, &replica.target.pod) {
        (Some(right), Some(pod)) => format!(
            "Have get and create on {right} granted in namespace {}, or run admitwatch in a pod with --via direct.",
            pod.namespace
        ),
        _ => "Check again, from a pod with --via direct if this was a laptop. A dry run of an object that it intercepts \
              also shows whether calls work:\n  kubectl apply --dry-run=server -f FILE"
            .into(),
    }
}

fn on_pod(replica: &Replica, verb: &str, flags: &str) -> Option<String> {
    let pod = replica.target.pod.as_ref()?;
    Some(format!("{} {verb} {}{flags}", pod.kubectl(), shell_word(&pod.name)))
}

pub(super) fn restart(replica: &Replica) -> Option<String> {
    let pod = replica.pod?;
    let rolls = |workload: &&String| {
        ["deployment/", "statefulset/", "daemonset/"].iter().any(|kind| workload.starts_with(kind))
    };
    match pod.workload.as_ref().filter(rolls) {
        Some(workload) => {
            Some(format!("{} rollout restart {}", pod.id.kubectl(), shell_word(workload)))
        }
        // Nothing would bring back a pod that has no owner.
        None => pod.workload.as_ref().and_then(|_| on_pod(replica, "delete pod", "")),
    }
}

/// Where the pod declares a likelier port than the one that was dialled.
fn retarget(case: &Case, replica: &Replica) -> Option<String> {
    let Destination::Service { port, .. } = case.plan.webhook.destination else { return None };
    let service = case.snapshot.backing(&case.plan.webhook)?.service.as_ref().ok()?.as_ref()?;
    let other = replica
        .pod?
        .named_ports()
        .likeliest()
        .filter(|other| *other != replica.target.address.port)?;
    Some(format!(
        "If the webhook server listens on {other}, target that:\n  {}",
        service.retarget(port, other)
    ))
}
