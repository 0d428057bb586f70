//! The order of the calls: the mutating webhooks one by one, their reinvocations, and then the
//! validating webhooks all at once.

use std::{collections::HashSet, sync::Arc};

use futures::future::join_all;
use serde_json::Value;

use super::{
    built_ins::BuiltIns,
    reviewer::Reviewer,
    server_outcome::ServerOutcome,
    step::{ChainStep, StepOutcome},
};
use crate::model::{ApiResource, Kind, User, Webhook};

/// What all the calls for one write have in common.
pub struct Chain<'a> {
    pub reviewer: &'a Reviewer<'a>,
    pub resource: &'a ApiResource,
    /// `None` for a create.
    pub stored: Option<&'a Value>,
    /// The user that the reviews name. `None` if the API server did not say who we are.
    pub user: Option<User>,
    /// Whether `user` is the one who makes the real write. If not, a match condition on the user cannot be decided.
    pub is_real_writer: bool,
    pub built_ins: BuiltIns,
    pub outcome: ServerOutcome<'a>,
}

impl<'a> Chain<'a> {
    fn webhooks(&self, kind: Kind) -> impl Iterator<Item = &'a Arc<Webhook>> + use<'a> {
        self.reviewer.snapshot.webhooks.iter().filter(move |webhook| webhook.id.kind == kind)
    }

    /// The steps of the mutating webhooks, and the object that they leave.
    ///
    /// If any webhook changes the object, the built-in plugins run again. Then each webhook with
    /// `reinvocationPolicy: IfNeeded` is called once more, if the object changed after its call.
    pub async fn mutate(&self, start: &Value) -> (Vec<ChainStep>, Value) {
        let (mut steps, mut object) = (Vec::new(), start.clone());
        let mut why_ended =
            self.outcome.why_not_reached(Kind::Mutating, start, self.reviewer.snapshot);
        let (mut reinvocable, mut due) = (Vec::new(), HashSet::new());
        for round in 0..=1 {
            if round == 1 {
                if why_ended.is_some()
                    || steps.iter().all(|step: &ChainStep| step.changes().is_empty())
                {
                    break;
                }
                let before = object.clone();
                self.built_ins.run_plugins(&mut object);
                if object != before {
                    due.extend(reinvocable.drain(..));
                }
            }
            for webhook in self.webhooks(Kind::Mutating) {
                if round == 1 && !due.contains(&webhook.id) {
                    continue;
                }
                if let Some(why) = &why_ended {
                    steps.push(ChainStep { round, ..self.not_reached(webhook, &object, why) });
                    continue;
                }
                let (step, patched) = self.call(webhook, &object).await;
                let step = self.outcome.correct(
                    ChainStep { round, ..step },
                    patched.as_ref().unwrap_or(&object),
                    self.reviewer.snapshot,
                );
                if let (StepOutcome::Patched { changes, .. }, Some(patched)) =
                    (&step.outcome, patched)
                {
                    object = patched;
                    if !changes.is_empty() {
                        due.extend(reinvocable.drain(..));
                    }
                }
                let was_called = !matches!(step.outcome, StepOutcome::Skipped { .. });
                if was_called && webhook.as_admission().is_some_and(|w| w.admission.reinvoked) {
                    reinvocable.push(&webhook.id);
                }
                why_ended = self.why_ended_at(&step);
                steps.push(step);
            }
        }
        (steps, object)
    }

    /// The steps of the validating webhooks, which follow `mutating_steps`.
    pub async fn validate(&self, object: &Value, mutating_steps: &[ChainStep]) -> Vec<ChainStep> {
        let snapshot = self.reviewer.snapshot;
        let why_ended = (mutating_steps.iter().find_map(|step| self.why_ended_at(step)))
            .or_else(|| self.outcome.why_not_reached(Kind::Validating, object, snapshot));
        let each = self.webhooks(Kind::Validating).map(async |webhook| match &why_ended {
            Some(why) => self.not_reached(webhook, object, why),
            None => self.outcome.correct(self.call(webhook, object).await.0, object, snapshot),
        });
        join_all(each).await
    }

    fn why_ended_at(&self, step: &ChainStep) -> Option<String> {
        (step.outcome.ends_the_write() && !matches!(self.outcome, ServerOutcome::Stored(_)))
            .then(|| format!("the write ends at {}", step.webhook.id.name))
    }

    fn not_reached(&self, webhook: &Arc<Webhook>, object: &Value, why: &str) -> ChainStep {
        let outcome =
            match webhook.as_admission().and_then(|w| self.outcome_without_call(w, object)) {
                Some(skipped @ StepOutcome::Skipped { .. }) => skipped,
                _ => StepOutcome::NotReached(why.into()),
            };
        ChainStep::without_call(webhook, outcome)
    }
}
