//! The circuit breaker of one path. The caller passes in the time, so tests need no real clock.

use std::{mem, time::Duration};

use tokio::time::Instant;

use super::failure::{FailureStreak, UpstreamError};

/// The pause between trials. A trial is a call that an open breaker lets through, to find out
/// whether the webhook has recovered.
const TRIAL_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug)]
enum BreakerState {
    /// Every call goes through.
    Closed,
    /// Calls fail at once. The first call at or after `next_trial` becomes the trial.
    Open { next_trial: Instant },
    /// One trial is under way, and other calls fail at once.
    HalfOpen,
}

#[derive(Debug)]
pub struct Breaker {
    /// How many failures in a row open the breaker. With zero it never opens.
    threshold: u32,
    state: BreakerState,
    streak: Option<FailureStreak>,
    /// How many calls the webhook has answered.
    answers: u64,
}

/// Permission to send one call. It must be returned through `Breaker::record`.
#[derive(Debug)]
pub struct BreakerPermit {
    issued: Instant,
    is_trial: bool,
    /// The value of `Breaker::answers` when the call began. If the webhook has answered another
    /// call since then, this call's failure is outdated and is ignored.
    answers: u64,
}

#[derive(Debug)]
pub enum UpstreamResult {
    Answered,
    Failed(UpstreamError),
    /// The call ended for a reason that says nothing about the webhook's health.
    Abandoned,
}

