//! What the proxy remembers of each path. Callers choose the paths, so their number is bounded.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::time::Instant;

use super::{breaker::Breaker, deadline::Patience, lock::lock, outcome::Outcome, stats::Stats};

const MAX_PATHS: usize = 128;
const MAX_PATH_BYTES: usize = 256;
/// Stands for stray calls and for entries that were given up. No real path lacks the leading slash.
const OTHER: &str = "other";
/// Stands for the real calls to paths that can have no entry. Unlike `OTHER`, it raises alerts.
const UNLISTED: &str = "unlisted";

pub struct Path {
    pub label: Arc<str>,
    state: Mutex<PathState>,
}

pub struct PathState {
    pub breaker: Breaker,
    pub patience: Patience,
    pub stats: Stats,
    pub last_call: Instant,
    /// Whether a call has named a timeout, as the API server's do.
    pub had_real_call: bool,
    /// Attempts that still wait for the webhook, though their callers have had an answer.
    pub late_attempts: usize,
}

impl Path {
    fn new(label: &str, breaker_failures: u32) -> Arc<Self> {
        let state = PathState {
            breaker: Breaker::new(breaker_failures),
            patience: Patience::new(Instant::now()),
            stats: Stats::default(),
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
    fn is_proven(&self) -> bool {
        self.stats.calls(Outcome::Allowed) + self.stats.calls(Outcome::Denied) > 0
    }

    /// Whether nothing suggests that a webhook is configured at this path.
    fn is_stray(&self) -> bool {
        !self.had_real_call && !self.is_proven()
    }
}

type Table = HashMap<Arc<str>, Arc<Path>>;

pub struct Paths {
    table: Mutex<Table>,
    /// These two have no breaker: one path's hang must not fail another's calls.
    other: Arc<Path>,
    unlisted: Arc<Path>,
    breaker_failures: u32,
}

impl Paths {
    pub fn new(breaker_failures: u32) -> Self {
        let (other, unlisted) = (Path::new(OTHER, 0), Path::new(UNLISTED, 0));
        Self { table: Mutex::default(), other, unlisted, breaker_failures }
    }

    pub fn get(&self, name: &str, is_real_call: bool) -> Arc<Path> {
        let mut table = lock(&self.table);
        if let Some(known) = table.get(name) {
            return known.clone();
        }
        if !is_plain(name) || (table.len() >= MAX_PATHS && !self.evict(&mut table)) {
            return if is_real_call { &self.unlisted } else { &self.other }.clone();
        }
        let path = Path::new(name, self.breaker_failures);
        table.insert(path.label.clone(), path.clone());
        path
    }

    /// Gives up the entry of a scanner's guess. A 404 to a real call is an outage, and keeps its path.
    pub fn not_found(&self, path: Arc<Path>) {
        let (mut table, label) = (lock(&self.table), path.label.clone());
        drop(path);
        if table.get(&label).is_some_and(|path| is_unused(path) && path.state().is_stray()) {
            self.fold(&mut table, &label);
        }
    }

    pub fn all(&self) -> Vec<Arc<Path>> {
        let mut all: Vec<_> = lock(&self.table).values().cloned().collect();
        all.sort_by(|a, b| a.label.cmp(&b.label));
        all.extend([self.other.clone(), self.unlisted.clone()]);
        all
    }

    fn evict(&self, table: &mut Table) -> bool {
        let least_worth = table.values().filter(|path| is_unused(path)).min_by_key(|path| {
            let state = path.state();
            (state.breaker.is_open(), state.is_proven(), state.had_real_call, state.last_call)
        });
        least_worth.map(|path| path.label.clone()).map(|label| self.fold(table, &label)).is_some()
    }

    /// The path's calls stay in the totals.
    fn fold(&self, table: &mut Table, label: &str) {
        if let Some(path) = table.remove(label) {
            self.other.state().stats.absorb(&path.state().stats);
        }
    }
}

/// Whether only the table holds it, so that no call can still add to its numbers.
fn is_unused(path: &Arc<Path>) -> bool {
    Arc::strong_count(path) == 1
}

fn is_plain(path: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~:@%=,+".contains(&byte);
    path.starts_with('/') && path.len() <= MAX_PATH_BYTES && path.bytes().all(plain)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn call(paths: &Paths, name: &str, outcome: Outcome) -> Arc<Path> {
        let path = paths.get(name, false);
        path.state().stats.record(outcome, Duration::ZERO, None);
        path
    }

    fn calls(paths: &Paths, outcome: Outcome) -> Vec<(String, u64)> {
        let count = |path: Arc<Path>| (path.label.to_string(), path.state().stats.calls(outcome));
        paths.all().into_iter().map(count).filter(|(_, calls)| *calls > 0).collect()
    }

    #[test]
    fn a_flood_of_paths_displaces_no_real_one_and_loses_no_count() {
        let paths = Paths::new(5);
        call(&paths, "/real", Outcome::Allowed);
        for n in 0..1000 {
            call(&paths, &format!("/guess-{n}"), Outcome::Error);
        }
        call(&paths, "/new", Outcome::Allowed);
        assert_eq!(paths.all().len(), MAX_PATHS + 2);
        assert_eq!(calls(&paths, Outcome::Allowed), [("/new".into(), 1), ("/real".into(), 1)]);
        assert_eq!(calls(&paths, Outcome::Error).iter().map(|(_, n)| n).sum::<u64>(), 1000);
    }

    #[test]
    fn paths_in_use_stay_and_the_overflow_is_shared() {
        let paths = Paths::new(5);
        let _in_use: Vec<_> = (0..MAX_PATHS).map(|n| paths.get(&format!("/{n}"), true)).collect();
        assert_eq!(&*paths.get("/one-more", false).label, OTHER);
        assert_eq!(&*paths.get("/one-more", true).label, UNLISTED);
    }

    #[test]
    fn unserved_and_odd_paths_become_no_label() {
        let paths = Paths::new(5);
        call(&paths, "/real", Outcome::Denied);
        for name in ["/real", "/guess", "/a\"b", "*", &"/long".repeat(60)] {
            paths.not_found(call(&paths, name, Outcome::Error));
        }
        assert_eq!(calls(&paths, Outcome::Error), [("/real".into(), 1), (OTHER.into(), 4)]);
    }
}
