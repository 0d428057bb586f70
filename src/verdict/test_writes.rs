//! What the test writes of one webhook show.
//!
//! A made-up object can prove that the route is broken, but not that the handler is. A real object
//! might be nothing like it.

use super::{
    api_server_calls::{FailingCalls, Proof, WorkingCalls, fault_of_call, status_for_fault},
    probe::ProbeVerdict,
};
use crate::{
    admission::sample::PROBE_NAME,
    counters::CallCounts,
    model::{Code, ConfirmedBy, Fault, Status},
    rejection::denial,
    test_write::{Source, TestObject, TestWrites, Try, TryResult},
};

pub struct TestWriteVerdict<'a> {
    pub writes: &'a TestWrites,
    pub replicas: &'a [ProbeVerdict],
}

impl<'a> TestWriteVerdict<'a> {
    pub fn working(&self) -> Option<WorkingCalls> {
        let tries = || self.writes.tries.iter();
        let is_all_crashes =
            self.denial_with_same_message().is_some_and(|tried| tried.result.is_server_error());
        let proof = if tries().any(|tried| tried.result.is_answer()) && !is_all_crashes {
            Proof::RouteAndHandler
        } else if let Some(counts) =
            self.counts().filter(|counts| counts.allowed + counts.denied > 0.0)
        {
            if counts.allowed > 0.0 { Proof::RouteAndHandler } else { Proof::Route }
        } else {
            self.failure_on_made_up_object().map(|_| Proof::Weak)?
        };
        Some(WorkingCalls { seen_by: ConfirmedBy::TestWrite, proof })
    }

    pub fn failing(&self) -> Option<FailingCalls> {
        self.proven_failure().or_else(|| self.suspected_failure())
    }

    fn proven_failure(&self) -> Option<FailingCalls> {
        let (fault, error_message) = (self.writes.tries.iter())
            .filter(|tried| tried.source == Source::Own && applies_to_real_objects(tried))
            .find_map(|tried| self.fault_of(tried))
            .or_else(|| self.same_server_error())
            .or_else(|| self.counted_fault().map(|fault| (fault, None)))?;
        let some_work = self.working().is_some_and(|working| working.proof > Proof::Weak);
        let status = if some_work {
            Status::Degraded
        } else if fault.code == Code::RealCallsFailing {
            // Nothing says that this failure depends on the object.
            Status::Failing
        } else {
            status_for_fault(&fault, self.replicas)
        };
        Some(FailingCalls { seen_by: Some(ConfirmedBy::TestWrite), fault, error_message, status })
    }

    /// Returns a failure that is too uncertain to close a gate, and too likely to ignore.
    fn suspected_failure(&self) -> Option<FailingCalls> {
        let probe_was_answered = self.replicas.iter().any(ProbeVerdict::is_answered);
        self.writes.tries.iter().find_map(|tried| {
            let doubt = if applies_to_real_objects(tried) {
                "The error may come from another webhook that the write calls. Only the API server's /metrics could tell which."
            } else if probe_was_answered && matches!(tried.result, TryResult::CallFailed(_)) {
                "It answers the probe's made-up object, so the API server's calls may fail on any object. No stored one could be tried."
            } else {
                return None;
            };
            let (fault, error_message) = self.fault_of(tried)?;
            Some(FailingCalls {
                seen_by: Some(ConfirmedBy::TestWrite),
                fault: Fault { detail: format!("{} {doubt}", fault.detail), ..fault },
                error_message,
                status: Status::Unknown,
            })
        })
    }

    /// Returns a failure on a made-up object that a real object might not cause, with its error
    /// message.
    pub fn failure_on_made_up_object(&self) -> Option<(Fault, Option<String>)> {
        let mut made_up =
            self.writes.tries.iter().filter(|tried| tried.object == TestObject::MadeUp);
        self.fault_of(made_up.find(|tried| tried.result.may_depend_on_object())?)
    }

