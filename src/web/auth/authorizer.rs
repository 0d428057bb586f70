//! Caches the API server's decisions, and keeps using them while it cannot make new ones.
//!
//! A broken webhook that matches all resources also blocks TokenReview and SubjectAccessReview,
//! just when the metrics matter most. A known caller is one whose token was allowed before. Known
//! callers have their own cache and rate limiter, so a flood of forged tokens can neither evict
//! them nor stop us from noticing that their access was revoked.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use jiff::Timestamp;
use moka::{policy::EvictionPolicy, sync::Cache};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

use super::{
    decision::AuthDecision,
    limiter::ReviewLimiter,
    review::{ReviewError, review},
    token::Token,
};
use crate::client::Client;
use crate::model::text;

const CACHE_CAPACITY: u64 = 1024;
/// How long a refusal is cached, and the pause between attempts while reviews fail.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// How long a request waits for its review. The review continues in the background after that, so
/// that the caller's next request finds the result.
const NEW_CALLER_WAIT: Duration = Duration::from_secs(3);
const KNOWN_CALLER_WAIT: Duration = Duration::from_secs(1);
/// Each of the two reviews can be delayed by the default 10 s timeout of a broken fail-open
/// webhook, and still succeed.
const REVIEW_DEADLINE: Duration = Duration::from_secs(25);
/// Each new caller that waits for a review holds a connection. This limit leaves some connections
/// for the kubelet's probes.
const MAX_WAITING_NEW_CALLERS: usize = 32;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Lifetimes {
    /// How long an allowed caller is let in without a new review.
    pub cache: Duration,
    /// How long after its last review a caller is still let in while reviews fail.
    pub grace: Duration,
}

/// A token's fingerprint, and a path.
type CacheKey = (Vec<u8>, String);
type Reviewer = Box<
    dyn Fn(Token, String) -> BoxFuture<'static, Result<AuthDecision, ReviewError>> + Send + Sync,
>;
type PendingReview = Shared<BoxFuture<'static, AuthDecision>>;

/// A cached decision that allowed a caller.
#[derive(Clone, Copy)]
struct Grant {
    review_at: Instant,
    valid_until: Instant,
}

#[derive(Default)]
struct Reviews {
    pending: HashMap<CacheKey, PendingReview>,
    known_caller_limiter: ReviewLimiter,
    new_caller_limiter: ReviewLimiter,
    last_warning: Option<Instant>,
}

pub struct Authorizer {
    reviewer: Reviewer,
    lifetimes: Lifetimes,
    grants: Cache<CacheKey, Grant>,
    refusals: Cache<CacheKey, (AuthDecision, Instant)>,
    reviews: Mutex<Reviews>,
    waiting_new_callers: Semaphore,
}

impl Authorizer {
    pub fn new(client: Client, lifetimes: Lifetimes) -> Arc<Self> {
        let reviewer = move |token, path| review(client.clone(), token, path).boxed();
        Self::with_reviewer(Box::new(reviewer), lifetimes)
    }

    fn with_reviewer(reviewer: Reviewer, lifetimes: Lifetimes) -> Arc<Self> {
        Arc::new(Self {
            reviewer,
            lifetimes,
            grants: bounded_cache(),
            refusals: bounded_cache(),
            reviews: Mutex::default(),
            waiting_new_callers: Semaphore::new(MAX_WAITING_NEW_CALLERS),
        })
    }

    pub async fn decide(self: &Arc<Self>, token: Token, path: &str) -> AuthDecision {
        let key = (token.fingerprint(), path.to_owned());
        match self.grant(&key) {
            Some(grant) if Instant::now() < grant.review_at => AuthDecision::Allowed,
            Some(grant) => self.decide_known_caller(key, token, grant).await,
            None => self.decide_new_caller(key, token).await,
        }
    }

    fn grant(&self, key: &CacheKey) -> Option<Grant> {
        self.grants.get(key).filter(|grant| Instant::now() < grant.valid_until)
    }

