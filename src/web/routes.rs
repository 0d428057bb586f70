//! The routes, their authentication and the headers of every response. openapi.json describes them.

use std::sync::Arc;

use axum::{
    Router,
    extract::{RawQuery, State},
    middleware::{from_fn_with_state, map_response},
    response::{IntoResponse, Response},
    routing::{MethodRouter, get},
};
use http::{
    StatusCode,
    header::{
        CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY,
        X_CONTENT_TYPE_OPTIONS,
    },
};
use jiff::Timestamp;
use tower_http::{CompressionLevel, compression::CompressionLayer};

use super::{
    auth::{self, Authorizer},
    gate_route,
    listener_state::ListenerState,
    page, refusal,
};
use crate::{monitor::NoReport, output::metrics};

const JSON: &str = "application/json";
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
     connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// Without an authorizer, every route is open to everybody.
pub fn router(state: ListenerState, authorizer: Option<Arc<Authorizer>>) -> Router {
    let mut gate = get(gate_route::answer);
    // Kubernetes lets every account get the paths under /api, /apis and /openapi, so a protected
    // route must not use one of those paths.
    let mut protected = Router::new()
        .route("/", get(page))
        .route("/metrics", get(metrics))
        .route("/report", get(report))
        .route_layer(CompressionLayer::new().quality(CompressionLevel::Fastest));
    if let Some(authorizer) = authorizer {
        gate = gate.route_layer(from_fn_with_state(authorizer.clone(), auth::allow_anonymous));
        protected = protected.route_layer(from_fn_with_state(authorizer, auth::require_token));
    }
    let scripts = page::SCRIPTS.into_iter().fold(Router::new(), |routes, (path, script)| {
        routes.route(path, embedded("text/javascript; charset=utf-8", script))
    });
    protected
        .merge(scripts)
        .route("/gate", gate)
        .route("/livez", get(live))
        .route("/readyz", get(ready))
        .route("/openapi.json", embedded(JSON, include_str!("openapi.json")))
        .route("/page.css", embedded("text/css; charset=utf-8", page::STYLE))
        .route("/icon.svg", embedded("image/svg+xml", page::ICON))
        .fallback(async || refusal::with(StatusCode::NOT_FOUND, "/openapi.json lists the routes"))
        .layer(map_response(add_security_headers))
        .with_state(Arc::new(state))
}

fn embedded(content_type: &'static str, body: &'static str) -> MethodRouter<Arc<ListenerState>> {
    get(async move || ([(CONTENT_TYPE, content_type)], body))
}

async fn add_security_headers(response: Response) -> impl IntoResponse {
    let headers = [
        (CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, response)
}

async fn live() -> &'static str {
    "ok\n"
}

/// The pod stays ready when its report is stale, so that clients can still reach it through the
/// Service and learn that the gate is closed.
async fn ready(State(state): State<Arc<ListenerState>>) -> Response {
    match state.report() {
        Ok(_) => "ok\n".into_response(),
        // This route needs no token, so it does not give the reason.
        Err(_) => refusal::with(StatusCode::SERVICE_UNAVAILABLE, NoReport::WITHOUT_DETAILS),
    }
}

async fn metrics(State(state): State<Arc<ListenerState>>) -> Response {
    let report = state.report().ok();
    state.renderer.respond(metrics::CONTENT_TYPE, || Ok(metrics::render(report)?)).await
}

async fn report(State(state): State<Arc<ListenerState>>) -> Response {
    let report = match state.report() {
        Ok(report) => report,
        Err(why) => return refusal::with(StatusCode::SERVICE_UNAVAILABLE, &why.to_string()),
    };
    state.renderer.respond(JSON, move || Ok(serde_json::to_string(&report)?)).await
}

async fn page(State(state): State<Arc<ListenerState>>, RawQuery(query): RawQuery) -> Response {
    let (report, query) = (state.report(), query.unwrap_or_default());
    let render = move || Ok(page::render(report.as_deref(), &query, Timestamp::now())?);
    state.renderer.respond("text/html; charset=utf-8", render).await
}
