//! A call from the API server to a webhook that failed: whom it called, and why it failed.

use super::{
    go_error::{self, Unwrapped},
    grammar::{Opening, Sentence},
    sidecar,
    subject::{Subject, quote},
};
use crate::model::{Code, Command, Finding, Fix, ObjectRef, Remedy, Severity, text};

/// This is long enough for any URL and cause. In pasted text, anything further belongs to other
/// errors.
const LONGEST_CAUSE: usize = 1500;

#[derive(Clone, Debug, PartialEq)]
pub struct FailedCall {
    pub callee: Callee,
    /// `RealCallsFailing` if admitwatch does not recognise the cause.
    pub code: Code,
    /// The Service in the URL that was called.
    pub service: Option<ObjectRef>,
    /// Our sidecar answered, and `code` is what went wrong between it and the webhook.
    pub reported_by_sidecar: bool,
    /// The API server's log says that it went on without the webhook.
    failed_open: bool,
    /// Go's error, with the URL before it.
    cause: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Callee {
    Webhook(String),
    /// The conversion webhook of this kind.
    Converter {
        group: String,
        kind: String,
    },
    /// The start of the error is missing.
    Unnamed,
}

impl Callee {
    pub fn webhook(&self) -> Option<&str> {
        match self {
            Self::Webhook(name) => Some(name),
            Self::Converter { .. } | Self::Unnamed => None,
        }
    }
}

impl FailedCall {
    pub(super) fn parse(sentence: &Sentence) -> Self {
        let extended = text::excerpt(sentence.extended_rest, LONGEST_CAUSE);
        let own = text::excerpt(sentence.rest, LONGEST_CAUSE);
        let by_sidecar = sidecar::classify(Unwrapped::parse(&extended).error);
        let code = match sentence.part("invalid") {
            Some(_) => Code::ResponseInvalid,
            None => by_sidecar
                .or_else(|| go_error::classify(&extended))
                .or_else(|| classify_damaged(&own))
                .unwrap_or(Code::RealCallsFailing),
        };
        let is_converters_own = sentence.opening == Opening::FailedConversion
            && sentence.part("invalid").is_none()
            && is_converters_own_message(&extended, code);
        let code = if is_converters_own { Code::ConversionFailed } else { code };
        let damaged_url = Unwrapped::parse(&own).error.strip_prefix("Post ");
        let callee = match (sentence.name(), sentence.part("group").zip(sentence.part("kind"))) {
            (Some(name), _) => Callee::Webhook(name),
            (None, Some((group, kind))) => Callee::Converter {
                group: group.replace(' ', ""),
                kind: kind.strip_suffix("List").unwrap_or(kind).into(),
            },
            (None, None) => Callee::Unnamed,
        };
        Self {
            callee,
            code,
            service: Unwrapped::parse(&extended).url.or(damaged_url).and_then(service_of),
            reported_by_sidecar: by_sidecar.is_some(),
            failed_open: sentence.part("mode") == Some("open"),
            cause: sentence.rest.into(),
        }
    }

    /// Go's error, made safe to show.
    pub fn quoted_cause(&self, subject: Option<&Subject>) -> String {
        quote(Unwrapped::parse(&self.cause).error, subject)
    }

    /// Whether it is an HTTP 401, 403, 503 or 504, which a server gives before it looks at the object.
    pub fn is_unrelated_to_object(&self) -> bool {
        let status_phrases = [
            "the server has asked for the client to provide credentials",
            "the server is currently unable",
            "the server was unable to return a response",
            "Unauthorized",
            "Forbidden",
            "unknown",
        ];
        status_phrases.iter().any(|words| Unwrapped::parse(&self.cause).error.starts_with(words))
    }

    /// Whether the error comes from the k3s tunnel. The tunnel is then connected, and gives this
    /// same error whatever kept it from reaching the pod.
    pub fn is_k3s_tunnel_error(&self) -> bool {
        Unwrapped::parse(&self.cause).error.starts_with("proxy error from")
    }