    /// Returns the first denial of a stored object, if a made-up object and all stored objects
    /// were denied with the same message.
    pub fn denial_with_same_message(&self) -> Option<&'a Try> {
        let of_test_write = || {
            self.writes.tries.iter().find_map(|tried| match (tried.object, &tried.result) {
                (TestObject::MadeUp, TryResult::Denied { reason, .. }) => Some(reason.as_str()),
                _ => None,
            })
        };
        let of_probe =
            self.replicas.iter().find_map(ProbeVerdict::denial).map(|(_, reason)| reason);
        let denial_of_made_up_object = of_probe.or_else(of_test_write)?;
        let mut stored = self
            .writes
            .tries_that_may_have_reached_webhook()
            .filter(|tried| tried.object == TestObject::Stored)
            .peekable();
        let first = *stored.peek()?;
        let has_same_words = |tried: &Try| match &tried.result {
            TryResult::Denied { reason, .. } => {
                let names = [PROBE_NAME, "default", &tried.name, &tried.namespace];
                denial::have_same_words(denial_of_made_up_object, reason, &names)
            }
            _ => false,
        };
        stored.all(has_same_words).then_some(first)
    }

    /// kopf reports an exception with the same code as a deliberate denial. The same server error
    /// for different objects is therefore taken to be a crash.
    fn same_server_error(&self) -> Option<(Fault, Option<String>)> {
        let tried =
            self.denial_with_same_message().filter(|tried| tried.result.is_server_error())?;
        let TryResult::Denied { reason, .. } = &tried.result else { return None };
        let detail = format!(
            "It denies a made-up object and a test write ({}) with the same server error.",
            tried.request
        );
        Some((fault_that_blocks_despite_ignore(Code::HandlerError, detail), Some(reason.clone())))
    }

    fn fault_of(&self, tried: &Try) -> Option<(Fault, Option<String>)> {
        let detail = |what: &str| format!("{what} a test write ({}).", tried.request);
        let (fault, error_message) = match &tried.result {
            TryResult::CallFailed(call) => {
                let detail = detail("The API server's call failed for");
                let tries = || self.writes.tries.iter();
                let fault = match tried.result.is_timeout() {
                    true if tries().any(|other| other.result.is_answer()) => Fault::new(
                        Code::ResponseTimeout,
                        format!("{detail} A made-up object is answered in time."),
                    ),
                    // The handler may be slow on this object, which no probe would show.
                    true if tries().all(|other| other.object == TestObject::Stored) => {
                        Fault::new(call.code, detail)
                    }
                    _ => fault_of_call(call, detail, self.replicas),
                };
                (fault, call.quoted_cause(None))
            }
            TryResult::Crashed { reason } => (
                fault_that_blocks_despite_ignore(
                    Code::HandlerError,
                    detail("Its handler failed on"),
                ),
                reason.clone(),
            ),
            TryResult::ConditionFailed { error } => {
                let detail = detail("A match condition ended in an error, and so refused");
                (Fault::new(Code::MatchConditionFailed, detail), error.clone())
            }
            TryResult::BadPatch { error } => {
                let detail = detail("Its patch could not be applied to");
                (fault_that_blocks_despite_ignore(Code::ResponseInvalid, detail), error.clone())
            }
            TryResult::AdmittedBySidecar { warning, is_own: true } => (
                Fault::new(Code::AdmittedUnchecked, detail("Its sidecar admitted, unchecked,")),
                warning.clone(),
            ),
            _ => return None,
        };
        Some((fault, Some(error_message)))
    }

    /// Finds a failure in the API server's metrics. The write itself shows none if the webhook
    /// fails open, or if another webhook's error was returned instead.
    fn counted_fault(&self) -> Option<Fault> {
        let counts = self.counts()?.without_timeouts_of_callers();
        let tried = self.writes.tries_that_may_have_reached_webhook().next()?;
        let is_stored = tried.object == TestObject::Stored;
        // If other calls worked meanwhile, the failure may not be that of our write.
        let (code, what) = if counts.answered() > 0.0 {
            return None;
        } else if counts.failed > if is_stored { 0.0 } else { counts.failed_with_http_error } {
            (Code::RealCallsFailing, "its call as failed")
        } else if counts.condition_errors > 0.0 && is_stored {
            (Code::MatchConditionFailed, "an error in a match condition")
        } else {
            return None;
        };
        let detail =
            format!("For a test write ({}), the API server counted {what}.", tried.request);
        Some(Fault::new(code, detail))
    }

    /// The metrics are used only if no try has a result of its own, because they count a call as
    /// successful even when a sidecar admitted it unchecked.
    fn counts(&self) -> Option<&'a CallCounts> {
        let has_no_result = |tried: &Try| {
            matches!(tried.result, TryResult::Unconfirmed { .. } | TryResult::NotReached { .. })
        };
        self.writes.counted.as_ref().filter(|_| self.writes.tries.iter().all(has_no_result))
    }
}

fn applies_to_real_objects(tried: &Try) -> bool {
    tried.object == TestObject::Stored || !tried.result.may_depend_on_object()
}

fn fault_that_blocks_despite_ignore(code: Code, detail: String) -> Fault {
    Fault { blocks_despite_ignore: true, ..Fault::new(code, detail) }
}
