//! What the test writes of one webhook show.
//!
//! A made-up object can prove that the route is broken, but not that the handler is. A real object
//! might be nothing like it.

use super::{
    api_server_calls::{FailingCalls, Proof, WorkingCalls, fault_of_call, status_after},
    probe::ProbeVerdict,
};
use crate::{
    admission::sample::PROBE_NAME,
    counters::CallCounts,
    model::{Code, ConfirmedBy, Fault, Status},
    rejection::denial,
    test_write::{TestObject, TestWrites, Try, TryResult},
};

pub struct TestWriteVerdict<'a> {
    pub writes: &'a TestWrites,
    pub replicas: &'a [ProbeVerdict],
}

impl<'a> TestWriteVerdict<'a> {
    pub fn working(&self) -> Option<WorkingCalls> {
        let tries = || self.writes.tries.iter();
        let is_all_crashes = self.denial_with_same_words().is_some_and(is_server_error);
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
        let convicts = |tried: &&Try| {
            tried.object == TestObject::Stored || !tried.result.may_depend_on_object()
        };
        let (fault, said) = (self.writes.tries.iter().filter(convicts))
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
            status_after(&fault, self.replicas)
        };
        Some(FailingCalls { seen_by: Some(ConfirmedBy::TestWrite), fault, said, status })
    }

    /// The fault of a try that only a made-up object may have caused.
    pub fn failure_on_made_up_object(&self) -> Option<(Fault, Option<String>)> {
        let mut made_up =
            self.writes.tries.iter().filter(|tried| tried.object == TestObject::MadeUp);
        self.fault_of(made_up.find(|tried| tried.result.may_depend_on_object())?)
    }

    /// The denial of a stored object, if the probe's object and every stored one got the same words.
    pub fn denial_with_same_words(&self) -> Option<&'a Try> {
        let of_probe = self.replicas.iter().find_map(ProbeVerdict::denial)?.1;
        let mut stored =
            self.writes.reaching().filter(|tried| tried.object == TestObject::Stored).peekable();
        let first = *stored.peek()?;
        let has_same_words = |tried: &Try| match &tried.result {
            TryResult::Denied { reason, .. } => {
                let names = [PROBE_NAME, "default", &tried.name, &tried.namespace];
                denial::have_same_words(of_probe, reason, &names)
            }
            _ => false,
        };
        stored.all(has_same_words).then_some(first)
    }

    /// kopf reports an exception by its text alone, with the code of a deliberate denial.
    fn same_server_error(&self) -> Option<(Fault, Option<String>)> {
        let tried = self.denial_with_same_words().filter(|tried| is_server_error(tried))?;
        let TryResult::Denied { reason, .. } = &tried.result else { return None };
        let detail = format!(
            "It denies the probe's object and a test write ({}) with the same server error.",
            tried.request
        );
        Some((despite_ignore(Code::HandlerError, detail), Some(reason.clone())))
    }

    fn fault_of(&self, tried: &Try) -> Option<(Fault, Option<String>)> {
        let detail = |what: &str| format!("{what} a test write ({}).", tried.request);
        let (fault, said) = match &tried.result {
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
                despite_ignore(Code::HandlerError, detail("Its handler failed on")),
                reason.clone(),
            ),
            TryResult::ConditionFailed { error } => {
                let detail = detail("A match condition ended in an error, and so refused");
                (Fault::new(Code::MatchConditionFailed, detail), error.clone())
            }
            TryResult::BadPatch { error } => {
                let detail = detail("Its patch could not be applied to");
                (despite_ignore(Code::ResponseInvalid, detail), error.clone())
            }
            TryResult::AdmittedBySidecar { warning, is_own: true } => (
                Fault::new(Code::AdmittedUnchecked, detail("Its sidecar admitted, unchecked,")),
                warning.clone(),
            ),
            _ => return None,
        };
        Some((fault, Some(said)))
    }

    /// For a webhook that fails open, or whose own result a neighbour's error has hidden.
    fn counted_fault(&self) -> Option<Fault> {
        let counts = self.counts()?.without_timeouts_of_callers();
        let tried = self.writes.reaching().next()?;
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

    /// The counters are needed only if no try has a result of its own. They count a call that a sidecar
    /// admits unchecked as one that worked.
    fn counts(&self) -> Option<&'a CallCounts> {
        let has_no_result = |tried: &Try| {
            matches!(tried.result, TryResult::Unconfirmed { .. } | TryResult::NotReached { .. })
        };
        self.writes.counted.as_ref().filter(|_| self.writes.tries.iter().all(has_no_result))
    }
}

fn is_server_error(tried: &Try) -> bool {
    matches!(tried.result, TryResult::Denied { has_server_error_code: true, .. })
}

fn despite_ignore(code: Code, detail: String) -> Fault {
    Fault { blocks_despite_ignore: true, ..Fault::new(code, detail) }
}
