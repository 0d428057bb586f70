//! What a failed call to a webhook means, and the next command.

use super::{cause::Cause, grammar::Sentence, sidecar};
use crate::{
    admission::call_error::{self, Call},
    model::{Code, ObjectRef, text},
};

/// Room for any URL and cause. The text after them belongs to other errors.
const LONGEST_CAUSE: usize = 1500;

pub fn read(sentence: &Sentence) -> Vec<Cause> {
    let said = text::excerpt(sentence.run_on, LONGEST_CAUSE);
    let own = text::excerpt(sentence.rest, LONGEST_CAUSE);
    let by_sidecar = sidecar::classify(Call::parse(&said).error);
    let code = match sentence.part("invalid") {
        Some(_) => Code::ResponseInvalid,
        None => by_sidecar
            .or_else(|| call_error::classify(&said))
            .or_else(|| classify_damaged(&own))
            .unwrap_or(Code::RealCallsFailing),
    };
    let damaged_url = Call::parse(&own).error.strip_prefix("Post ");
    let service = Call::parse(&said).url.or(damaged_url).and_then(service_of);
    let webhook = sentence.name();
    let converts = sentence.part("group").zip(sentence.part("kind")).map(|(group, kind)| {
        (group.replace(' ', ""), kind.strip_suffix("List").unwrap_or(kind).to_owned())
    });

    let called = match (&webhook, &converts) {
        (Some(name), _) => format!("webhook {name}"),
        (_, Some((group, kind))) => format!("the conversion webhook of {kind}.{group}"),
        _ => "a webhook or another backend".to_owned(),
    };
    let (meaning, advice) = match by_sidecar {
        Some(_) => ("Its sidecar was reached, and got no answer from it.".into(), sidecar::FIX),
        None => (meaning(code), code.advice()),
    };
    let mut message = format!("The API server's call to {called} failed. {meaning}");
    if sentence.part("mode") == Some("open") {
        message.push_str(" The webhook fails open, so the request went through without it.");
    }
    let fix = format!("{advice}\n  {}", commands(code, webhook.as_deref(), service.as_ref()));
    let mut cause = Cause { webhook, service, converts, ..Cause::new(code, message, fix) };
    let quoted = super::quote(Call::parse(&own).error);
    cause.finding.evidence.extend((!quoted.is_empty()).then_some(quoted));

    let others: &[_] = if code == Code::CallTimeout { &BEHIND_A_TIMEOUT } else { &[] };
    let others: Vec<_> = others.iter().map(|(code, why)| cause.or_possibly(*code, why)).collect();
    [cause].into_iter().chain(others).collect()
}

const BEHIND_A_TIMEOUT: [(Code, &str); 3] = [
    (
        Code::ControlPlaneUnreachable,
        "Likeliest if it has never worked: a firewall keeps the control plane from the pod's port.",
    ),
    (Code::ResponseTimeout, "Likeliest if it fails only at times: the handler is slow or stuck."),
    (Code::ConnectTimeout, "A NetworkPolicy, a dead node or the pod network drops the packets."),
];

/// Looks past a part that was shortened to `...`, or a URL that a chat tool has rewritten.
fn classify_damaged(said: &str) -> Option<Code> {
    let gaps = ["... ", "… ", ": ", "> "]
        .into_iter()
        .flat_map(|gap| said.match_indices(gap).take(4).map(|(offset, gap)| offset + gap.len()));
    let mut offsets: Vec<_> = gaps.collect();
    offsets.sort_unstable();
    offsets.into_iter().find_map(|offset| call_error::classify(said.get(offset..)?))
}

/// The Service behind `https://NAME.NAMESPACE.svc`.
fn service_of(url: &str) -> Option<ObjectRef> {
    let url = url.replace(' ', "");
    let host = url.split_once("://")?.1.split([':', '/', '?', '"']).next()?;
    let mut labels = host.split('.');
    let (name, namespace) = (labels.next()?, labels.next()?);
    (labels.next()? == "svc").then(|| ObjectRef::new(namespace, name))
}

fn meaning(code: Code) -> String {
    match code {
        Code::RealCallsFailing => "The text does not show a cause that is known here.".into(),
        Code::NoEndpoints => "Its Service has no ready endpoint. The text is ambiguous about why: \
            most often the pods are starting, crashing or not ready; else there are none, the \
            selector misses them, or targetPort names a port that they lack."
            .into(),
        _ => code.meaning().into(),
    }
}

fn commands(code: Code, webhook: Option<&str>, service: Option<&ObjectRef>) -> String {
    let mut commands = Vec::new();
    if let Some(service) = service {
        let (kubectl, name) = (service.kubectl(), text::shell_word(&service.name));
        commands.extend(match code {
            Code::ServiceMissing => {
                let selector = text::shell_word(&format!("metadata.name={}", service.name));
                Some(format!("kubectl get services -A --field-selector {selector}"))
            }
            Code::ServicePortMissing | Code::ServiceTypeUnsupported | Code::ConnectionRefused => {
                Some(format!("{kubectl} describe service {name}"))
            }
            Code::NoEndpoints => Some(format!("{kubectl} get pods -o wide --show-labels")),
            Code::PathNotFound
            | Code::HttpError
            | Code::ConnectionClosed
            | Code::ResponseInvalid
            | Code::ResponseTimeout => Some(format!("{kubectl} logs service/{name}")),
            _ => None,
        });
    }
    let name = webhook.map(|name| format!(" {}", text::shell_word(name))).unwrap_or_default();
    commands.push(format!("admitwatch check{name}"));
    commands.join("\n  ")
}
