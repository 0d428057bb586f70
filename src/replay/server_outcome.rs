//! What the API server itself made of the write. Where a replay disagrees with it, the replay is
//! corrected.

use serde_json::Value;

use super::{
    objections,
    step::{ChainStep, StepOutcome},
};
use crate::{
    client::AttemptResult,
    fields::pattern,
    model::{Code, Finding, Kind, PolicyKind, Snapshot, Webhook},
    rejection::{Denier, Objection, Rejection, RejectionKind, Stage, Subject},
};

#[derive(Clone, Copy)]
pub enum ServerOutcome<'a> {
    /// Its dry run was admitted. There is no object if the name is taken.
    Admitted(Option<&'a Value>),
    Refused(&'a Rejection),
    /// No dry run was made, or its error says nothing of the object.
    Unknown,
    /// It stored this object some time ago. The question is what each webhook would do now, so the
    /// chain goes on past a denial.
    Stored(&'a Value),
}

/// Where a refused write stopped.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stop {
    BeforeWebhooks,
    AtMutatingWebhook,
    BeforeValidatingWebhooks,
    AtValidatingWebhook,
    AfterWebhooks,
}

impl<'a> From<&'a AttemptResult> for ServerOutcome<'a> {
    fn from(result: &'a AttemptResult) -> Self {
        use RejectionKind::{
            AlreadyExists, DryRunUnsupported, Forbidden, ServerError, Unrecognised, VersionConflict,
        };
        match result {
            AttemptResult::Admitted(object) => {
                Self::Admitted(Some(object).filter(|o| !o.is_null()))
            }
            AttemptResult::NotSent(_) | AttemptResult::NotAwaited => Self::Unknown,
            AttemptResult::Rejected(rejection) => match rejection.kind {
                AlreadyExists => Self::Admitted(None),
                Forbidden { resource: Some(_) }
                | DryRunUnsupported { .. }
                | VersionConflict
                | ServerError
                | Unrecognised => Self::Unknown,
                _ if rejection.is_from_busy_api_server() => Self::Unknown,
                _ => Self::Refused(rejection),
            },
        }
    }
}

impl<'a> ServerOutcome<'a> {
    pub fn dry_run_object(self) -> Option<&'a Value> {
        if let Self::Admitted(object) = self { object } else { None }
    }

    /// The object after admission, from a dry run or from storage.
    pub fn object(self) -> Option<&'a Value> {
        if let Self::Stored(stored) = self { Some(stored) } else { self.dry_run_object() }
    }

    pub fn rejection(self) -> Option<&'a Rejection> {
        if let Self::Refused(rejection) = self { Some(rejection) } else { None }
    }

    /// Why the API server calls no webhook of this kind for `object`, if it does not.
    pub(super) fn why_not_reached(
        self,
        kind: Kind,
        object: &Value,
        snapshot: &Snapshot,
    ) -> Option<String> {
        let rejection = self.rejection()?;
        // A pod that names a missing ServiceAccount or class is refused at once. If a patch names it,
        // the mutating webhooks have run by then.
        let names_missing_object = rejection.missing_object().is_some_and(|missing| {
            let named =
                pattern::all(object, "spec/serviceAccountName|priorityClassName|runtimeClassName");
            named.iter().any(|name| *name == missing.name)
        });
        let stop =
            if names_missing_object { Stop::BeforeWebhooks } else { stop(rejection, snapshot)? };
        (stop < stop_at(kind)).then(|| "the API server refuses the write before that".into())
    }

    /// `object` is as the step leaves it.
    pub(super) fn correct(self, step: ChainStep, object: &Value, snapshot: &Snapshot) -> ChainStep {
        let corrected = match self {
            Self::Unknown | Self::Stored(_) => None,
            Self::Admitted(_) => despite_our_review(&step),
            Self::Refused(rejection) if names_only(rejection, &step.webhook, snapshot) => {
                as_in_rejection(&step, object, rejection)
            }
            Self::Refused(rejection) if has_passed(&step.webhook, rejection, snapshot) => {
                despite_our_review(&step)
            }
            Self::Refused(_) if step.changes().is_empty() => None,
            Self::Refused(rejection) => undecodable(object, rejection),
        };
        ChainStep { outcome: corrected.unwrap_or(step.outcome), ..step }
    }
}

fn stop_at(kind: Kind) -> Stop {
    if kind == Kind::Mutating { Stop::AtMutatingWebhook } else { Stop::AtValidatingWebhook }
}

