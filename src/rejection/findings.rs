//! What each rejection means for the user, and what to do about it.

use super::{
    immutable, immutable_diff,
    kinds::{Denier, FieldError, FieldFault, Rejection, RejectionKind},
    subject::{Subject, quote},
};
use crate::model::{Code, Command, Finding, Fix, ObjectName, PolicyKind, UnknownReason};

impl Rejection {
    /// One finding, or one for each invalid field. `subject` is `None` for a pasted error.
    pub fn findings(&self, subject: Option<&Subject>) -> Vec<Finding> {
        let said = quote(&self.text, subject);
        let finding = match &self.kind {
            RejectionKind::Invalid { kind, name, fields } => {
                return findings_for_field_errors(kind.as_deref(), name.as_deref(), fields, subject);
            }
            RejectionKind::FailedCall(call) => call.finding(subject),
            RejectionKind::Unauthenticated => Finding::new(
                Code::Forbidden,
                "The API server does not accept the credentials.",
                Fix::say("Log in again, or renew the token.")
                    .then_run(kubectl(&["auth", "whoami"])),
            ),
            RejectionKind::Forbidden { .. } => with_command(
                Code::Forbidden,
                format!("The account lacks a permission: {}", sentence(&said)),
                kubectl(&["auth", "can-i", "--list"]),
            ),
            RejectionKind::Undecodable { .. } | RejectionKind::NotAppliable => {
                Finding::with_advice(
                    Code::InvalidObject,
                    format!("The API server cannot take the object as it is: {}", sentence(&said)),
                )
            }
            RejectionKind::UndecodableCaBundle => Finding::with_advice(
                Code::CaBundleInvalid,
                "The API server refuses the configuration, because a caBundle is not base64.",
            ),
            RejectionKind::FieldConflict { .. } => {
                generic_finding(Code::FieldConflict).with_evidence([said])
            }
            RejectionKind::NamespaceMissing { name } => Finding::new(
                Code::NamespaceMissing,
                format!("Namespace {name} does not exist."),
                Fix::say(
                    "Pass --create-namespace to Helm and to admitwatch preflight, or create it:",
                )
                .then_run(
                    (!name.starts_with('-')).then(|| kubectl(&["create", "namespace", name])),
                ),
            ),
            RejectionKind::NamespaceTerminating { name } => Finding::new(
                Code::NamespaceMissing,
                format!("Namespace {name} is being deleted, and takes no new objects."),
                Fix::say(
                    "Wait until it is gone, then create it again. If it is stuck, this says why:",
                )
                .then_run(Command::kubectl_on(
                    &["describe"],
                    &ObjectName::new("", "Namespace", None, name),
                )),
            ),
            RejectionKind::Denied { by, reason } => {
                let finding = denial(by, &quote(reason, subject));
                Finding { fix: self.advice_on_denial().map_or(finding.fix, Fix::say), ..finding }
            }
            RejectionKind::HandlerCrashed { webhook, reason } => {
                let message = format!(
                    "Webhook {webhook} did not mean to refuse the object. Its handler failed: {}",
                    sentence(&quote(reason, subject))
                );
                let name = Some(webhook.as_str()).filter(|name| !name.starts_with('-'));
                let find_pods = Command::admitwatch(&["check"]).args(name.as_slice());
                with_command(Code::HandlerError, message, find_pods)
            }
            RejectionKind::PolicyBroken { policy, reason } => {
                let reason = sentence(&quote(reason, subject));
                let bindings = format!("{}s.{}", policy.kind.of_binding().to_lowercase(), PolicyKind::GROUP);
                let message = format!("The API server cannot evaluate {policy}: {reason}");
                let name = Some(policy.policy.as_str()).filter(|name| !name.starts_with('-'));
                let fix = Fix::say(Code::PolicyBroken.advice())
                    .then_run(kubectl(&["get", &bindings]))
                    .then_say("To see what is wrong with the policy, run:")
                    .then_run(Command::admitwatch(&["check"]).args(name.as_slice()));
                Finding::new(Code::PolicyBroken, message, fix)
            }
            RejectionKind::CrdTerminating => Finding::new(
                Code::CrdMissing,
                "The CRD of this kind is being deleted, so it takes no new objects.",
                Fix::say(
                    "Wait until the CRD is gone, and install it again. If it is stuck, objects of its \
                     kind still have finalizers.",
                ),
            )
            .with_evidence([said]),
            RejectionKind::ReleaseTooLarge => generic_finding(Code::ReleaseTooLarge),
            RejectionKind::ReleaseUnreadable => {
                generic_finding(Code::ReleaseUnreadable).with_evidence([said])
            }
            RejectionKind::Logged(line) => line.finding(&self.text),
            RejectionKind::DryRunUnsupported { .. } => {
                generic_finding(Code::DryRunUnsupported).with_evidence([said])
            }
            RejectionKind::BadPatch { .. } => bad_patch(&said),
            RejectionKind::ConditionFailed => {
                let both_kinds = "validatingwebhookconfigurations.admissionregistration.k8s.io,\
                    mutatingwebhookconfigurations.admissionregistration.k8s.io";
                let code = Code::MatchConditionFailed;
                with_command(code, code.meaning(), kubectl(&["get", both_kinds, "-o", "yaml"]))
                    .with_evidence([said])
            }
            RejectionKind::RequestTimeout => Finding::new(
                Code::RequestTimeout,
                "The request ran out of time as a whole. The text is ambiguous, and names no \
                 webhook. The likeliest cause is a webhook with a long timeout that hangs. Next \
                 come several slow webhooks in series, even if they fail open, and then a slow \
                 etcd.",
                Fix::say("Find the webhook that hangs:").then_run(Command::admitwatch(&["check"])),
            ),
            RejectionKind::Internal => Finding::with_advice(Code::InternalError, said),
            RejectionKind::AlreadyExists
            | RejectionKind::VersionConflict
            | RejectionKind::PodUnreachable { .. }
            | RejectionKind::ServerError
            | RejectionKind::Unrecognised => Finding::unknown(
                &UnknownReason::RequestFailed,
                format!("It could not be tried: {}", sentence(&said)),
            ),
            RejectionKind::KindNotServed { kind, api_version } => {
                let kind = kind.as_deref().unwrap_or("this kind");
                let version = api_version.as_ref().map(|v| format!(" in {v}")).unwrap_or_default();
                let message = format!(
                    "The cluster does not serve {kind}{version}: its CRD is not installed, or that \
                     API version is gone."
                );
                with_command(Code::CrdMissing, message, kubectl(&["api-resources"]))
            }
            RejectionKind::NotFound => with_command(
                Code::CrdMissing,
                "The text is ambiguous: Kubernetes prints this same message for every 404. As no \
                 webhook is named, a kind's CRD is probably missing.",
                kubectl(&["api-resources"]),
            ),
            RejectionKind::Unavailable { names_core_resource } => unavailable(*names_core_resource),
            RejectionKind::AggregatedApiDown { api_version } => {
                aggregated_api_down(api_version.as_deref())
            }
            RejectionKind::ApiServerUnreachable => with_command(
                Code::ApiServerUnreachable,
                "The client could not talk to the API server itself.",
                kubectl(&["cluster-info"]),
            ),
            RejectionKind::NotOwnedByRelease { object } => Finding::new(
                Code::FieldConflict,
                format!(
                    "{} exists and is not part of this release, so Helm refuses to import it.",
                    object.as_deref().unwrap_or("An object")
                ),
                match object.as_ref().is_some_and(|o| o.starts_with("CustomResourceDefinition ")) {
                    true => CRD_OF_ANOTHER_OWNER,
                    false => ownership_fix(names_another_release(&self.text)),
                },
            )
            .with_evidence([said]),
            RejectionKind::ReleasePending => {
                let code = Code::ReleasePending;
                let fix = Fix::say(code.advice())
                    .then_run(Command::helm(&["list", "-A", "--pending"]))
                    .then_run(Command::admitwatch(&["check"]));
                Finding::new(code, code.meaning(), fix)
            }
        };
        vec![finding]
    }

