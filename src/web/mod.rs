//! The HTTP routes of `serve`: the gate, the report, metrics, the page and health checks.
//!
//! In: the reports that the monitor publishes, two bound listeners, and an optional `Authorizer`.
//! Out: HTTP responses, until SIGTERM or until the monitor stops.
//!
//! Handlers only read the latest report and never probe. So a hanging webhook cannot slow a route
//! down, and no client can make admitwatch send more probes.
//!
//! ```text
//! TLS port ────▶ auth ──┐             ┌──▶ /gate                 gate_route
//!                       ├──▶ routes ──┼──▶ /, /report, /metrics  page, render
//! plain port ──▶ host ──┘             └──▶ /livez, /readyz and static files
//! ```

mod auth;
mod gate_query;
mod gate_route;
mod host;
mod listener_state;
mod page;
mod refusal;
mod render;
mod routes;

use std::{sync::Arc, time::Duration};

use anyhow::bail;
use axum::middleware::from_fn;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use auth::{Authorizer, Lifetimes};

use crate::{
    monitor::Reports,
    server::{self, Listener},
};
use listener_state::ListenerState;

/// The two bound ports.
pub struct Listeners {
    pub tls: Listener,
    pub plain: Listener,
    /// How long both keep accepting connections after SIGTERM.
    pub shutdown_delay: Duration,
}

/// Serves the routes until SIGTERM, then finishes the requests in flight. `authorizer` applies to
/// the TLS port only.
pub async fn serve(
    reports: Reports,
    Listeners { tls, plain, shutdown_delay }: Listeners,
    authorizer: Option<Arc<Authorizer>>,
) -> anyhow::Result<()> {
    let (terminated, stop) = (server::termination()?, CancellationToken::new());
    let state = || ListenerState {
        reports: reports.clone(),
        stop: stop.clone(),
        renderer: render::Renderer::default(),
        waiting_calls: Semaphore::new(gate_route::MAX_WAITING_CALLS),
    };
    let tls_routes = routes::router(state(), authorizer);
    let mut plain_routes = routes::router(state(), None);
    if plain.address().ip().is_loopback() {
        plain_routes = plain_routes.layer(from_fn(host::require_loopback));
    } else {
        tracing::warn!("the plain port has no authentication, and is not on loopback");
    }
    tracing::info!(https = %tls.address(), page = %format_args!("http://{}/", plain.address()), "serving");

    let mut monitor = reports.clone();
    let shutdown = async {
        let _stop = stop.drop_guard_ref();
        tokio::select! {
            () = terminated.cancelled() => tokio::time::sleep(shutdown_delay).await,
            // We exit if the monitor stops, or its last report would be served as fresh for ever.
            _ = monitor.wait_for(|_| false) => bail!("the monitor has stopped"),
        }
        Ok(())
    };
    let (outcome, (), ()) = tokio::join!(
        shutdown,
        tls.serve(tls_routes, stop.clone()),
        plain.serve(plain_routes, stop.clone())
    );
    outcome
}