impl Breaker {
    pub fn new(threshold: u32) -> Self {
        Self { threshold, state: BreakerState::Closed, streak: None, answers: 0 }
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.state, BreakerState::Closed)
    }

    /// The calls that have gone unanswered since the last answer.
    pub fn streak(&self) -> Option<&FailureStreak> {
        self.streak.as_ref()
    }

    pub fn try_acquire(&mut self, now: Instant) -> Option<BreakerPermit> {
        match self.state {
            BreakerState::Closed => {}
            BreakerState::Open { next_trial } if now >= next_trial => {
                self.state = BreakerState::HalfOpen
            }
            BreakerState::Open { .. } | BreakerState::HalfOpen => return None,
        }
        Some(BreakerPermit { issued: now, is_trial: self.is_open(), answers: self.answers })
    }

    pub fn record(&mut self, permit: BreakerPermit, result: UpstreamResult, now: Instant) {
        let calls = match result {
            UpstreamResult::Answered => {
                self.answers = self.answers.wrapping_add(1);
                (self.state, self.streak) = (BreakerState::Closed, None);
                return;
            }
            _ if permit.answers != self.answers => return,
            UpstreamResult::Failed(error) => self.extend_streak(permit.issued, error),
            UpstreamResult::Abandoned => 0,
        };
        let trips = !self.is_open() && self.threshold > 0 && calls >= self.threshold;
        if trips || permit.is_trial {
            self.state = BreakerState::Open { next_trial: now + TRIAL_PAUSE };
        }
    }

    /// Ends a trial whose caller has timed out while the webhook may still answer. A late answer
    /// still closes the breaker, but the next trial does not wait for it.
    pub fn end_trial(&mut self, permit: &mut BreakerPermit, now: Instant) {
        if mem::take(&mut permit.is_trial) && permit.answers == self.answers {
            self.state = BreakerState::Open { next_trial: now + TRIAL_PAUSE };
        }
    }

    fn extend_streak(&mut self, issued: Instant, last: UpstreamError) -> u32 {
        let (calls, since) = match &self.streak {
            Some(streak) => (streak.calls.saturating_add(1), streak.since.min(issued)),
            None => (1, issued),
        };
        self.streak = Some(FailureStreak { calls, since, last });
        calls
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use tokio::time::advance;

    use super::*;

    fn failed() -> UpstreamResult {
        UpstreamResult::Failed(UpstreamError::Refused)
    }

    fn call(breaker: &mut Breaker, result: UpstreamResult) {
        let permit = breaker.try_acquire(Instant::now()).unwrap();
        breaker.record(permit, result, Instant::now());
    }

    #[tokio::test(start_paused = true)]
    async fn opens_after_failures_and_closes_after_an_answered_trial() {
        let (mut breaker, start) = (Breaker::new(3), Instant::now());
        for result in [failed(), failed(), UpstreamResult::Answered, failed(), failed()] {
            call(&mut breaker, result);
        }
        call(&mut breaker, UpstreamResult::Abandoned);
        assert!(!breaker.is_open());
        call(&mut breaker, failed());

        for result in [failed(), UpstreamResult::Abandoned, UpstreamResult::Answered] {
            advance(Duration::from_millis(1999)).await;
            assert!(breaker.try_acquire(Instant::now()).is_none());
            advance(Duration::from_millis(1)).await;
            let trial = breaker.try_acquire(Instant::now()).unwrap();
            advance(Duration::from_secs(9)).await;
            assert!(breaker.try_acquire(Instant::now()).is_none(), "one trial at a time");
            assert_eq!(breaker.streak().unwrap().since, start);
            breaker.record(trial, result, Instant::now());
        }
        assert!(!breaker.is_open() && breaker.streak().is_none());
    }

    #[test]
    fn calls_that_hung_before_a_recovery_do_not_open_it() {
        let (mut breaker, now) = (Breaker::new(2), Instant::now());
        let hung: Vec<_> = (0..9).map(|_| breaker.try_acquire(now).unwrap()).collect();
        call(&mut breaker, UpstreamResult::Answered);
        hung.into_iter().for_each(|permit| breaker.record(permit, failed(), now));
        assert!(!breaker.is_open());
    }

    #[test]
    fn a_late_trial_does_not_delay_the_next_and_can_still_close_the_breaker() {
        let (mut breaker, start) = (Breaker::new(1), Instant::now());
        let after = |pauses| start + TRIAL_PAUSE * pauses;
        let first = breaker.try_acquire(start).unwrap();
        breaker.record(first, failed(), start);
        let mut outliving = breaker.try_acquire(after(1)).unwrap();
        breaker.end_trial(&mut outliving, after(2));
        assert!(breaker.try_acquire(after(2)).is_none());
        let mut next = breaker.try_acquire(after(3)).unwrap();
        breaker.record(outliving, UpstreamResult::Answered, after(3));
        breaker.end_trial(&mut next, after(4));
        assert!(!breaker.is_open());
    }

    #[derive(Clone, Debug)]
    enum Event {
        Begin,
        Wait(u64),
        Answer(usize),
        Fail(usize),
        Abandon(usize),
    }

    fn events() -> impl Strategy<Value = Vec<Event>> {
        let event = prop_oneof![
            8 => Just(Event::Begin),
            3 => (0..3000_u64).prop_map(Event::Wait),
            1 => (0..8_usize).prop_map(Event::Answer),
            6 => (0..8_usize).prop_map(Event::Fail),
            1 => (0..8_usize).prop_map(Event::Abandon),
        ];
        prop::collection::vec(event, 0..200)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default()
        })]

        /// Checks the breaker against a simple model, for any order in which calls begin and end.
        #[test]
        fn follows_its_rules_for_any_order_of_calls(threshold in 0..6_u32, events in events()) {
            let (mut breaker, mut now) = (Breaker::new(threshold), Instant::now());
            // Each call in flight, with whether it began after the latest answer.
            let mut in_flight: Vec<(BreakerPermit, bool)> = Vec::new();
            let (mut failures, mut pause_began) = (0, now);
            for event in events {
                let was_open = breaker.is_open();
                match event {
                    Event::Wait(milliseconds) => now += Duration::from_millis(milliseconds),
                    Event::Begin => {
                        let half_open = in_flight.iter().any(|(permit, is_current)| permit.is_trial && *is_current);
                        let due = !half_open && now >= pause_began + TRIAL_PAUSE;
                        let permit = breaker.try_acquire(now);
                        prop_assert_eq!(permit.is_some(), !was_open || due);
                        in_flight.extend(permit.map(|permit| (permit, true)));
                    }
                    _ if in_flight.is_empty() => {}
                    Event::Answer(n) => {
                        breaker.record(in_flight.remove(n % in_flight.len()).0, UpstreamResult::Answered, now);
                        in_flight.iter_mut().for_each(|(_, is_current)| *is_current = false);
                        failures = 0;
                    }
                    Event::Fail(n) | Event::Abandon(n) => {
                        let (permit, is_current) = in_flight.remove(n % in_flight.len());
                        let is_failure = matches!(event, Event::Fail(_));
                        failures += u32::from(is_current && is_failure);
                        if !was_open || (permit.is_trial && is_current) {
                            pause_began = now;
                        }
                        let result = if is_failure { failed() } else { UpstreamResult::Abandoned };
                        breaker.record(permit, result, now);
                    }
                }
                prop_assert_eq!(breaker.is_open(), threshold > 0 && failures >= threshold);
            }
        }
    }
}
