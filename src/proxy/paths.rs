//! The circuit breakers and metrics of each URL path. Callers can send any path, so the number of
//! entries is limited to bound memory and metric labels.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::time::Instant;

use super::{
    breaker::Breakers, deadline::LongestTimeout, lock::lock, outcome::CallOutcome, stats::PathStats,
};
use crate::model::text;

const MAX_PATHS: usize = 128;
const MAX_PATH_BYTES: usize = 256;
/// The label for the counts of removed entries, and for calls without a timeout whose path has no
/// entry. It cannot clash with a real path, because those begin with a slash.
const OTHER: &str = "other";
/// The label for real calls whose path has no entry, because the table is full or the path is not
/// safe as a label. Unlike `OTHER`, it raises alerts.
const UNLISTED: &str = "unlisted";

pub struct PathEntry {
    pub label: Arc<str>,
    state: Mutex<PathState>,
}

pub struct PathState {
    pub breakers: Breakers,
    pub longest_timeout: LongestTimeout,
    pub stats: PathStats,
    pub last_call: Instant,
    /// Whether a real call has arrived. A call counts as real if it gives a timeout, as every call
    /// from the API server does.
    pub had_real_call: bool,
    /// How many attempts still wait for the webhook after their callers have left.
    pub late_attempts: usize,
}

impl PathEntry {
    fn new(label: &str, breaker_failures: u32) -> Arc<Self> {
        let state = PathState {
            breakers: Breakers::new(breaker_failures),
            longest_timeout: LongestTimeout::default(),
            stats: PathStats::default(),
            last_call: Instant::now(),
            had_real_call: false,
            late_attempts: 0,
        };
        Arc::new(Self { label: label.into(), state: Mutex::new(state) })
    }

    pub fn state(&self) -> MutexGuard<'_, PathState> {
        lock(&self.state)
    }
}

impl PathState {
    /// Whether the webhook has ever answered here with a review.
    fn has_answered_review(&self) -> bool {
        self.stats.calls(CallOutcome::Allowed) + self.stats.calls(CallOutcome::Denied) > 0
    }

    /// Whether nothing suggests that a webhook is configured at this path.
    fn is_probably_not_a_webhook(&self) -> bool {
        !self.had_real_call && !self.has_answered_review()
    }
}

type Entries = HashMap<Arc<str>, Arc<PathEntry>>;

pub struct PathTable {
    entries: Mutex<Entries>,
    /// `other` and `unlisted` are shared by many paths. Their breakers are off, because a hang on
    /// one path must not fail calls to another.
    other: Arc<PathEntry>,
    unlisted: Arc<PathEntry>,
    breaker_failures: u32,
}

impl PathTable {
    pub fn new(breaker_failures: u32) -> Self {
        let (other, unlisted) = (PathEntry::new(OTHER, 0), PathEntry::new(UNLISTED, 0));
        Self { entries: Mutex::default(), other, unlisted, breaker_failures }
    }

    pub fn get(&self, name: &str, is_real_call: bool) -> Arc<PathEntry> {
        // A label holds no token, so a path that is one needs no search for tokens.
        let known = lock(&self.entries).get(name).cloned();
        known.unwrap_or_else(|| self.get_or_add(&text::without_tokens(name), is_real_call))
    }

    fn get_or_add(&self, name: &str, is_real_call: bool) -> Arc<PathEntry> {
        let mut entries = lock(&self.entries);
        if let Some(known) = entries.get(name) {
            return known.clone();
        }
        if !is_safe_label(name) || (entries.len() >= MAX_PATHS && !self.evict(&mut entries)) {
            return if is_real_call { &self.unlisted } else { &self.other }.clone();
        }
        let path = PathEntry::new(name, self.breaker_failures);
        entries.insert(path.label.clone(), path.clone());
        path
    }

