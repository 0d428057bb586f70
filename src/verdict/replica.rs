//! The probes of one replica that still count, and what they mean together.

use std::sync::Arc;

use super::probe::{PathResult, ProbeVerdict};
use crate::{
    model::{Code, Fault, Link},
    probe::{CallResult, Observation},
    resolve::Call,
};

/// A probe does not always test every link, so the latest probe that did is kept for each.
#[derive(Clone, Debug, Default)]
pub struct ReplicaEvidence {
    /// `None` until the first probe has ended.
    latest: Option<Arc<Observation>>,
    /// The latest probe that sent a review.
    last_review: Option<Arc<Observation>>,
    /// The latest probe that showed whether the API server can reach the replica: either it did, or
    /// only admitwatch did.
    last_path_test: Option<Arc<Observation>>,
    /// Whether any probe of this container got an answer.
    has_answered: bool,
    has_allowed: bool,
}

impl ReplicaEvidence {
    pub fn from_one_probe(observation: Observation, call: &Call) -> Self {
        let mut evidence = Self::default();
        evidence.add(observation, call);
        evidence
    }

    pub fn add(&mut self, observation: Observation, call: &Call) {
        let verdict = ProbeVerdict::from_observation(&observation, call);
        let observation = Arc::new(observation);
        if observation.details.review_sent {
            self.last_review = Some(observation.clone());
        }
        if verdict.path == PathResult::Works || is_reachable_only_by_admitwatch(&verdict) {
            self.last_path_test = Some(observation.clone());
        }
        self.has_answered |= verdict.is_answered();
        self.has_allowed |= verdict.is_allowed();
        self.latest = Some(observation);
    }

    pub fn latest(&self) -> Option<&Observation> {
        self.latest.as_deref()
    }

    /// The latest probe that sent a review, or else the latest of all.
    pub fn latest_review(&self) -> Option<&Observation> {
        self.last_review.as_deref().or(self.latest())
    }

    pub fn has_answered(&self) -> bool {
        self.has_answered
    }

    /// `None` until the first probe has ended.
    pub fn verdict(&self, call: &Call) -> Option<ProbeVerdict> {
        let mut verdict = ProbeVerdict::from_observation(self.latest()?, call);
        // Between two reviews a server may get only handshakes, which say nothing new of its handler.
        if verdict.result == CallResult::HandshakeOnly
            && let Some(review) = &self.last_review
        {
            verdict.result = ProbeVerdict::from_observation(review, call).result;
        }
        // kopf reports an exception as a denial with code 500. If this replica allowed the same
        // object earlier, the denial is taken to be such an exception.
        if let Some((500.., message)) = verdict.denial().filter(|_| self.has_allowed) {
            let detail = format!(
                "It has allowed the probe's object, and now denies it with a server error: \"{message}\"."
            );
            let fault =
                Fault { blocks_despite_ignore: true, ..Fault::new(Code::HandlerError, detail) };
            return Some(ProbeVerdict { result: CallResult::ObjectRejected(fault), ..verdict });
        }
        if self.has_answered {
            verdict = treat_rejected_object_as_failure(verdict);
        }
        // Keep an earlier network failure while the route cannot be tested, as when the API server
        // is busy. Nothing shows that the failure has been fixed.
        if matches!(verdict.path, PathResult::Untested(_))
            && verdict.failure().is_none()
            && let Some(test) = &self.last_path_test
            && let Some(fault) = Some(ProbeVerdict::from_observation(test, call))
                .filter(is_reachable_only_by_admitwatch)
                .as_ref()
                .and_then(ProbeVerdict::failure)
        {
            let detail = format!(
                "{} That was earlier, at {:.0}; the path cannot be tested now.",
                fault.detail, test.at
            );
            verdict.result = CallResult::Failed(Fault { detail, ..fault.clone() }.into());
        }
        Some(verdict)
    }
}

/// Once the webhook has answered a review of the same object, a failure on it is the server's fault.
pub(super) fn treat_rejected_object_as_failure(verdict: ProbeVerdict) -> ProbeVerdict {
    match verdict.result {
        CallResult::ObjectRejected(fault) => {
            ProbeVerdict { result: CallResult::Failed(fault.into()), ..verdict }
        }
        _ => verdict,
    }
}

fn is_reachable_only_by_admitwatch(verdict: &ProbeVerdict) -> bool {
    let code = verdict.failure().map(|fault| fault.code);
    verdict.path == PathResult::Broken
        && code.is_some_and(|code| code.breaks(Link::Network) && !code.is_failure_to_connect())
}
