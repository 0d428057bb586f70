//! The routes of the plain HTTP port, for Prometheus and the kubelet.

use std::sync::Arc;

use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use prometheus_client::encoding::prometheus_text;
use tokio_util::sync::CancellationToken;

use super::{metrics::ProxyMetrics, relay::Proxy};
use crate::tls::KeyPair;

pub fn routes(proxy: Arc<Proxy>, serving: KeyPair, stop: CancellationToken) -> Router {
    let metrics = ProxyMetrics { proxy, serving };
    let scrape = move || async move {
        let page = metrics.render().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        page.map(|page| ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], page))
    };
    // Readiness does not depend on the webhook. An unready pod gets no calls, so users would never
    // see the proxy's error message.
    let ready = move || async move {
        if stop.is_cancelled() {
            (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
        } else {
            (StatusCode::OK, "ok\n")
        }
    };
    Router::new()
        .route("/metrics", get(scrape))
        .route("/livez", get(async || "ok\n"))
        .route("/readyz", get(ready))
}
