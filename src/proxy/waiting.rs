//! Waits for the webhook's answer, and keeps waiting after the caller has left so that the circuit
//! breaker learns the result.
//!
//! A caller can leave before the webhook's `timeoutSeconds` is up, because the proxy answers it a
//! moment early or because its own timeout was shorter. A call counts as a hang only once the full time
//! has passed.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::{runtime::Handle, time::timeout_at};

use super::{
    call::{ProxiedCall, UpstreamAttempt},
    failure::{ProxyError, UpstreamError},
    forward::UpstreamAnswer,
    signals::CallSignals,
};

type Exchange = BoxFuture<'static, Result<UpstreamAnswer, ProxyError>>;

/// If it is dropped before the exchange has ended, the exchange goes on in the background, unless the
/// request is streamed or too many others already do so.
pub struct Waiting {
    unfinished: Option<(UpstreamAttempt, Exchange)>,
    /// A streamed request that times out does not count against the webhook, because its sender may be
    /// the slow one.
    is_streamed: bool,
    signals: Arc<CallSignals>,
}

impl Waiting {
    pub fn new(
        attempt: UpstreamAttempt,
        exchange: Exchange,
        is_streamed: bool,
        signals: Arc<CallSignals>,
    ) -> Self {
        Self { unfinished: Some((attempt, exchange)), is_streamed, signals }
    }

    pub fn answer_has_begun(&self) -> bool {
        self.signals.answer_has_begun()
    }

    /// An answer that has begun by the call's time limit gets all the time that the caller has.
    pub async fn for_answer(&mut self, call: &ProxiedCall) -> Result<UpstreamAnswer, ProxyError> {
        let (mut limit, longest) = (call.time_limit(), call.timeout.with_grace());
        while let Some((_, exchange)) = &mut self.unfinished {
            if let Ok(result) = timeout_at(call.began + limit, exchange).await {
                if let Some((attempt, _)) = self.unfinished.take() {
                    attempt.finish(&result);
                }
                return result;
            } else if limit == longest || !self.answer_has_begun() {
                break;
            }
            limit = longest;
        }
        Err(UpstreamError::Timeout(limit).into())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let Some((mut attempt, exchange)) = self.unfinished.take() else { return };
        attempt.caller_has_left();
        self.signals.note_that_caller_left();
        if !self.is_streamed
            && attempt.may_go_on()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(async move {
                let timed_out = UpstreamError::Timeout(attempt.full_time);
                let waited = timeout_at(attempt.began + attempt.full_time, exchange).await;
                attempt.finish(&waited.unwrap_or(Err(timed_out.into())));
            });
        }
    }
}
