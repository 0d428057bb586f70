//! The circuit breakers of one path: one for each caller, so that one caller's objects cannot fail
//! or admit the writes of another. The time is passed in, so tests need no real clock.

use std::{
    collections::{HashMap, hash_map::Entry},
    time::Duration,
};

use tokio::time::Instant;

use super::{
    caller_id::CallerId,
    failure::{FailureStreak, UpstreamError},
};

/// The pause between trials. A trial is a call that an open breaker lets through, to find out
/// whether the webhook has recovered.
const TRIAL_PAUSE: Duration = Duration::from_secs(1);
/// A caller's breaker is reset once the caller has had no call in flight for this long.
const MEMORY: Duration = Duration::from_secs(30);
/// Further callers have no breaker, and wait for the webhook as they would without the proxy.
const MAX_CALLERS: usize = 4096;

#[derive(Debug)]
pub enum UpstreamResult {
    Answered,
    Failed(UpstreamError),
    /// The call ended for a reason that says nothing about the webhook's health.
    Abandoned,
}

/// The calls that have gone unanswered since the latest answer.
#[derive(Debug, Default)]
struct Record {
    streak: Option<FailureStreak>,
    latest_answer: Option<Instant>,
}

impl Record {
    fn add(&mut self, sent: Instant, result: &UpstreamResult, now: Instant) {
        match result {
            UpstreamResult::Answered => *self = Self { streak: None, latest_answer: Some(now) },
            // A call that was sent before the latest answer may be left over from an earlier hang.
            UpstreamResult::Failed(error)
                if self.latest_answer.is_none_or(|answer| answer <= sent) =>
            {
                let (calls, since) = match &self.streak {
                    Some(streak) => (streak.calls.saturating_add(1), streak.since.min(sent)),
                    None => (1, sent),
                };
                self.streak = Some(FailureStreak { calls, since, last: error.clone() });
            }
            UpstreamResult::Failed(_) | UpstreamResult::Abandoned => {}
        }
    }

    fn reaches(&self, threshold: u32) -> Option<&FailureStreak> {
        self.streak.as_ref().filter(|streak| threshold > 0 && streak.calls >= threshold)
    }
}

#[derive(Debug)]
struct Breaker {
    record: Record,
    unfinished_calls: usize,
    latest_sent: Instant,
    /// When the latest call was sent, or when its caller stopped waiting for it.
    pause_began: Instant,
    latest_end: Instant,
}

impl Breaker {
    fn is_forgotten(&self, now: Instant) -> bool {
        self.unfinished_calls == 0 && now >= self.latest_end + MEMORY
    }

    /// The breaker opens only if the latest failure was a timeout. Other failures, such as a refused
    /// connection, are quick, so failing fast would save no time and might skip a webhook that has
    /// recovered.
    fn open_after(&self, threshold: u32) -> Option<&FailureStreak> {
        self.record
            .reaches(threshold)
            .filter(|streak| matches!(streak.last, UpstreamError::Timeout(_)))
    }
}

/// Permission to send one call. It must be returned through `Breakers::record`.
#[derive(Debug)]
pub struct BreakerPermit {
    sent: Instant,
    caller: Option<CallerId>,
}

#[derive(Debug)]
pub struct Breakers {
    /// How many failures in a row open a breaker. With zero none ever opens.
    threshold: u32,
    of_callers: HashMap<CallerId, Breaker>,
    /// The calls of all callers together. It refuses nothing, and is there for the metrics and the log.
    of_path: Record,
}

impl Breakers {
    pub fn new(threshold: u32) -> Self {
        Self { threshold, of_callers: HashMap::new(), of_path: Record::default() }
    }

    /// The path's unanswered calls in a row, from all callers together, if they have reached the threshold.
    pub fn outage(&self) -> Option<&FailureStreak> {
        self.of_path.reaches(self.threshold)
    }

    pub fn count_open(&self, now: Instant) -> usize {
        let remembered = self.of_callers.values().filter(|breaker| !breaker.is_forgotten(now));
        remembered.filter_map(|breaker| breaker.open_after(self.threshold)).count()
    }

