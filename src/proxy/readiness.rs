//! Checks the proxy's flags against the webhook. The pod stays unready until that check passes, so a
//! typo stalls the rollout and the old pods go on serving.
//!
//! After that, readiness ignores the webhook: an unready pod gets no calls, so users would never
//! see the proxy's message.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, StatusCode, header::CONTENT_TYPE};
use tokio::{sync::Mutex, time::timeout};

use super::{
    body::RelayedBody,
    failure::{ProxyError, UpstreamError},
    forward::Forwarder,
    relay::Proxy,
    relayed_paths::RelayedPath,
};

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
/// A 404 comes quickly, so a server that takes this long over an empty request has a handler for the path.
const PATH_LIMIT: Duration = Duration::from_secs(2);

pub struct Readiness {
    proxy: Arc<Proxy>,
    /// The result of the latest check, if there has been one.
    latest: Mutex<Option<Result<(), String>>>,
}

impl Readiness {
    pub fn new(proxy: Arc<Proxy>) -> Self {
        Self { proxy, latest: Mutex::new(None) }
    }

    /// The error says why the proxy is not ready.
    pub async fn check(&self) -> Result<(), String> {
        let mut latest = self.latest.lock().await;
        if *latest == Some(Ok(())) {
            return Ok(());
        }
        let url = &self.proxy.forwarder.upstream.url;
        let result =
            self.try_flags().await.map_err(|cause| format!("the webhook at {url} {cause}"));
        if latest.replace(result.clone()).as_ref() != Some(&result) {
            match &result {
                Ok(()) => tracing::info!("ready"),
                Err(reason) => tracing::warn!("not ready, because {reason}"),
            }
        }
        result
    }

    async fn try_flags(&self) -> Result<(), String> {
        let forwarder = &self.proxy.forwarder;
        let connected = timeout(CONNECT_LIMIT, forwarder.upstream.try_connection()).await;
        let timed_out = ProxyError::from(UpstreamError::Timeout(CONNECT_LIMIT));
        connected.unwrap_or(Err(timed_out)).map_err(|error| error.to_string())?;
        for listed in &self.proxy.settings.relayed_paths {
            if let RelayedPath::Exactly(path) = listed
                && timeout(PATH_LIMIT, is_not_found(forwarder, path)).await == Ok(true)
            {
                return Err(format!("answers 404 for --relay-path {path}"));
            }
        }
        Ok(())
    }
}

/// An empty POST goes first, because webhook servers refuse it before any admission logic runs. Open Policy
/// Agent answers that with 404 on a path that works, so a 404 is confirmed by a review without an object.
async fn is_not_found(forwarder: &Forwarder, path: &str) -> bool {
    const REVIEW: &str = r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"admitwatch-probe","dryRun":true}}"#;
    answers_404(forwarder, path, "").await && answers_404(forwarder, path, REVIEW).await
}

async fn answers_404(forwarder: &Forwarder, path: &str, body: &'static str) -> bool {
    let request = Request::post(path).header(CONTENT_TYPE, "application/json").body(());
    let Ok((mut head, ())) = request.map(Request::into_parts) else { return false };
    let (head, body) =
        (forwarder.head_for_webhook(&mut head), RelayedBody::whole(Bytes::from(body)));
    let answer = forwarder.exchange(head, body, || ()).await;
    answer.is_ok_and(|answer| answer.status() == StatusCode::NOT_FOUND)
}