    /// Advice for a missing object or a full quota, where the usual advice for a policy's denial does not
    /// fit.
    pub fn advice_on_denial(&self) -> Option<&'static str> {
        let RejectionKind::Denied { by: Denier::BuiltIn, reason } = &self.kind else { return None };
        if self.missing_object().is_some() {
            Some("Create the object that the message names, or correct its name.")
        } else {
            reason
                .starts_with("exceeded quota: ")
                .then_some("Raise the ResourceQuota, or ask for less, or delete what uses it up.")
        }
    }

    /// The findings for a read that failed. Only a missing permission, a failed conversion webhook
    /// or a timeout says something about the write that follows, so any other error is
    /// inconclusive.
    pub fn findings_of_read(&self, subject: &Subject) -> Vec<Finding> {
        let kind = match &self.kind {
            RejectionKind::Denied { .. } => RejectionKind::Forbidden { resource: None },
            RejectionKind::FailedCall(_)
            | RejectionKind::Forbidden { .. }
            | RejectionKind::RequestTimeout => self.kind.clone(),
            _ => RejectionKind::ServerError,
        };
        Self { kind, ..self.clone() }.findings(Some(subject))
    }
}

const CRD_OF_ANOTHER_OWNER: &str = "Switch this CRD off in the chart's values, and leave it to its owner. If this \
    release took it over, uninstalling the release would delete every object of its kind.";

