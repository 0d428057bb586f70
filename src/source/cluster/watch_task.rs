//! Runs one query: lists, watches, and starts over after any error.
//!
//! A watch that a gateway hangs looks like a quiet one. So each watch is short, and one that the API
//! server has not ended on time is taken to hang. So are watches that all end early and empty.

use std::{
    convert::Infallible, future::pending, panic::AssertUnwindSafe, pin::pin, sync::Arc,
    time::Duration,
};

use futures::{FutureExt, TryFutureExt, TryStreamExt};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::{
    query::Query,
    store::{Objects, Store},
};
use crate::{
    client::{Client, ClientError, LIST_DEADLINE, RawObject, WatchedChange},
    model::ObjectRef,
    source::reduce::{Object, reduce},
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A failing API server gets this many tries before the query counts as failed.
const ATTEMPTS: u32 = 4;
const REVISIONS_KEPT: usize = 64;
/// For more new Services than this, one list of everything is quicker than a list for each.
const MAX_NEWCOMERS: usize = 16;
/// The API server sends a bookmark 2 s before a watch ends, which keeps the next one from expiring.
const SHORTEST_WATCH: Duration = Duration::from_secs(3);
/// A watch is authorized only when it starts, so this is how long a revoked permission can go unnoticed.
const LONGEST_WATCH: Duration = Duration::from_secs(60);
/// A watch may end one interval late before it is taken to hang. That allowance is clamped to this
/// range.
const LATENESS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(5));
/// The least time between the starts of two watches, so that a gateway which ends every watch at once
/// does not cause a busy loop.
const BETWEEN_WATCHES: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    ListOnce,
    /// A change that a hung watch holds back is seen within about two of these intervals.
    KeepWatching {
        interval: Duration,
    },
}

/// Why a watch cannot go on from where it was.
enum Relist {
    /// With the time at which the objects were last known to be current.
    WatchHangs(Instant),
    ManyNewcomers,
}

pub struct WatchTask {
    pub client: Client,
    /// It changes when other Services are wanted.
    pub query: watch::Receiver<Arc<Query>>,
    pub mode: Mode,
    pub changed: Arc<Notify>,
    pub store: watch::Sender<Store>,
}

impl WatchTask {
    pub async fn run(mut self) {
        if AssertUnwindSafe(self.retry_until_done()).catch_unwind().await.is_err() {
            self.update(|store| {
                store.failure =
                    Some((Instant::now(), ClientError::Unusable("a watch has crashed".into())));
                store.has_crashed = true;
                true
            });
        }
    }

    async fn retry_until_done(&mut self) {
        let (mut failures, mut has_warned, mut relist) = (0, false, None);
        loop {
            let started = Instant::now();
            let error = match self.list_and_watch(relist.take()).await {
                Ok(None) => return,
                Ok(Some(reason)) => {
                    if matches!(reason, Relist::WatchHangs(_))
                        && !std::mem::replace(&mut has_warned, true)
                    {
                        let resource = &self.query.borrow().resource.plural;
                        tracing::warn!(
                            resource,
                            "a watch did not end on time; listing again whenever that happens"
                        );
                    }
                    (failures, relist) = (0, Some(reason));
                    continue;
                }
                Err(error) => error,
            };
            let worked_for_a_while = started.elapsed() > 2 * LIST_DEADLINE;
            failures = if worked_for_a_while { 1 } else { failures + 1 };
            let pause = FIRST_PAUSE.saturating_mul(1 << (failures - 1).min(8)).min(LONGEST_PAUSE);
            tracing::debug!(%error, failures, ?pause, "the list or watch failed; listing again");
            // An expired watch or a restart is usually over by the next try. The errors below last
            // longer, so they are reported at once. For a 429, the client has already waited and
            // retried.
            let will_last = error.is_access_denied()
                || matches!(&error, ClientError::Status(status) if matches!(status.code, 404 | 429))
                || matches!(error, ClientError::NoAnswer(_));
            if will_last || failures >= ATTEMPTS {
                self.update(|store| {
                    let since = store.failure.take().map_or_else(Instant::now, |(since, _)| since);
                    store.failure = Some((since, error));
                    true
                });
            }
            sleep(pause).await;
        }
    }

