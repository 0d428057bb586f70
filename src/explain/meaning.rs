//! What each kind of sentence means.

use super::{
    cause::{Basis, Cause},
    failed_call,
    grammar::{Opening, Sentence},
    quote,
};
use crate::{
    admission::{
        call_error::{self, is_authorization},
        immutable,
    },
    model::{Code, text::shell_word},
};

const NO_WEBHOOK: &str = "This is no webhook matter.";

/// The cause that the sentence supports, then any others that it can mean.
pub fn read(sentence: &Sentence) -> Vec<Cause> {
    let mut causes = by_opening(sentence);
    for cause in causes.iter_mut().filter(|_| sentence.maybe_quoted) {
        cause.basis = Basis::Possible;
        cause.finding.message.push_str(" The denial before it may only be quoting this.");
    }
    causes
}

fn by_opening(sentence: &Sentence) -> Vec<Cause> {
    use Opening::*;
    let cause = match sentence.opening {
        FailedCall | FailedConversion | CallFragment => return failed_call::read(sentence),
        NotFound => return not_found(),
        Unavailable => return unavailable(sentence),
        Denial => Some(denial(sentence)),
        NoDryRun => Some(Cause::generic(Code::DryRunUnsupported).of_webhook(sentence.name())),
        BadPatch => Some(bad_patch(sentence)),
        Invalid => invalid(sentence),
        Undecodable => Some(undecodable(sentence)),
        Forbidden => forbidden(sentence),
        Unauthorized => Some(unauthorized()),
        Conflict => Some(conflict(sentence)),
        NotOwned => Some(not_owned(sentence)),
        Pending => Some(pending()),
        UnknownKind => Some(unknown_kind(sentence)),
        NoNamespace => Some(no_namespace(&sentence.name().unwrap_or_default())),
        RequestTimeout => Some(request_timeout()),
        Discovery => Some(discovery(sentence)),
        NoApiServer => Some(no_api_server()),
        ApiRequest => api_request(sentence),
    };
    cause.into_iter().collect()
}

fn denial(sentence: &Sentence) -> Cause {
    let who = match (sentence.name(), sentence.part("policy")) {
        (Some(name), _) => format!("Webhook {name}"),
        (None, policy) => policy.unwrap_or("A policy").to_owned(),
    };
    denied_by(&who, sentence.rest).of_webhook(sentence.name())
}

fn denied_by(who: &str, reason: &str) -> Cause {
    let message = format!("{who} works, and refused the object on purpose: {}", quote(reason));
    Cause::new(Code::Denied, message, Code::Denied.advice())
}

fn bad_patch(sentence: &Sentence) -> Cause {
    let message = format!(
        "A mutating webhook answered with a patch that cannot be applied, which fails the request \
         even under failurePolicy Ignore: {}",
        quote(sentence.whole)
    );
    let fix = "Read the log of the mutating webhook that handles this object. Often its patch adds \
               to a map or list that the object lacks.\n  kubectl get mutatingwebhookconfigurations";
    Cause::new(Code::ResponseInvalid, message, fix).of_webhook(sentence.name())
}

fn invalid(sentence: &Sentence) -> Option<Cause> {
    let (kind, reasons) = (sentence.part("kind").unwrap_or("object"), sentence.rest);
    let name = sentence.name().unwrap_or_default();
    let object = format!("{kind} {name}").trim().to_owned();
    if reasons.is_empty() {
        // What follows is a sentence of its own.
        return None;
    }
    // A Job's template is printed in full before the verdict, which is then often cut off.
    let cut_off = kind == "Job" && reasons.starts_with("spec.template: Invalid value");
    if let Some(offset) = immutable::find(reasons).or(cut_off.then_some(reasons.len())) {
        let field = field_before(reasons.get(..offset)?).unwrap_or("a field");
        let message = format!(
            "The update changes {field} of {object}, which is fixed once it exists. {NO_WEBHOOK} \
             admitwatch preflight shows the old and the new value."
        );
        let fix = immutable::way_through(kind, &name, None, field);
        return Some(Cause::new(Code::ImmutableField, message, fix));
    }
    let (code, verdict) = if reasons.contains("the timeout value must be between 1 and 30") {
        (Code::TimeoutOutOfRange, Code::TimeoutOutOfRange.meaning())
    } else if reasons.contains("caBundle: Invalid value") {
        (Code::CaBundleInvalid, Code::CaBundleInvalid.meaning())
    } else {
        (Code::InvalidObject, NO_WEBHOOK)
    };
    let message = format!("The API server finds {object} invalid. {verdict}");
    let mut cause = Cause::new(code, message, code.advice());
    cause.finding.evidence.push(quote(reasons));
    Some(cause)
}

