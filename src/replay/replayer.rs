//! Replays writes in one cluster.

use std::{num::NonZeroU32, sync::Arc};

use serde_json::Value;

use super::{
    built_ins::{self, BuiltIns, ClusterFacts},
    censor::Censor,
    chain::Chain,
    reviewer::{DEFAULT_REVIEWS_PER_SECOND, Reviewer},
    sent_write::SentWrite,
    server_outcome::ServerOutcome,
    step::{ChainStep, StepOutcome},
    varying::Varying,
};
use crate::{
    admission::review::AdmissionRequest,
    check::Checker,
    client::DryRunner,
    fields::pattern,
    model::{Kind, Snapshot, User, Webhook},
    probe::Prober,
    resolve::ProbePolicy,
};

pub struct Replayer<'a> {
    reviewer: Reviewer<'a>,
    pub(super) facts: ClusterFacts<'a>,
    /// `None` if the API server did not say who we are.
    own_user: Option<User>,
}

/// One write, and the steps that it has taken.
pub struct Replay<'a> {
    pub write: SentWrite<'a>,
    /// The object as the first webhook got it.
    pub start: Value,
    pub steps: Vec<ChainStep>,
    /// The object as the last mutating webhook left it.
    pub end: Value,
    pub censor: Censor,
    pub(super) chain: Chain<'a>,
    pub(super) replayer: &'a Replayer<'a>,
}

impl<'a> Replayer<'a> {
    pub async fn new(
        checker: &'a Checker,
        snapshot: &'a Snapshot,
        reviews_per_second: NonZeroU32,
    ) -> Self {
        let runner =
            DryRunner::new(&checker.client, snapshot, checker.policy.excluded_from_reviews());
        let (prober, own_user) = tokio::join!(checker.prober(), runner.own_user());
        let reviewer = Reviewer::new(snapshot, prober, checker.policy.clone(), reviews_per_second);
        Self { reviewer, facts: ClusterFacts::new(&checker.client), own_user }
    }

    /// For a made-up snapshot whose backends really run, as in the demo.
    pub fn without_api_server(snapshot: &'a Snapshot, prober: Prober) -> Self {
        let reviewer =
            Reviewer::new(snapshot, prober, ProbePolicy::default(), DEFAULT_REVIEWS_PER_SECOND);
        Self { reviewer, facts: ClusterFacts::default(), own_user: None }
    }

    /// The user that our reviews name, unless they are given another.
    pub fn own_user_name(&self) -> String {
        self.own_user.clone().unwrap_or_else(AdmissionRequest::probe_user).name
    }

    /// Waits for the rate limit. Call this before sending a dry run to the API server, because that reaches
    /// webhooks too.
    pub async fn wait_for_turn(&self) {
        self.reviewer.wait_for_turn().await;
    }

    /// Sends the write through its mutating webhooks.
    pub async fn replay(&'a self, write: SentWrite<'a>) -> Replay<'a> {
        let mut replay = self.prepare(write, None).await;
        replay.ask_mutating_webhooks().await;
        replay
    }

    /// A replay that has no steps yet. If `user` is given, its reviews name that user and not our own.
    pub async fn prepare(&'a self, write: SentWrite<'a>, user: Option<User>) -> Replay<'a> {
        let chain = Chain {
            reviewer: &self.reviewer,
            resource: write.resource,
            stored: write.method.stored(),
            is_real_writer: user.is_some() || !matches!(write.outcome, ServerOutcome::Stored(_)),
            user: user.or_else(|| self.own_user.clone()),
            built_ins: Box::pin(BuiltIns::read(&self.facts, &write)).await,
            outcome: write.outcome,
        };
        let start = chain.built_ins.start(&write);
        let censor = censor(&write, &start, &[]);
        Replay {
            write,
            end: start.clone(),
            start,
            steps: Vec::new(),
            censor,
            chain,
            replayer: self,
        }
    }
}

fn censor(write: &SentWrite, start: &Value, steps: &[ChainStep]) -> Censor {
    if !write.resource.is_secrets() {
        return Censor::default();
    }
    let known = [write.object, start]
        .into_iter()
        .chain(write.method.stored())
        .chain(write.outcome.object());
    Censor::of_secret(known.chain(&versions(start, steps)))
}

/// The object after each step.
fn versions(start: &Value, steps: &[ChainStep]) -> Vec<Value> {
    let each = steps.iter().filter(|step| !step.changes().is_empty()).scan(
        start.clone(),
        |object, step| {
            step.changes().iter().for_each(|change| change.apply_to(object));
            Some(object.clone())
        },
    );
    each.collect()
}

impl Replay<'_> {
    pub async fn ask_mutating_webhooks(&mut self) {
        (self.steps, self.end) = self.chain.mutate(&self.start).await;
        self.censor = censor(&self.write, &self.start, &self.steps);
    }

    /// Whether the API server may call the webhook for another object in the same write.
    pub fn may_call(&self, webhook: &Webhook, object: &Value) -> bool {
        let outcome =
            webhook.as_admission().and_then(|w| self.chain.outcome_without_call(w, object));
        !matches!(outcome, Some(StepOutcome::Skipped { .. }))
    }

    /// Whether the API server's refusal may quote a Secret's value that admitwatch does not know, and so
    /// cannot redact. A webhook may make up a new value at each call.
    pub fn refusal_may_quote_unknown_secret(&self) -> bool {
        let mut mutating = self.steps.iter().filter(|step| step.webhook.id.kind == Kind::Mutating);
        let sets_data = |step: &ChainStep| {
            step.changes().iter().any(|change| change.path.is_within_pattern("data"))
        };
        self.write.resource.is_secrets()
            && self.write.outcome.rejection().is_some()
            && mutating.any(|step| step.outcome.is_unseen() || sets_data(step))
    }

    /// The user that the reviews name.
    pub fn user_name(&self) -> String {
        self.chain.user.clone().unwrap_or_else(AdmissionRequest::probe_user).name
    }

    /// Adds the steps of the validating webhooks. They get the API server's own result where there
    /// is one, because that is exactly what it sent them.
    pub async fn ask_validating_webhooks(&mut self) {
        let mut object =
            built_ins::with_identity(self.write.outcome.dry_run_object().unwrap_or(&self.end));
        if self.chain.stored.is_none() {
            pattern::remove(&mut object, "metadata/resourceVersion");
        }
        let steps = self.chain.validate(&object, &self.steps).await;
        self.steps.extend(steps);
    }

    /// What one webhook does with another object in the same write. It gets no review if it does not
    /// match that object.
    pub async fn ask(&self, webhook: &Arc<Webhook>, object: &Value) -> StepOutcome {
        self.chain.call(webhook, object).await.0.outcome
    }

    /// Replays the mutating webhooks once more, to see which of their values differ at each call.
    pub async fn varying(&self) -> Varying {
        Varying::between(&self.end, &self.chain.mutate(&self.start).await.1)
    }

    pub(super) fn snapshot(&self) -> &Snapshot {
        self.chain.reviewer.snapshot
    }
}
