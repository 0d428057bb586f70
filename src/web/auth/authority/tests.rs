//! The rules over time, on a paused clock. tests/it/authentication.rs has the real API server.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures::future::join_all;
use tokio::time::sleep;

use super::{super::budget::BURST, *};

const MINUTE: Duration = Duration::from_secs(60);
const NEVER: Duration = Duration::from_secs(1000);

/// What a review of any token but a forged one gives, and after how long.
type Outcome = (Result<Verdict, String>, Duration);

struct Bench {
    authority: Arc<Authority>,
    outcome: Arc<Mutex<Outcome>>,
    reviews: Arc<AtomicU32>,
}

impl Bench {
    fn new() -> Self {
        let outcome = Arc::new(Mutex::new((Ok(Verdict::Allowed), Duration::from_millis(5))));
        let reviews = Arc::new(AtomicU32::new(0));
        let (next, count) = (outcome.clone(), reviews.clone());
        let reviewer = move |token: Token, _| {
            count.fetch_add(1, Relaxed);
            let (result, delay) = next.lock().unwrap().clone();
            let result = if token.0.starts_with("forged") { Ok(Verdict::BadToken) } else { result };
            sleep(delay).map(|()| result).boxed()
        };
        let lifetimes = Lifetimes { cache: MINUTE / 2, grace: MINUTE * 60 };
        Self { authority: Authority::asking(Box::new(reviewer), lifetimes), outcome, reviews }
    }

    fn reviews_give(&self, result: Result<Verdict, String>, after: Duration) {
        *self.outcome.lock().unwrap() = (result, after);
    }

    async fn ask(&self, token: &str) -> Verdict {
        self.authority.decide(Token(token.into()), "/metrics").await
    }
}

#[tokio::test(start_paused = true)]
async fn requests_share_one_review_until_it_is_old() {
    let bench = Bench::new();
    assert_eq!(join_all((0..10).map(|_| bench.ask("good"))).await, [Verdict::Allowed; 10]);
    assert_eq!(bench.ask("good").await, Verdict::Allowed);
    assert_eq!(bench.reviews.load(Relaxed), 1);

    bench.reviews_give(Ok(Verdict::Forbidden), Duration::ZERO);
    sleep(MINUTE).await;
    assert_eq!(bench.ask("good").await, Verdict::Forbidden);
    bench.reviews_give(Err("blocked".into()), Duration::ZERO);
    sleep(MINUTE).await;
    assert_eq!(bench.ask("good").await, Verdict::Unreviewed, "a revoked grant must not return");
}

#[tokio::test(start_paused = true)]
async fn an_outage_admits_known_callers_for_the_grace_period_only() {
    for delay in [Duration::ZERO, NEVER] {
        let bench = Bench::new();
        bench.ask("known").await;
        bench.reviews_give(Err("blocked".into()), delay);
        sleep(MINUTE * 59).await;
        let start = Instant::now();
        assert_eq!(bench.ask("known").await, Verdict::Allowed);
        assert!(start.elapsed() <= KNOWN_PATIENCE);
        assert_eq!(bench.ask("new").await, Verdict::Unreviewed);
        let other_path = bench.authority.decide(Token("known".into()), "/report");
        assert_eq!(other_path.await, Verdict::Unreviewed);
        sleep(MINUTE).await;
        assert_eq!(bench.ask("known").await, Verdict::Unreviewed);
    }
}

#[tokio::test(start_paused = true)]
async fn no_decision_outlives_its_token() {
    let bench = Bench::new();
    let claims = format!(r#"{{"exp":{}}}"#, Timestamp::now().as_second() + 20);
    let token = format!("header.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(claims));
    bench.ask(&token).await;
    bench.reviews_give(Err("blocked".into()), Duration::ZERO);
    assert_eq!(bench.ask(&token).await, Verdict::Allowed);
    sleep(Duration::from_secs(21)).await;
    assert_eq!(bench.ask(&token).await, Verdict::Unreviewed);
}

#[tokio::test(start_paused = true)]
async fn a_slow_review_serves_the_next_attempt() {
    let bench = Bench::new();
    bench.reviews_give(Ok(Verdict::Allowed), Duration::from_secs(20));
    assert_eq!(bench.ask("good").await, Verdict::Unreviewed);
    sleep(Duration::from_secs(18)).await;
    assert_eq!(bench.ask("good").await, Verdict::Allowed);
    assert_eq!(bench.reviews.load(Relaxed), 1);
}

#[tokio::test(start_paused = true)]
async fn a_flood_is_bounded_and_changes_nothing_for_known_callers() {
    let bench = Bench::new();
    bench.ask("kept").await;
    bench.ask("revoked").await;
    let start = Instant::now();
    for number in 0..10_000 {
        sleep(Duration::from_millis(20)).await;
        assert_ne!(bench.ask(&format!("forged-{number}")).await, Verdict::Allowed);
    }
    let allowed = f64::from(BURST + 2) + 10.0 * start.elapsed().as_secs_f64();
    assert!(f64::from(bench.reviews.load(Relaxed)) <= allowed);
    bench.authority.refusals.run_pending_tasks();
    assert_eq!(bench.authority.refusals.entry_count(), DECISIONS_KEPT);

    while bench.authority.reviews().for_strangers.spend().is_some() {}
    bench.reviews_give(Ok(Verdict::Forbidden), Duration::ZERO);
    assert_eq!(bench.ask("revoked").await, Verdict::Forbidden);
    bench.reviews_give(Err("blocked".into()), Duration::ZERO);
    assert_eq!(bench.ask("kept").await, Verdict::Allowed);
}
