//! What the API server's counters show of one webhook.

use std::time::Duration;

use super::{
    api_server_calls::{FailingCalls, Proof, WorkingCalls},
    probe::{PathResult, ProbeVerdict},
};
use crate::{
    counters::CallCounts,
    model::{Clue, Code, ConfirmedBy, Fault, Status, Webhook, text},
};

/// Fewer failures than this may be chance, and do not change a status.
const REPEATED_FAILURES: f64 = 3.0;
/// A webhook that no probe can reach stays healthy for this long after a successful call.
const WORKING_CALL_PROVES_HEALTH: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CountedCalls {
    /// The calls of the last minute in `serve`. In `check`, the calls that were made while it ran.
    pub recent: Option<CallCounts>,
    /// The calls since the API server started. Only `check` has these, because it cannot wait for new calls.
    pub since_start: Option<CallCounts>,
    /// The last successful call. It is forgotten when the results of the probes change.
    pub last_worked: Option<LastWorked>,
    /// Another webhook has the same name and failure policy, and may be the one that fails.
    pub may_belong_to_another_webhook: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LastWorked {
    Seen {
        ago: Duration,
        proof: Proof,
    },
    /// At some time since the API server started, and no call has failed since then.
    SinceStart,
}

impl LastWorked {
    pub fn in_recent(counts: &CallCounts) -> Option<Self> {
        let proof = if counts.allowed > 0.0 { Proof::RouteAndHandler } else { Proof::Route };
        (counts.answered() > 0.0).then_some(Self::Seen { ago: Duration::ZERO, proof })
    }

    pub fn since_start(counts: &CallCounts) -> Option<Self> {
        (counts.answered() > 0.0 && counts.failed == 0.0).then_some(Self::SinceStart)
    }
}

impl CountedCalls {
    pub(super) fn working(&self, replicas: &[ProbeVerdict]) -> Option<WorkingCalls> {
        // A timeout or a DNS failure on admitwatch's network route does not show that the API
        // server has the same problem.
        let fails_only_for_admitwatch = |replica: &ProbeVerdict| {
            let code = replica.failure().map(|fault| fault.code);
            replica.path != PathResult::Broken
                && matches!(code, Some(Code::ConnectTimeout | Code::DnsFailed))
        };
        let proof = match self.last_worked? {
            LastWorked::Seen { ago, proof } if ago <= WORKING_CALL_PROVES_HEALTH => proof,
            LastWorked::Seen { .. } => Proof::Weak,
            LastWorked::SinceStart => {
                replicas.iter().all(fails_only_for_admitwatch).then_some(Proof::Weak)?
            }
        };
        Some(WorkingCalls { seen_by: ConfirmedBy::Counters, proof })
    }

    /// `check` cannot tell when these calls failed, so the fault may have been fixed since.
    pub(super) fn all_failed_since_start(&self, webhook: &Webhook) -> Option<FailingCalls> {
        let all = self.since_start.as_ref().filter(|all| all.answered() == 0.0)?;
        let failed = all.without_test_writes_or_caller_timeouts(webhook.failure_policy()).failed;
        let detail = format!(
            "Since the API server started, {} of its calls have failed and none has worked. Its counters do not say when.",
            all.failed
        );
        (failed >= REPEATED_FAILURES && !self.may_belong_to_another_webhook).then(|| FailingCalls {
            seen_by: Some(ConfirmedBy::Counters),
            fault: Fault::new(Code::RealCallsFailing, detail),
            error_message: None,
            status: Status::Unknown,
        })
    }

    /// Returns the recent failures. If there are too few to change the status, their status is
    /// `Healthy`.
    pub(super) fn failing(
        &self,
        webhook: &Webhook,
        replicas: &[ProbeVerdict],
    ) -> Option<FailingCalls> {
        let all = self.recent.as_ref()?;
        let real = all.without_test_writes_or_caller_timeouts(webhook.failure_policy());
        let crash = replicas.iter().find_map(ProbeVerdict::crash);
        let crash_looks_deliberate =
            crash.is_some_and(|f| f.clue == Some(Clue::CrashHasClientErrorCode));
        let (crashes, worked) = match crash_looks_deliberate && all.allowed == 0.0 {
            true => (real.denied + real.denied_with_server_error, 0.0),
            false => (real.denied_with_server_error, all.allowed + all.denied),
        };
        // A 5xx code alone is no crash, because kopf denies with it on purpose.
        let may_crash = worked == 0.0
            && replicas.iter().any(|r| r.denial().is_some_and(|(code, _)| code >= 500));
        let effect = if webhook.fails_closed() {
            "refused those requests"
        } else {
            "let those writes pass unchecked"
        };
        let kinds = [
            (real.failed, Code::RealCallsFailing, format!("failed, and it {effect}")),
            (real.unusable_answers, Code::RealCallsFailing, "got an answer that it could not use, such as a patch that does not apply, and it refused those writes".into()),
            (real.condition_errors, Code::MatchConditionFailed, format!("could not be made, because a match condition ended in an error, and it {effect}")),
            (if crash.is_some() || may_crash { crashes } else { 0.0 }, Code::HandlerError, "were denied like the probe, with an error code".into()),
        ];
        let failures: f64 = kinds.iter().map(|(count, ..)| count).sum();
        let (count, code, what) = kinds.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        let mut detail = format!(
            "Within the last {}, {count} of the API server's calls {what}.",
            text::duration(Duration::from_secs(all.over.as_secs().max(1)))
        );
        if self.may_belong_to_another_webhook {
            detail += " Another configuration has a webhook of this name, and the counters do not say which it was.";
        }
        let is_crash = code == Code::HandlerError;
        let answered = if is_crash { worked } else { all.answered() };
        let status = if failures < REPEATED_FAILURES {
            Status::Healthy
        } else if self.may_belong_to_another_webhook || (is_crash && crash.is_none()) {
            Status::Unknown
        } else if answered == 0.0 {
            Status::Failing
        } else {
            Status::Degraded
        };
        let blocks_despite_ignore = is_crash || real.unusable_answers >= REPEATED_FAILURES;
        let fault = Fault { blocks_despite_ignore, ..Fault::new(code, detail) };
        (failures > 0.0).then_some(FailingCalls {
            seen_by: Some(ConfirmedBy::Counters),
            fault,
            error_message: None,
            status,
        })
    }
}