/// The field of the last `FIELD: Invalid value` or `FIELD: Forbidden` in `reasons`.
fn field_before(reasons: &str) -> Option<&str> {
    let verdicts = [": Invalid value", ": Forbidden"];
    let end = verdicts.iter().filter_map(|verdict| reasons.rfind(verdict)).max()?;
    let field = reasons.get(..end)?.rsplit(' ').next()?.trim_start_matches('[');
    (field.len() < 200).then_some(field)
}

fn undecodable(sentence: &Sentence) -> Cause {
    let configuration = sentence.part("kind").is_some_and(|k| k.ends_with("WebhookConfiguration"));
    if configuration && sentence.rest.contains("illegal base64") {
        let message = "The API server refuses the configuration, since a caBundle is not base64.";
        return Cause::new(Code::CaBundleInvalid, message, Code::CaBundleInvalid.advice());
    }
    let message = format!("The object does not fit its kind's schema. {NO_WEBHOOK}");
    let mut cause = Cause::new(Code::InvalidObject, message, Code::InvalidObject.advice());
    cause.finding.evidence.push(quote(sentence.whole));
    cause
}

/// Authorization, the namespace's lifecycle and the built-in admission plugins all say "is forbidden".
fn forbidden(sentence: &Sentence) -> Option<Cause> {
    let reason = if sentence.part("rbac").is_some() { sentence.whole } else { sentence.rest };
    if let Some(rest) = reason.strip_prefix("unable to create new content in namespace ") {
        let name = rest.split(' ').next()?;
        let message = format!("Namespace {name} is being deleted, and takes no new objects.");
        let fix = format!(
            "Wait until it is gone, then create it again. If it is stuck, its conditions say why:\n  \
             kubectl describe namespace {}",
            shell_word(name)
        );
        return Some(Cause::new(Code::NamespaceMissing, message, fix));
    }
    if is_authorization(reason) {
        let message = format!("The account lacks a right. {NO_WEBHOOK}");
        let fix = format!("{}\n  kubectl auth can-i --list", Code::Forbidden.advice());
        let mut cause = Cause::new(Code::Forbidden, message, fix);
        cause.finding.evidence.push(quote(reason));
        return Some(cause);
    }
    if call_error::is_failed_condition(reason) {
        let mut cause = Cause::generic(Code::MatchConditionFailed);
        cause.finding.fix.push_str(
            "\n  kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations -o yaml",
        );
        cause.finding.evidence.push(quote(reason));
        return Some(cause);
    }
    // Otherwise the reason is a sentence of its own, or was cut off.
    let has_reason = !reason.is_empty() && reason != "Internal error occurred";
    has_reason.then(|| denied_by("The API server's own admission, not a webhook,", reason))
}

fn unauthorized() -> Cause {
    let message = format!("The API server does not accept the credentials. {NO_WEBHOOK}");
    Cause::new(Code::Forbidden, message, "Log in again, or renew the token.\n  kubectl auth whoami")
}

fn conflict(sentence: &Sentence) -> Cause {
    let entry = sentence.rest.split_once(".webhooks[name=").map(|(_, entry)| entry);
    let webhook = entry.and_then(|entry| entry.split_once(']'));
    let webhook = webhook.map(|(name, _)| name.replace(['"', ' '], ""));
    let mut cause = Cause::generic(Code::FieldConflict).of_webhook(webhook);
    cause.finding.message.push_str(" No call to a webhook has failed.");
    cause.finding.evidence.push(quote(sentence.rest));
    cause
}

fn not_owned(sentence: &Sentence) -> Cause {
    let named = sentence.part("kind").zip(sentence.name());
    let object = named.map_or("An object".into(), |(kind, name)| format!("{kind} {name}"));
    let message = format!(
        "{object} exists and is not part of this release, so Helm refuses to import it. {NO_WEBHOOK}"
    );
    let fix = "Rename the object, or pass --take-ownership to Helm if the release should own it.";
    let mut cause = Cause::new(Code::FieldConflict, message, fix);
    cause.finding.evidence.push(quote(sentence.whole));
    cause
}

