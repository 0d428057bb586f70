//! Remembers the API server's decisions, and honours them while it can make no new ones.
//!
//! A dead webhook on `*` blocks TokenReview and SubjectAccessReview too, just when the metrics
//! matter most. Callers that were once allowed have a cache and a review budget of their own, so a
//! flood of forged tokens can neither evict them nor keep a revocation from being noticed.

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

use super::{budget::Budget, decision::Verdict, review::review, token::Token};
use crate::model::text;

const DECISIONS_KEPT: u64 = 1024;
/// How long a refusal stands, and the pause between attempts while reviews cannot be made.
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// A caller waits this long for a review, which then goes on for its next attempt.
const STRANGER_PATIENCE: Duration = Duration::from_secs(3);
const KNOWN_PATIENCE: Duration = Duration::from_secs(1);
/// Both reviews can each sit out the default timeout of a dead fail-open webhook, and succeed.
const REVIEW_DEADLINE: Duration = Duration::from_secs(25);
/// Strangers who wait for a review hold connections, which the kubelet's probes need too.
const WAITING_STRANGERS: usize = 32;
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Lifetimes {
    /// How long an allowed caller passes without a new review.
    pub cache: Duration,
    /// How long after its last review it passes while none can be made.
    pub grace: Duration,
}

/// A token's fingerprint, and a path.
type Key = (Vec<u8>, String);
type Reviewer =
    Box<dyn Fn(Token, String) -> BoxFuture<'static, Result<Verdict, String>> + Send + Sync>;
type Pending = Shared<BoxFuture<'static, Verdict>>;

#[derive(Clone, Copy)]
struct Grant {
    review_at: Instant,
    honoured_until: Instant,
}

#[derive(Default)]
struct Reviews {
    pending: HashMap<Key, Pending>,
    for_known: Budget,
    for_strangers: Budget,
    last_warning: Option<Instant>,
}

pub struct Authority {
    reviewer: Reviewer,
    lifetimes: Lifetimes,
    grants: Cache<Key, Grant>,
    refusals: Cache<Key, (Verdict, Instant)>,
    reviews: Mutex<Reviews>,
    waiting_strangers: Semaphore,
}

impl Authority {
    pub fn new(client: kube::Client, lifetimes: Lifetimes) -> Arc<Self> {
        let reviewer = move |token, path| review(client.clone(), token, path).boxed();
        Self::asking(Box::new(reviewer), lifetimes)
    }

    fn asking(reviewer: Reviewer, lifetimes: Lifetimes) -> Arc<Self> {
        Arc::new(Self {
            reviewer,
            lifetimes,
            grants: bounded_cache(),
            refusals: bounded_cache(),
            reviews: Mutex::default(),
            waiting_strangers: Semaphore::new(WAITING_STRANGERS),
        })
    }

    pub async fn decide(self: &Arc<Self>, token: Token, path: &str) -> Verdict {
        let key = (token.fingerprint(), path.to_owned());
        match self.grant(&key) {
            Some(grant) if Instant::now() < grant.review_at => Verdict::Allowed,
            Some(grant) => self.renew(key, token, grant).await,
            None => self.admit(key, token).await,
        }
    }

    fn grant(&self, key: &Key) -> Option<Grant> {
        self.grants.get(key).filter(|grant| Instant::now() < grant.honoured_until)
    }

    async fn renew(self: &Arc<Self>, key: Key, token: Token, grant: Grant) -> Verdict {
        let review_at = Instant::now() + RETRY_AFTER.min(self.lifetimes.cache);
        self.grants.insert(key.clone(), Grant { review_at, ..grant });
        let verdict = self.ask(&key, token, |reviews| &mut reviews.for_known, KNOWN_PATIENCE).await;
        match verdict {
            Verdict::Unreviewed | Verdict::Throttled if self.grant(&key).is_some() => {
                Verdict::Allowed
            }
            verdict => verdict,
        }
    }

    async fn admit(self: &Arc<Self>, key: Key, token: Token) -> Verdict {
        if let Some((verdict, until)) = self.refusals.get(&key)
            && Instant::now() < until
        {
            return verdict;
        }
        let Ok(_seat) = self.waiting_strangers.try_acquire() else { return Verdict::Throttled };
        self.ask(&key, token, |reviews| &mut reviews.for_strangers, STRANGER_PATIENCE).await
    }

    async fn ask(
        self: &Arc<Self>,
        key: &Key,
        token: Token,
        budget: fn(&mut Reviews) -> &mut Budget,
        patience: Duration,
    ) -> Verdict {
        match self.join_or_start(key, token, budget) {
            Some(review) => timeout(patience, review).await.unwrap_or(Verdict::Unreviewed),
            None => Verdict::Throttled,
        }
    }

    /// Requests with the same token share one review, which outlives them all.
    fn join_or_start(
        self: &Arc<Self>,
        key: &Key,
        token: Token,
        budget: fn(&mut Reviews) -> &mut Budget,
    ) -> Option<Pending> {
        let mut reviews = self.reviews();
        if let Some(pending) = reviews.pending.get(key) {
            return Some(pending.clone());
        }
        let permit = budget(&mut reviews).spend()?;
        let task = tokio::spawn(self.clone().review(key.clone(), token).inspect(|_| drop(permit)));
        let pending = task.map(|ended| ended.unwrap_or(Verdict::Unreviewed)).boxed().shared();
        reviews.pending.insert(key.clone(), pending.clone());
        Some(pending)
    }

    async fn review(self: Arc<Self>, key: Key, token: Token) -> Verdict {
        let expires_at = token.expires_at();
        let answer = timeout(REVIEW_DEADLINE, (self.reviewer)(token, key.1.clone())).await;
        let verdict = match answer.unwrap_or_else(|_| Err("no answer in time".into())) {
            Ok(verdict) => {
                self.remember(key.clone(), verdict, expires_at);
                verdict
            }
            Err(reason) => {
                self.warn(&reason);
                Verdict::Unreviewed
            }
        };
        self.reviews().pending.remove(&key);
        verdict
    }

    fn remember(&self, key: Key, verdict: Verdict, expires_at: Option<Timestamp>) {
        let now = Instant::now();
        if verdict != Verdict::Allowed {
            self.grants.invalidate(&key);
            return self.refusals.insert(key, (verdict, now + RETRY_AFTER));
        }
        let Lifetimes { cache, grace } = self.lifetimes;
        let token_life = expires_at.map_or(Duration::MAX, |end| {
            end.duration_since(Timestamp::now()).try_into().unwrap_or_default()
        });
        let honoured_until = now + grace.max(cache).min(token_life);
        self.grants.insert(key, Grant { review_at: now + cache, honoured_until });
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

fn bounded_cache<V: Clone + Send + Sync + 'static>() -> Cache<Key, V> {
    // The default policy can turn a newcomer away in favour of tokens that were rotated long ago.
    Cache::builder().max_capacity(DECISIONS_KEPT).eviction_policy(EvictionPolicy::lru()).build()
}

#[cfg(test)]
mod tests;
