//! Turns a Status, or the errors in a text, into rejections.

use kube::core::{Status, response::StatusCause};

use super::{
    denial,
    failed_call::FailedCall,
    go_error,
    grammar::{self, Author, Opening, Sentence},
    immutable,
    kinds::{
        ConflictingField, Denier, FieldError, FieldFault, MissingObject, Rejection, RejectionKind,
    },
    log_line::LogLine,
    subject::quote,
};
use crate::model::{Code, PolicyKind, PolicyName};

/// The prefixes of API server errors that say nothing about the object in the request.
const SERVER_ERRORS: [&str; 5] =
    ["pods \"", "address not allowed", "Timeout: ", "Too many requests", "etcdserver: "];

/// How the API server says that an object of a kind is missing: the words before and after its name.
const MISSING_OBJECTS: [(&str, &str, &str); 6] = [
    ("Namespace", "namespaces \"", "\" not found"),
    ("ServiceAccount", "serviceaccount \"", "\" not found"),
    ("ClusterRole", "clusterroles.rbac.authorization.k8s.io \"", "\" not found"),
    ("Role", "roles.rbac.authorization.k8s.io \"", "\" not found"),
    ("PriorityClass", "no PriorityClass with name ", " was found"),
    ("RuntimeClass", "RuntimeClass \"", "\" not found"),
];

/// One error in a longer text.
pub struct Found {
    pub rejection: Rejection,
    /// This error may only be a quotation inside the denial that comes before it.
    pub maybe_quoted: bool,
}

/// The errors in `text`, in its order. `end_of_error` is given an offset inside an error, and returns
/// the offset at which the layout of the text ends that error.
pub fn find_all(text: &str, end_of_error: impl Fn(usize) -> usize) -> Vec<Found> {
    let sentences = grammar::sentences(text, Author::Anyone, end_of_error);
    let found = sentences.iter().filter_map(|sentence| {
        // The opening "is forbidden" stands in the middle of a sentence, whose start is not known.
        let starts_midway =
            sentence.opening == Opening::Forbidden && sentence.part("rbac").is_none();
        let text = if starts_midway { sentence.rest } else { sentence.whole };
        let rejection = Rejection { kind: kind_of(sentence)?, text: text.into(), http_code: None };
        Some(Found { rejection, maybe_quoted: sentence.maybe_quoted })
    });
    found.collect()
}

impl Rejection {
    /// The message takes precedence over the HTTP code, because a webhook can give its denial any
    /// code.
    pub fn from_status(status: &Status) -> Self {
        Self::from_wording_of(status).unwrap_or_else(|| {
            let kind = match (status.code, status.reason.as_str()) {
                (_, "AlreadyExists") => RejectionKind::AlreadyExists,
                (_, "Conflict") => RejectionKind::VersionConflict,
                (400 | 405 | 413, _) => RejectionKind::Undecodable { unknown_fields: Vec::new() },
                (401, _) => RejectionKind::Unauthenticated,
                (403, _) => {
                    RejectionKind::Denied { by: Denier::Unnamed, reason: status.message.clone() }
                }
                (422, _) => {
                    let fields = vec![field_error(None, &status.message)];
                    with_details(RejectionKind::Invalid { kind: None, name: None, fields }, status)
                }
                (504, _) => RejectionKind::RequestTimeout,
                _ => RejectionKind::Unrecognised,
            };
            Self { kind, text: status.message.clone(), http_code: Some(status.code) }
        })
    }

    /// `None` unless the message is one that the API server writes. In a response through
    /// `pods/proxy`, only the wording distinguishes the API server's Status from one that the
    /// backend sent.
    pub fn from_wording_of(status: &Status) -> Option<Self> {
        let message = status.message.as_str();
        let kind = if let Some(cause) = message.strip_prefix("error trying to reach service: ") {
            RejectionKind::PodUnreachable {
                code: go_error::classify_dial(cause),
                cause: cause.into(),
            }
        } else if let Some(kind) = grammar::sentences(message, Author::ApiServer, |_| message.len())
            .iter()
            .find_map(kind_of)
        {
            with_details(kind, status)
        } else if message.starts_with("Internal error occurred: ") {
            RejectionKind::Internal
        } else if message.starts_with("Unauthorized") {
            RejectionKind::Unauthenticated
        } else if status.code != 409 && SERVER_ERRORS.iter().any(|words| message.starts_with(words))
        {
            if status.code == 504 {
                RejectionKind::RequestTimeout
            } else {
                RejectionKind::ServerError
            }
        } else {
            return None;
        };
        Some(Self { kind, text: message.into(), http_code: Some(status.code) })
    }