    /// Since when calls have gone unanswered: the caller's own or those of the whole path, whichever
    /// began earlier.
    pub fn failing_since(&self, caller: Option<CallerId>) -> Option<Instant> {
        let own =
            caller.and_then(|caller| self.of_callers.get(&caller)).map(|breaker| &breaker.record);
        let streaks =
            own.into_iter().chain([&self.of_path]).filter_map(|record| record.streak.as_ref());
        streaks.map(|streak| streak.since).min()
    }

    /// A call without a caller is always let through.
    pub fn try_acquire(
        &mut self,
        caller: Option<CallerId>,
        now: Instant,
    ) -> Result<BreakerPermit, FailureStreak> {
        let threshold = self.threshold;
        let Some(breaker) = caller.and_then(|caller| self.breaker_for(caller, now)) else {
            return Ok(BreakerPermit { sent: now, caller: None });
        };
        if let Some(streak) = breaker.open_after(threshold)
            && now < breaker.pause_began + TRIAL_PAUSE
        {
            return Err(streak.clone());
        }
        (breaker.latest_sent, breaker.pause_began) = (now, now);
        breaker.unfinished_calls += 1;
        Ok(BreakerPermit { sent: now, caller })
    }

    fn breaker_for(&mut self, caller: CallerId, now: Instant) -> Option<&mut Breaker> {
        if self.of_callers.len() >= MAX_CALLERS && !self.of_callers.contains_key(&caller) {
            self.of_callers.retain(|_, breaker| !breaker.is_forgotten(now));
            if self.of_callers.len() >= MAX_CALLERS {
                return None;
            }
        }
        let fresh = || Breaker {
            record: Record::default(),
            unfinished_calls: 0,
            latest_sent: now,
            pause_began: now,
            latest_end: now,
        };
        let breaker = self.of_callers.entry(caller).or_insert_with(fresh);
        if breaker.is_forgotten(now) {
            *breaker = fresh();
        }
        Some(breaker)
    }

    /// Starts the pause anew if no call has been sent since this one. Otherwise each call of a
    /// client that sends one at a time, as Helm does, would be a trial and would hang.
    pub fn stop_waiting(&mut self, permit: &BreakerPermit, now: Instant) {
        let breaker = permit.caller.and_then(|caller| self.of_callers.get_mut(&caller));
        if let Some(breaker) = breaker.filter(|breaker| breaker.latest_sent == permit.sent) {
            breaker.pause_began = now;
        }
    }

