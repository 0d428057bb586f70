//! The cause that one pasted error states, and the other causes that could give the same error.

use super::cause::{Basis, Cause};
use crate::{
    model::{Code, Finding},
    rejection::{Callee, Found, Rejection, RejectionKind, Stage},
};

pub fn of(Found { rejection, maybe_quoted }: &Found) -> Vec<Cause> {
    let stated: Vec<_> =
        rejection.findings(None).into_iter().map(|finding| cause(rejection, finding)).collect();
    let others = stated.first().map(|first| other_meanings(rejection, first)).unwrap_or_default();
    let mut causes = [stated, others].concat();
    for cause in causes.iter_mut().filter(|_| *maybe_quoted) {
        cause.basis = Basis::Possible;
        cause
            .finding
            .message
            .push_str(" This text may be only a part of the previous denial's message.");
    }
    causes
}

fn cause(rejection: &Rejection, mut finding: Finding) -> Cause {
    // People paste an error because they suspect a webhook, so they are told when that is not the cause.
    if !matches!(rejection.stage(), Stage::Webhook | Stage::Unknown) {
        finding.message.push_str(" No call to a webhook has failed.");
    }
    let call = rejection.failed_call();
    Cause {
        webhook: rejection.webhook().map(Into::into),
        service: call.and_then(|call| call.service.clone()),
        converts: call.and_then(|call| match &call.callee {
            Callee::Converter { group, kind } => Some((group.clone(), kind.clone())),
            Callee::Webhook(_) | Callee::Unnamed => None,
        }),
        api_service: match &rejection.kind {
            RejectionKind::AggregatedApiDown { api_version } => {
                api_version.as_ref().and_then(|version| {
                    let (group, version) = version.split_once('/')?;
                    Some(format!("{version}.{group}"))
                })
            }
            _ => None,
        },
        api_group: match &rejection.kind {
            RejectionKind::AggregatedApiDown { api_version } => {
                api_version.clone().filter(|named| !named.contains('/'))
            }
            _ => None,
        },
        policy: rejection.policy().cloned(),
        refusal: rejection.may_come_from_a_patch().then(|| rejection.clone().into()),
        ..Cause::from_text(finding)
    }
}

/// Likeliest first.
fn other_meanings(rejection: &Rejection, stated: &Cause) -> Vec<Cause> {
    let meanings: &[(Code, &str)] = match &rejection.kind {
        RejectionKind::FailedCall(call) if call.code == Code::CallTimeout => &[
            (
                Code::ControlPlaneUnreachable,
                "Likeliest if it has never worked: a firewall keeps the control plane from the pod's port.",
            ),
            (
                Code::ResponseTimeout,
                "Likeliest if it fails only at times: the handler is slow or stuck.",
            ),
            (
                Code::ConnectTimeout,
                "A NetworkPolicy, a dead node or the pod network drops the packets.",
            ),
        ],
        RejectionKind::FailedCall(call) if call.is_k3s_tunnel_error() => &[
            (
                Code::ConnectionRefused,
                "Likeliest if other webhooks work: the tunnel of k3s answers 502 when the pod's port is closed.",
            ),
            (Code::ConnectTimeout, "It answers 502 too if a NetworkPolicy keeps it from the pod."),
        ],
        RejectionKind::NotFound => &[(
            Code::PathNotFound,
            "If the text was cut after \"failed calling webhook\", that webhook answered 404.",
        )],
        RejectionKind::Unavailable { .. } => &[
            (Code::AggregatedApiUnavailable, "An aggregated API, such as metrics.k8s.io, is down."),
            (
                Code::ApiServerUnreachable,
                "The API server is restarting, or its load balancer has lost it.",
            ),
            (
                Code::HttpError,
                "If the text was cut after \"failed calling webhook\", that webhook answered 503.",
            ),
        ],
        _ => &[],
    };
    let others = meanings.iter().filter(|(code, _)| *code != stated.code());
    others.map(|(code, why)| stated.or_possibly(*code, why)).collect()
}
