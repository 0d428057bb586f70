//! Where the credential of a kubeconfig's user comes from, in kubectl's order of precedence.

use std::{convert::Infallible, path::Path, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, ready},
};
use http::{HeaderValue, Request, Response, header::AUTHORIZATION};
use jiff::Timestamp;
use kube::{
    Config,
    client::{Body, ConfigExt, middleware::AuthLayer},
    config::{AuthInfo, AuthProviderConfig},
};
use rustls::sign::CertifiedKey;
use secrecy::{ExposeSecret, SecretString};
use tower::{BoxError, Layer, ServiceExt, service_fn};

use super::{
    address::Login,
    credential::{Credential, bearer},
    error::ClientError,
    kubeconfig::{data_or_file, read_named_file},
    plugin::Plugin,
};
use crate::{model::text, tls};

/// This is often enough, because the kubelet replaces a pod's token long before the old one
/// expires.
const REREAD_FILES_AFTER: Duration = Duration::from_secs(30);
/// kube renews an ID token when it has 10 s left, so it must be asked more often than that.
const ASK_OIDC_AFTER: Duration = Duration::from_secs(5);
const OIDC_DEADLINE: Duration = Duration::from_secs(20);

pub(super) enum CredentialSource {
    /// The kubeconfig itself, and the files that it names.
    Stored(AuthInfo),
    /// Like `Stored`, with a token that kube renews at an OIDC provider.
    Oidc(AuthInfo, AuthLayer),
    Plugin(Box<Plugin>),
}

impl CredentialSource {
    pub fn of(mut user: AuthInfo) -> Result<Self, ClientError> {
        let has_header =
            user.token.is_some() || user.token_file.is_some() || user.username.is_some();
        let has_certificate =
            user.client_certificate.is_some() || user.client_certificate_data.is_some();
        Ok(match (user.auth_provider.take(), user.exec.take()) {
            (Some(provider), _) if !has_header => Self::Oidc(user, oidc_layer(provider)?),
            (_, Some(plugin)) if !has_header && !has_certificate => {
                Self::Plugin(Box::new(Plugin::new(plugin)))
            }
            _ => Self::Stored(user),
        })
    }

    pub async fn fetch(&self, previous: Option<&Credential>) -> Result<Credential, ClientError> {
        let after = |time| Timestamp::now().checked_add(time).ok();
        // If the files cannot be read, keep the previous credential. They may be in the middle of a
        // rotation, or have been removed after the first read.
        let stored = |user| stored(user).or_else(|error| previous.cloned().ok_or(error));
        match self {
            Self::Stored(user) => {
                Ok(Credential { due: after(REREAD_FILES_AFTER), ..stored(user)? })
            }
            Self::Oidc(user, layer) => {
                let authorization = Some(id_token(layer).await.ok_or_else(oidc_failed)?);
                Ok(Credential { authorization, due: after(ASK_OIDC_AFTER), ..stored(user)? })
            }
            Self::Plugin(plugin) => plugin.run().await,
        }
    }

    /// The error for a request whose time ran out while `fetch` was at work.
    pub fn still_fetching(&self) -> Option<ClientError> {
        match self {
            Self::Stored(_) => None,
            Self::Oidc(..) => Some(oidc_failed()),
            Self::Plugin(plugin) => Some(plugin.failure("has not ended yet")),
        }
    }
}

fn stored(user: &AuthInfo) -> Result<Credential, ClientError> {
    let identity = identity(user).map_err(ClientError::NoCredentials)?;
    Ok(Credential { authorization: authorization(user)?, identity, due: None })
}

fn exposed(secret: &Option<SecretString>) -> Option<&str> {
    secret.as_ref().map(ExposeSecret::expose_secret)
}

fn authorization(user: &AuthInfo) -> Result<Option<HeaderValue>, ClientError> {
    let from_file = user.token_file.as_deref().map(|file| {
        let token = read_named_file("tokenFile", file)?;
        if token.trim().is_empty() { Err("the tokenFile is empty".into()) } else { Ok(token) }
    });
    match (from_file, exposed(&user.token)) {
        (Some(Ok(token)), _) => bearer(&token).map(Some),
        (_, Some(token)) => bearer(token).map(Some),
        (Some(Err(why)), None) => Err(ClientError::NoCredentials(why)),
        (None, None) => Ok(user.username.clone().and_then(|name| {
            let password = exposed(&user.password).unwrap_or_default().to_owned();
            Login { user: name, password }.header()
        })),
    }
}

fn identity(user: &AuthInfo) -> Result<Option<Arc<CertifiedKey>>, String> {
    const CERTIFICATE: &str = "client-certificate";
    const KEY: &str = "client-key";
    let (data, file) = (&user.client_certificate_data, &user.client_certificate);
    let Some(certificate) = data_or_file(CERTIFICATE, data.as_deref(), file.as_deref())? else {
        return Ok(None);
    };
    let key = data_or_file(KEY, exposed(&user.client_key_data), user.client_key.as_deref())?
        .ok_or("the kubeconfig's user has a client-certificate and no client-key")?;
    let pair = tls::parse_key_pair((Path::new(CERTIFICATE), &certificate), (Path::new(KEY), &key));
    pair.map(|pair| Some(Arc::new(pair))).map_err(|error| error.to_string())
}

fn oidc_layer(provider: AuthProviderConfig) -> Result<AuthLayer, ClientError> {
    if provider.name != "oidc" {
        return Err(ClientError::NoCredentials(format!(
            "the auth-provider {} is not supported, as in kubectl; use the cloud's exec plugin",
            text::excerpt(&provider.name, 40)
        )));
    }
    let mut config = Config::new(http::Uri::default());
    config.auth_info.auth_provider = Some(provider);
    config.auth_layer().ok().flatten().ok_or_else(oidc_failed)
}

/// kube has no getter for the token and only adds it to requests. So this passes a dummy request
/// through kube's layer, without sending it, and takes the header.
fn id_token(layer: &AuthLayer) -> BoxFuture<'static, Option<HeaderValue>> {
    let take_header = service_fn(|mut request: Request<Body>| {
        ready(Ok::<_, Infallible>(Response::new(request.headers_mut().remove(AUTHORIZATION))))
    });
    let asked = layer.layer(take_header.map_err(BoxError::from));
    let answer = tokio::time::timeout(OIDC_DEADLINE, asked.oneshot(Request::new(Body::empty())));
    answer.map(|answer| answer.ok()?.ok()?.into_body()).boxed()
}

/// kube's own error is not shown, because it can quote the provider's answer, which may hold a
/// token.
fn oidc_failed() -> ClientError {
    ClientError::NoCredentials("the OIDC token could not be renewed; log in again".into())
}
