//! What to do about a replica's fault, with the real names filled in.

use super::{
    case::{Case, Replica},
    hints, network,
};
use crate::model::{Code, Command, Destination, Fault, Fix, Link, ObjectName, Remedy, text};

pub fn for_replica(case: &Case, replica: &Replica, fault: &Fault) -> Fix {
    network::fix(case, replica, fault).unwrap_or_else(|| {
        let before =
            [network::mesh_fix(replica, fault.code), certificate_secret(replica, fault.code)];
        let before = before.into_iter().flatten().fold(Fix::default(), Fix::then);
        before.then(fix_for_remedy(case, replica, fault.code))
    })
}

/// Returns the fix for a failed call by the API server. Its error does not say which replica it
/// reached, so the first replica is used.
pub fn for_webhook(case: &Case, fault: &Fault) -> Fix {
    if fault.code == Code::MatchConditionFailed {
        let conditions = case.webhook.as_admission().map(|w| &w.admission.match_conditions);
        let names = conditions.into_iter().flatten().map(|condition| &condition.name);
        let advice = format!(
            "In the match condition {}, test first with has(object.field) or 'key' in map:",
            text::list(names, 4)
        );
        return Fix::say(advice).then_run(Command::edit(&case.webhook.id.declaring_object()));
    }
    if fault.code == Code::AggregatedApiUnavailable {
        let advice = "Read its server's log. If it refuses the API server, the server lacks the role \
                      extension-apiserver-authentication-reader, or does not trust the front proxy's certificate.";
        let logs = |first| kubectl_on_pod(first, "logs", &["--all-containers", "--tail=50"]);
        return Fix::say(advice).then_run(case.replicas.first().and_then(logs));
    }
    match case.replicas.first() {
        Some(replica) => for_replica(case, replica, fault),
        None => fault.code.advice().into(),
    }
}

/// admitwatch never reads Secrets, so it guesses the certificate's Secret from those that the pod
/// mounts.
fn certificate_secret(replica: &Replica, code: Code) -> Option<Fix> {
    let pod = replica
        .pod
        .filter(|_| code.breaks(Link::Tls) && replica.refused_certificate().is_some())?;
    let looks_like_certificate_secret =
        |name: &&String| ["cert", "tls", "hook"].iter().any(|word| name.contains(word));
    let name = pod
        .mounted_secrets
        .iter()
        .find(looks_like_certificate_secret)
        .or(pod.mounted_secrets.first())?;
    let secret = ObjectName::new("", "Secret", Some(&pod.id.namespace), name);
    let explanation = format!(
        "The certificate most likely comes from Secret {}/{name}, which the pod mounts:",
        pod.id.namespace
    );
    Some(
        Fix::say(explanation).then_run(Command::kubectl_on(&["get"], &secret).arg("--show-labels")),
    )
}

fn fix_for_remedy(case: &Case, replica: &Replica, code: Code) -> Fix {
    let advice = || Fix::say(code.advice());
    let read_logs = || kubectl_on_pod(replica, "logs", &["--all-containers", "--tail=50"]);
    match code.remedy() {
        Remedy::AdviceOnly
        | Remedy::AllowControlPlaneInFirewall
        | Remedy::FindService
        | Remedy::DescribeService
        | Remedy::ListPods => advice(),
        Remedy::ReadLogs => advice().then_run(read_logs()),
        Remedy::CheckImageVersion => advice().then_run(kubectl_on_pod(
            replica,
            "get",
            &["-o", "jsonpath={.spec.containers[*].image}"],
        )),
        Remedy::CheckTargetPort if case.webhook.service().is_none() => {
            Fix::say("Check that the server in clientConfig.url is up, and listens on that port.")
        }
        Remedy::CheckTargetPort => other_target_port(case, replica)
            .or_else(|| {
                network::still_starting(case, replica).filter(|_| code == Code::ConnectionRefused)
            })
            .unwrap_or_default()
            .then(advice())
            .then_run(read_logs()),
        Remedy::AllowTrafficToPod if replica.target.pod.is_none() => advice(),
        Remedy::AllowTrafficToPod => Fix::say(format!(
            "Open TCP port {} of the pod in firewalls and NetworkPolicies, and check its node.",
            replica.target.address.port
        ))
        .then_run(kubectl_on_pod(replica, "get", &["-o", "wide"])),
        Remedy::FixCaBundleMismatch => trust_certificate(case, replica),
        Remedy::RenewExpiredCertificate => renew_certificate(case, replica),
        Remedy::ReissueWithCorrectName => Fix::say(format!(
            "Issue the certificate with the subject alternative name {}, unless another server has \
             answered on this port.",
            replica.target.call.server_name
        ))
        .then_run(restart(replica)),
    }
}

fn trust_certificate(case: &Case, replica: &Replica) -> Fix {
    // Replacing a caBundle that another replica's certificate fits would break that replica.
    let bundle_is_right = case.replicas.iter().any(|other| other.verified().is_some());
    match bundle_is_right || hints::serves_outdated_certificate(replica) {
        true => Fix::say(
            "Restart the pod, so that it loads the certificate that goes with the caBundle.",
        )
        .then_run(restart(replica)),
        false => case.webhook.ca_bundle_fix(restart(replica)),
    }
}

fn renew_certificate(case: &Case, replica: &Replica) -> Fix {
    let only_issuer_expired =
        replica.refused_certificate().is_some_and(|leaf| leaf.not_after > case.now);
    match only_issuer_expired {
        true => Fix::say("Renew the CA, and issue the serving certificate again.").then(case.webhook.ca_bundle_fix(restart(replica))),
        false => Fix::say("Renew the certificate in its Secret if it is not renewed yet, then make the server load it.")
            .then_run(restart(replica)),
    }
}

fn kubectl_on_pod(replica: &Replica, verb: &str, flags: &[&str]) -> Option<Command> {
    Some(Command::kubectl_on(&[verb], &replica.target.pod.as_ref()?.as_pod()).args(flags))
}

pub fn restart(replica: &Replica) -> Option<Command> {
    replica.pod?.restart()
}

/// Suggests another targetPort if the pod declares a port that looks more like a webhook's than the
/// one that was dialled.
fn other_target_port(case: &Case, replica: &Replica) -> Option<Fix> {
    let Destination::Service { port, .. } = case.webhook.destination else { return None };
    let service = case.snapshot.service_of(case.webhook)?.known_service()?;
    let other = replica
        .pod?
        .named_ports()
        .likeliest()
        .filter(|other| *other != replica.target.address.port)?;
    Some(service.target_port_fix(port, other))
}
