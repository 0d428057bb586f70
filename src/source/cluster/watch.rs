//! Runs one query: lists, watches, and starts over after any error.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::runtime::watcher::Event;
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::query::Query;
use crate::{
    client::{Client, ClientError, LIST_DEADLINE, RawObject},
    model::{ListError, ObjectRef, Unlisted},
    source::reduce::{Object, reduce},
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A failing API server gets this many tries before the query counts as failed.
const ATTEMPTS: u32 = 4;
const REVISIONS_KEPT: usize = 64;

pub type Objects = BTreeMap<ObjectRef, Object>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    ListOnce,
    KeepWatching,
}

/// What one query has brought so far.
#[derive(Default)]
pub struct Store {
    /// The objects as they were last seen. `None` before the first list.
    pub objects: Option<Objects>,
    /// If the query is failing, the time at which that began and the latest error.
    pub failure: Option<(Instant, ClientError)>,
    /// Every version of a webhook configuration since the last snapshot. They are all kept, because
    /// two controllers can overwrite each other faster than snapshots are made.
    pub revisions: Vec<Object>,
}

pub struct Watch {
    pub store: watch::Sender<Store>,
    _task: AbortOnDropHandle<()>,
}

impl Watch {
    fn start(client: Client, query: Arc<Query>, mode: Mode, changed: Arc<Notify>) -> Self {
        let Query { resource, namespace, labels, fields, .. } = &*query;
        let span =
            tracing::debug_span!("list", resource = resource.plural, namespace, labels, fields);
        let store = watch::Sender::default();
        let task = WatchTask { client, query, mode, changed, store: store.clone() };
        Self { store, _task: AbortOnDropHandle::new(tokio::spawn(task.run().instrument(span))) }
    }

    /// Waits until the first list has arrived or has failed.
    async fn first_result(&self) {
        let mut store = self.store.subscribe();
        let _ = store.wait_for(|store| store.objects.is_some() || store.failure.is_some()).await;
    }

    /// The objects that were seen last stay in use during an outage, but not once access is denied.
    fn read<T>(&self, read: impl FnOnce(&Objects) -> T) -> Result<T, ClientError> {
        let store = self.store.borrow();
        match (&store.objects, &store.failure) {
            (_, Some((_, error))) if error.is_access_denied() => Err(error.clone()),
            (Some(objects), _) => Ok(read(objects)),
            (None, Some((_, error))) => Err(error.clone()),
            (None, None) => Err(ClientError::NoAnswer(LIST_DEADLINE)),
        }
    }
}

/// The watches that are running, each under its query.
pub struct Watches {
    client: Client,
    mode: Mode,
    pub running: BTreeMap<Arc<Query>, Watch>,
    /// Notified when the objects of any watch change.
    pub changed: Arc<Notify>,
}

impl Watches {
    pub fn new(client: Client, mode: Mode) -> Self {
        Self { client, mode, running: BTreeMap::new(), changed: Arc::default() }
    }

    /// Starts the queries that are new, and returns once each has been listed or has failed.
    pub async fn list(&mut self, queries: &[Arc<Query>]) {
        for query in queries {
            self.running.entry(query.clone()).or_insert_with(|| {
                Watch::start(self.client.clone(), query.clone(), self.mode, self.changed.clone())
            });
        }
        for watch in self.running.values() {
            watch.first_result().await;
        }
    }

    pub fn read<T>(
        &self,
        query: &Query,
        read: impl FnOnce(&Objects) -> T,
    ) -> Result<T, ClientError> {
        let not_listed =
            || ClientError::Unusable(format!("{} were not listed", query.resource.plural));
        self.running.get(query).ok_or_else(not_listed)?.read(read)
    }