    /// The object that the error says is missing, whichever stage needed it.
    pub fn missing_object(&self) -> Option<MissingObject<'_>> {
        MISSING_OBJECTS.into_iter().find_map(|(kind, before, after)| {
            Some(MissingObject { kind, name: self.text.split_once(before)?.1.split_once(after)?.0 })
        })
    }

    /// Whether the error comes from a match condition with this expression. Such an error names no
    /// webhook, so the expression is the only way to find it.
    pub fn is_from_condition(&self, expression: &str) -> bool {
        self.kind == RejectionKind::ConditionFailed
            && self.text.contains(&format!("expression '{expression}' resulted in error"))
    }

    /// Whether the API server, or a gateway in front of it, could not serve the request just now.
    pub fn is_from_busy_api_server(&self) -> bool {
        let is_from_admission = self.webhook().is_some()
            || matches!(self.kind, RejectionKind::FailedCall(_) | RejectionKind::RequestTimeout);
        !is_from_admission
            && (matches!(self.http_code, Some(429 | 502..=504))
                || self.text.starts_with("etcdserver: "))
    }

    /// Whether a patch may have failed only because the object had been patched before.
    pub fn may_come_from_patching_twice(&self) -> bool {
        [
            "remove operation",
            "error in remove",
            "move operation",
            "error in move",
            "testing value ",
            "test operation",
            "error in test",
        ]
        .iter()
        .any(|words| self.text.contains(words))
    }

    /// The names that validation found twice in a list, such as that of an injected container.
    pub fn duplicate_names(&self) -> Vec<&str> {
        let errors = self.invalid_fields().iter();
        errors
            .filter_map(|e| e.text.strip_prefix("Duplicate value: \"")?.split('"').next())
            .collect()
    }

    /// The start of the original error message, without tokens or control characters. The object is not known
    /// here, so a Secret's values are not redacted.
    pub fn quoted(&self) -> String {
        quote(&self.text, None)
    }

    /// It can quote a Secret's values, so the caller must redact it.
    pub fn unredacted_text(&self) -> &str {
        &self.text
    }

    /// The kind of the object that sets the limit which the write broke. For Pod Security that is the
    /// Namespace, whose labels set the level.
    pub fn kind_of_limit(&self) -> Option<&'static str> {
        const LIMITS: [(&str, &str); 5] = [
            ("violates PodSecurity", "Namespace"),
            ("exceeded quota", "ResourceQuota"),
            ("failed quota", "ResourceQuota"),
            (" usage per ", "LimitRange"),
            ("limit to request ratio", "LimitRange"),
        ];
        let (_, kind) = LIMITS.into_iter().find(|(words, _)| self.text.contains(words))?;
        self.webhook().is_none().then_some(kind)
    }

    pub fn is_over_quota(&self) -> bool {
        matches!(&self.kind, RejectionKind::Denied { reason, .. } if reason.contains("exceeded quota"))
    }

    /// Whether a denial mentions the ServiceAccount `default`. Only whole words are compared, so
    /// that a pod or a container with `default` in its name does not match.
    pub fn denies_default_account(&self) -> bool {
        let RejectionKind::Denied { reason, .. } = &self.kind else { return false };
        let reason = reason.to_lowercase().replace("service account", "serviceaccount");
        let words = || reason.split(|c: char| !c.is_alphanumeric() && c != '-');
        words().any(|word| word == "default")
            && words().any(|word| matches!(word, "serviceaccount" | "serviceaccountname"))
    }
}

/// A Status lists the fields one by one, which is more exact than its message.
fn with_details(mut kind: RejectionKind, status: &Status) -> RejectionKind {
    let causes: &[StatusCause] = status.details.as_ref().map_or(&[], |details| &details.causes);
    match &mut kind {
        RejectionKind::Invalid { fields, .. } if !causes.is_empty() => {
            let each = causes.iter().map(|cause| {
                let field =
                    Some(cause.field.as_str()).filter(|name| !matches!(*name, "" | "<nil>"));
                field_error(field, &cause.message)
            });
            *fields = each.collect();
        }
        RejectionKind::FieldConflict { fields, .. } => {
            fields.extend(causes.iter().filter_map(|cause| {
                // The message is `conflict with "MANAGER" using apps/v1`.
                let manager = cause.message.split('"').nth(1)?.into();
                Some(ConflictingField { field: cause.field.clone(), manager })
            }));
        }
        _ => {}
    }
    kind
}