    async fn decide_known_caller(
        self: &Arc<Self>,
        key: CacheKey,
        token: Token,
        grant: Grant,
    ) -> AuthDecision {
        let review_at = Instant::now() + RETRY_AFTER.min(self.lifetimes.cache);
        self.grants.insert(key.clone(), Grant { review_at, ..grant });
        let decision = self
            .wait_for_review(
                &key,
                token,
                |reviews| &mut reviews.known_caller_limiter,
                KNOWN_CALLER_WAIT,
            )
            .await;
        match decision {
            AuthDecision::Unreviewed | AuthDecision::Throttled if self.grant(&key).is_some() => {
                AuthDecision::Allowed
            }
            decision => decision,
        }
    }

    async fn decide_new_caller(self: &Arc<Self>, key: CacheKey, token: Token) -> AuthDecision {
        if let Some((decision, until)) = self.refusals.get(&key)
            && Instant::now() < until
        {
            return decision;
        }
        let Ok(_permit) = self.waiting_new_callers.try_acquire() else {
            return AuthDecision::Throttled;
        };
        self.wait_for_review(
            &key,
            token,
            |reviews| &mut reviews.new_caller_limiter,
            NEW_CALLER_WAIT,
        )
        .await
    }

    async fn wait_for_review(
        self: &Arc<Self>,
        key: &CacheKey,
        token: Token,
        limiter: fn(&mut Reviews) -> &mut ReviewLimiter,
        max_wait: Duration,
    ) -> AuthDecision {
        match self.join_or_start(key, token, limiter) {
            Some(review) => timeout(max_wait, review).await.unwrap_or(AuthDecision::Unreviewed),
            None => AuthDecision::Throttled,
        }
    }

    /// Requests with the same token and path share one review. It runs in its own task, so it
    /// finishes even if they all stop waiting.
    fn join_or_start(
        self: &Arc<Self>,
        key: &CacheKey,
        token: Token,
        limiter: fn(&mut Reviews) -> &mut ReviewLimiter,
    ) -> Option<PendingReview> {
        let mut reviews = self.reviews();
        if let Some(pending) = reviews.pending.get(key) {
            return Some(pending.clone());
        }
        let permit = limiter(&mut reviews).try_acquire()?;
        let task = tokio::spawn(self.clone().review(key.clone(), token).inspect(|_| drop(permit)));
        let pending = task.map(|ended| ended.unwrap_or(AuthDecision::Unreviewed)).boxed().shared();
        reviews.pending.insert(key.clone(), pending.clone());
        Some(pending)
    }

    async fn review(self: Arc<Self>, key: CacheKey, token: Token) -> AuthDecision {
        let expires_at = token.expires_at();
        let answer = timeout(REVIEW_DEADLINE, (self.reviewer)(token, key.1.clone())).await;
        let decision = match answer.unwrap_or(Err(ReviewError::NoAnswer)) {
            Ok(decision) => {
                self.cache_decision(key.clone(), decision, expires_at);
                decision
            }
            Err(reason) => {
                self.warn(&reason.to_string());
                AuthDecision::Unreviewed
            }
        };
        self.reviews().pending.remove(&key);
        decision
    }

    fn cache_decision(&self, key: CacheKey, decision: AuthDecision, expires_at: Option<Timestamp>) {
        let now = Instant::now();
        if decision != AuthDecision::Allowed {
            self.grants.invalidate(&key);
            return self.refusals.insert(key, (decision, now + RETRY_AFTER));
        }
        let Lifetimes { cache, grace } = self.lifetimes;
        let token_life = expires_at.map_or(Duration::MAX, |end| {
            end.duration_since(Timestamp::now()).try_into().unwrap_or_default()
        });
        let valid_until = now + grace.max(cache).min(token_life);
        self.grants.insert(key, Grant { review_at: now + cache, valid_until });
    }

    fn warn(&self, reason: &str) {
        let last = &mut self.reviews().last_warning;
        if last.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            *last = Some(Instant::now());
            let reason = text::excerpt(reason, 400);
            tracing::warn!(reason, "tokens cannot be reviewed; only known callers are let in");
        }
    }

    fn reviews(&self) -> MutexGuard<'_, Reviews> {
        self.reviews.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn bounded_cache<V: Clone + Send + Sync + 'static>() -> Cache<CacheKey, V> {
    // moka's default policy prefers entries that were used often. It could refuse to cache a new
    // token in order to keep one that was rotated long ago.
    Cache::builder().max_capacity(CACHE_CAPACITY).eviction_policy(EvictionPolicy::lru()).build()
}

#[cfg(test)]
mod tests;
