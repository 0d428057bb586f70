//! The demo's webhook servers. They serve real TLS on loopback, with certificates that are
//! generated at startup.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Context;
use axum::{Json, Router, routing::post};
use http::StatusCode;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa};
use rustls::{
    crypto::aws_lc_rs::sign::any_supported_type,
    pki_types::{PrivatePkcs8KeyDer, ServerName},
    sign::CertifiedKey,
};
use serde_json::{Value, json};
use time::OffsetDateTime;
use tokio_util::sync::CancellationToken;

use crate::{
    model::json,
    proxy::{Proxy, ProxySettings, Upstream, UpstreamTls},
    server::Listener,
    tls::{KeyPair, Trust},
};

pub const PATH: &str = "/validate";

pub struct CertificateAuthority(CertifiedIssuer<'static, rcgen::KeyPair>);

impl CertificateAuthority {
    pub fn new(name: &str, age_in_days: i64) -> anyhow::Result<Self> {
        let mut params =
            with_name_and_validity(CertificateParams::default(), name, -age_in_days, 3650);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Ok(Self(CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate()?)?))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// `from` and `until` are days from today, so a negative number is in the past.
    pub fn issue(&self, host: &str, from: i64, until: i64) -> anyhow::Result<KeyPair> {
        let key = rcgen::KeyPair::generate()?;
        let params =
            with_name_and_validity(CertificateParams::new([host.to_owned()])?, host, from, until);
        let certificate = params.signed_by(&key, &self.0)?;
        let signer = any_supported_type(&PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        Ok(KeyPair::fixed(Arc::new(CertifiedKey::new(vec![certificate.der().clone()], signer))))
    }
}

fn with_name_and_validity(
    mut params: CertificateParams,
    name: &str,
    from: i64,
    until: i64,
) -> CertificateParams {
    let day = |offset| OffsetDateTime::now_utc() + time::Duration::days(offset);
    (params.not_before, params.not_after) = (day(from), day(until));
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// A switch that makes the servers which share it fail, and then work again.
#[derive(Clone, Default)]
pub struct Outage(Arc<AtomicBool>);

impl Outage {
    /// Each phase lasts for several probes and several updates of the page.
    const PHASE: Duration = Duration::from_secs(15);

    /// Starts with working servers, and never ends.
    pub async fn come_and_go(self) {
        loop {
            tokio::time::sleep(Self::PHASE).await;
            self.0.fetch_not(Ordering::Relaxed);
        }
    }

    async fn answer(self, review: Json<Value>) -> Result<Json<Value>, (StatusCode, &'static str)> {
        if self.0.load(Ordering::Relaxed) {
            return Err((StatusCode::SERVICE_UNAVAILABLE, "the message broker cannot be reached"));
        }
        Ok(allow(review).await)
    }
}

pub enum Behaviour {
    Allows,
    /// Answers with HTTP 503 while the outage lasts.
    AllowsExceptDuring(Outage),
    /// Serves a different path from the one in the webhook configuration, as an outdated image
    /// would.
    WrongPath,
    Hangs,
    /// Gives the fields of its response for an object.
    Answers(fn(&Value) -> Value),
}

/// Serves until the process ends.
pub fn webhook(key_pair: &KeyPair, behaviour: Behaviour) -> anyhow::Result<SocketAddr> {
    let routes = match behaviour {
        Behaviour::Allows => Router::new().route(PATH, post(allow)),
        Behaviour::AllowsExceptDuring(outage) => {
            Router::new().route(PATH, post(|review| outage.answer(review)))
        }
        Behaviour::Answers(answer) => {
            Router::new().route(PATH, post(move |review| async move { respond(review, answer) }))
        }
        Behaviour::WrongPath => Router::new().route("/v1alpha1/validate", post(allow)),
        Behaviour::Hangs => {
            Router::new().route(PATH, post(|| tokio::time::sleep(Duration::from_secs(60))))
        }
    };
    let listener = listen(key_pair)?;
    let address = listener.address();
    tokio::spawn(listener.serve(routes, CancellationToken::new()));
    Ok(address)
}

pub fn sidecar(
    key_pair: &KeyPair,
    upstream: SocketAddr,
    ca: &CertificateAuthority,
    host: &str,
) -> anyhow::Result<SocketAddr> {
    let trust = Trust::from_bundle(ca.pem().as_bytes()).map_err(anyhow::Error::msg)?;
    let tls = UpstreamTls::trusting(trust, Some(ServerName::try_from(host.to_owned())?));
    let url = format!("https://{upstream}").parse().map_err(anyhow::Error::msg)?;
    let listener = listen(key_pair)?;
    let address = listener.address();
    tokio::spawn(
        Proxy::new(Upstream::new(url, tls), ProxySettings::default())
            .serve(listener, CancellationToken::new()),
    );
    Ok(address)
}

fn listen(key_pair: &KeyPair) -> anyhow::Result<Listener> {
    let listener = Listener::on_loopback().context("the demo cannot listen on 127.0.0.1")?;
    Ok(listener.with_tls(key_pair.server_config()?))
}

async fn allow(review: Json<Value>) -> Json<Value> {
    respond(review, |_| json!({"allowed": true}))
}

fn respond(Json(review): Json<Value>, answer: fn(&Value) -> Value) -> Json<Value> {
    let mut response = answer(&review["request"]["object"]);
    json::set(&mut response, &["uid"], review["request"]["uid"].clone());
    Json(
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    )
}
