//! The routes of the plain HTTP port, for Prometheus and the kubelet.

use std::sync::Arc;

use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use prometheus_client::encoding::prometheus_text;
use tokio_util::sync::CancellationToken;

use super::{metrics::ProxyMetrics, readiness::Readiness, relay::Proxy};
use crate::tls::KeyPair;

pub fn routes(proxy: Arc<Proxy>, serving: KeyPair, stop: CancellationToken) -> Router {
    let readiness = Arc::new(Readiness::new(proxy.clone()));
    let metrics = ProxyMetrics { proxy, serving };
    let scrape = move || async move {
        let page = metrics.render().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        page.map(|page| ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], page))
    };
    let ready = move || async move {
        let ready =
            if stop.is_cancelled() { Err("shutting down".into()) } else { readiness.check().await };
        ready.map(|()| "ok\n").map_err(|reason| (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"))
    };
    Router::new()
        .route("/metrics", get(scrape))
        .route("/livez", get(async || "ok\n"))
        .route("/readyz", get(ready))
}