fn pending() -> Cause {
    let mut cause = Cause::generic(Code::ReleasePending);
    cause.finding.fix.push_str("\n  helm list -A --pending\n  admitwatch check");
    cause
}

fn unknown_kind(sentence: &Sentence) -> Cause {
    let kind = sentence.part("kind").unwrap_or("this kind");
    let version = sentence.part("version").map(|version| format!(" in {version}"));
    let message = format!(
        "The cluster does not serve {kind}{}: its CRD is not installed, or that API version is \
         gone. {NO_WEBHOOK}",
        version.unwrap_or_default()
    );
    Cause::new(Code::CrdMissing, message, find_the_kind())
}

fn find_the_kind() -> String {
    format!("{}\n  kubectl api-resources", Code::CrdMissing.advice())
}

fn not_found() -> Vec<Cause> {
    let message = "The text is ambiguous: these are the words for any 404. As no webhook is named, \
                   a kind's CRD is probably missing, which is no webhook matter.";
    let missing = Cause::new(Code::CrdMissing, message, find_the_kind());
    let why = "If the text was cut after \"failed calling webhook\", that webhook answered 404.";
    let webhook = missing.or_possibly(Code::PathNotFound, why);
    vec![missing, webhook]
}

fn no_namespace(name: &str) -> Cause {
    let message = format!("Namespace {name} does not exist. {NO_WEBHOOK}");
    let advice = Code::NamespaceMissing.advice();
    let fix = format!("{advice}\n  kubectl create namespace {}", shell_word(name));
    Cause::new(Code::NamespaceMissing, message, fix)
}

fn request_timeout() -> Cause {
    let message = "The request ran out of time as a whole. The text is ambiguous, and names no \
                   webhook. Likeliest is one with a long timeout that hangs, then several slow ones \
                   in series, even if they fail open, then a slow etcd.";
    Cause::new(Code::RequestTimeout, message, "Find the webhook that hangs:\n  admitwatch check")
}

fn discovery(sentence: &Sentence) -> Cause {
    if sentence.rest.starts_with("Get ") {
        return no_api_server();
    }
    let api = sentence.part("version").map(|version| format!(" {version}")).unwrap_or_default();
    let message = format!("The aggregated API{api} does not answer. {NO_WEBHOOK}");
    let fix = "Repair the backend of the APIService that is not available, or delete it if its \
               product was removed.\n  kubectl get apiservices";
    Cause::new(Code::AggregatedApiUnavailable, message, fix)
}

fn unavailable(sentence: &Sentence) -> Vec<Cause> {
    let mut meanings = [
        (Code::AggregatedApiUnavailable, "An aggregated API, such as metrics.k8s.io, is down."),
        (
            Code::ApiServerUnreachable,
            "The API server is restarting, or its load balancer has lost it.",
        ),
        (
            Code::HttpError,
            "If the text was cut after \"failed calling webhook\", that webhook answered 503.",
        ),
    ];
    // `(get pods)`: a resource of another group would have opened a `Discovery` sentence.
    if sentence.rest.starts_with('(') {
        meanings.swap(0, 1);
    }
    let [(code, why), others @ ..] = meanings;
    let message =
        format!("The text is ambiguous: these are the words for any 503. Likeliest: {why}");
    let likeliest = Cause::new(code, message, code.advice());
    let others = others.map(|(code, why)| likeliest.or_possibly(code, why));
    [likeliest].into_iter().chain(others).collect()
}

fn no_api_server() -> Cause {
    let code = Code::ApiServerUnreachable;
    let message = format!("The client could not talk to the API server itself. {NO_WEBHOOK}");
    Cause::new(code, message, format!("{}\n  kubectl cluster-info", code.advice()))
}

/// Only a write waits for webhooks, so only its timeout can be their doing.
fn api_request(sentence: &Sentence) -> Option<Cause> {
    let code = call_error::classify(sentence.rest)?;
    let waited = code == Code::CallTimeout && sentence.part("verb") != Some("Get");
    Some(if waited { request_timeout() } else { no_api_server() })
}
