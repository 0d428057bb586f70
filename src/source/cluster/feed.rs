//! Runs one query: lists, watches, and starts over after any error.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Client,
    runtime::watcher::{self, Event},
};
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    access::{self, ClusterError, REQUEST_DEADLINE},
    query::Query,
    unparsed::Unparsed,
};
use crate::{
    model::ObjectRef,
    source::reduce::{Object, ObjectKind, reduce},
};

/// A watch is authorized when it starts, so this is how long a lost right can go unnoticed.
const WATCH_SECONDS: u32 = 60;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// A busy API server gets this many tries before a first list counts as failed.
const ATTEMPTS: u32 = 4;
const REVISIONS_KEPT: usize = 64;

pub type Objects = BTreeMap<ObjectRef, Object>;

#[derive(Default)]
pub struct Held {
    /// As last seen; `None` before the first list.
    pub objects: Option<Objects>,
    pub failure: Option<(Instant, ClusterError)>,
    /// Every version of a configuration since these were last taken. A fight can be too quick for snapshots.
    pub revisions: Vec<Object>,
}

pub struct Feed {
    pub held: watch::Sender<Held>,
    _task: AbortOnDropHandle<()>,
}

impl Feed {
    /// Without `follow`, it stops after the list.
    pub fn start(client: Client, query: Arc<Query>, follow: bool, changed: Arc<Notify>) -> Self {
        let held = watch::Sender::default();
        let runner = Runner { client, query, follow, changed, held: held.clone() };
        Self { held, _task: AbortOnDropHandle::new(tokio::spawn(runner.run())) }
    }

    pub async fn settled(&self) {
        let mut held = self.held.subscribe();
        let _ = held.wait_for(|held| held.objects.is_some() || held.failure.is_some()).await;
    }

    /// Looks at the objects. Those seen last stay in use through an outage, but not past a refusal.
    pub fn read<T>(&self, look: impl FnOnce(&Objects) -> T) -> Result<T, ClusterError> {
        match &*self.held.borrow() {
            Held { failure: Some((_, error @ ClusterError::Refused(_))), .. }
            | Held { objects: None, failure: Some((_, error)), .. } => Err(error.clone()),
            Held { objects: Some(objects), .. } => Ok(look(objects)),
            Held { objects: None, failure: None, .. } => Err(access::silent(REQUEST_DEADLINE)),
        }
    }
}

struct Runner {
    client: Client,
    query: Arc<Query>,
    follow: bool,
    changed: Arc<Notify>,
    held: watch::Sender<Held>,
}

impl Runner {
    async fn run(self) {
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let Err(error) = self.list_and_watch().await else { return };
            failures = if started.elapsed() > 2 * REQUEST_DEADLINE { 1 } else { failures + 1 };
            // An expired watch, a restart or a 429 is over by the next try.
            let hopeless = matches!(error, ClusterError::Refused(_))
                || error == access::silent(REQUEST_DEADLINE);
            if hopeless || failures >= ATTEMPTS {
                self.update(|held| {
                    let since = held.failure.take().map_or_else(Instant::now, |(since, _)| since);
                    held.failure = Some((since, error));
                    true
                });
            }
            tokio::time::sleep(
                FIRST_PAUSE.saturating_mul(1 << (failures - 1).min(8)).min(LONGEST_PAUSE),
            )
            .await;
        }
    }

    async fn list_and_watch(&self) -> Result<(), ClusterError> {
        let Query { kind, namespace, labels, fields, .. } = &*self.query;
        let api: Api<Unparsed> = match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, kind),
            None => Api::all_with(self.client.clone(), kind),
        };
        let config = watcher::Config {
            label_selector: labels.clone(),
            field_selector: fields.clone(),
            timeout: Some(WATCH_SECONDS),
            // A page is held whole, and one CRD can be a megabyte.
            page_size: Some(if *kind == ObjectKind::Crd { 20 } else { 250 }),
            ..watcher::Config::default()
        };
        let mut events = pin!(watcher::watcher(api, config));
        let mut listing = Some(Objects::new());
        loop {
            let event = match listing {
                Some(_) => tokio::time::timeout(REQUEST_DEADLINE, events.next())
                    .await
                    .map_err(|_| access::silent(REQUEST_DEADLINE))?,
                None => events.next().await,
            };
            match event
                .ok_or_else(|| ClusterError::Failed("the watch ended".into()))?
                .map_err(cause)?
            {
                Event::Init => listing = Some(Objects::new()),
                Event::InitApply(item) => {
                    let (id, object) = self.reduce(&item)?;
                    self.store(listing.get_or_insert_default(), id, Some(object));
                }
                Event::InitDone => {
                    self.update(|held| {
                        *held = Held { objects: listing.take(), ..Held::default() };
                        true
                    });
                    if !self.follow {
                        return Ok(());
                    }
                }
                Event::Apply(item) => {
                    let (id, object) = self.reduce(&item)?;
                    self.apply(id, Some(object));
                }
                Event::Delete(item) => self.apply(item.id(), None),
            }
        }
    }

    fn reduce(&self, item: &Unparsed) -> Result<(ObjectRef, Object), ClusterError> {
        let unreadable =
            |error| ClusterError::Failed(format!("{} cannot be read: {error}", item.id()));
        Ok((item.id(), reduce(self.query.kind, item.json.get(), None).map_err(unreadable)?))
    }

    fn apply(&self, id: ObjectRef, object: Option<Object>) {
        self.update(|held| {
            let revision =
                object.clone().filter(|object| matches!(object, Object::Webhooks { .. }));
            let changed = self.store(held.objects.get_or_insert_default(), id, object);
            if changed && held.revisions.len() < REVISIONS_KEPT {
                held.revisions.extend(revision);
            }
            changed
        });
    }

    /// Whether anything that we hold is different now.
    fn store(&self, objects: &mut Objects, id: ObjectRef, object: Option<Object>) -> bool {
        let before = objects.remove(&id);
        let after = object.filter(|object| self.query.keeps(&id, object, objects.len()));
        let changed = before != after;
        objects.extend(after.map(|object| (id, object)));
        changed
    }

    fn update(&self, change: impl FnOnce(&mut Held) -> bool) {
        if self.held.send_if_modified(change) {
            self.changed.notify_one();
        }
    }
}

fn cause(error: watcher::Error) -> ClusterError {
    use watcher::Error::*;
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
        WatchError(status) => (*status).into(),
        NoResourceVersion => ClusterError::Failed(error.to_string()),
    }
}