    pub fn record(&mut self, permit: BreakerPermit, result: &UpstreamResult, now: Instant) {
        self.of_path.add(permit.sent, result, now);
        let Some(caller) = permit.caller else { return };
        let Entry::Occupied(mut entry) = self.of_callers.entry(caller) else { return };
        let breaker = entry.get_mut();
        breaker.record.add(permit.sent, result, now);
        breaker.unfinished_calls = breaker.unfinished_calls.saturating_sub(1);
        breaker.latest_end = now;
        if breaker.unfinished_calls == 0 && breaker.record.streak.is_none() {
            entry.remove();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::proxy::caller_id::tests::caller;

    const SECOND: Duration = Duration::from_secs(1);
    const HANG: UpstreamResult = UpstreamResult::Failed(UpstreamError::Timeout(SECOND));

    /// Breakers that open after two failures, and a clock that moves only when a test says so.
    struct Path {
        breakers: Breakers,
        now: Instant,
    }

    impl Path {
        fn new() -> Self {
            Self { breakers: Breakers::new(2), now: Instant::now() }
        }

        fn send(&mut self, user: &str) -> Option<BreakerPermit> {
            self.breakers.try_acquire(Some(caller(user)), self.now).ok()
        }

        fn end(&mut self, permit: BreakerPermit, result: &UpstreamResult) {
            self.breakers.stop_waiting(&permit, self.now);
            self.breakers.record(permit, result, self.now);
        }

        fn call_twice(&mut self, user: &str, result: &UpstreamResult) {
            for _ in 0..2 {
                let permit = self.send(user).unwrap();
                self.now += 3 * SECOND;
                self.end(permit, result);
            }
        }
    }

    #[test]
    fn one_callers_hang_opens_no_breaker_for_another() {
        let mut path = Path::new();
        path.call_twice("tenant", &HANG);
        assert!(path.send("tenant").is_none());
        assert!(path.breakers.outage().is_some());
        let other = path.send("other").unwrap();
        path.end(other, &UpstreamResult::Answered);
        assert!(path.send("tenant").is_none());
        assert_eq!(
            (path.breakers.outage().is_some(), path.breakers.count_open(path.now)),
            (false, 1)
        );
    }

    #[test]
    fn failures_that_cost_no_waiting_refuse_no_call() {
        let mut path = Path::new();
        path.call_twice("a", &UpstreamResult::Failed(UpstreamError::Refused));
        assert!(path.breakers.outage().is_some());
        assert!(path.send("a").is_some() && path.send("a").is_some());
    }

    #[test]
    fn a_trial_that_hangs_does_not_hold_up_the_next_one() {
        let mut path = Path::new();
        path.call_twice("a", &HANG);
        path.now += TRIAL_PAUSE;
        let hung = path.send("a").unwrap();
        assert!(path.send("a").is_none());
        path.now += TRIAL_PAUSE;
        let answered = path.send("a").unwrap();
        path.end(answered, &UpstreamResult::Answered);
        path.now += SECOND;
        path.end(hung, &HANG);
        assert!(path.breakers.of_callers.is_empty(), "a failure from before the answer counted");
    }

    #[test]
    fn a_client_that_sends_one_call_at_a_time_gets_a_pause_after_each_trial() {
        let mut path = Path::new();
        path.call_twice("a", &HANG);
        path.now += TRIAL_PAUSE;
        let trial = path.send("a").unwrap();
        path.now += 10 * SECOND;
        path.end(trial, &HANG);
        assert!(path.send("a").is_none());
    }

    #[test]
    fn callers_are_forgotten_and_their_number_is_bounded() {
        let mut path = Path::new();
        path.call_twice("a", &HANG);
        for user in 0..MAX_CALLERS + 9 {
            let permit = path.send(&user.to_string()).unwrap();
            path.end(permit, &HANG);
        }
        assert_eq!(path.breakers.of_callers.len(), MAX_CALLERS);
        path.now += MEMORY;
        assert!(path.send("a").is_some() && path.send("a").is_some() && path.send("new").is_some());
        assert_eq!(path.breakers.of_callers.len(), 2);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        /// The steps are sending a call, waiting, and the ways in which a call ends.
        #[test]
        fn a_call_is_refused_only_after_its_own_callers_hangs_and_only_for_a_pause(
            steps in prop::collection::vec((0..10, 0..3_usize, 0..1500_u64), 0..200),
        ) {
            let (mut path, mut unfinished) = (Path::new(), Vec::new());
            // For each user: the hangs since its last answer, and when one of its calls last began or ended.
            let mut users = [(0, path.now); 3];
            for (step, user, number) in steps {
                let result = match step {
                    0..=3 => {
                        let (hangs, latest) = &mut users[user];
                        match path.send(&user.to_string()) {
                            Some(permit) => {
                                unfinished.push((user, permit));
                                *latest = path.now;
                            }
                            None => prop_assert!(*hangs >= 2 && path.now < *latest + TRIAL_PAUSE),
                        }
                        continue;
                    }
                    4 => {
                        path.now += Duration::from_millis(number);
                        continue;
                    }
                    _ if unfinished.is_empty() => continue,
                    5 => UpstreamResult::Answered,
                    6 => UpstreamResult::Abandoned,
                    _ => HANG,
                };
                let (user, permit) = unfinished.swap_remove(number as usize % unfinished.len());
                path.end(permit, &result);
                let hangs = match result {
                    UpstreamResult::Answered => 0,
                    UpstreamResult::Abandoned => users[user].0,
                    UpstreamResult::Failed(_) => users[user].0 + 1,
                };
                users[user] = (hangs, path.now);
            }
        }
    }
}