    /// Like `read`, for a list that the webhooks do not need. `subject` is what goes unchecked without it.
    pub fn read_optional<T>(
        &self,
        query: &Query,
        subject: &'static str,
        read: impl FnOnce(&Objects) -> T,
    ) -> Result<T, Unlisted> {
        let failure =
            self.running.get(query).and_then(|watch| watch.store.borrow().failure.clone());
        failure.map_or_else(|| self.read(query, read), |(_, error)| Err(error)).map_err(|error| {
            Unlisted { subject, resource: query.resource.plural.clone(), error: list_error(&error) }
        })
    }
}

pub fn list_error(error: &ClientError) -> ListError {
    // A 401 in the middle of a check is an expired token, and not a permission that the user lacks.
    ListError { message: error.to_string(), is_forbidden: error.is_forbidden() }
}

struct WatchTask {
    client: Client,
    query: Arc<Query>,
    mode: Mode,
    changed: Arc<Notify>,
    store: watch::Sender<Store>,
}

impl WatchTask {
    async fn run(self) {
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let Err(error) = self.list_and_watch().await else { return };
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
            tokio::time::sleep(pause).await;
        }
    }

    async fn list_and_watch(&self) -> Result<(), ClientError> {
        let mut events = pin!(self.client.list_and_watch(self.query.list_options()));
        // `Some` while a list is arriving. Only a list has a deadline, since a watch may be quiet.
        let mut listed = Some(Objects::new());
        loop {
            let event = match listed {
                Some(_) => tokio::time::timeout(LIST_DEADLINE, events.next())
                    .await
                    .map_err(|_| ClientError::NoAnswer(LIST_DEADLINE))?,
                None => events.next().await,
            };
            match event.ok_or_else(|| ClientError::Unusable("the watch ended".into()))?? {
                Event::Init => listed = Some(Objects::new()),
                Event::InitApply(item) => {
                    self.insert(
                        listed.get_or_insert_default(),
                        item.id(),
                        Some(self.reduce(&item)),
                    );
                }
                Event::InitDone => {
                    tracing::debug!(kept = listed.as_ref().map(Objects::len), "listed");
                    self.update(|store| {
                        *store = Store { objects: listed.take(), ..Store::default() };
                        true
                    });
                    if self.mode == Mode::ListOnce {
                        return Ok(());
                    }
                }
                Event::Apply(item) => self.apply(item.id(), Some(self.reduce(&item))),
                Event::Delete(item) => self.apply(item.id(), None),
            }
        }
    }

    /// An object that cannot be parsed is marked as unreadable, and does not fail the list.
    /// Otherwise any tenant could hide all the other objects by writing one.
    fn reduce(&self, item: &RawObject) -> Object {
        reduce(self.query.kind, item.json.get(), None).unwrap_or_else(|error| {
            tracing::debug!(name = item.id().name, "an object cannot be parsed");
            Object::Unreadable(format!("admitwatch cannot parse it: {error}"))
        })
    }

    /// `object` is `None` for a deletion.
    fn apply(&self, id: ObjectRef, object: Option<Object>) {
        self.update(|store| {
            let revision =
                object.clone().filter(|object| matches!(object, Object::Webhooks { .. }));
            let deleted = object.is_none();
            let changed = self.insert(store.objects.get_or_insert_default(), id.clone(), object);
            if changed {
                tracing::debug!(name = id.name, deleted, "an object changed");
            }
            if changed && store.revisions.len() < REVISIONS_KEPT {
                store.revisions.extend(revision);
            }
            changed
        });
    }

    /// Returns whether any of the fields that we keep has changed.
    fn insert(&self, objects: &mut Objects, id: ObjectRef, object: Option<Object>) -> bool {
        let before = objects.remove(&id);
        let after = object.filter(|object| self.query.keeps(&id, object, objects.len()));
        let changed = before != after;
        objects.extend(after.map(|object| (id, object)));
        changed
    }

    /// `change` returns whether it has changed anything.
    fn update(&self, change: impl FnOnce(&mut Store) -> bool) {
        if self.store.send_if_modified(change) {
            self.changed.notify_one();
        }
    }
}
