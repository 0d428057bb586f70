//! Tests caching and rate limits on a paused clock. tests/it/authentication.rs tests against a real
//! API server.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures::future::join_all;
use tokio::time::sleep;

use super::{super::limiter::BURST, *};

const MINUTE: Duration = Duration::from_secs(60);
const NEVER: Duration = Duration::from_secs(1000);

/// The result of reviewing any token that is not forged, and how long the review takes.
type MockReview = (Result<AuthDecision, ReviewError>, Duration);

struct Fixture {
    authorizer: Arc<Authorizer>,
    mock_review: Arc<Mutex<MockReview>>,
    reviews: Arc<AtomicU32>,
}

impl Fixture {
    fn new() -> Self {
        let mock_review =
            Arc::new(Mutex::new((Ok(AuthDecision::Allowed), Duration::from_millis(5))));
        let reviews = Arc::new(AtomicU32::new(0));
        let (next, count) = (mock_review.clone(), reviews.clone());
        let reviewer = move |token: Token, _| {
            count.fetch_add(1, Relaxed);
            let (result, delay) = next.lock().unwrap().clone();
            let result =
                if token.0.starts_with("forged") { Ok(AuthDecision::BadToken) } else { result };
            sleep(delay).map(|()| result).boxed()
        };
        let lifetimes = Lifetimes { cache: MINUTE / 2, grace: MINUTE * 60 };
        Self {
            authorizer: Authorizer::with_reviewer(Box::new(reviewer), lifetimes),
            mock_review,
            reviews,
        }
    }

    fn set_review(&self, result: Result<AuthDecision, ReviewError>, after: Duration) {
        *self.mock_review.lock().unwrap() = (result, after);
    }

    async fn ask(&self, token: &str) -> AuthDecision {
        self.authorizer.decide(Token(token.into()), "/metrics").await
    }
}

#[tokio::test(start_paused = true)]
async fn requests_share_one_review_until_it_is_old() {
    let fixture = Fixture::new();
    assert_eq!(join_all((0..10).map(|_| fixture.ask("good"))).await, [AuthDecision::Allowed; 10]);
    assert_eq!(fixture.ask("good").await, AuthDecision::Allowed);
    assert_eq!(fixture.reviews.load(Relaxed), 1);

    fixture.set_review(Ok(AuthDecision::Forbidden), Duration::ZERO);
    sleep(MINUTE).await;
    assert_eq!(fixture.ask("good").await, AuthDecision::Forbidden);
    fixture.set_review(Err(ReviewError::NoAnswer), Duration::ZERO);
    sleep(MINUTE).await;
    assert_eq!(
        fixture.ask("good").await,
        AuthDecision::Unreviewed,
        "a revoked grant must not return"
    );
}

#[tokio::test(start_paused = true)]
async fn known_callers_pass_during_an_outage_for_the_grace_period_only() {
    for delay in [Duration::ZERO, NEVER] {
        let fixture = Fixture::new();
        fixture.ask("known").await;
        fixture.set_review(Err(ReviewError::NoAnswer), delay);
        sleep(MINUTE * 59).await;
        let start = Instant::now();
        assert_eq!(fixture.ask("known").await, AuthDecision::Allowed);
        assert!(start.elapsed() <= KNOWN_CALLER_WAIT);
        assert_eq!(fixture.ask("new").await, AuthDecision::Unreviewed);
        let other_path = fixture.authorizer.decide(Token("known".into()), "/report");
        assert_eq!(other_path.await, AuthDecision::Unreviewed);
        sleep(MINUTE).await;
        assert_eq!(fixture.ask("known").await, AuthDecision::Unreviewed);
    }
}

#[tokio::test(start_paused = true)]
async fn no_decision_outlives_its_token() {
    let fixture = Fixture::new();
    let claims = format!(r#"{{"exp":{}}}"#, Timestamp::now().as_second() + 20);
    let token = format!("header.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(claims));
    fixture.ask(&token).await;
    fixture.set_review(Err(ReviewError::NoAnswer), Duration::ZERO);
    assert_eq!(fixture.ask(&token).await, AuthDecision::Allowed);
    sleep(Duration::from_secs(21)).await;
    assert_eq!(fixture.ask(&token).await, AuthDecision::Unreviewed);
}

#[tokio::test(start_paused = true)]
async fn a_slow_review_serves_the_next_attempt() {
    let fixture = Fixture::new();
    fixture.set_review(Ok(AuthDecision::Allowed), Duration::from_secs(20));
    assert_eq!(fixture.ask("good").await, AuthDecision::Unreviewed);
    sleep(Duration::from_secs(18)).await;
    assert_eq!(fixture.ask("good").await, AuthDecision::Allowed);
    assert_eq!(fixture.reviews.load(Relaxed), 1);
}

#[tokio::test(start_paused = true)]
async fn a_flood_is_bounded_and_changes_nothing_for_known_callers() {
    let fixture = Fixture::new();
    fixture.ask("kept").await;
    fixture.ask("revoked").await;
    let start = Instant::now();
    for number in 0..10_000 {
        sleep(Duration::from_millis(20)).await;
        assert_ne!(fixture.ask(&format!("forged-{number}")).await, AuthDecision::Allowed);
    }
    let allowed = f64::from(BURST + 2) + 10.0 * start.elapsed().as_secs_f64();
    assert!(f64::from(fixture.reviews.load(Relaxed)) <= allowed);
    fixture.authorizer.refusals.run_pending_tasks();
    assert_eq!(fixture.authorizer.refusals.entry_count(), CACHE_CAPACITY);

    while fixture.authorizer.reviews().new_caller_limiter.try_acquire().is_some() {}
    fixture.set_review(Ok(AuthDecision::Forbidden), Duration::ZERO);
    assert_eq!(fixture.ask("revoked").await, AuthDecision::Forbidden);
    fixture.set_review(Err(ReviewError::NoAnswer), Duration::ZERO);
    assert_eq!(fixture.ask("kept").await, AuthDecision::Allowed);
}
