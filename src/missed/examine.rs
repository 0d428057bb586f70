//! Asks the webhooks about one stored object.
//!
//! A mutating webhook gets the object as it was first sent, because an injector skips or repeats its
//! work on one that it has changed. A validating webhook gets it as it is stored.

use std::sync::Arc;

use futures::future::join_all;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{
    input::{self, FirstInput},
    lacking::{self, InStored},
    scope::operation_for,
};
use crate::{
    client::Client,
    fields::{Change, pattern, workload},
    matching::{self, Request},
    model::{ApiResource, Code, Kind, Snapshot, Webhook, json::text_at, text, without_repeats},
    rejection::denial,
    replay::{
        Replay, Replayer, SentWrite, ServerOutcome, StepOutcome, UserInput, Varying, WriteMethod,
    },
    risks,
};

/// Together with the rate limit, this bounds the load on a webhook that has become slow.
pub const MAX_CONCURRENT_OBJECTS: usize = 8;
const MAX_CHANGES_NAMED: usize = 3;

/// The webhooks that do not cover the object are left out.
pub type Opinions = Vec<(Arc<Webhook>, Opinion)>;

pub enum Opinion {
    Fine,
    Missed {
        code: Code,
        message: Arc<str>,
    },
    /// With the reason.
    CannotTell(String),
}

pub struct Examiner<'a> {
    /// `None` in tests that have no API server.
    pub client: Option<&'a Client>,
    pub replayer: &'a Replayer<'a>,
    pub cluster: &'a Snapshot,
    pub resource: &'a ApiResource,
    pub webhooks: &'a [Arc<Webhook>],
}

impl Examiner<'_> {
    /// False if the object's namespace and name are enough to tell that no webhook matches it.
    pub fn may_concern(&self, object: &Value) -> bool {
        self.webhooks.iter().any(|webhook| {
            let Some((admission, operation)) =
                webhook.as_admission().zip(operation_for(webhook, self.resource))
            else {
                return false;
            };
            let request = Request {
                namespace: object["metadata"]["namespace"].as_str().map(Into::into),
                name: text_at(object, "/metadata/name").into(),
                ..Request::new(self.resource.clone(), operation)
            };
            webhook.is_switched_off()
                || matching::decide(admission, &request, self.cluster).may_call()
        })
    }

    pub async fn examine(&self, stored: &Value) -> Opinions {
        let FirstInput { object: input, is_exact } = input::of(self.client, stored).await;
        let as_admitted = as_admitted(stored, &input);
        let create = SentWrite {
            resource: self.resource,
            object: &input,
            method: WriteMethod::Create,
            input: UserInput::Stored(stored),
            outcome: ServerOutcome::Stored(stored),
        };
        let mut opinions = self.ask_about(create, is_exact, stored, &as_admitted).await;
        // A change of labels does not raise the generation, but it does add a manager.
        let managers = stored["metadata"]["managedFields"].as_array().into_iter().flatten();
        let writers = managers.filter(|entry| entry["subresource"].is_null()).count();
        if stored["metadata"]["generation"] != 1 || writers > 1 {
            let update =
                SentWrite { object: stored, method: WriteMethod::Replace { stored }, ..create };
            opinions.extend(self.ask_about(update, false, stored, stored).await);
        }
        opinions
    }

    async fn ask_about(
        &self,
        write: SentWrite<'_>,
        input_is_exact: bool,
        stored: &Value,
        as_admitted: &Value,
    ) -> Opinions {
        let is_for_write = |webhook: &&Arc<Webhook>| {
            operation_for(webhook, self.resource) == Some(write.method.operation())
        };
        let webhooks: Vec<_> = self.webhooks.iter().filter(is_for_write).collect();
        if webhooks.is_empty() {
            return Vec::new();
        }
        let is_new_pod = workload::is_pod(stored) && write.method.stored().is_none();
        let creator = workload::controller_of(stored)
            .filter(|_| is_new_pod)
            .and_then(|(owner, _)| risks::pod_creator(&owner));
        let mut replay = self.replayer.prepare(write, creator).await;
        if webhooks.iter().any(|webhook| webhook.id.kind == Kind::Mutating) {
            replay.ask_mutating_webhooks().await;
        }
        let case =
            StoredCase { replay, input_is_exact, stored, as_admitted, varying: OnceCell::new() };
        let each = webhooks
            .into_iter()
            .map(async |webhook| Some((webhook.clone(), case.opinion_of(webhook).await?)));
        join_all(each).await.into_iter().flatten().collect()
    }
}

/// The stored object without what it got after admission.
fn as_admitted(stored: &Value, input: &Value) -> Value {
    let mut object = stored.clone();
    pattern::remove(&mut object, "status");
    pattern::remove(&mut object, "metadata/resourceVersion|managedFields");
    if workload::is_pod(stored) {
        pattern::remove(&mut object, "spec/ephemeralContainers");
        if input["spec"].get("nodeName").is_none() {
            pattern::remove(&mut object, "spec/nodeName");
        }
    }
    if stored.pointer("/metadata/annotations/pv.kubernetes.io~1bound-by-controller").is_some() {
        pattern::remove(&mut object, "spec/volumeName|claimRef");
    }
    object
}

struct StoredCase<'a> {
    replay: Replay<'a>,
    input_is_exact: bool,
    stored: &'a Value,
    as_admitted: &'a Value,
    /// From a second replay, which is made only if it is needed.
    varying: OnceCell<Varying>,
}

