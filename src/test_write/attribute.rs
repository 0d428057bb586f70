//! What the result of one write shows of one webhook.
//!
//! A write calls all the webhooks that match it, and returns at most one error. So a webhook has
//! worked only if it surely matched, the write got past it, and a failure would have stopped the write.

use super::record::{Source, TryResult};
use crate::{
    admission::answer::is_proxy_warning,
    client::{Attempt, AttemptResult},
    matching::{self, Decision, Request},
    model::{AdmissionWebhook, Kind, Snapshot, text},
    rejection::{Denier, Rejection, RejectionKind, Stage, denial},
};

/// What is needed to attribute the result of a write to one of the webhooks that it may call.
pub struct Attribution<'a> {
    pub webhook: AdmissionWebhook<'a>,
    pub request: &'a Request,
    /// All the webhooks that the write may call, in their order.
    pub chain: &'a [AdmissionWebhook<'a>],
    pub snapshot: &'a Snapshot,
}

impl Attribution<'_> {
    /// Returns an error if the write was never sent, or was refused before admission.
    pub fn result_for_webhook(&self, attempt: &Attempt) -> Result<TryResult, NotTried> {
        // If this webhook has refused the write, the warning came from the sidecar of an earlier one.
        let refused_by = attempt.result.rejection().and_then(Rejection::webhook);
        let warning = attempt.warnings.iter().find(|warning| is_proxy_warning(warning));
        if let Some(warning) = warning.filter(|_| refused_by != Some(&self.webhook.id.name)) {
            let warning = text::excerpt(&text::without_tokens(warning), 400);
            return Ok(TryResult::AdmittedBySidecar { warning, is_own: self.chain.len() == 1 });
        }
        Ok(match &attempt.result {
            AttemptResult::NotSent(reason) => return Err(NotTried::Impossible(reason.reason())),
            AttemptResult::NotAwaited => unconfirmed("the API server did not answer at once"),
            AttemptResult::Admitted(_) => self.passed(),
            AttemptResult::Rejected(rejection) if rejection.stage() == Stage::Access => {
                let verb = if self.request.old_object.is_some() { "patch" } else { "create" };
                let plural = &self.request.resource.plural;
                return Err(NotTried::Impossible(format!("this account may not {verb} {plural}")));
            }
            AttemptResult::Rejected(rejection) if rejection.is_from_busy_api_server() => {
                let code = rejection.http_code.unwrap_or_default();
                return Err(NotTried::Interrupted(format!(
                    "the API server answered with HTTP {code}"
                )));
            }
            AttemptResult::Rejected(rejection) => self.result_for_rejection(rejection),
        })
    }

    pub fn source_of(&self, attempt: &Attempt) -> Source {
        let Some(rejection) = attempt.result.rejection() else { return Source::Own };
        if rejection.webhook() != Some(&self.webhook.id.name) {
            let is_shared = self.may_have_sent_bad_patch(rejection) && self.mutating().count() > 1;
            return if is_shared { Source::Uncertain } else { Source::Own };
        }
        let named = || self.named_by(rejection);
        if named().all(|other| other.id == self.webhook.id) {
            Source::Own
        } else if named().next().is_some_and(|first| first.id == self.webhook.id)
            && named()
                .all(|other| other.service().is_some_and(|id| Some(id) == self.webhook.service()))
        {
            Source::ProbablyOwn
        } else {
            Source::Uncertain
        }
    }

    /// An error names the webhook but not its configuration, so it can fit several webhooks. Only
    /// the error of a failed call also names the Service.
    fn named_by(&self, rejection: &Rejection) -> impl Iterator<Item = &AdmissionWebhook<'_>> {
        let called = rejection.failed_call().and_then(|call| call.service.as_ref());
        self.chain.iter().filter(move |other| {
            other.id.name == self.webhook.id.name
                && called.is_none_or(|id| other.service() == Some(id))
        })
    }

    fn may_have_sent_bad_patch(&self, rejection: &Rejection) -> bool {
        matches!(rejection.kind, RejectionKind::BadPatch { .. })
            && self.webhook.id.kind == Kind::Mutating
            && rejection.webhook().is_none()
            && !rejection.may_come_from_patching_twice()
    }

    fn result_for_rejection(&self, rejection: &Rejection) -> TryResult {
        let is_mutating = self.webhook.id.kind == Kind::Mutating;
        match &rejection.kind {
            _ if rejection.webhook() == Some(&self.webhook.id.name) => {
                self.result_for_rejection_naming_webhook(rejection)
            }
            RejectionKind::ConditionFailed if self.has_failed_condition(rejection) => {
                TryResult::ConditionFailed { error: rejection.quoted() }
            }
            _ if self.may_have_sent_bad_patch(rejection) => {
                TryResult::BadPatch { error: rejection.quoted() }
            }
            // The API server checks for conflicts and quotas only after it has called every
            // webhook.
            RejectionKind::AlreadyExists | RejectionKind::VersionConflict => self.passed(),
            RejectionKind::Denied { by: Denier::BuiltIn, .. } if rejection.is_over_quota() => {
                self.passed()
            }
            RejectionKind::Invalid { .. } if is_mutating => self.passed(),
            _ if rejection.webhook().is_some_and(|other| self.is_called_before(other)) => {
                self.passed()
            }
            // This is `Unconfirmed` and not `NotReached`, so that no other object is tried. Another
            // write would only wait for the same failure.
            RejectionKind::FailedCall(_) | RejectionKind::RequestTimeout => {
                unconfirmed(match rejection.webhook() {
                    Some(other) => format!("the call to webhook {other} failed the write"),
                    None => "the write timed out, or its conversion failed".into(),
                })
            }
            _ => TryResult::NotReached {
                why: match (rejection.webhook(), rejection.stage()) {
                    (Some(other), _) => format!("webhook {other} refused the write"),
                    (None, Stage::Decoding | Stage::Validation) => {
                        "the API server found the object invalid".into()
                    }
                    (None, _) => {
                        "the API server refused the write before it called the webhook".into()
                    }
                },
            },
        }
    }

    fn result_for_rejection_naming_webhook(&self, rejection: &Rejection) -> TryResult {
        let mut named = self.named_by(rejection).peekable();
        if named.peek().is_some() && !named.any(|other| other.id == self.webhook.id) {
            return unconfirmed("another webhook of the same name refused the write");
        }
        match &rejection.kind {
            RejectionKind::FailedCall(call) => TryResult::CallFailed(call.clone()),
            // A policy may deny the write because admitwatch's own account lacks a permission.
            RejectionKind::HandlerCrashed { reason, .. }
                if denial::namespace_of_forbidden_account(reason)
                    .zip(self.webhook.service())
                    .is_some_and(|(namespace, service)| namespace != service.namespace) =>
            {
                TryResult::Denied {
                    has_server_error_code: false,
                    reason: text::excerpt(reason, 400),
                }
            }
            RejectionKind::HandlerCrashed { reason, .. } => {
                TryResult::Crashed { reason: text::excerpt(reason, 400) }
            }
            RejectionKind::Denied { reason, .. } => TryResult::Denied {
                has_server_error_code: rejection.http_code >= Some(500),
                reason: text::excerpt(reason, 400),
            },
            RejectionKind::DryRunUnsupported { .. } => TryResult::DeniesDryRuns,
            _ => TryResult::BadPatch { error: rejection.quoted() },
        }
    }

    /// The write got past the point at which this webhook is called.
    fn passed(&self) -> TryResult {
        let admission = self.webhook.admission;
        let looks_at_object = !admission.object_selector.is_empty()
            || !admission.match_conditions.is_empty()
            || (!admission.namespace_selector.is_empty() && self.request.is_for_namespace());
        let may_be_changed =
            self.mutating().next().is_some_and(|first| first.id != self.webhook.id);
        if !self.webhook.fails_closed() {
            unconfirmed("it fails open, so a write passes whether or not the call works")
        } else if matching::decide(self.webhook, self.request, self.snapshot) != Decision::Call
            || (looks_at_object && may_be_changed)
        {
            unconfirmed("its selectors or match conditions may have excluded the write")
        } else {
            TryResult::Allowed
        }
    }

    fn has_failed_condition(&self, rejection: &Rejection) -> bool {
        let conditions = &self.webhook.admission.match_conditions;
        self.webhook.fails_closed()
            && conditions.iter().any(|condition| rejection.is_from_condition(&condition.expression))
    }

    /// Mutating webhooks are called one after another, and before all validating ones.
    fn is_called_before(&self, name: &str) -> bool {
        let position =
            |wanted: &dyn Fn(&AdmissionWebhook) -> bool| self.chain.iter().position(wanted);
        self.webhook.id.kind == Kind::Mutating
            && position(&|other| other.id == self.webhook.id)
                < position(&|other| other.id.name == name)
    }

    fn mutating(&self) -> impl Iterator<Item = &AdmissionWebhook<'_>> {
        self.chain.iter().filter(|webhook| webhook.id.kind == Kind::Mutating)
    }
}

/// Why a write did not count as a try, as a clause to put after "because".
#[derive(Clone)]
pub enum NotTried {
    Impossible(String),
    /// The API server was too busy or did not answer.
    Interrupted(String),
}

fn unconfirmed(why: impl Into<String>) -> TryResult {
    TryResult::Unconfirmed { why: why.into() }
}
