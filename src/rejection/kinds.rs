//! The reasons for which a request can be refused, and how far it had come by then.

use super::{denial, failed_call::FailedCall, log_line::LogLine, subject::quote};
use crate::model::{Code, PolicyName};

#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub kind: RejectionKind,
    /// The original error message. It can quote a Secret's values, which `findings` redacts if it is given
    /// the object.
    pub(super) text: String,
    /// `None` for a pasted error.
    pub http_code: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RejectionKind {
    Unauthenticated,
    /// Authorization refused. `resource` is as RBAC writes it, such as `pods/proxy`.
    Forbidden {
        resource: Option<String>,
    },

    /// The body does not fit its kind's schema.
    Undecodable {
        unknown_fields: Vec<String>,
    },
    /// A webhook configuration's `caBundle` is not base64.
    UndecodableCaBundle,
    /// The object fails a check that only server-side apply makes, such as for a duplicate key in a
    /// list.
    NotAppliable,
    /// A server-side apply would change fields that another manager has set.
    FieldConflict {
        fields: Vec<ConflictingField>,
        webhook: Option<String>,
    },

    NamespaceMissing {
        name: String,
    },
    NamespaceTerminating {
        name: String,
    },

    CrdTerminating,

    FailedCall(FailedCall),
    Denied {
        by: Denier,
        reason: String,
    },
    /// A webhook reports its own crash as a denial.
    HandlerCrashed {
        webhook: String,
        reason: String,
    },
    /// An admission policy could not be evaluated.
    PolicyBroken {
        policy: PolicyName,
        reason: String,
    },
    /// The API server refuses to send the webhook a dry run, or the webhook denies dry runs.
    DryRunUnsupported {
        webhook: Option<String>,
    },
    /// A mutating webhook's patch does not apply, or leaves an object that cannot be decoded.
    BadPatch {
        webhook: Option<String>,
    },
    /// A webhook's match condition ended in an error.
    ConditionFailed,

    /// The API server's own validation refused the object of this kind and name.
    Invalid {
        kind: Option<String>,
        name: Option<String>,
        fields: Vec<FieldError>,
    },

    AlreadyExists,
    /// The object has changed since the `resourceVersion` that was sent.
    VersionConflict,

    RequestTimeout,
    /// `pods/proxy` could not reach the pod. `code` is `None` if admitwatch does not recognise the
    /// cause.
    PodUnreachable {
        code: Option<Code>,
        cause: String,
    },
    /// An internal error that names no webhook.
    Internal,
    /// Any other error that the API server itself wrote, such as "Too many requests".
    ServerError,
    /// A Status whose message admitwatch does not recognise.
    Unrecognised,

    // The API server never returns the errors below. Clients print them, so they occur only in
    // pasted text.
    KindNotServed {
        kind: Option<String>,
        api_version: Option<String>,
    },
    /// The message that client-go prints for every 404.
    NotFound,
    /// The message that client-go prints for every 503.
    Unavailable {
        names_core_resource: bool,
    },
    AggregatedApiDown {
        api_version: Option<String>,
    },
    ApiServerUnreachable,
    /// Helm refuses to import an existing object, given as `KIND NAME`, into the release.
    NotOwnedByRelease {
        object: Option<String>,
    },
    ReleasePending,
    ReleaseTooLarge,
    /// The stored release holds a kind that is not served.
    ReleaseUnreadable,
    /// A line from the log of a webhook or a tunnel.
    Logged(LogLine),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Denier {
    Webhook(String),
    /// A validating or mutating admission policy.
    Policy(PolicyName),
    /// Pod Security, a quota or another admission plugin of the API server.
    BuiltIn,
    /// The message does not say who denied the request. It may be a gateway in front of the API
    /// server.
    Unnamed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PolicyFailure {
    /// The API server had found that the binding covers the write.
    pub is_of_binding: bool,
    pub reason: String,
    /// An expression has failed, which it may not do on another object.
    pub depends_on_object: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FieldError {
    /// A path such as `spec.ports[0].port`.
    pub field: Option<String>,
    pub fault: FieldFault,
    pub(super) text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldFault {
    Immutable,
    TimeoutOutOfRange,
    BadCaBundle,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConflictingField {
    pub field: String,
    pub manager: String,
}

/// An object that has to exist before the refused one can be created.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MissingObject<'a> {
    pub kind: &'static str,
    pub name: &'a str,
}

/// Where a request stopped, in the order in which a write passes these stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It never reached a handler of the API server.
    Client,
    Access,
    /// The body is decoded, and merged with the stored object.
    Decoding,
    BuiltInAdmission,
    Webhook,
    Validation,
    Storage,
    /// The error does not tell.
    Unknown,
}

impl Rejection {
    pub fn stage(&self) -> Stage {
        use RejectionKind::*;
        match &self.kind {
            KindNotServed { .. }
            | AggregatedApiDown { .. }
            | ApiServerUnreachable
            | ReleaseUnreadable
            | NotOwnedByRelease { .. } => Stage::Client,
            Unauthenticated | Forbidden { .. } => Stage::Access,
            Undecodable { .. } | UndecodableCaBundle | NotAppliable | FieldConflict { .. } => {
                Stage::Decoding
            }
            NamespaceMissing { .. }
            | NamespaceTerminating { .. }
            | CrdTerminating
            | PolicyBroken { .. }
            | Denied { by: Denier::Policy(_) | Denier::BuiltIn | Denier::Unnamed, .. } => {
                Stage::BuiltInAdmission
            }
            FailedCall(_)
            | HandlerCrashed { .. }
            | Logged(_)
            | Denied { by: Denier::Webhook(_), .. }
            | DryRunUnsupported { .. }
            | BadPatch { .. }
            | ConditionFailed => Stage::Webhook,
            Invalid { .. } | ReleaseTooLarge => Stage::Validation,
            AlreadyExists | VersionConflict => Stage::Storage,
            // A release is often left pending because an earlier write hung on a webhook.
            ReleasePending
            | RequestTimeout
            | PodUnreachable { .. }
            | Internal
            | ServerError
            | Unrecognised
            | NotFound
            | Unavailable { .. } => Stage::Unknown,
        }
    }

    /// The admission webhook that the error names.
    pub fn webhook(&self) -> Option<&str> {
        match &self.kind {
            RejectionKind::FailedCall(call) => call.callee.webhook(),
            RejectionKind::Denied { by: Denier::Webhook(name), .. }
            | RejectionKind::HandlerCrashed { webhook: name, .. } => Some(name),
            RejectionKind::DryRunUnsupported { webhook }
            | RejectionKind::BadPatch { webhook }
            | RejectionKind::FieldConflict { webhook, .. } => webhook.as_deref(),
            _ => None,
        }
    }

    /// The admission policy that the error names.
    pub fn policy(&self) -> Option<&PolicyName> {
        match &self.kind {
            RejectionKind::Denied { by: Denier::Policy(policy), .. }
            | RejectionKind::PolicyBroken { policy, .. } => Some(policy),
            _ => None,
        }
    }

    /// Why that policy could not be evaluated, made safe to show.
    pub fn policy_failure(&self) -> Option<PolicyFailure> {
        let RejectionKind::PolicyBroken { reason, .. } = &self.kind else { return None };
        let depends_on_object = !denial::is_policy_configuration_error(reason);
        let is_of_binding = reason.contains("failed to configure binding");
        Some(PolicyFailure { reason: quote(reason, None), depends_on_object, is_of_binding })
    }

    /// Whether a webhook, a policy or one of the API server's plugins has stopped the write. A
    /// request that runs out of time counts too, since it has nearly always waited for a webhook.
    pub fn is_from_admission(&self) -> bool {
        matches!(self.stage(), Stage::BuiltInAdmission | Stage::Webhook)
            || self.kind == RejectionKind::RequestTimeout
    }

    pub fn failed_call(&self) -> Option<&FailedCall> {
        match &self.kind {
            RejectionKind::FailedCall(call) => Some(call),
            _ => None,
        }
    }

    /// The fields that validation refused.
    pub fn invalid_fields(&self) -> &[FieldError] {
        match &self.kind {
            RejectionKind::Invalid { fields, .. } => fields,
            _ => &[],
        }
    }

    /// The same rejection with only some of its invalid fields. `None` if none is left.
    pub fn with_only(&self, keep: impl Fn(&FieldError) -> bool) -> Option<Self> {
        let mut narrowed = self.clone();
        if let RejectionKind::Invalid { fields, .. } = &mut narrowed.kind {
            fields.retain(keep);
        }
        (!narrowed.invalid_fields().is_empty()).then_some(narrowed)
    }
}