impl StoredCase<'_> {
    /// `None` if the webhook does not cover the object.
    async fn opinion_of(&self, webhook: &Arc<Webhook>) -> Option<Opinion> {
        if webhook.is_switched_off() {
            return Some(Opinion::CannotTell(
                "a bypass has switched it off. Undo that first".into(),
            ));
        }
        if webhook.id.kind == Kind::Validating {
            return self.of_outcome(webhook, &self.replay.ask(webhook, self.as_admitted).await);
        }
        let (own, others): (Vec<_>, Vec<_>) =
            self.replay.steps.iter().partition(|step| step.webhook == *webhook);
        let mut opinions =
            own.iter().filter_map(|step| self.of_outcome(webhook, &step.outcome)).peekable();
        if opinions.peek().is_none() {
            // It may select a label that an earlier webhook adds.
            let unseen = others.iter().find(|step| step.outcome.is_unseen())?;
            let reason = format!(
                "it depends on what webhook {} adds, which could not be asked",
                unseen.webhook.id.name
            );
            return self
                .replay
                .may_call(webhook, self.as_admitted)
                .then_some(Opinion::CannotTell(reason));
        }
        if let Some(not_fine) = opinions.find(|opinion| !matches!(opinion, Opinion::Fine)) {
            return Some(not_fine);
        }
        let changes = own.iter().flat_map(|step| step.changes());
        Some(self.of_changes(webhook, changes.collect()).await)
    }

    fn of_outcome(&self, webhook: &Webhook, outcome: &StepOutcome) -> Option<Opinion> {
        let reason = self.replay.censor.text(outcome.reason().unwrap_or_default());
        Some(match outcome {
            StepOutcome::Skipped { .. } => return None,
            StepOutcome::Allowed | StepOutcome::Patched { .. } => Opinion::Fine,
            StepOutcome::Failed(_) | StepOutcome::FailedOpen(_) => {
                Opinion::CannotTell(format!("the call to it fails. {reason}"))
            }
            StepOutcome::NotReached(_) | StepOutcome::Untried(_) => Opinion::CannotTell(reason),
            StepOutcome::Denied(_) if self.may_be_about_the_review(&reason) => Opinion::CannotTell(
                format!("it denies the review, perhaps not for what the object holds: {reason}"),
            ),
            StepOutcome::Denied(_) => {
                let message = format!("Webhook {} would deny it: {reason}", webhook.id.name);
                Opinion::Missed { code: Code::ValidationMissed, message: message.into() }
            }
        })
    }

    /// Whether the denial may be caused by our review and not by the object's content: the webhook crashes, refuses
    /// dry runs or our user, or takes the object for a duplicate of its own stored copy.
    fn may_be_about_the_review(&self, reason: &str) -> bool {
        let user = self.replay.user_name();
        let mut words = reason
            .split(|character: char| character.is_whitespace() || "\"'`,;()[]".contains(character));
        let plain =
            format!(" {reason} ").to_lowercase().replace(|it: char| !it.is_alphanumeric(), " ");
        denial::is_crash(reason)
            || denial::is_about_dry_runs(reason)
            || words.any(|word| word.trim_end_matches(['.', ':']) == user)
            || ["already", "duplicate", "conflicts with", " in use "]
                .iter()
                .any(|clash| plain.contains(clash))
    }

    async fn of_changes(&self, webhook: &Arc<Webhook>, changes: Vec<&Change>) -> Opinion {
        let mut found = Vec::new();
        for change in changes {
            let in_stored = match lacking::look_for(change, &self.replay.end, self.stored) {
                InStored::AbsentOrRenamed => {
                    let varying = self.varying.get_or_init(|| self.replay.varying()).await;
                    if varying.renames(&change.path) { InStored::Present } else { InStored::Absent }
                }
                in_stored => in_stored,
            };
            found.push((change, in_stored));
        }
        let has = |wanted| found.iter().any(|(_, in_stored)| *in_stored == wanted);
        let lacking =
            found.iter().filter(|(_, own)| matches!(own, InStored::Absent | InStored::Unchanged));
        let lacking: Vec<_> = lacking.map(|(change, _)| *change).collect();
        if lacking.is_empty() {
            return match has(InStored::ShortLived) && !has(InStored::Present) {
                true => Opinion::CannotTell(
                    "it adds only a scheduling gate, which is removed again later".into(),
                ),
                false => Opinion::Fine,
            };
        }
        // The input may already hold this webhook's change, which the webhook then makes a second time.
        let may_be_own_work =
            !self.input_is_exact && lacking.iter().all(|change| rewrites_input(change));
        if has(InStored::Present) {
            // The object has some of the changes, so an older version of the webhook has probably seen it. It is
            // fine if the current version would leave it as it is.
            let outcome = self.replay.ask(webhook, self.as_admitted).await;
            if may_be_own_work
                || matches!(outcome, StepOutcome::Allowed | StepOutcome::Skipped { .. })
            {
                return Opinion::Fine;
            }
        } else if may_be_own_work
            && let StepOutcome::Patched { changes, .. } =
                self.replay.ask(webhook, &self.replay.end).await
            && changes
                .iter()
                .any(|change| rewrites_input(change) && !lacking::repeats_itself(change))
        {
            return Opinion::CannotTell("it changes the same value again on every call".into());
        }
        let described =
            without_repeats(lacking.iter().map(|change| self.replay.censor.name(change)));
        let message = format!(
            "Webhook {} would change it. It {}.",
            webhook.id.name,
            text::list(described, MAX_CHANGES_NAMED)
        );
        Opinion::Missed { code: Code::MutationMissed, message: message.into() }
    }
}

/// Whether the change replaces or removes a value, or adds a string to a list such as `args`. managedFields do not
/// show that a webhook has done so.
fn rewrites_input(change: &Change) -> bool {
    change.old.is_some()
        || (change.path.is_item() && change.new.as_ref().is_some_and(Value::is_string))
}
