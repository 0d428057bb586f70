//! The circuit breaker of one path. Time is an argument.

use std::{mem, time::Duration};

use tokio::time::Instant;

use super::failure::{Silence, Streak};

/// From the end of one trial to the start of the next.
const TRIAL_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug)]
enum State {
    /// Every call goes through.
    Closed,
    /// Calls fail at once; the first from `next_trial` on is the trial.
    Open { next_trial: Instant },
    /// One trial is under way, and other calls fail at once.
    Trying,
}

#[derive(Debug)]
pub struct Breaker {
    /// Zero never opens.
    threshold: u32,
    state: State,
    streak: Option<Streak>,
    answers: u64,
}

/// Leave for one call. It must come back through `Breaker::settle`.
#[derive(Debug)]
pub struct Ticket {
    issued: Instant,
    is_trial: bool,
    /// `Breaker::answers` at the time. A call that began before the latest answer is old news.
    answers: u64,
}

#[derive(Debug)]
pub enum Verdict {
    Answered,
    Silent(Silence),
    /// The call ended for a reason that says nothing of the webhook.
    Abandoned,
}

impl Breaker {
    pub fn new(threshold: u32) -> Self {
        Self { threshold, state: State::Closed, streak: None, answers: 0 }
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.state, State::Closed)
    }

    /// The calls that have gone unanswered since the last answer.
    pub fn streak(&self) -> Option<&Streak> {
        self.streak.as_ref()
    }

    pub fn admit(&mut self, now: Instant) -> Option<Ticket> {
        match self.state {
            State::Closed => {}
            State::Open { next_trial } if now >= next_trial => self.state = State::Trying,
            State::Open { .. } | State::Trying => return None,
        }
        Some(Ticket { issued: now, is_trial: self.is_open(), answers: self.answers })
    }

    pub fn settle(&mut self, ticket: Ticket, verdict: Verdict, now: Instant) {
        let calls = match verdict {
            Verdict::Answered => {
                self.answers = self.answers.wrapping_add(1);
                (self.state, self.streak) = (State::Closed, None);
                return;
            }
            _ if ticket.answers != self.answers => return,
            Verdict::Silent(silence) => self.extend_streak(ticket.issued, silence),
            Verdict::Abandoned => 0,
        };
        let trips = !self.is_open() && self.threshold > 0 && calls >= self.threshold;
        if trips || ticket.is_trial {
            self.state = State::Open { next_trial: now + TRIAL_PAUSE };
        }
    }

    /// Ends a trial whose caller has gone while the webhook may still answer. That answer would
    /// close the breaker, but the next trial need not wait for it.
    pub fn end_trial(&mut self, ticket: &mut Ticket, now: Instant) {
        if mem::take(&mut ticket.is_trial) && ticket.answers == self.answers {
            self.state = State::Open { next_trial: now + TRIAL_PAUSE };
        }
    }

    fn extend_streak(&mut self, issued: Instant, last: Silence) -> u32 {
        let (calls, since) = match &self.streak {
            Some(streak) => (streak.calls.saturating_add(1), streak.since.min(issued)),
            None => (1, issued),
        };
        self.streak = Some(Streak { calls, since, last });
        calls
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use tokio::time::advance;

    use super::*;

    fn silent() -> Verdict {
        Verdict::Silent(Silence::Refused)
    }

    fn call(breaker: &mut Breaker, verdict: Verdict) {
        let ticket = breaker.admit(Instant::now()).unwrap();
        breaker.settle(ticket, verdict, Instant::now());
    }

    #[tokio::test(start_paused = true)]
    async fn opens_tries_and_closes() {
        let (mut breaker, start) = (Breaker::new(3), Instant::now());
        for verdict in [silent(), silent(), Verdict::Answered, silent(), silent()] {
            call(&mut breaker, verdict);
        }
        call(&mut breaker, Verdict::Abandoned);
        assert!(!breaker.is_open());
        call(&mut breaker, silent());

        for verdict in [silent(), Verdict::Abandoned, Verdict::Answered] {
            advance(Duration::from_millis(1999)).await;
            assert!(breaker.admit(Instant::now()).is_none());
            advance(Duration::from_millis(1)).await;
            let trial = breaker.admit(Instant::now()).unwrap();
            advance(Duration::from_secs(9)).await;
            assert!(breaker.admit(Instant::now()).is_none(), "one trial at a time");
            assert_eq!(breaker.streak().unwrap().since, start);
            breaker.settle(trial, verdict, Instant::now());
        }
        assert!(!breaker.is_open() && breaker.streak().is_none());
    }

    #[test]
    fn calls_that_hung_before_a_recovery_do_not_open_it() {
        let (mut breaker, now) = (Breaker::new(2), Instant::now());
        let hung: Vec<_> = (0..9).map(|_| breaker.admit(now).unwrap()).collect();
        call(&mut breaker, Verdict::Answered);
        hung.into_iter().for_each(|ticket| breaker.settle(ticket, silent(), now));
        assert!(!breaker.is_open());
    }

    #[test]
    fn a_trial_that_outlives_its_caller_delays_no_other_and_can_still_close_it() {
        let (mut breaker, start) = (Breaker::new(1), Instant::now());
        let after = |pauses| start + TRIAL_PAUSE * pauses;
        let first = breaker.admit(start).unwrap();
        breaker.settle(first, silent(), start);
        let mut outliving = breaker.admit(after(1)).unwrap();
        breaker.end_trial(&mut outliving, after(2));
        assert!(breaker.admit(after(2)).is_none());
        let mut next = breaker.admit(after(3)).unwrap();
        breaker.settle(outliving, Verdict::Answered, after(3));
        breaker.end_trial(&mut next, after(4));
        assert!(!breaker.is_open());
    }

    #[derive(Clone, Debug)]
    enum Step {
        Begin,
        Wait(u64),
        Answer(usize),
        Silence(usize),
        Abandon(usize),
    }

    fn steps() -> impl Strategy<Value = Vec<Step>> {
        let step = prop_oneof![
            8 => Just(Step::Begin),
            3 => (0..3000_u64).prop_map(Step::Wait),
            1 => (0..8_usize).prop_map(Step::Answer),
            6 => (0..8_usize).prop_map(Step::Silence),
            1 => (0..8_usize).prop_map(Step::Abandon),
        ];
        prop::collection::vec(step, 0..200)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default()
        })]

        /// The rules, restated from what a caller can see of any interleaving.
        #[test]
        fn keeps_its_promises(threshold in 0..6_u32, steps in steps()) {
            let (mut breaker, mut now) = (Breaker::new(threshold), Instant::now());
            // Each call in flight, with whether it began after the latest answer.
            let mut flying: Vec<(Ticket, bool)> = Vec::new();
            let (mut silences, mut pause_began) = (0, now);
            for step in steps {
                let was_open = breaker.is_open();
                match step {
                    Step::Wait(milliseconds) => now += Duration::from_millis(milliseconds),
                    Step::Begin => {
                        let trying = flying.iter().any(|(ticket, fresh)| ticket.is_trial && *fresh);
                        let due = !trying && now >= pause_began + TRIAL_PAUSE;
                        let ticket = breaker.admit(now);
                        prop_assert_eq!(ticket.is_some(), !was_open || due);
                        flying.extend(ticket.map(|ticket| (ticket, true)));
                    }
                    _ if flying.is_empty() => {}
                    Step::Answer(n) => {
                        breaker.settle(flying.remove(n % flying.len()).0, Verdict::Answered, now);
                        flying.iter_mut().for_each(|(_, fresh)| *fresh = false);
                        silences = 0;
                    }
                    Step::Silence(n) | Step::Abandon(n) => {
                        let (ticket, fresh) = flying.remove(n % flying.len());
                        let is_silence = matches!(step, Step::Silence(_));
                        silences += u32::from(fresh && is_silence);
                        if !was_open || (ticket.is_trial && fresh) {
                            pause_began = now;
                        }
                        let verdict = if is_silence { silent() } else { Verdict::Abandoned };
                        breaker.settle(ticket, verdict, now);
                    }
                }
                prop_assert_eq!(breaker.is_open(), threshold > 0 && silences >= threshold);
            }
        }
    }
}