/// What to do about an object that exists, and that Helm will not import into a release.
pub fn ownership_fix(has_other_release: bool) -> &'static str {
    match has_other_release {
        true => {
            "It belongs to another release. Rename it or switch it off in this chart. Do not take it \
             over: uninstalling either release could then delete it."
        }
        false => {
            "Rename the object, or pass --take-ownership to Helm if the release should own it."
        }
    }
}

/// Helm says `missing key` of an annotation that is absent, and `must equal` of one that differs.
fn names_another_release(error: &str) -> bool {
    error
        .split(';')
        .any(|part| part.contains("meta.helm.sh/release-") && part.contains("must equal"))
}

fn kubectl(words: &[&str]) -> Command {
    Command::kubectl(words)
}

/// A finding with the catalogue's meaning and advice, for an error that has no details to add.
fn generic_finding(code: Code) -> Finding {
    Finding::with_advice(code, code.meaning())
}

fn with_command(code: Code, message: impl Into<String>, command: Command) -> Finding {
    Finding::new(code, message, Fix::say(code.advice()).then_run(command))
}

/// Ends a quotation with a full stop, so that another sentence can follow it.
fn sentence(words: &str) -> String {
    format!("{}.", words.trim_end_matches('.'))
}

fn denial(by: &Denier, reason: &str) -> Finding {
    let who = match by {
        Denier::Webhook(name) => &format!("Webhook {name}"),
        Denier::Policy(name) => &name.to_string(),
        Denier::BuiltIn => "The API server's own admission",
        Denier::Unnamed => "The API server, or a gateway in front of it,",
    };
    let reason = if reason.is_empty() { "it gives no reason" } else { reason };
    let message = format!("{who} works, and refused the object on purpose: {}", sentence(reason));
    Finding::with_advice(Code::Denied, message)
}

fn bad_patch(said: &str) -> Finding {
    let message = format!(
        "A mutating webhook answered with a patch that cannot be applied, which fails the request \
         even under failurePolicy Ignore: {said}"
    );
    let fix = Fix::say(
        "Read the log of the mutating webhook that handles this object. Often its patch adds to a map \
         or list that the object lacks.",
    );
    let fix = fix.then_run(kubectl(&["get", "mutatingwebhookconfigurations"]));
    Finding::new(Code::ResponseInvalid, message, fix)
}