    /// Removes the entry of a path that answered 404, since a scanner probably guessed it. A path
    /// that has had real calls or answered a review keeps its entry, because there a 404 is an
    /// outage.
    pub fn not_found(&self, path: Arc<PathEntry>) {
        let (mut entries, label) = (lock(&self.entries), path.label.clone());
        drop(path);
        if entries
            .get(&label)
            .is_some_and(|path| is_unused(path) && path.state().is_probably_not_a_webhook())
        {
            self.merge_into_other(&mut entries, &label);
        }
    }

    pub fn all(&self) -> Vec<Arc<PathEntry>> {
        let mut all: Vec<_> = lock(&self.entries).values().cloned().collect();
        all.sort_by(|a, b| a.label.cmp(&b.label));
        all.extend([self.other.clone(), self.unlisted.clone()]);
        all
    }

    fn evict(&self, entries: &mut Entries) -> bool {
        let least_useful = entries.values().filter(|path| is_unused(path)).min_by_key(|path| {
            let state = path.state();
            (
                state.breakers.outage().is_some(),
                state.has_answered_review(),
                state.had_real_call,
                state.last_call,
            )
        });
        least_useful
            .map(|path| path.label.clone())
            .map(|label| self.merge_into_other(entries, &label))
            .is_some()
    }

    /// Removes an entry and adds its counts to `other`, so that the totals never go down.
    fn merge_into_other(&self, entries: &mut Entries, label: &str) {
        if let Some(path) = entries.remove(label) {
            self.other.state().stats.merge(&path.state().stats);
        }
    }
}

/// Whether no call holds the entry. Only then can it be removed without losing a count.
fn is_unused(path: &Arc<PathEntry>) -> bool {
    Arc::strong_count(path) == 1
}

fn is_safe_label(path: &str) -> bool {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~:@%=,+".contains(&byte);
    path.starts_with('/') && path.len() <= MAX_PATH_BYTES && path.bytes().all(is_safe)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn call(paths: &PathTable, name: &str, outcome: CallOutcome) -> Arc<PathEntry> {
        let path = paths.get(name, false);
        path.state().stats.record(outcome, Duration::ZERO, None);
        path
    }

    fn calls(paths: &PathTable, outcome: CallOutcome) -> Vec<(String, u64)> {
        let count =
            |path: Arc<PathEntry>| (path.label.to_string(), path.state().stats.calls(outcome));
        paths.all().into_iter().map(count).filter(|(_, calls)| *calls > 0).collect()
    }

    #[test]
    fn a_flood_of_paths_displaces_no_real_one_and_loses_no_count() {
        let paths = PathTable::new(5);
        call(&paths, "/real", CallOutcome::Allowed);
        for n in 0..1000 {
            call(&paths, &format!("/guess-{n}"), CallOutcome::Error);
        }
        call(&paths, "/new", CallOutcome::Allowed);
        assert_eq!(paths.all().len(), MAX_PATHS + 2);
        assert_eq!(calls(&paths, CallOutcome::Allowed), [("/new".into(), 1), ("/real".into(), 1)]);
        assert_eq!(calls(&paths, CallOutcome::Error).iter().map(|(_, n)| n).sum::<u64>(), 1000);
    }

    #[test]
    fn paths_in_use_stay_and_the_overflow_is_shared() {
        let paths = PathTable::new(5);
        let _in_use: Vec<_> = (0..MAX_PATHS).map(|n| paths.get(&format!("/{n}"), true)).collect();
        assert_eq!(&*paths.get("/one-more", false).label, OTHER);
        assert_eq!(&*paths.get("/one-more", true).label, UNLISTED);
    }

    #[test]
    fn unserved_and_malformed_paths_get_no_label_of_their_own() {
        let paths = PathTable::new(5);
        call(&paths, "/real", CallOutcome::Denied);
        for name in ["/real", "/guess", "/a\"b", "*", &"/long".repeat(60)] {
            paths.not_found(call(&paths, name, CallOutcome::Error));
        }
        assert_eq!(calls(&paths, CallOutcome::Error), [("/real".into(), 1), (OTHER.into(), 4)]);
    }
}