/// `None` if the error does not tell.
fn stop(rejection: &Rejection, snapshot: &Snapshot) -> Option<Stop> {
    use RejectionKind::{BadPatch, Denied, PolicyBroken};
    if let Some(name) = rejection.webhook() {
        let named = snapshot.admission_webhooks().filter(|webhook| webhook.id.name == name);
        let stops: Vec<_> = named.map(|webhook| stop_at(webhook.id.kind)).collect();
        return stops.first().copied().filter(|first| stops.iter().all(|stop| stop == first));
    }
    Some(match (&rejection.kind, rejection.stage()) {
        (BadPatch { .. }, _) => Stop::AtMutatingWebhook,
        // We send the right namespace, so a patch has changed it.
        _ if rejection.unredacted_text().contains("does not match the namespace") => {
            Stop::BeforeValidatingWebhooks
        }
        (Denied { by: Denier::BuiltIn, reason }, _) if reason.contains(" quota: ") => {
            Stop::AfterWebhooks
        }
        (Denied { by: Denier::BuiltIn, .. }, _) | (_, Stage::Validation) => {
            Stop::BeforeValidatingWebhooks
        }
        (Denied { by: Denier::Policy(policy), .. } | PolicyBroken { policy, .. }, _)
            if policy.kind == PolicyKind::Validating =>
        {
            Stop::BeforeValidatingWebhooks
        }
        (_, Stage::Client | Stage::Decoding | Stage::BuiltInAdmission) => Stop::BeforeWebhooks,
        (_, Stage::Access | Stage::Webhook | Stage::Storage | Stage::Unknown) => return None,
    })
}

fn names_only(rejection: &Rejection, webhook: &Webhook, snapshot: &Snapshot) -> bool {
    rejection.webhook() == Some(&webhook.id.name)
        && snapshot.admission_webhooks().filter(|other| other.id.name == webhook.id.name).count()
            == 1
}

/// Whether the rejection shows that the write got past this webhook. The API server reports only one validating
/// webhook's denial, so the other validating webhooks may have denied it too.
fn has_passed(webhook: &Webhook, rejection: &Rejection, snapshot: &Snapshot) -> bool {
    let names_another = rejection.webhook().is_some_and(|name| name != webhook.id.name);
    (webhook.id.kind == Kind::Mutating && names_another)
        || stop(rejection, snapshot).is_some_and(|stop| stop > stop_at(webhook.id.kind))
}

/// If our own review was denied or failed although the API server's dry run got past this webhook, the step becomes
/// `Untried`.
fn despite_our_review(step: &ChainStep) -> Option<StepOutcome> {
    let (what, why) =
        (step.outcome.name(), step.outcome.reason().filter(|_| step.outcome.ends_the_write())?);
    Some(StepOutcome::Untried(format!(
        "the API server's dry run got past it, and the review from admitwatch ended as \"{what}\": {why}"
    )))
}

/// The API server's write ended at this webhook.
fn as_in_rejection(step: &ChainStep, object: &Value, rejection: &Rejection) -> Option<StepOutcome> {
    use RejectionKind::{Denied, HandlerCrashed};
    let may_be_called_again = step.round == 0
        && step.webhook.as_admission().is_some_and(|webhook| webhook.admission.reinvoked)
        && !step.outcome.is_unseen();
    match (&rejection.kind, &step.outcome) {
        (Denied { .. } | HandlerCrashed { .. }, StepOutcome::Denied(_)) => None,
        (Denied { .. } | HandlerCrashed { .. }, _) if may_be_called_again => None,
        // It may quote a value that only the API server's dry run had, and that cannot be redacted.
        (Denied { .. } | HandlerCrashed { .. }, _) if object["kind"] == "Secret" => {
            Some(StepOutcome::Denied("it denies the API server's own dry run".into()))
        }
        (Denied { reason, .. } | HandlerCrashed { reason, .. }, _) => {
            Some(StepOutcome::Denied(reason.clone()))
        }
        (_, StepOutcome::Failed(_)) => None,
        _ => Some(StepOutcome::Failed(rejection.findings(Some(&Subject { object, stored: None })))),
    }
}

/// The API server could not decode the object after some patch, and it was this one.
fn undecodable(patched: &Value, rejection: &Rejection) -> Option<StepOutcome> {
    let objections = rejection.objections()?;
    let &[Objection::WrongType { path, found }] = objections.as_slice() else { return None };
    objections::has_type(patched, path, found).then(|| {
        let message = format!("Its patch sets {path} to a value of the wrong type: {found}.");
        let finding = Finding::with_advice(Code::ResponseInvalid, message);
        StepOutcome::Failed(vec![Finding { blocks_despite_ignore: true, ..finding }])
    })
}