fn unavailable(names_core_resource: bool) -> Finding {
    let code = if names_core_resource {
        Code::ApiServerUnreachable
    } else {
        Code::AggregatedApiUnavailable
    };
    let message = format!(
        "The text is ambiguous: Kubernetes prints this same message for every 503. The likeliest cause: {}.",
        code.title()
    );
    Finding::with_advice(code, message)
}

fn aggregated_api_down(api_version: Option<&str>) -> Finding {
    let api = api_version.map(|version| format!(" {version}")).unwrap_or_default();
    let fix = Fix::say(
        "Repair the backend of the APIService that is not available, or delete it if its product was \
         removed.",
    );
    Finding::new(
        Code::AggregatedApiUnavailable,
        format!("The aggregated API{api} does not answer."),
        fix.then_run(kubectl(&["get", "apiservices.apiregistration.k8s.io"])),
    )
}

fn findings_for_field_errors(
    kind: Option<&str>,
    name: Option<&str>,
    fields: &[FieldError],
    subject: Option<&Subject>,
) -> Vec<Finding> {
    let kind = subject.map(Subject::kind).or(kind).unwrap_or("the object");
    let object = name.map_or(kind.to_owned(), |name| format!("{kind} {name}"));
    // On a create, report an immutable-field error as an invalid field, since "keep the old value"
    // does not apply.
    let is_update = subject.is_none_or(|subject| subject.stored.is_some());
    let (immutable, invalid): (Vec<_>, Vec<_>) =
        fields.iter().partition(|error| is_update && error.fault == FieldFault::Immutable);
    // Errors in the fields below an immutable one follow from the same change, so they are left out. For
    // example, a Job's changed template also fails the check against its generated selector.
    let follows_from_immutable = |error: &FieldError| {
        let mut parents = immutable.iter().filter_map(|parent| parent.field.as_deref());
        parents.any(|parent| error.field.as_ref().is_some_and(|field| field.starts_with(parent)))
    };
    let invalid = invalid.into_iter().filter(|error| !follows_from_immutable(error));
    let immutable = immutable.iter().map(|error| immutable_field(kind, &object, error, subject));
    immutable.chain(invalid.map(|error| invalid_field(&object, error, subject))).collect()
}

fn immutable_field(
    kind: &str,
    object: &str,
    error: &FieldError,
    subject: Option<&Subject>,
) -> Finding {
    let field = error.field.as_deref().unwrap_or("a field");
    let message = match subject {
        Some(subject) => immutable_diff::describe(subject, field),
        None => format!(
            "The update changes {field} of {object}, which cannot be changed once it exists. \
             admitwatch preflight shows the old and the new value."
        ),
    };
    let fix = immutable::fix(kind, field, subject.map(Subject::name).as_ref());
    Finding::new(Code::ImmutableField, message, fix)
}

fn invalid_field(object: &str, error: &FieldError, subject: Option<&Subject>) -> Finding {
    let code = match error.fault {
        FieldFault::TimeoutOutOfRange => Code::TimeoutOutOfRange,
        FieldFault::BadCaBundle => Code::CaBundleInvalid,
        FieldFault::Immutable | FieldFault::Other => Code::InvalidObject,
    };
    let said = sentence(&quote(&error.text, subject));
    let reason = error.field.as_ref().map_or(said.clone(), |field| format!("{field}: {said}"));
    // With a subject, the finding is printed under the object's name, so the message need not
    // repeat it.
    match subject {
        Some(_) => Finding::with_advice(code, reason),
        None => {
            Finding::with_advice(code, format!("The API server finds {object} invalid: {reason}"))
        }
    }
}
