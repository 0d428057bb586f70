//! Keeps one credential for all requests, and fetches a new one when it expires or is refused.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{credential::Credential, error::ClientError, user::CredentialSource};

/// Without this, a plugin that fails at once would run for every request.
const RETRY_FAILED_FETCH_AFTER: Duration = Duration::from_secs(1);

type Fetched = Result<Arc<Credential>, (Instant, ClientError)>;
type Fetch = Shared<BoxFuture<'static, Fetched>>;

pub(super) struct Renewal {
    source: Arc<CredentialSource>,
    latest: Mutex<Fetch>,
}

impl Renewal {
    pub fn start(source: CredentialSource) -> Self {
        let source = Arc::new(source);
        Self { latest: Mutex::new(fetch(source.clone(), None)), source }
    }

    pub async fn current(&self) -> Result<Arc<Credential>, ClientError> {
        self.renewed_if(|credential| credential.due.is_some_and(|due| due <= Timestamp::now()))
            .await
    }

    /// The credential to use after `refused` got a 401. Requests that were refused together share
    /// one renewal.
    pub async fn after(&self, refused: &Arc<Credential>) -> Result<Arc<Credential>, ClientError> {
        self.renewed_if(|credential| Arc::ptr_eq(credential, refused)).await
    }

    /// The error for a request that timed out while it was waiting for a credential, so that the
    /// API server is not blamed. `None` if no credential is being fetched.
    pub fn error_if_still_fetching(&self) -> Option<ClientError> {
        self.latest().peek().is_none().then(|| self.source.still_fetching()).flatten()
    }

    async fn renewed_if(
        &self,
        needs_renewal: impl FnOnce(&Arc<Credential>) -> bool,
    ) -> Result<Arc<Credential>, ClientError> {
        let awaited = {
            let mut latest = self.latest();
            match latest.peek() {
                Some(Ok(credential)) if needs_renewal(credential) => {
                    *latest = fetch(self.source.clone(), Some(credential.clone()));
                }
                Some(Err((failed, _))) if failed.elapsed() > RETRY_FAILED_FETCH_AFTER => {
                    *latest = fetch(self.source.clone(), None);
                }
                _ => {}
            }
            latest.clone()
        };
        awaited.await.map_err(|(_, error)| error)
    }

    fn latest(&self) -> MutexGuard<'_, Fetch> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A task drives the fetch, so that a slow login is finished even if every request has given up.
fn fetch(source: Arc<CredentialSource>, previous: Option<Arc<Credential>>) -> Fetch {
    let fetching = async move {
        let fetched = source.fetch(previous.as_deref()).await;
        fetched.map(Arc::new).map_err(|error| (Instant::now(), error))
    };
    let shared = fetching.boxed().shared();
    tokio::spawn(shared.clone());
    shared
}