    pub(super) fn finding(&self, subject: Option<&Subject>) -> Finding {
        let called = match &self.callee {
            Callee::Webhook(name) => format!("webhook {name}"),
            Callee::Converter { group, kind } => {
                format!("the conversion webhook of {kind}.{group}")
            }
            Callee::Unnamed => "a webhook or another backend".into(),
        };
        let (meaning, advice) = match self.reported_by_sidecar {
            true => ("Its sidecar was reached, and got no answer from it.", sidecar::ADVICE),
            false => (self.meaning(), self.code.advice()),
        };
        let mut message = format!("The API server's call to {called} failed. {meaning}");
        if self.failed_open {
            message.push_str(" The webhook fails open, so the request went through without it.");
        }
        // A name that starts with a dash would be taken for a flag.
        let name = self.callee.webhook().filter(|name| !name.starts_with('-'));
        let fix = Fix::say(advice)
            .then_run(
                self.service.as_ref().and_then(|service| diagnostic_command(self.code, service)),
            )
            .then_run(Command::admitwatch(&["check"]).args(name.as_slice()));
        let cause = Some(self.quoted_cause(subject)).filter(|cause| !cause.is_empty());
        // The call did fail, so this is an error even where a probe's finding is only a warning.
        Finding::new(self.code, message, fix).with_severity(Severity::Error).with_evidence(cause)
    }

    /// The catalogue's text assumes that `check` has found the exact cause. For two codes the error
    /// message does not show that much, so they get a more cautious text.
    fn meaning(&self) -> &'static str {
        if self.code == Code::RealCallsFailing {
            "admitwatch does not recognise the cause in this error."
        } else if self.code == Code::NoEndpoints {
            "Its Service has no ready endpoint. The text is ambiguous about why: most often the \
             pods are starting, crashing or not ready; otherwise there are no pods, the selector \
             does not match them, or targetPort names a port that they lack."
        } else {
            self.code.meaning()
        }
    }
}

/// Whether `cause` is the conversion webhook's own failure message. The API server passes that on
/// without a prefix, so it can be mistaken for an error in decoding the review.
fn is_converters_own_message(cause: &str, code: Code) -> bool {
    const ABOUT_THE_REVIEW: [&str; 9] = [
        "ConversionReview",
        "AdmissionReview",
        "response.uid",
        "response of",
        "no response",
        "version/kind",
        "0-length",
        "Object 'Kind'",
        "malformed HTTP",
    ];
    matches!(code, Code::RealCallsFailing | Code::ResponseInvalid)
        && !cause.is_empty()
        && !cause.starts_with("Post ")
        && !ABOUT_THE_REVIEW.iter().any(|words| cause.contains(words))
}

/// Classifies an error that was altered before it was pasted, by skipping a part that was shortened
/// to `...` or a URL that a chat tool has rewritten.
fn classify_damaged(said: &str) -> Option<Code> {
    let gaps = ["... ", "… ", ": ", "> "]
        .into_iter()
        .flat_map(|gap| said.match_indices(gap).take(4).map(|(offset, gap)| offset + gap.len()));
    let mut offsets: Vec<_> = gaps.collect();
    offsets.sort_unstable();
    offsets.into_iter().find_map(|offset| go_error::classify(said.get(offset..)?))
}

/// The Service behind `https://NAME.NAMESPACE.svc`.
fn service_of(url: &str) -> Option<ObjectRef> {
    let url = url.replace(' ', "");
    let host = url.split_once("://")?.1.split([':', '/', '?', '"']).next()?;
    let mut labels = host.split('.');
    let (name, namespace) = (labels.next()?, labels.next()?);
    (labels.next()? == "svc").then(|| ObjectRef::new(namespace, name))
}

/// The command with which to start investigating, when only the Service is known.
fn diagnostic_command(code: Code, service: &ObjectRef) -> Option<Command> {
    Some(match code.remedy() {
        Remedy::FindService => Command::kubectl(&["get", "services", "-A", "--field-selector"])
            .arg(format!("metadata.name={}", service.name)),
        Remedy::DescribeService | Remedy::CheckTargetPort => {
            Command::kubectl_on(&["describe"], &service.as_service())
        }
        Remedy::ListPods => Command::kubectl(&["get", "pods", "-o", "wide", "--show-labels"])
            .in_namespace(&service.namespace),
        Remedy::CheckImageVersion | Remedy::ReadLogs => {
            Command::kubectl_on(&["logs"], &service.as_service())
        }
        Remedy::AdviceOnly
        | Remedy::AllowTrafficToPod
        | Remedy::AllowControlPlaneInFirewall
        | Remedy::FixCaBundleMismatch
        | Remedy::RenewExpiredCertificate
        | Remedy::ReissueWithCorrectName => return None,
    })
}
