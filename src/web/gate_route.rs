//! Answers `/gate` from the latest report. With `?wait=`, it waits for a closed gate to open.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{RawQuery, State},
    response::{IntoResponse, Response},
};
use http::StatusCode;
use serde_json::json;
use tokio::time::timeout;

use super::{auth::Anonymous, gate_query::GateQuery, listener_state::ListenerState, refusal};
use crate::{
    gate::{self, Filter, GateDecision},
    model::Gate,
};

/// This is half of a listener's connections, so that the other routes keep answering.
pub const MAX_WAITING_CALLS: usize = 128;

pub async fn answer(
    State(state): State<Arc<ListenerState>>,
    anonymous: Option<Extension<Anonymous>>,
    RawQuery(query): RawQuery,
) -> Response {
    let GateQuery { filter, wait } = match GateQuery::parse(&query.unwrap_or_default()) {
        Ok(query) => query,
        Err(problem) => return refusal::with(StatusCode::BAD_REQUEST, &problem.to_string()),
    };
    let mut decision = decide(&state, &filter);
    if decision.gate == Gate::Closed && !wait.is_zero() {
        let Ok(_permit) = state.waiting_calls.try_acquire() else {
            return refusal::busy("the gate is closed, and too many calls are waiting for it");
        };
        // Whether the gate opens, the wait times out or we shut down, we send the latest decision.
        let opened = timeout(wait, wait_until_open(&state, &filter, &mut decision));
        state.stop.run_until_cancelled(opened).await;
    }
    let status = match decision.gate {
        Gate::Open => StatusCode::OK,
        Gate::Closed => StatusCode::SERVICE_UNAVAILABLE,
    };
    match anonymous {
        Some(_) => (status, Json(json!({ "gate": decision.gate }))).into_response(),
        None => (status, Json(decision)).into_response(),
    }
}

async fn wait_until_open(state: &ListenerState, filter: &Filter, decision: &mut GateDecision) {
    // The shared receiver never marks a report as seen, so this clone cannot miss a report that
    // arrived after `decision` was made.
    let mut reports = state.reports.clone();
    while decision.gate == Gate::Closed && reports.changed().await.is_ok() {
        *decision = decide(state, filter);
    }
}

fn decide(state: &ListenerState, filter: &Filter) -> GateDecision {
    match state.report() {
        Ok(report) => gate::decide(&report, filter),
        Err(why) => GateDecision { gate: Gate::Closed, reason: why.to_string(), blocking: vec![] },
    }
}
