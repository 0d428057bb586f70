//! Waits for the webhook's answer, first on the caller's behalf and then on the breaker's.
//!
//! A caller leaves before the webhook's full time is up: the proxy answers it a moment early, or
//! its timeout was shortened. Only the rest of that time shows whether the webhook hangs.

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

/// If it is dropped before the exchange has ended, the exchange goes on in the background.
pub struct Waiting {
    unfinished: Option<(UpstreamAttempt, Exchange)>,
    /// While a request is streamed, a slow sender looks like a slow webhook.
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
