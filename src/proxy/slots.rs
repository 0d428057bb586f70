//! Shares out `--max-calls`.
//!
//! A new call is never refused, because it may be one that the webhook would deny. When every slot
//! is taken, the path with the most waiting calls gives one up: the oldest call of its busiest
//! caller, which is the call least likely to get an answer.

use std::{
    collections::{BTreeMap, HashMap},
    hash::Hash,
    sync::{Arc, Mutex},
};

use tokio::sync::oneshot;

use super::{lock::lock, review::CallerId};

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
    /// Dropping this tells the call that it has lost its slot.
    _keeps_slot: oneshot::Sender<()>,
}

pub struct Slot {
    slots: Arc<Slots>,
    number: u64,
    lost: oneshot::Receiver<()>,
}

impl Slots {
    pub fn new(max: usize) -> Arc<Self> {
        Arc::new(Self { max, taken: Mutex::default() })
    }

    pub fn count_taken(&self) -> usize {
        lock(&self.taken).holders.len()
    }

    pub fn take(self: &Arc<Self>, path: Arc<str>, caller: CallerId) -> Slot {
        let (mut taken, (keeps_slot, lost)) = (lock(&self.taken), oneshot::channel());
        let number = taken.next_number;
        taken.next_number += 1;
        taken.holders.insert(number, Holder { path, caller, _keeps_slot: keeps_slot });
        if taken.holders.len() > self.max
            && let Some(loser) = taken.first_to_give_way()
        {
            taken.holders.remove(&loser);
        }
        Slot { slots: self.clone(), number, lost }
    }
}

impl Taken {
    fn first_to_give_way(&self) -> Option<u64> {
        let oldest_of_path = oldest_of_commonest(
            self.holders.iter().map(|(number, holder)| (*number, &holder.path)),
        )?;
        let path = &self.holders.get(&oldest_of_path)?.path;
        let on_path = self.holders.iter().filter(|(_, holder)| holder.path == *path);
        oldest_of_commonest(on_path.map(|(number, holder)| (*number, holder.caller)))
    }
}

/// The first number of the group with the most members. Among equal groups the oldest is chosen.
fn oldest_of_commonest<K: Hash + Eq>(members: impl Iterator<Item = (u64, K)>) -> Option<u64> {
    let mut groups = HashMap::new();
    for (number, group) in members {
        groups.entry(group).or_insert((0_usize, std::cmp::Reverse(number))).0 += 1;
    }
    groups.into_values().max().map(|(_, oldest)| oldest.0)
}

impl Slot {
    /// Ends when the call has to give way to another.
    pub async fn lost(&mut self) {
        let _ = (&mut self.lost).await;
    }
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
    use crate::proxy::review::tests::caller;

    /// The places of the calls that lose their slots, when only four fit.
    fn losers(calls: &[(&str, &str)]) -> Vec<usize> {
        let slots = Slots::new(4);
        let mut taken: Vec<_> =
            calls.iter().map(|(path, user)| slots.take((*path).into(), caller(user))).collect();
        let losers = (0..calls.len())
            .filter(|place| taken[*place].lost().now_or_never().is_some())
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
    fn on_one_path_the_busiest_caller_gives_way() {
        let calls =
            ["quiet", "busy", "busy", "busy", "busy", "new", "busy"].map(|user| ("/admit", user));
        assert_eq!(losers(&calls), [1, 2, 3]);
    }
}
