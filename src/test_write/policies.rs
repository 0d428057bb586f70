//! Has the API server evaluate each admission policy, by a dry run that the policy applies to.

use std::{collections::HashMap, sync::Arc};

use futures::future::join_all;

use super::{
    attribute::NotTried,
    choose::Candidate,
    record::{ProbeSummary, TestObject},
    tester::Tester,
};
use crate::{
    client::{Attempt, AttemptResult, Client},
    matching::{self, Decision},
    model::{BoundPolicy, FaultReach, Operation, Parameters, Snapshot, WebhookId},
    rejection::{PolicyFailure, RejectionKind},
    resolve::ProbePolicy,
};

const MAX_WRITES: usize = 4;
/// A second stored object shows a fault that only some objects bring out.
const STORED_OBJECTS_WANTED: usize = 2;

#[derive(Clone, Debug, Default)]
pub struct PolicyTests {
    /// The writes for which the policy is known to have been evaluated.
    pub tries: Vec<PolicyTry>,
    /// Why `tries` is empty, as a clause. It can also be set when there are tries, and then means
    /// nothing.
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug)]
pub struct PolicyTry {
    pub request: String,
    pub object: TestObject,
    /// `None` if the policy admitted the write, or denied it on purpose.
    pub failure: Option<PolicyFailure>,
}

/// Returns one result for each of `bindings`. `probed` tells which webhooks are broken, so that no
/// write is sent that would call one.
pub async fn of_policies(
    client: &Client,
    snapshot: &Snapshot,
    policy: &ProbePolicy,
    probed: &HashMap<WebhookId, ProbeSummary>,
    bindings: &[Arc<BoundPolicy>],
) -> Vec<PolicyTests> {
    let tester = Tester::new(client, snapshot, policy, probed);
    join_all(bindings.iter().map(|bound| test(&tester, bound, snapshot))).await
}

async fn test(tester: &Tester<'_>, bound: &BoundPolicy, snapshot: &Snapshot) -> PolicyTests {
    let mut tests = PolicyTests::default();
    // A write would show nothing, or only what is known already.
    let is_known =
        matches!(bound.parameters, Parameters::Missing | Parameters::NamespaceOfClusterScopedKind);
    let Some(policy) = bound.policy.as_ref().filter(|_| bound.fails_closed() && !is_known) else {
        return tests;
    };
    let settings = bound.binding.resources.narrowing(&policy.constraints);
    let chooser = tester.chooser(&settings);
    let (kinds, namespaces) = (chooser.kinds(), tester.namespaces(&chooser));
    let mut candidates = Vec::new();
    for resource in &kinds {
        if candidates.len() < STORED_OBJECTS_WANTED {
            candidates.extend(tester.stored_candidates(&chooser, resource, &namespaces).await);
        }
    }
    candidates.truncate(MAX_WRITES - 1);
    candidates.extend(kinds.iter().find_map(|resource| match resource.namespaced {
        true => namespaces.iter().find_map(|namespace| chooser.made_up(resource, namespace, None)),
        false => chooser.made_up(resource, "", None),
    }));
    for candidate in candidates {
        let wanted = if candidate.object == TestObject::Stored { STORED_OBJECTS_WANTED } else { 1 };
        let decision = matching::decide_for_policy(
            bound,
            &FaultReach::Evaluation,
            &candidate.request,
            snapshot,
        );
        if tests.tries.len() >= wanted || !decision.may_call() {
            continue;
        }
        let attempt = tester.send_past_webhooks(&candidate).await;
        let attempt =
            attempt.map_err(|(NotTried::Impossible(why) | NotTried::Interrupted(why))| why);
        match attempt.and_then(|attempt| outcome(bound, &candidate, decision, &attempt)) {
            Ok(tried) => tests.tries.push(tried),
            Err(why) => tests.obstacle = tests.obstacle.or(Some(why)),
        }
    }
    let can_be_tried = settings.rules.iter().any(|rule| {
        rule.covers_operation(Operation::Create) || rule.covers_operation(Operation::Update)
    });
    let obstacle = if can_be_tried {
        "no object was found that it applies to"
    } else {
        "only creates and updates are sent as test writes"
    };
    tests.obstacle.get_or_insert_with(|| obstacle.into());
    tests
}

/// The error says why the write shows nothing of this policy.
fn outcome(
    bound: &BoundPolicy,
    candidate: &Candidate,
    decision: Decision,
    attempt: &Attempt,
) -> Result<PolicyTry, String> {
    let tried =
        |failure| PolicyTry { request: candidate.described(), object: candidate.object, failure };
    match &attempt.result {
        AttemptResult::Rejected(rejection)
            if rejection.policy().is_some_and(|name| name.covers(&bound.binding)) =>
        {
            Ok(tried(rejection.policy_failure()))
        }
        AttemptResult::Rejected(rejection)
            if matches!(rejection.kind, RejectionKind::Forbidden { .. }) =>
        {
            Err("this account may not write what it applies to".into())
        }
        AttemptResult::Rejected(rejection) if rejection.kind != RejectionKind::AlreadyExists => {
            Err("something else refused the write".into())
        }
        AttemptResult::NotSent(why) => Err(why.reason()),
        AttemptResult::NotAwaited => Err("the write got no answer in time".into()),
        _ if decision == Decision::Call => Ok(tried(None)),
        _ => Err("its match conditions may have excluded the write".into()),
    }
}