/// `None` if the sentence is no error by itself, for example because it only introduces the next
/// one.
fn kind_of(sentence: &Sentence) -> Option<RejectionKind> {
    let part = |name| sentence.part(name).map(String::from);
    Some(match sentence.opening {
        Opening::FailedCall | Opening::FailedConversion | Opening::CallFragment => {
            RejectionKind::FailedCall(FailedCall::parse(sentence))
        }
        Opening::Denial => denied(sentence)?,
        Opening::CrdTerminating => RejectionKind::CrdTerminating,
        Opening::ReleaseTooLarge => RejectionKind::ReleaseTooLarge,
        Opening::ReleaseUnreadable => RejectionKind::ReleaseUnreadable,
        Opening::LoggedHandshake => RejectionKind::Logged(LogLine::of_handshake(sentence)?),
        Opening::LoggedPanic => RejectionKind::Logged(LogLine::of_panic()),
        Opening::LoggedTunnelDial => RejectionKind::Logged(LogLine::of_tunnel_dial(sentence)?),
        Opening::LoggedTunnelAgent => RejectionKind::Logged(LogLine::of_tunnel_agent()),
        Opening::NoDryRun => RejectionKind::DryRunUnsupported { webhook: sentence.name() },
        Opening::BadPatch => RejectionKind::BadPatch { webhook: sentence.name() },
        Opening::Invalid => invalid(sentence)?,
        Opening::Undecodable => undecodable(sentence),
        Opening::NotAppliable => RejectionKind::NotAppliable,
        Opening::Forbidden => forbidden(sentence)?,
        Opening::Unauthorized => RejectionKind::Unauthenticated,
        Opening::Conflict => {
            let entry = sentence.rest.split_once(".webhooks[name=").map(|(_, entry)| entry);
            let webhook = entry.and_then(|entry| entry.split_once(']'));
            let webhook = webhook.map(|(name, _)| name.replace(['"', ' '], ""));
            RejectionKind::FieldConflict { fields: Vec::new(), webhook }
        }
        Opening::NotOwned => RejectionKind::NotOwnedByRelease {
            object: part("kind").zip(sentence.name()).map(|(kind, name)| format!("{kind} {name}")),
        },
        Opening::Pending => RejectionKind::ReleasePending,
        Opening::UnknownKind => {
            RejectionKind::KindNotServed { kind: part("kind"), api_version: part("version") }
        }
        Opening::NotFound => RejectionKind::NotFound,
        Opening::NoNamespace => RejectionKind::NamespaceMissing { name: sentence.name()? },
        Opening::RequestTimeout => RejectionKind::RequestTimeout,
        Opening::Discovery if sentence.rest.starts_with("Get ") => {
            RejectionKind::ApiServerUnreachable
        }
        Opening::Discovery => RejectionKind::AggregatedApiDown { api_version: part("version") },
        // `(get pods)` follows. With a resource of another group, the opening is `Discovery`.
        Opening::Unavailable => {
            RejectionKind::Unavailable { names_core_resource: sentence.rest.starts_with('(') }
        }
        Opening::NoApiServer => RejectionKind::ApiServerUnreachable,
        // Only a write waits for webhooks, so only a write's timeout can come from one.
        Opening::ApiRequest => {
            let timed_out = go_error::classify(sentence.rest)? == Code::CallTimeout;
            match timed_out && sentence.part("verb") != Some("Get") {
                true => RejectionKind::RequestTimeout,
                false => RejectionKind::ApiServerUnreachable,
            }
        }
    })
}

fn denied(sentence: &Sentence) -> Option<RejectionKind> {
    let reason = sentence.rest.to_owned();
    let policy = sentence.part("policy").map(|name| PolicyName {
        kind: sentence.part("validating").map_or(PolicyKind::Mutating, |_| PolicyKind::Validating),
        policy: name.into(),
        binding: sentence.part("binding").map(Into::into),
    });
    Some(match (sentence.name(), policy) {
        (Some(webhook), _) if denial::is_crash(&reason) => {
            RejectionKind::HandlerCrashed { webhook, reason }
        }
        (webhook @ Some(_), _) if denial::is_about_dry_runs(&reason) => {
            RejectionKind::DryRunUnsupported { webhook }
        }
        (Some(webhook), _) => RejectionKind::Denied { by: Denier::Webhook(webhook), reason },
        // A mutating policy has no way to deny a write on purpose.
        (None, Some(policy))
            if policy.kind == PolicyKind::Mutating || denial::is_policy_failure(&reason) =>
        {
            RejectionKind::PolicyBroken { policy, reason }
        }
        (None, policy) => RejectionKind::Denied { by: Denier::Policy(policy?), reason },
    })
}

