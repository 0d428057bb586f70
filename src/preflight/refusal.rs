//! What the API server's refusal of a request means for the object.

use kube::core::{Status, response::StatusCause};
use regex::Regex;

use super::{
    change,
    target::{Target, untried},
};
use crate::{
    admission::{call_error, immutable},
    model::{Code, Finding, Severity, text},
};

/// The failed call in a refusal: the admission webhook's name, where it is one, and Go's error.
pub fn failed_call(status: &Status) -> Option<(Option<String>, String)> {
    if let Some(refusal) = call_error::refusal(&status.message) {
        return Some((Some(refusal.webhook), refusal.cause?));
    }
    let (_, conversion) = status.message.split_once("conversion webhook for ")?;
    let (_, cause) = conversion.split_once(" failed: ").filter(|_| status.code >= 500)?;
    Some((None, cause.to_owned()))
}

/// Whether the API server's own validation refused. A webhook or a policy may answer 422 too.
pub fn is_validation(status: &Status) -> bool {
    (status.code == 422 || is_unfit_to_apply(status)) && denier(status).is_none()
}

/// A server-side apply has checks of its own, such as for a repeated key in a list.
pub fn is_unfit_to_apply(status: &Status) -> bool {
    status.message.starts_with("failed to create typed patch object")
}

/// An internal error that names no webhook. Once may be chance.
pub fn is_internal(status: &Status) -> bool {
    status.message.starts_with("Internal error occurred: ") && failed_call(status).is_none()
}

fn is_failed_condition(status: &Status) -> bool {
    let reason = status.message.split_once("is forbidden: ");
    reason.is_some_and(|(_, why)| call_error::is_failed_condition(why))
}

pub fn causes(status: &Status) -> &[StatusCause] {
    status.details.as_ref().map_or(&[], |details| &details.causes)
}

pub fn is_immutable(cause: &StatusCause) -> bool {
    immutable::find(&cause.message).is_some()
}

pub fn is_authorization(status: &Status) -> bool {
    let reason = status.message.split_once("is forbidden: ");
    denier(status).is_none() && reason.is_some_and(|(_, why)| call_error::is_authorization(why))
}

fn denier(status: &Status) -> Option<String> {
    match call_error::refusal(&status.message) {
        Some(refusal) => refusal.cause.is_none().then(|| format!("Webhook {}", refusal.webhook)),
        None => {
            let (_, reason) = status.message.split_once("is forbidden: ")?;
            reason.starts_with("ValidatingAdmissionPolicy").then(|| "A policy".to_owned())
        }
    }
}

pub fn of_a_write(target: &Target, status: &Status) -> Vec<Finding> {
    if is_validation(status) && !causes(status).is_empty() {
        return of_fields(target, causes(status).iter());
    }
    let (message, said) = (status.message.as_str(), target.quote(&status.message));
    let finding = match (denier(status), status.code) {
        (Some(who), _) => {
            let reason =
                message.split_once(" denied the request: ").map_or(message, |(_, why)| why);
            Finding::generic(Code::Denied, format!("{who} refused it: {}", target.quote(reason)))
        }
        _ if message.ends_with("does not support dry run") => {
            Finding::generic(Code::DryRunUnsupported, format!("It could not be tried: {said}."))
        }
        _ if is_about_the_namespace(message) => no_namespace(target, &said),
        _ if is_validation(status) => Finding::generic(Code::InvalidObject, said),
        _ if Regex::new(call_error::BAD_PATCH).is_ok_and(|bad| bad.is_match(message)) => {
            let message = format!("A mutating webhook's patch does not fit it: {said}");
            Finding::generic(Code::ResponseInvalid, message)
        }
        _ if is_internal(status) => Finding::generic(Code::InternalError, said),
        _ if is_failed_condition(status) => Finding::generic(Code::MatchConditionFailed, said),
        (_, 400 | 405 | 413) => Finding::generic(Code::InvalidObject, said),
        (_, 403) if !is_authorization(status) => Finding::generic(Code::Denied, said),
        _ => of_a_read(target, status),
    };
    vec![finding]
}

/// The refusals that any request can meet.
pub fn of_a_read(target: &Target, status: &Status) -> Finding {
    let said = target.quote(&status.message);
    if let Some((_, cause)) = failed_call(status) {
        return Finding::generic(
            call_error::classify(&cause).unwrap_or(Code::RealCallsFailing),
            said,
        )
        .with_severity(Severity::Error);
    }
    match status.code {
        403 => Finding::generic(Code::Forbidden, said),
        504 => Finding::generic(Code::RequestTimeout, said),
        _ => untried(format!("It could not be tried: {said}"), "Run preflight again."),
    }
}

pub fn of_fields<'a>(
    target: &Target,
    causes: impl Iterator<Item = &'a StatusCause>,
) -> Vec<Finding> {
    let (fixed, invalid): (Vec<_>, Vec<_>) =
        causes.partition(|cause| target.live.is_some() && is_immutable(cause));
    let mut findings: Vec<_> = fixed.iter().map(|c| change::finding(target, &c.field)).collect();
    // A Job's selector is generated, so a changed template trips its checks as well.
    let echo =
        |cause: &StatusCause| fixed.iter().any(|fixed| cause.field.starts_with(&fixed.field));
    findings.extend(invalid.into_iter().filter(|cause| !echo(cause)).map(|cause| {
        let code = match cause.message.contains("must be between 1 and 30 seconds") {
            true => Code::TimeoutOutOfRange,
            false => Code::InvalidObject,
        };
        let field = Some(cause.field.as_str()).filter(|field| !matches!(*field, "" | "<nil>"));
        let field = field.map(|field| format!("{field}: ")).unwrap_or_default();
        Finding::generic(code, format!("{field}{}", target.quote(&cause.message)))
    }));
    findings
}

fn is_about_the_namespace(message: &str) -> bool {
    (message.starts_with("namespaces \"") && message.ends_with("\" not found"))
        || message.ends_with("because it is being terminated")
}

fn no_namespace(target: &Target, said: &str) -> Finding {
    let namespace = target.namespace().unwrap_or_default();
    let word = text::shell_word(namespace);
    let (state, fix) = match said.ends_with("not found") {
        true => (
            "does not exist",
            format!(
                "Pass --create-namespace to Helm and to preflight, or:\n  kubectl create namespace {word}"
            ),
        ),
        false => (
            "is being deleted",
            format!("Wait until it is gone. If it is stuck:\n  kubectl describe namespace {word}"),
        ),
    };
    Finding::new(Code::NamespaceMissing, format!("Namespace {namespace} {state}."), fix)
}
