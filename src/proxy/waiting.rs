//! Waits for the webhook's answer, and keeps waiting after the caller has left so that the circuit
//! breaker learns the result.
//!
//! A caller can leave before the webhook's `timeoutSeconds` is up, because the proxy answers it a
//! moment early or because its own timeout was shorter. A call counts as a hang only once the full time
//! has passed.

use futures::future::BoxFuture;
use tokio::{
    runtime::Handle,
    time::{Instant, timeout_at},
};

use super::{
    call::UpstreamAttempt,
    failure::{ProxyError, UpstreamError},
    forward::UpstreamAnswer,
};

type Exchange = BoxFuture<'static, Result<UpstreamAnswer, ProxyError>>;

/// If it is dropped before the exchange has ended, the exchange goes on in the background, unless the
/// request is streamed or too many others already do so.
pub struct Waiting {
    unfinished: Option<(UpstreamAttempt, Exchange)>,
    /// A streamed request that times out does not count against the webhook, because its sender may be
    /// the slow one.
    is_streamed: bool,
}

impl Waiting {
    pub fn new(attempt: UpstreamAttempt, exchange: Exchange, is_streamed: bool) -> Self {
        Self { unfinished: Some((attempt, exchange)), is_streamed }
    }

    /// `None` if the exchange has not ended by then.
    pub async fn until(&mut self, deadline: Instant) -> Option<Result<UpstreamAnswer, ProxyError>> {
        let result = timeout_at(deadline, &mut self.unfinished.as_mut()?.1).await.ok()?;
        self.unfinished.take()?.0.finish(&result);
        Some(result)
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let Some((mut attempt, exchange)) = self.unfinished.take() else { return };
        attempt.caller_has_left();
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
