//! The HTTP side of `serve`. Handlers never probe: they read the monitor's latest report.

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
    /// How long they go on accepting after SIGTERM.
    pub shutdown_delay: Duration,
}

/// Serves the routes until SIGTERM, then drains. `authority` guards the TLS port.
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
            // Its last report would otherwise be served as fresh for ever.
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