fn invalid(sentence: &Sentence) -> Option<RejectionKind> {
    let (kind, reasons) = (sentence.part("kind"), Some(sentence.rest).filter(|r| !r.is_empty())?);
    let is_release = sentence.name().is_some_and(|name| name.starts_with("sh.helm.release.v1."));
    if is_release && reasons.contains("Too long") {
        return Some(RejectionKind::ReleaseTooLarge);
    }
    let mut error = field_error(None, reasons);
    // A Job's whole template is printed before the reason, so a paste often ends before it.
    let is_cut_off = kind == Some("Job") && reasons.starts_with("spec.template: Invalid value");
    if let Some(offset) = immutable::find(reasons).or(is_cut_off.then_some(reasons.len())) {
        error.fault = FieldFault::Immutable;
        error.field = reasons.get(..offset).and_then(last_field).map(String::from);
    }
    let (kind, name) = (kind.map(String::from), sentence.name());
    Some(RejectionKind::Invalid { kind, name, fields: vec![error] })
}

fn field_error(field: Option<&str>, text: &str) -> FieldError {
    let is_ca_bundle = field.is_some_and(|field| field.ends_with(".caBundle"));
    let fault = if immutable::find(text).is_some() {
        FieldFault::Immutable
    } else if text.contains("the timeout value must be between 1 and 30") {
        FieldFault::TimeoutOutOfRange
    } else if is_ca_bundle || text.contains("caBundle: Invalid value") {
        FieldFault::BadCaBundle
    } else {
        FieldFault::Other
    };
    FieldError { field: field.map(String::from), fault, text: text.into() }
}

/// The field of the last `FIELD: Invalid value` or `FIELD: Forbidden` in `reasons`.
fn last_field(reasons: &str) -> Option<&str> {
    let end = [": Invalid value", ": Forbidden"].iter().filter_map(|w| reasons.rfind(w)).max()?;
    let field = reasons.get(..end)?.rsplit(' ').next()?.trim_start_matches('[');
    (field.len() < 200).then_some(field)
}

fn undecodable(sentence: &Sentence) -> RejectionKind {
    let is_configuration =
        sentence.part("kind").is_some_and(|k| k.ends_with("WebhookConfiguration"));
    if is_configuration && sentence.rest.contains("illegal base64") {
        return RejectionKind::UndecodableCaBundle;
    }
    let listed = sentence.whole.split_once("strict decoding error: ").map_or("", |(_, list)| list);
    let fields = listed.split("unknown field \"").skip(1).filter_map(|rest| rest.split('"').next());
    RejectionKind::Undecodable { unknown_fields: fields.map(String::from).collect() }
}

/// Authorization, match conditions and the built-in admission plugins all say "is forbidden".
fn forbidden(sentence: &Sentence) -> Option<RejectionKind> {
    const AUTHORIZATION_PREFIXES: [&str; 4] =
        ["User ", "user ", "attempt to grant extra", "cannot set blockOwnerDeletion"];
    let reason = if sentence.part("rbac").is_some() { sentence.whole } else { sentence.rest };
    if let Some(rest) = reason.strip_prefix("unable to create new content in namespace ") {
        Some(RejectionKind::NamespaceTerminating { name: rest.split(' ').next()?.into() })
    } else if AUTHORIZATION_PREFIXES.iter().any(|words| reason.starts_with(words)) {
        let resource = reason.split_once(" resource \"").and_then(|(_, rest)| rest.split_once('"'));
        Some(RejectionKind::Forbidden { resource: resource.map(|(name, _)| name.into()) })
    } else if reason.trim_start_matches('[').starts_with("expression ") {
        Some(RejectionKind::ConditionFailed)
    } else if reason.is_empty() || reason == "Internal error occurred" {
        None
    } else {
        Some(RejectionKind::Denied { by: Denier::BuiltIn, reason: reason.into() })
    }
}
