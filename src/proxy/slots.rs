//! Limits the calls that wait for the webhook to `--max-calls`, and decides which one to drop at that limit.
//!
//! A new call is never refused, because it may be one that the webhook would deny. When every slot is
//! taken, an older call is dropped: one whose caller has left, or else the oldest call of the busiest
//! caller, which is the call least likely to get an answer.

use std::{
    collections::{BTreeMap, HashMap},
    hash::Hash,
    sync::{Arc, Mutex},
};

use super::{caller_id::CallerId, lock::lock, signals::CallSignals};

pub struct Slots {
    pub max: usize,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    next_number: u64,
    /// From the oldest to the newest.
    holders: BTreeMap<u64, Holder>,
}

struct Holder {
    path: Arc<str>,
    caller: CallerId,
    signals: Arc<CallSignals>,
}

pub struct Slot {
    slots: Arc<Slots>,
    number: u64,
    pub signals: Arc<CallSignals>,
}

impl Slots {
    pub fn new(max: usize) -> Arc<Self> {
        Arc::new(Self { max, taken: Mutex::default() })
    }

    pub fn count_taken(&self) -> usize {
        lock(&self.taken).holders.len()
    }

    pub fn take(self: &Arc<Self>, path: Arc<str>, caller: CallerId) -> Slot {
        let (mut taken, signals) = (lock(&self.taken), Arc::<CallSignals>::default());
        let number = taken.next_number;
        taken.next_number += 1;
        taken.holders.insert(number, Holder { path, caller, signals: signals.clone() });
        if taken.holders.len() > self.max
            && let Some(loser) = taken.first_to_give_way()
            && let Some(loser) = taken.holders.remove(&loser)
        {
            loser.signals.give_way();
        }
        Slot { slots: self.clone(), number, signals }
    }
}

impl Taken {
    fn first_to_give_way(&self) -> Option<u64> {
        let mut calls: Vec<_> =
            self.holders.iter().map(|(number, holder)| (*number, holder)).collect();
        if let Some((abandoned, _)) =
            calls.iter().find(|(_, holder)| holder.signals.caller_has_left())
        {
            return Some(*abandoned);
        }
        keep_largest_group(&mut calls, |holder| &holder.path);
        keep_largest_group(&mut calls, |holder| holder.caller.sender);
        keep_largest_group(&mut calls, |holder| holder.caller.user);
        keep_largest_group(&mut calls, |holder| holder.caller.namespace);
        calls.first().map(|(number, _)| *number)
    }
}

/// Among equal groups, the one with the oldest call is kept.
fn keep_largest_group<'a, K: Hash + Eq>(
    calls: &mut Vec<(u64, &'a Holder)>,
    group_of: impl Fn(&'a Holder) -> K,
) {
    let mut groups = HashMap::new();
    for (number, holder) in calls.iter() {
        groups.entry(group_of(holder)).or_insert((0_usize, std::cmp::Reverse(*number))).0 += 1;
    }
    let largest = groups.into_iter().max_by_key(|(_, rank)| *rank).map(|(group, _)| group);
    calls.retain(|(_, holder)| Some(group_of(holder)) == largest);
}

impl Drop for Slot {
    fn drop(&mut self) {
        lock(&self.slots.taken).holders.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::proxy::caller_id::tests::caller;

    /// The places of the calls that lose their slots, when only four fit.
    fn losers(calls: &[(&str, &str)]) -> Vec<usize> {
        let slots = Slots::new(4);
        let take = |(place, (path, user)): (usize, &(&str, &str))| {
            let slot = slots
                .take((*path).into(), CallerId { namespace: Some(place as u64), ..caller(user) });
            if *user == "gone" {
                slot.signals.note_that_caller_left();
            }
            slot
        };
        let taken: Vec<_> = calls.iter().enumerate().map(take).collect();
        let losers = (0..calls.len())
            .filter(|place| taken[*place].signals.must_give_way().now_or_never().is_some())
            .collect();
        drop(taken);
        assert_eq!(slots.count_taken(), 0);
        losers
    }

    #[test]
    fn the_busiest_path_gives_way_however_many_callers_it_has() {
        let calls = [
            ("/quiet", "a"),
            ("/busy", "b"),
            ("/busy", "c"),
            ("/busy", "d"),
            ("/quiet", "a"),
            ("/busy", "e"),
        ];
        assert_eq!(losers(&calls), [1, 2]);
    }

    #[test]
    fn on_one_path_the_busiest_user_gives_way_however_many_namespaces_it_has() {
        let calls =
            ["quiet", "busy", "busy", "busy", "busy", "new", "busy"].map(|user| ("/admit", user));
        assert_eq!(losers(&calls), [1, 2, 3]);
    }

    #[test]
    fn a_call_whose_caller_has_left_gives_way_first() {
        assert_eq!(
            losers(&["busy", "busy", "busy", "gone", "busy"].map(|user| ("/admit", user))),
            [3]
        );
    }
}