    /// Returns why the objects must be listed again. In `Mode::ListOnce`, it returns `None` after the
    /// list.
    async fn list_and_watch(
        &mut self,
        reason: Option<Relist>,
    ) -> Result<Option<Relist>, ClientError> {
        let mut query = self.query.borrow_and_update().clone();
        let (options, mut objects) = (query.list_options(), Objects::new());
        let keep = |item: RawObject| {
            insert(&query, &mut objects, item.id(), Some(reduced(&query, &item)));
        };
        let mut version = tokio::select! {
            listed = self.client.list_raw(&options, keep) => listed?,
            never = self.report_if_slow(reason) => match never {},
        };
        tracing::debug!(kept = objects.len(), "listed");
        self.update(|store| {
            *store = Store { listed: Some((query.clone(), objects)), ..Store::default() };
            true
        });
        let Mode::KeepWatching { interval } = self.mode else { return Ok(None) };
        let (client, length) = (self.client.clone(), interval.clamp(SHORTEST_WATCH, LONGEST_WATCH));
        let (patience, mut current_at) =
            (length + interval.clamp(LATENESS.0, LATENESS.1), Instant::now());
        loop {
            let (started, from) = (Instant::now(), version.clone());
            let mut changes = pin!(client.watch_raw(&options, &from, length).try_flatten_stream());
            loop {
                tokio::select! {
                    biased;
                    Ok(()) = self.query.changed() => {
                        let earlier = std::mem::replace(&mut query, self.query.borrow_and_update().clone());
                        if !self.add_newcomers(&query, &earlier).await? {
                            return Ok(Some(Relist::ManyNewcomers));
                        }
                    }
                    next = timeout_at(current_at + patience, changes.try_next()) => {
                        let Ok(next) = next else { return Ok(Some(Relist::WatchHangs(current_at))) };
                        let Some(change) = next? else { break };
                        version = change.resource_version().cloned().unwrap_or(version);
                        current_at = Instant::now();
                        self.apply(&query, change);
                    }
                }
            }
            if started.elapsed() >= length {
                current_at = Instant::now();
            }
            sleep_until(started + BETWEEN_WATCHES).await;
        }
    }

    /// After a watch has hung, the next list may hang too. This then marks the objects as out of date,
    /// without waiting for the list's much longer deadline. It never returns.
    async fn report_if_slow(&self, reason: Option<Relist>) -> Infallible {
        if let Some(Relist::WatchHangs(since)) = reason {
            sleep(LATENESS.1).await;
            self.update(|store| {
                store.failure.replace((since, ClientError::NoAnswer(LATENESS.1))).is_none()
            });
        }
        pending().await
    }

    /// Lists the objects of the Services that are newly wanted, unless there are too many. The watch is
    /// not read meanwhile, so whatever changes during these lists is applied after them.
    async fn add_newcomers(
        &self,
        query: &Arc<Query>,
        earlier: &Query,
    ) -> Result<bool, ClientError> {
        let (lists, mut found) = (query.for_newcomers(earlier), Vec::new());
        if lists.len() > MAX_NEWCOMERS {
            return Ok(false);
        }
        for list in lists {
            self.client
                .list_raw(&list.list_options(), |item| {
                    found.push((item.id(), reduced(query, &item)))
                })
                .await?;
        }
        tracing::debug!(found = found.len(), "listed the objects of new Services");
        self.update(|store| {
            let mut objects = store.listed.take().map(|(_, objects)| objects).unwrap_or_default();
            objects.extend(found);
            objects.retain(|id, object| query.keeps(id, object, 0));
            store.listed = Some((query.clone(), objects));
            true
        });
        Ok(true)
    }

    fn apply(&self, query: &Query, change: WatchedChange) {
        let (id, object) = match change {
            WatchedChange::Written(item) => (item.id(), Some(reduced(query, &item))),
            WatchedChange::Deleted(item) => (item.id(), None),
            WatchedChange::Bookmark(_) => return,
        };
        self.update(|store| {
            let revision =
                object.clone().filter(|object| matches!(object, Object::Webhooks { .. }));
            let deleted = object.is_none();
            let changed = store
                .listed
                .as_mut()
                .is_some_and(|(_, objects)| insert(query, objects, id.clone(), object));
            if changed {
                tracing::debug!(name = id.name, deleted, "an object changed");
            }
            if changed && store.revisions.len() < REVISIONS_KEPT {
                store.revisions.extend(revision);
            }
            changed
        });
    }

    /// `change` returns whether it has changed anything.
    fn update(&self, change: impl FnOnce(&mut Store) -> bool) {
        if self.store.send_if_modified(change) {
            self.changed.notify_one();
        }
    }
}

/// An object that cannot be parsed is marked as unreadable, and does not fail the list. Otherwise any
/// tenant could hide all the other objects by writing one.
fn reduced(query: &Query, item: &RawObject) -> Object {
    reduce(query.kind, item.json.get(), None).unwrap_or_else(|error| {
        tracing::debug!(name = item.id().name, "an object cannot be parsed");
        Object::Unreadable(format!("admitwatch cannot parse it: {error}"))
    })
}

/// `object` is `None` for a deletion. Returns whether any of the fields that we keep has changed.
fn insert(query: &Query, objects: &mut Objects, id: ObjectRef, object: Option<Object>) -> bool {
    let before = objects.remove(&id);
    let after = object.filter(|object| query.keeps(&id, object, objects.len()));
    let changed = before != after;
    objects.extend(after.map(|object| (id, object)));
    changed
}
