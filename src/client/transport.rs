//! Carries each request of kube's client: it adds the credential, and repeats the request if the API
//! server is busy or wants a newer credential.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use http::{
    HeaderMap, Request, Response, StatusCode, Uri,
    header::{AUTHORIZATION, PROXY_AUTHORIZATION},
};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::{
    client::legacy,
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::client::Body;
use tower::{ServiceBuilder, service_fn, util::BoxCloneSyncService};
use tower_http::decompression::DecompressionLayer;

use super::{
    busy::Pauses,
    credential::Credential,
    dialer::{Dialer, Dialled, ServerRoute},
    error::ClientError,
    renewal::Renewal,
};

/// As an extension of a request, this says when it is sent again. The default is `WhileBusy`.
#[derive(Clone, Copy)]
pub(super) enum Repeat {
    /// Never retry. The answer may come from a backend, so a 429 or a 401 may not be the API
    /// server's.
    Never,
    /// Retry only after a 401, with a new credential. Any other answer is returned at once.
    ForCredential,
    /// Also retry while the API server is busy. Each try must get its response headers within the
    /// deadline.
    WhileBusy(Option<Duration>),
}

/// What all the connections to one cluster share.
pub(super) struct Access {
    pub route: Arc<ServerRoute>,
    pub credentials: Renewal,
    pub impersonation: HeaderMap,
    pub namespace: String,
    pub wants_gzip: bool,
}

impl Access {
    /// A client with connections of its own. With HTTP/2 there is only one.
    pub fn kube_client(self: &Arc<Self>, offers_http2: bool) -> kube::Client {
        let transport =
            Arc::new(Transport { access: self.clone(), offers_http2, pool: Mutex::default() });
        let service = ServiceBuilder::new()
            .layer(DecompressionLayer::new().gzip(self.wants_gzip))
            .service_fn(move |request| transport.clone().send(request));
        kube::Client::new(service, &self.namespace)
    }
}

type Pool = legacy::Client<BoxCloneSyncService<Uri, TokioIo<Dialled>, ClientError>, Full<Bytes>>;

struct Transport {
    access: Arc<Access>,
    offers_http2: bool,
    /// The open connections, and the credential whose certificate they have presented.
    pool: Mutex<Option<(Arc<Credential>, Arc<Pool>)>>,
}

impl Transport {
    async fn send(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, ClientError> {
        let request = self.addressed(request).await?;
        let credentials = &self.access.credentials;
        let mut credential = credentials.current().await?;
        let (mut pauses, deadline) = match request.extensions().get() {
            Some(Repeat::Never) => return self.send_once(request, &credential, None).await,
            Some(Repeat::ForCredential) => (None, None),
            // A probe times its port-forward, so it does its own waiting.
            _ if request.headers().contains_key(http::header::UPGRADE) => (None, None),
            Some(&Repeat::WhileBusy(deadline)) => (Some(Pauses::start()), deadline),
            None => (Some(Pauses::start()), None),
        };
        let mut has_renewed = false;
        loop {
            let response = self.send_once(request.clone(), &credential, deadline).await?;
            if response.status() == StatusCode::UNAUTHORIZED && !has_renewed {
                let renewed = credentials.after(&credential).await?;
                if renewed.is_same_as(&credential) {
                    return Ok(response);
                }
                (credential, has_renewed) = (renewed, true);
                continue;
            }
            let Some(pause) = pauses.as_mut().and_then(|p| p.after(request.method(), &response))
            else {
                return Ok(response);
            };
            drop(response);
            tracing::debug!(path = request.uri().path(), ?pause, "the API server is busy");
            tokio::time::sleep(pause).await;
            credential = credentials.current().await?;
        }
    }

    /// The request with the server's whole URL, our fixed headers, and a body that can be sent again.
    async fn addressed(&self, request: Request<Body>) -> Result<Request<Full<Bytes>>, ClientError> {
        let (route, (mut head, body)) = (&self.access.route, request.into_parts());
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        head.uri = route.server.uri(path).map_err(kube::Error::HttpError)?;
        head.headers.extend(self.access.impersonation.clone());
        head.headers.extend(route.proxy_authorization().map(|login| (PROXY_AUTHORIZATION, login)));
        Ok(Request::from_parts(head, Full::new(body.collect_bytes().await?)))
    }

    async fn send_once(
        &self,
        mut request: Request<Full<Bytes>>,
        credential: &Arc<Credential>,
        deadline: Option<Duration>,
    ) -> Result<Response<Incoming>, ClientError> {
        if let Some(authorization) = &credential.authorization {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
        }
        let sending = self.pool_for(credential)?.request(request);
        let sent = match deadline {
            Some(deadline) => tokio::time::timeout(deadline, sending)
                .await
                .map_err(|_| ClientError::NoAnswer(deadline))?,
            None => sending.await,
        };
        sent.map_err(|error| ClientError::behind(&error))
    }

    /// A connection keeps the certificate of its handshake, so a new certificate needs a new pool.
    fn pool_for(&self, credential: &Arc<Credential>) -> Result<Arc<Pool>, ClientError> {
        let mut current = self.pool.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((owner, pool)) = &*current
            && owner.certificates() == credential.certificates()
        {
            return Ok(pool.clone());
        }
        let (route, identity) = (self.access.route.clone(), credential.identity.clone());
        let dialer = Arc::new(Dialer::new(route, identity, self.offers_http2)?);
        let connector = BoxCloneSyncService::new(service_fn(move |_| dialer.clone().dial()));
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        let pool = Arc::new(builder.pool_timer(TokioTimer::new()).build(connector));
        *current = Some((credential.clone(), pool.clone()));
        Ok(pool)
    }
}
