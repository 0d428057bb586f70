//! `--auth kubernetes`: decides who may get which route of the TLS port.
//!
//! In: a request's bearer token and path.
//! Out: the request is passed to its handler, or refused with 401, 403 or 429.
//!
//! A report describes the cluster's webhooks and their weak points, so access follows the cluster's
//! own RBAC. A broken webhook can block the reviews that this needs, so decisions are cached and
//! stay valid for a grace period.
//!
//! ```text
//! token, path ──▶ authorizer ── not cached ──▶ limiter ──▶ review ──▶ API server
//!                     │                                    (TokenReview, SubjectAccessReview)
//!                     └──▶ AuthDecision
//! ```

mod authorizer;
mod decision;
mod limiter;
mod review;
mod token;

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::{StatusCode, header::WWW_AUTHENTICATE};

pub use authorizer::{Authorizer, Lifetimes};

use super::refusal;
use decision::AuthDecision;
use token::Token;

/// Marks a request whose caller is not authenticated. Only `/gate` answers such requests.
#[derive(Clone, Copy)]
pub struct Anonymous;

/// Lets a request pass only with a token that may get its path.
pub async fn require_token(
    State(authorizer): State<Arc<Authorizer>>,
    request: Request,
    next: Next,
) -> Response {
    let Some(token) = Token::from_headers(request.headers()) else {
        return unauthorized("this route needs a bearer token");
    };
    let path = request.uri().path().to_owned();
    match authorizer.decide(token, &path).await {
        AuthDecision::Allowed => next.run(request).await,
        AuthDecision::BadToken => unauthorized(BAD_TOKEN),
        AuthDecision::Forbidden => forbidden(&path),
        AuthDecision::Unreviewed => unauthorized(
            "the API server cannot review this token now, and a broken webhook may be why; \
             kubectl port-forward to the plain port needs no token",
        ),
        AuthDecision::Throttled => refusal::busy("too many new tokens are being reviewed"),
    }
}

/// Lets a request pass as `Anonymous` if it has no token, or if its token cannot be reviewed now.
/// The gate must still answer when a broken webhook blocks the reviews.
pub async fn allow_anonymous(
    State(authorizer): State<Arc<Authorizer>>,
    mut request: Request,
    next: Next,
) -> Response {
    let path = request.uri().path().to_owned();
    let decision = match Token::from_headers(request.headers()) {
        Some(token) => authorizer.decide(token, &path).await,
        None => AuthDecision::Unreviewed,
    };
    match decision {
        AuthDecision::Allowed => {}
        AuthDecision::BadToken => return unauthorized(BAD_TOKEN),
        AuthDecision::Forbidden => return forbidden(&path),
        AuthDecision::Unreviewed | AuthDecision::Throttled => {
            request.extensions_mut().insert(Anonymous);
        }
    }
    next.run(request).await
}

const BAD_TOKEN: &str = "the API server does not accept this token";

fn unauthorized(reason: &str) -> Response {
    ([(WWW_AUTHENTICATE, "Bearer")], refusal::with(StatusCode::UNAUTHORIZED, reason))
        .into_response()
}

fn forbidden(path: &str) -> Response {
    let role = if path == "/metrics" { "admitwatch-scraper" } else { "admitwatch-reader" };
    let reason = format!("this account may not get {path}; bind it to the ClusterRole {role}");
    refusal::with(StatusCode::FORBIDDEN, &reason)
}
